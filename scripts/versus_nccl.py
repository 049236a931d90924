#!/usr/bin/env python3
"""Sets p2pbench's all-reduce beside NCCL's, on one GPU that is split into 2, 4 and 8 devices.

This compares protocols, and says nothing about any link. Both figures are rows of one run of
p2pbench-split. A plain loop of NCCL calls, which shares no code with p2pbench's runner, checks the
NCCL row. NCCL's times differ by several percent from one process to the next, so the two programs
alternate, and a figure is the mean of a few rounds.

It prints the table of docs/collectives.md. It needs NCCL 2.30 or later.
"""

from __future__ import annotations

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, mode

KIB, MIB = 1 << 10, 1 << 20


@dataclass
class Point:
    """Times are microseconds for one operation."""

    ranks: int
    size: int
    algorithm: str
    ours: float
    nccl: float
    nccl_median: float  # of the samples, where `nccl` is the row's own, nearly the fastest
    loop: float
    ungated_loop: float
    loop_range: float = 0  # between the rounds

    @property
    def speedup(self) -> float:
        return self.nccl / self.ours

    @property
    def deviation(self) -> float:
        return self.nccl / self.loop - 1


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{command[0]} ended with code {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def median_us(row: dict[str, str]) -> float:
    return float(row["op_ns"]) / 1e3 * float(row["value"]) / float(row["median"])


def measure(build: Path, ranks: int) -> list[Point]:
    printed = output_of(build / "tests/nccl-loop", str(ranks))
    loops = csv.DictReader(printed[printed.index("bytes,") :].splitlines())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        options = ["--tests", "all_reduce,nccl_all_reduce", "--sweep", "1KiB:256MiB"]
        env = {"P2PSIM_SPLIT": str(ranks)}
        output_of(build / "p2pbench-split", *options, "--out", folder, env=env)
        table = csv.DictReader((folder / "results.csv").read_text().splitlines())
        rows = {(row["test"], row["bytes"]): row for row in table}
    for (test, size), row in rows.items():
        if row["status"] != "ok":
            sys.exit(f"{test} of {size} bytes on {ranks} ranks is {row['status']}: {row['reason']}")
    return [
        Point(
            ranks,
            int(loop["bytes"]),
            rows["all_reduce", loop["bytes"]]["algorithm"],
            float(rows["all_reduce", loop["bytes"]]["op_ns"]) / 1e3,
            float(rows["nccl_all_reduce", loop["bytes"]]["op_ns"]) / 1e3,
            median_us(rows["nccl_all_reduce", loop["bytes"]]),
            float(loop["gated_us"]),
            float(loop["ungated_us"]),
        )
        for loop in loops
    ]


def mean_of(rounds: tuple[Point, ...]) -> Point:
    loops = [p.loop for p in rounds]
    return replace(
        rounds[0],
        algorithm=mode(p.algorithm for p in rounds),
        ours=mean(p.ours for p in rounds),
        nccl=mean(p.nccl for p in rounds),
        nccl_median=mean(p.nccl_median for p in rounds),
        loop=mean(loops),
        ungated_loop=mean(p.ungated_loop for p in rounds),
        loop_range=max(loops) / min(loops) - 1,
    )


def size_text(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"


def print_table(points: list[Point]) -> None:
    print("| Ranks | Size | Ours, µs | Kernel | NCCL, µs | Times faster | Loop, µs | Ungated, µs |")
    print("|---|---|---|---|---|---|---|---|")
    for p in points:
        print(
            f"| {p.ranks} | {size_text(p.size)} | {p.ours:.1f} | `{p.algorithm}` | {p.nccl:.1f} "
            f"| {p.speedup:.1f} | {p.loop:.1f} | {p.ungated_loop:.1f} |"
        )


def print_extremes(points: list[Point]) -> None:
    for ranks in sorted({p.ranks for p in points}):
        own = [p for p in points if p.ranks == ranks]
        least = ", ".join(
            f"{min(p.speedup for p in own if p.size <= size):.2f} up to {size_text(size)}"
            for size in (16 * KIB, 256 * KIB, 256 * MIB)
        )
        worst = max(own, key=lambda p: abs(p.deviation))
        print(f"{ranks} ranks: the least speed-up is {least}.")
        print(
            f"  The NCCL row differs from the loop by {mean(p.deviation for p in own):+.1%} on "
            f"average, and by {worst.deviation:+.1%} at most, at {size_text(worst.size)} (its "
            f"median sample by {worst.nccl_median / worst.loop - 1:+.1%}). The loop differs "
            f"from itself by up to {max(p.loop_range for p in own):.1%}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8], choices=[2, 4, 8])
    parser.add_argument("--rounds", type=int, default=3, help="runs of each program")
    arguments = parser.parse_args()
    points: list[Point] = []
    for ranks in arguments.ranks:
        rounds = [measure(arguments.build.resolve(), ranks) for _ in range(arguments.rounds)]
        points += map(mean_of, zip(*rounds))
    print_table(points)
    print()
    print_extremes(points)


if __name__ == "__main__":
    main()
