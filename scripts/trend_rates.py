#!/usr/bin/env python3
"""Counts how often `trend` raises a false alarm, and how often it finds a step or a drift.

trend_rates.py [--seeds 100] [--machine hgx-h100]

A simulated run takes 0.2 s, so each seed draws its history of 30 runs from one pool of 250.
"""

import argparse
import json
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from gate_rates import PROGRAM, simulate

RUNS = 30
STEPS = {"slow-all:0.96": "node", "slow-gpu:1:0.96": "gpu1", "slow-link:2-3:0.96": "gpu2->gpu3"}


def write_history(folder: Path, runs: list[Path]) -> Path:
    """Links to the runs' files, with a run.csv of their own that puts them a day apart."""
    for day, run in enumerate(runs):
        copy = folder / f"day{day}"
        copy.mkdir(parents=True)
        for file in run.iterdir():
            if file.name != "run.csv":
                (copy / file.name).symlink_to(file)
        started = f"started_utc,{datetime(2026, 1, 1) + timedelta(day):%Y-%m-%dT%H:%M:%SZ}"
        facts = (run / "run.csv").read_text().splitlines()
        lines = [started if fact.startswith("started_utc,") else fact for fact in facts]
        (copy / "run.csv").write_text("\n".join(lines) + "\n")
    return folder


def losses(runs: list[Path]) -> list[tuple[str, str, int]]:
    """The kind, the subject and the first run of each lasting loss."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(PROGRAM), "trend", str(write_history(Path(scratch), runs)), "--format=json"]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode not in (0, 1):
        raise SystemExit(process.stderr)
    events = json.loads(process.stdout)["events"]
    return [(e["kind"], e["subject"], e["run"]) for e in events if e["outcome"] == "loss"]


def outcomes(scratch: Path, machine: str, seeds: int) -> Iterator[tuple[str, bool]]:
    numbers = iter(range(1, 1000))

    def pool(count: int, faults: str = "") -> list[Path]:
        chosen = [next(numbers) for _ in range(count)]
        return [simulate(scratch / str(seed), seed, faults, machine) for seed in chosen]

    healthy = pool(100)
    stepped = {fault: pool(20, fault) for fault in STEPS}
    drifting = [pool(3, f"slow-all:{1 - 0.0025 * (run + 1):.4f}") for run in range(RUNS)]
    for seed in range(seeds):
        chance = random.Random(seed)
        yield "false alarms", bool(losses(chance.sample(healthy, RUNS)))
        fault, before = chance.choice(list(STEPS)), chance.randrange(10, RUNS)
        found = losses(
            chance.sample(healthy, before) + chance.sample(stepped[fault], RUNS - before)
        )
        yield "4% steps found", bool(found)
        yield "4% steps named and dated", found == [("step", STEPS[fault], before + 1)]
        found = losses([chance.choice(runs) for runs in drifting])
        yield "drifts found", bool(found)
        yield "drifts named", [loss[:2] for loss in found] == [("drift", "node")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--machine", default="hgx-h100")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        counts = Counter(outcomes(Path(scratch), options.machine, options.seeds))
    for name in dict.fromkeys(name for name, _ in counts):
        print(f"{name}: {counts[name, True]} of {options.seeds}")


if __name__ == "__main__":
    main()
