#!/usr/bin/env python3
"""Times each subcommand, output format, plot and library call on simulated machines, and prints
the tables of docs/timings.md. P2P_BUILD names the build folder."""

from __future__ import annotations

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("P2P_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "p2pbench-sim"
PLOT = (sys.executable, ROOT / "plots" / "plot.py")
FORMATS = ("table", "csv", "json", "markdown", "junit", "prometheus")
# The ranks all run on this machine, and talk through shared memory alone.
MPIRUN = (
    *("mpirun", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "plm", "isolated"),
    *("--mca", "oob_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle", "1"),
    *("--mca", "btl_vader_single_copy_mechanism", "none", "--allow-run-as-root"),
)


@dataclass
class Case:
    name: str
    gpus: int
    options: tuple[str, ...] = ()
    limits: int = 10
    import_repeats: int = 1
    baseline_runs: int = 5
    machine: str = ""  # a built-in one of several nodes; by default, one node of so many H100s
    nodes: int = 1


CASES = {
    "2": Case("2 GPUs", 2),
    "8": Case("8 GPUs", 8),
    "samples": Case("8, samples", 8, ("--samples", "50"), 100, 10, 50),
    "sweep": Case("8, sweep", 8, ("--sweep", "4KiB:1GiB"), 1000, 100),
    "soak": Case("8, soak", 8, ("--soak", "10m"), 10000, 1000),
    "full": Case("8, full", 8, ("--profile", "full")),
    "72": Case("72, quick", 72, ("--profile", "quick"), 1000, machine="nvl72", nodes=18),
    "network": Case("256, network", 256, ("--scope", "network"), machine="ib-cluster", nodes=32),
}


@dataclass
class Cost:
    seconds: float
    mib: float  # never less than this script's own, which a child starts with

    def __str__(self) -> str:
        return f"{self.seconds * 1000:,.0f}"


def cost_of(command: Sequence[object], **settings: object) -> Cost:
    """The CPU time and peak memory of a command, which must end in a verdict."""
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1, 3):
            errors.seek(0)
            sys.exit(f"{' '.join(words)} ended with {child.returncode}:\n{errors.read()}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def best_of(*command: object, **settings: object) -> Cost:
    """The least of three tries, unless one already takes a second."""
    costs = [cost_of(command, **settings)]
    while len(costs) < 3 and costs[0].seconds < 1:
        costs.append(cost_of(command, **settings))
    return min(costs, key=lambda cost: cost.seconds)


def write_machine(folder: Path, gpus: int) -> Path:
    path = folder / f"h100-{gpus}.txt"
    usual = (ROOT / "sim" / "machines" / "hgx-h100.txt").read_text()
    path.write_text(re.sub(r"(?m)^gpus = .*", f"gpus = {gpus}", usual))
    return path


def write_limits(path: Path, count: int, gpus: int) -> Path:
    """Floors that hold: half of them for one pair, and half for all."""
    chance = random.Random(1)
    lines = ["test,src,dst,min"]
    for number in range(count):
        ends = [f"gpu{index}" for index in chance.sample(range(gpus), 2)]
        test = chance.choice(("copy_push", "copy_pull", "read", "write"))
        lines.append(",".join([test, *(ends if number % 2 else ("", "")), "10"]))
    path.write_text("\n".join(lines) + "\n")
    return path


def write_nvbandwidth_log(path: Path, gpus: int, repeats: int) -> Path:
    """Its four one-way matrices, among `repeats` times 100 lines of a job's other output."""
    chance = random.Random(1)
    lines = ["nvbandwidth Version: v0.8"]
    lines += [f"Device {i}: NVIDIA H100 80GB HBM3 (00000000:{i + 1:02x}:00)" for i in range(gpus)]
    for test in ("read_ce", "write_ce", "read_sm", "write_sm"):
        lines += [f"Running device_to_device_memcpy_{test}.", "GPU(row) -> GPU(column) (GB/s)"]
        lines.append(" ".join(f"{column:9}" for column in range(gpus)))
        for row in range(gpus):
            cells = ("N/A" if i == row else f"{chance.uniform(370, 375):.2f}" for i in range(gpus))
            lines.append(f"{row:2} " + " ".join(f"{cell:>9}" for cell in cells))
        lines += [f"step {i}: loss {chance.random():.4f}, on all GPUs" for i in range(25 * repeats)]
    path.write_text("\n".join(lines) + "\n")
    return path


def link_copies(runs: Sequence[Path], count: int, folder: Path) -> Path:
    for number in range(count):
        shutil.copytree(runs[number % len(runs)], folder / f"run{number}", copy_function=os.link)
    return folder


def time_case(case: Case, scratch: Path) -> Iterator[tuple[str, object]]:
    run, parallel = scratch / "run", case.nodes > 1
    machine = case.machine or write_machine(scratch, case.gpus)
    program = (*MPIRUN, "-n", case.nodes, BUILD / "p2pbench-mpi-sim") if parallel else (PROGRAM,)
    measured = cost_of((*program, "--out", run, *case.options), P2PSIM_MACHINE=machine)
    for table_name in ("results", "samples", "soak"):
        path = run / f"{table_name}.csv"
        lines = path.read_bytes().count(b"\n") - 1 if path.exists() else 0
        yield f"*Lines of {path.name}*", f"*{lines:,}*"
    yield "`run`, with the simulator's own work", measured
    yield "`list`", best_of(PROGRAM, "list")
    yield "`topo`", best_of(PROGRAM, "topo", P2PSIM_MACHINE=machine)
    for name in FORMATS:
        yield f"`check --format {name}`", best_of(PROGRAM, "check", run, "--format", name)

    limits = write_limits(scratch / "limits.csv", case.limits, 4 if parallel else case.gpus)
    yield "*Limits*", f"*{case.limits:,}*"
    yield "`check --limits`", best_of(PROGRAM, "check", run, "--limits", limits)

    for name in FORMATS:
        yield f"`compare --format {name}`", best_of(PROGRAM, "compare", run, run, "--format", name)
    baseline = link_copies([run], case.baseline_runs, scratch / "baseline")
    yield "*Runs in a baseline*", f"*{case.baseline_runs}*"
    yield "`compare` with those", best_of(PROGRAM, "compare", baseline, run)

    yield "`trend` of those", best_of(PROGRAM, "trend", baseline)
    yield "`contrast` of two", best_of(PROGRAM, "contrast", baseline / "run0", run)

    log = write_nvbandwidth_log(scratch / "node.log", min(case.gpus, 72), case.import_repeats)
    yield "*KiB of nvbandwidth's log*", f"*{log.stat().st_size // 1024:,}*"
    yield "`import`", best_of(PROGRAM, "import", log)
    yield "`plot.py RUN`", best_of(*PLOT, run)
    yield "`plot.py OLD NEW`", best_of(*PLOT, baseline / "run0", run)
    yield "`plot.py --trend`", best_of(*PLOT, "--trend", baseline, "--out", scratch / "trend")
    yield "`plot.py --contrast`", best_of(*PLOT, "--contrast", baseline / "run0", run)


def print_table(corner: str, columns: dict[str, dict[str, object]]) -> None:
    print(f"| {corner} | {' | '.join(columns)} |")
    print("|---|" + "--:|" * len(columns))
    for line in next(iter(columns.values())):
        print(f"| {line} | {' | '.join(str(column[line]) for column in columns.values())} |")
    print(flush=True)


def time_commands(cases: Sequence[Case], scratch: Path) -> None:
    columns = {
        case.name: dict(time_case(case, Path(tempfile.mkdtemp(dir=scratch)))) for case in cases
    }
    print_table("CPU time, ms", columns)


def time_fleets(sizes: Sequence[int], scratch: Path) -> None:
    runs = [scratch / f"node{seed}" for seed in range(20)]
    for seed, run in enumerate(runs):
        cost_of(
            (PROGRAM, "--out", run),
            P2PSIM_MACHINE="hgx-h100",
            P2PSIM_SEED=seed,
            P2PSIM_HOST=run.name,
        )
    columns: dict[str, dict[str, object]] = {}
    for size in sizes:
        fleet, out = link_copies(runs, size, scratch / f"fleet{size}"), scratch / f"judged{size}"
        checked = best_of(PROGRAM, "check", fleet, "--out", out)
        columns[f"{size:,} runs"] = {
            "`check FLEET --out`, CPU ms": checked,
            "Its peak memory, at most, MiB": f"{checked.mib:.0f}",
            "`check FLEET --latest`, CPU ms": best_of(PROGRAM, "check", fleet, "--latest"),
            "`plot.py` of the result, CPU ms": best_of(*PLOT, out),
        }
    print_table("Fleet", columns)


def time_library(scratch: Path) -> None:
    columns: dict[str, dict[str, object]] = {}
    for gpus in (2, 8, 32):
        machine = str(write_machine(scratch, gpus))
        # Idle threads that spin would count as work.
        environment = {**os.environ, "P2PSIM_MACHINE": machine, "OMP_WAIT_POLICY": "passive"}
        program = BUILD / "scripts" / "time-library"
        output = subprocess.check_output([program], env=environment, text=True)
        lines = (line.split("\t") for line in output.splitlines())
        columns[f"{gpus} GPUs"] = {f"`{name}`": f"{float(time):,.1f}" for name, time in lines}
    print_table("CPU time a call, us", columns)


def main() -> None:
    parts = (*CASES, "fleet", "library")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=parts, default=parts, help="72 and network need Open MPI"
    )
    parser.add_argument("--fleets", nargs="+", type=int, default=(100, 1000, 10000), metavar="RUNS")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = [case for name, case in CASES.items() if name in arguments.only]
        if cases:
            time_commands(cases, Path(folder))
        if "fleet" in arguments.only:
            time_fleets(arguments.fleets, Path(folder))
        if "library" in arguments.only:
            time_library(Path(folder))


if __name__ == "__main__":
    main()
