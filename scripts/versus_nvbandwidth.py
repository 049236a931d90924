#!/usr/bin/env python3
"""Alternates p2pbench and nvbandwidth on one GPU, and prints the tables of docs/performance.md."""

from __future__ import annotations

import argparse
import csv
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

# nvbandwidth's test case, and our test with its source and destination. These ten are all that
# nvbandwidth can tell apart on one GPU.
FIGURES = {
    "host_to_device_memcpy_ce": ("copy_pull", "numa", "gpu"),
    "device_to_host_memcpy_ce": ("copy_push", "gpu", "numa"),
    "host_to_device_bidirectional_memcpy_ce": ("copy_bidir", "numa", "gpu"),
    "device_to_host_bidirectional_memcpy_ce": ("copy_bidir", "gpu", "numa"),
    "host_to_device_memcpy_sm": ("read", "numa", "gpu"),
    "device_to_host_memcpy_sm": ("write", "gpu", "numa"),
    "host_to_device_bidirectional_memcpy_sm": ("duplex", "numa", "gpu"),
    "device_to_host_bidirectional_memcpy_sm": ("duplex", "gpu", "numa"),
    "host_device_latency_sm": ("read_latency", "numa", "gpu"),
    "device_local_copy": ("copy_push", "gpu", "gpu"),
}
TWO_WAY = ("copy_bidir", "duplex")
FEWEST_ROUNDS = 10


@dataclass
class Trial:
    seconds: float
    peak_mib: float
    figures: dict[str, float]
    # p2pbench only: the median of each figure's samples, beside its headline.
    medians: dict[str, float]


def execute(command: list[str]) -> tuple[str, float, float]:
    """Returns the command's output, its whole-process time and its peak memory."""
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": first_gpu}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} exited {process.returncode}:\n{errors.read()}")
        return out.read(), seconds, usage.ru_maxrss / 1024


def run_nvbandwidth(program: Path, *options: str) -> Trial:
    text, seconds, peak = execute([str(program), "--json", *options, "-t", *FIGURES])
    cases = json.loads(text[text.index("{") :])["nvbandwidth"]["testcases"]
    figures = {case["name"]: float(case["bandwidth_matrix"][0][0]) for case in cases}
    return Trial(seconds, peak, figures, {})


def run_p2pbench(program: Path, parent: Path) -> Trial:
    text, seconds, peak = execute([str(program), "--format=csv", f"--out-parent={parent}"])
    rows = {
        (row["test"], row["src"].rstrip("0123456789"), row["dst"].rstrip("0123456789")): row
        for row in csv.DictReader(io.StringIO(text))
    }
    if any(row["source"] != "hardware" for row in rows.values()):
        sys.exit(f"{program} does not measure real hardware")
    figures = {name: float(rows[key]["value"]) for name, key in FIGURES.items()}
    medians = {name: float(rows[key]["median"]) for name, key in FIGURES.items()}
    return Trial(seconds, peak, figures, medians)


def variation(values: list[float]) -> float:
    return statistics.stdev(values) / statistics.mean(values)


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |")


def print_figure(label: str, names: list[str], ours: list[Trial], theirs: list[Trial]) -> None:
    """One row, for the sum of the named figures."""
    values = [sum(trial.figures[name] for name in names) for trial in ours]
    medians = [sum(trial.medians[name] for name in names) for trial in ours]
    reference = [sum(trial.figures[name] for name in names) for trial in theirs]
    base, value, median = map(statistics.median, (reference, values, medians))
    print_row(
        label,
        f"{base:.1f}",
        f"{value:.1f} ({value / base:.1%})",
        f"{median:.1f} ({median / base:.1%})",
        f"{variation(reference):.2%}",
        f"{variation(values):.2%}",
    )


def print_figures(ours: list[Trial], theirs: list[Trial]) -> None:
    print_row("Figure", "nvbandwidth", "`value`", "`median`", "nvbandwidth's CV", "CV of `value`")
    print_row("---", *["---:"] * 5)
    for name, (test, src, dst) in FIGURES.items():
        route = f"{src} to {dst}".replace("numa", "host").replace("gpu", "GPU")
        print_figure(f"`{test}` {'local' if src == dst else route}", [name], ours, theirs)
        if test in TWO_WAY and src == "gpu":
            both = [other for other, key in FIGURES.items() if key[0] == test]
            print_figure(f"`{test}` sum", both, ours, theirs)


def print_times(trials: dict[str, list[Trial]]) -> None:
    seconds = {name: statistics.median(t.seconds for t in runs) for name, runs in trials.items()}
    print_row("Whole process", "Seconds", "Times p2pbench's", "Peak host memory, MiB")
    print_row("---", *["---:"] * 3)
    for name, runs in trials.items():
        ratio = seconds[name] / seconds["p2pbench"]
        peak = max(trial.peak_mib for trial in runs)
        print_row(name, f"{seconds[name]:.2f}", f"{ratio:.1f}", f"{peak:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nvbandwidth", type=Path, help="the path of an nvbandwidth binary")
    built = Path(__file__).resolve().parent.parent / "build" / "p2pbench"
    parser.add_argument("--p2pbench", type=Path, default=built)
    parser.add_argument("--rounds", type=int, default=FEWEST_ROUNDS)
    parser.add_argument("--keep", type=Path, help="a folder to keep p2pbench's runs in")
    options = parser.parse_args()
    if options.rounds < FEWEST_ROUNDS:
        parser.error(f"run-to-run variation needs at least {FEWEST_ROUNDS} rounds")
    nvbandwidth, p2pbench = options.nvbandwidth.resolve(), options.p2pbench.resolve()
    for program in (nvbandwidth, p2pbench):
        if not os.access(program, os.X_OK) or not program.is_file():
            parser.error(f"{program} is not a program")

    trials: dict[str, list[Trial]] = {"p2pbench": [], "nvbandwidth": [], "nvbandwidth -b 64": []}
    with tempfile.TemporaryDirectory() as scratch:
        for done in range(options.rounds):
            print(f"round {done + 1} of {options.rounds}", file=sys.stderr)
            trials["nvbandwidth"].append(run_nvbandwidth(nvbandwidth))
            trials["p2pbench"].append(run_p2pbench(p2pbench, options.keep or Path(scratch)))
            trials["nvbandwidth -b 64"].append(run_nvbandwidth(nvbandwidth, "-b", "64"))
    print_times(trials)
    print()
    print_figures(trials["p2pbench"], trials["nvbandwidth"])


if __name__ == "__main__":
    main()
