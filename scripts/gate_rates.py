#!/usr/bin/env python3
"""Counts how often the regression check raises a false alarm, and how often it catches a loss.

gate_rates.py simulated [--seeds 100]   hgx-h100, with one direction of one pair 4% slow, or
                                        10% slow for 70% of the time
gate_rates.py saved FOLDER              unchanged runs of one machine, and scaled copies of them
"""

import argparse
import csv
import itertools
import json
import os
import random
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("P2P_BUILD", ROOT / "build")) / "p2pbench-sim"
LOSSES = {"local": 0.03, "host": 0.15}
FAULTS = {"4% drops": "slow-link:{}:0.96", "flaky links": "flaky:{}:0.9:0.7"}

Outcome = tuple[str, bool]


def failures(old: Path, new: Path) -> list[str]:
    """The subjects that `compare` finds regressed."""
    command = [str(PROGRAM), "compare", str(old), str(new), "--format", "json"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{new} against {old}: {process.stderr}")
    failed = [f for f in json.loads(process.stdout)["findings"] if f["severity"] == "fail"]
    return [f["subject"] for f in failed if f["kind"].startswith("baseline-")]


def simulate(folder: Path, seed: int, faults: str = "", machine: str = "hgx-h100") -> Path:
    settings = {"P2PSIM_MACHINE": machine, "P2PSIM_SEED": str(seed), "P2PSIM_FAULTS": faults}
    command = [str(PROGRAM), "run", "--out", str(folder)]
    subprocess.run(command, env=os.environ | settings, capture_output=True, check=False)
    return folder


def simulated_outcomes(seeds: int) -> Iterator[Outcome]:
    """Each seed has a baseline of its own: the unchanged run of the seed before."""
    with tempfile.TemporaryDirectory() as scratch:
        old = simulate(Path(scratch, "0"), 0)
        for seed in range(1, seeds + 1):
            src, dst = random.Random(seed).sample(range(8), 2)
            same = simulate(Path(scratch, str(seed)), seed)
            yield "false alarms", bool(failures(old, same))
            for name, fault in FAULTS.items():
                slow = simulate(Path(scratch, "slow"), seeds + seed, fault.format(f"{src}-{dst}"))
                yield f"{name} caught and named", failures(old, slow) == [f"gpu{src}->gpu{dst}"]
                shutil.rmtree(slow)
            shutil.rmtree(old)
            old = same


def scope_of(row: dict[str, str]) -> str:
    if "numa" in row["src"] + row["dst"]:
        return "host"
    return "local" if row["path"] == "local" else "peer"


def scaled_copy(run: Path, copy: Path, scope: str) -> Path:
    shutil.copytree(run, copy, copy_function=shutil.copyfile)
    with open(run / "results.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row, column in itertools.product(rows, ("value", "median", "p10", "p90")):
        if row[column] and row["unit"] == "GB/s" and scope_of(row) == scope:
            row[column] = f"{float(row[column]) * (1 - LOSSES[scope]):.6f}"
    with open(copy / "results.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return copy


def saved_outcomes(folder: Path) -> Iterator[Outcome]:
    """Every run against each other one, and against all the others together."""
    runs = sorted(path.parent for path in folder.glob("*/run.csv"))
    for new in runs:
        with tempfile.TemporaryDirectory() as scratch:
            copies = {scope: scaled_copy(new, Path(scratch, scope), scope) for scope in LOSSES}
            others = [run for run in runs if run != new]
            together = Path(scratch, "others")
            together.mkdir()
            for run in others:
                (together / run.name).symlink_to(run.resolve())
            for old in [*others, together]:
                baseline = "against all others" if old == together else "against one run"
                yield f"{baseline}, false alarms", bool(failures(old, new))
                for scope, copy in copies.items():
                    caught = bool(failures(old, copy))
                    yield f"{baseline}, {LOSSES[scope]:.0%} {scope} losses caught", caught


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("simulated").add_argument("--seeds", type=int, default=100)
    modes.add_parser("saved").add_argument("folder", type=Path)
    options = parser.parse_args()
    saved = options.mode == "saved"
    counts = Counter(saved_outcomes(options.folder) if saved else simulated_outcomes(options.seeds))
    for name in dict.fromkeys(name for name, _ in counts):
        print(f"{name}: {counts[name, True]} of {counts[name, True] + counts[name, False]}")


if __name__ == "__main__":
    main()
