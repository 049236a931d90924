#!/usr/bin/env python3
"""Measures this machine with p2pbench and with nvbandwidth, and sets the figures side by side.

On the first GPU it alternates the two tools, for their times and the variation of their figures.
With several GPUs it also compares every matrix between them, cell by cell. It prints the tables of
docs/performance.md, and writes one small file for a report to p2pbench's authors. That file names
no host, and holds no UUID or serial number.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import asdict, astuple, dataclass, fields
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
# The beginnings of nvbandwidth's test cases between GPUs.
PEER_CASES = ("device_to_device_", "all_to_one_", "one_to_all_")
SMALL_BUFFER = "nvbandwidth -b 64"
SMALL_BUFFER_ROUNDS = 3  # only its time is used
# What the file says of the machine.
GPU_COLUMNS = ("name", "state", "nvlinks_active", "pcie_gen", "pcie_width", "numa_node", "iommu")
FACTS = ("source", "p2pbench_version", "cuda_driver", "cuda_runtime", "verdict", "measure_seconds")

Row = dict[str, str]


@dataclass
class Measurement:
    seconds: float
    peak_mib: float
    figures: dict[str, float]
    # p2pbench only: the median of each figure's samples, beside its headline.
    medians: dict[str, float]


@dataclass
class Finished:
    code: int
    output: str
    seconds: float
    peak_mib: float


def execute(command: list[str | Path], *, one_gpu: bool) -> Finished:
    """A failure does not end the benchmark: what the other steps find is then worth more."""
    environment = dict(os.environ)
    if one_gpu:
        environment["CUDA_VISIBLE_DEVICES"] = environment.get("CUDA_VISIBLE_DEVICES", "0").split(
            ","
        )[0]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        code = process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if code != 0:
            print(f"{command[0]} exited {code}:\n{errors.read()}", file=sys.stderr)
        return Finished(code, out.read(), seconds, usage.ru_maxrss / 1024)


def read_table(folder: Path, name: str) -> list[Row]:
    path = folder / f"{name}.csv"
    if not path.exists():
        return []
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run_nvbandwidth(program: Path, *options: str) -> Measurement | None:
    done = execute([program, "--json", *options, "-t", *FIGURES], one_gpu=True)
    if done.code != 0:
        return None
    cases = json.loads(done.output[done.output.index("{") :])["nvbandwidth"]["testcases"]
    figures = {case["name"]: float(case["bandwidth_matrix"][0][0]) for case in cases}
    return Measurement(done.seconds, done.peak_mib, figures, {})


def run_p2pbench(program: Path, folder: Path) -> Measurement | None:
    done = execute([program, "--out", folder], one_gpu=True)
    rows = {
        (row["test"], row["src"].rstrip("0123456789"), row["dst"].rstrip("0123456789")): row
        for row in read_table(folder, "results")
        if row["status"] == "ok"
    }
    if not set(FIGURES.values()) <= set(rows):
        return None
    figures = {name: float(rows[key]["value"]) for name, key in FIGURES.items()}
    medians = {name: float(rows[key]["median"]) for name, key in FIGURES.items()}
    return Measurement(done.seconds, done.peak_mib, figures, medians)


def alternate(
    nvbandwidth: Path, p2pbench: Path, rounds: int, runs: Path
) -> dict[str, list[Measurement]]:
    """Empty if either tool fails to give the ten figures."""
    measurements: dict[str, list[Measurement]] = defaultdict(list)
    for done in range(rounds):
        print(f"one GPU, round {done + 1} of {rounds}", file=sys.stderr)
        latest = {
            "p2pbench": run_p2pbench(p2pbench, runs / f"one-gpu-{done + 1:02}"),
            "nvbandwidth": run_nvbandwidth(nvbandwidth),
        }
        if done < SMALL_BUFFER_ROUNDS:
            latest[SMALL_BUFFER] = run_nvbandwidth(nvbandwidth, "-b", "64")
        for name, measurement in latest.items():
            if measurement is None:
                print(f"{name} did not give the ten figures of one GPU", file=sys.stderr)
                return {}
            measurements[name].append(measurement)
    return measurements


def variation(values: list[float]) -> float:
    return statistics.stdev(values) / statistics.mean(values)


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |")


def print_figure(
    label: str, names: list[str], ours: list[Measurement], theirs: list[Measurement]
) -> None:
    """One row, for the sum of the named figures."""
    values = [sum(measurement.figures[name] for name in names) for measurement in ours]
    medians = [sum(measurement.medians[name] for name in names) for measurement in ours]
    reference = [sum(measurement.figures[name] for name in names) for measurement in theirs]
    base, value, median = map(statistics.median, (reference, values, medians))
    print_row(
        label,
        f"{base:.1f}",
        f"{value:.1f} ({value / base:.1%})",
        f"{median:.1f} ({median / base:.1%})",
        f"{variation(reference):.2%}",
        f"{variation(values):.2%}",
    )


def print_figures(ours: list[Measurement], theirs: list[Measurement]) -> None:
    print_row("Figure", "nvbandwidth", "`value`", "`median`", "nvbandwidth's CV", "CV of `value`")
    print_row("---", *["---:"] * 5)
    for name, (test, src, dst) in FIGURES.items():
        route = f"{src} to {dst}".replace("numa", "host").replace("gpu", "GPU")
        print_figure(f"`{test}` {'local' if src == dst else route}", [name], ours, theirs)
        if test in TWO_WAY and src == "gpu":
            both = [other for other, key in FIGURES.items() if key[0] == test]
            print_figure(f"`{test}` sum", both, ours, theirs)


def print_times(measurements: dict[str, list[Measurement]]) -> None:
    seconds = {
        name: statistics.median(t.seconds for t in runs) for name, runs in measurements.items()
    }
    print_row("Whole process", "Seconds", "Times p2pbench's", "Peak host memory, MiB")
    print_row("---", *["---:"] * 3)
    for name, runs in measurements.items():
        ratio = seconds[name] / seconds["p2pbench"]
        peak = max(measurement.peak_mib for measurement in runs)
        print_row(name, f"{seconds[name]:.2f}", f"{ratio:.1f}", f"{peak:.0f}")


def describe(folder: Path) -> dict[str, object]:
    """What the file says of one of p2pbench's runs."""
    facts = {row["key"]: row["value"] for row in read_table(folder, "run")}
    return {
        **{key: facts.get(key) for key in FACTS},
        "driver": [host["driver"] for host in read_table(folder, "hosts")],
        "gpus": [{c: gpu[c] for c in GPU_COLUMNS} for gpu in read_table(folder, "devices")],
        "findings": [
            {column: finding[column] for column in ("severity", "kind", "subject")}
            for finding in read_table(folder, "findings")
        ],
    }


def peer_cells(folder: Path) -> dict[tuple[str, str, str], Row]:
    return {
        (row["test"], row["src"], row["dst"]): row
        for row in read_table(folder, "results")
        if row["src"] != row["dst"] and "numa" not in row["src"] + row["dst"]
    }


@dataclass
class Cell:
    src: str
    dst: str
    nvbandwidth: float
    p2pbench: float | None
    status: str


def pair_cells(imported: Path, measured: Path) -> dict[str, list[Cell]]:
    """By test. The importer knows which way each of nvbandwidth's matrices runs."""
    ours = peer_cells(measured)
    matrices = defaultdict(list)
    for (test, src, dst), theirs in peer_cells(imported).items():
        if theirs["status"] != "ok":
            continue
        row = ours.get((test, src, dst), {"status": "absent"})
        value = round(float(row["value"]), 2) if row["status"] == "ok" else None
        matrices[test].append(
            Cell(src, dst, round(float(theirs["value"]), 2), value, row["status"])
        )
    return matrices


def print_matrices(matrices: dict[str, list[Cell]]) -> None:
    print_row(
        "Between GPUs",
        "Cells",
        "nvbandwidth",
        "p2pbench",
        "Lowest share",
        "Highest share",
        "Missing",
    )
    print_row("---", *["---:"] * 6)
    for test, cells in matrices.items():
        both = [(c.p2pbench, c) for c in cells if c.p2pbench is not None and c.nvbandwidth > 0]
        shares = sorted((ours / c.nvbandwidth, f"{c.src}->{c.dst}") for ours, c in both)
        print_row(
            f"`{test}`",
            str(len(cells)),
            f"{statistics.median(cell.nvbandwidth for cell in cells):.1f}",
            f"{statistics.median(ours for ours, _ in both):.1f}" if both else "",
            *(f"{shares[end][0]:.1%} {shares[end][1]}" if both else "" for end in (0, -1)),
            str(len(cells) - len(both)),
        )


def compare_peers(nvbandwidth: Path, p2pbench: Path, runs: Path) -> dict[str, object]:
    print("between GPUs, which takes nvbandwidth some minutes", file=sys.stderr)
    listed = re.findall(r"(?m)^\d+, (\w+):", execute([nvbandwidth, "-l"], one_gpu=False).output)
    cases = [case for case in listed if case.startswith(PEER_CASES)]
    theirs = execute([nvbandwidth, "-t", *cases], one_gpu=False)
    log, imported, measured = runs / "nvbandwidth.txt", runs / "peers-imported", runs / "peers"
    log.write_text(theirs.output, encoding="utf-8")
    execute([p2pbench, "import", log, "--out", imported], one_gpu=False)
    tests = dict.fromkeys(test for test, _, _ in peer_cells(imported))
    chosen = ["--tests", ",".join(tests)] if tests else []
    ours = execute([p2pbench, "--scope", "peer", *chosen, "--out", measured], one_gpu=False)
    matrices = pair_cells(imported, measured)
    print_matrices(matrices)
    print(f"\nThat took nvbandwidth {theirs.seconds:.1f} s and p2pbench {ours.seconds:.1f} s.")
    version = re.search(r"nvbandwidth Version: (\S+)", theirs.output)
    return {
        "nvbandwidth": {
            "version": version and version[1],
            "exit": theirs.code,
            "seconds": round(theirs.seconds, 2),
        },
        "p2pbench": {"exit": ours.code, "seconds": round(ours.seconds, 2), **describe(measured)},
        "columns": [field.name for field in fields(Cell)],
        "matrices": {test: [astuple(cell) for cell in cells] for test, cells in matrices.items()},
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nvbandwidth", type=Path, help="the path of an nvbandwidth binary")
    built = Path(__file__).resolve().parent.parent / "build" / "p2pbench"
    parser.add_argument("--p2pbench", type=Path, default=built)
    parser.add_argument("--rounds", type=int, default=FEWEST_ROUNDS)
    parser.add_argument(
        "--out", type=Path, default=Path("versus-nvbandwidth.json"), help="the file to write"
    )
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs in")
    options = parser.parse_args()
    if options.rounds < FEWEST_ROUNDS:
        parser.error(f"run-to-run variation needs at least {FEWEST_ROUNDS} rounds")
    options.nvbandwidth, options.p2pbench = (
        options.nvbandwidth.resolve(),
        options.p2pbench.resolve(),
    )
    for program in (options.nvbandwidth, options.p2pbench):
        if not os.access(program, os.X_OK) or not program.is_file():
            parser.error(f"{program} is not a program")
    if options.out.is_dir() or not os.access(options.out.parent, os.W_OK):
        parser.error(f"cannot write {options.out}")
    return options


def benchmark(options: argparse.Namespace, runs: Path) -> bool:
    """Returns whether everything could be compared."""
    # The default run is what a user does first, so its outcome is the first thing to report.
    execute([options.p2pbench, "--out", runs / "default"], one_gpu=False)
    report = {"default_run": describe(runs / "default")}
    if report["default_run"]["source"] != "hardware":
        print("NOT MEASUREMENTS: p2pbench did not run on real hardware.\n")
    measurements = alternate(options.nvbandwidth, options.p2pbench, options.rounds, runs)
    report["one_gpu"] = {
        name: [asdict(measurement) for measurement in own] for name, own in measurements.items()
    }
    if measurements:
        print_times(measurements)
        print()
        print_figures(measurements["p2pbench"], measurements["nvbandwidth"])
        print()
    whole = bool(measurements)
    if sum(gpu["state"] == "used" for gpu in read_table(runs / "default", "devices")) > 1:
        report["peers"] = compare_peers(options.nvbandwidth, options.p2pbench, runs)
        whole &= bool(report["peers"]["matrices"])
    options.out.write_text(json.dumps(report, separators=(",", ":")) + "\n", encoding="utf-8")
    print(f"Please send {options.out} to p2pbench's authors.", file=sys.stderr)
    return whole


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        runs = options.keep or Path(scratch)
        runs.mkdir(parents=True, exist_ok=True)
        if any(runs.iterdir()):
            sys.exit(f"{runs} is not empty")
        return 0 if benchmark(options, runs) else 1


if __name__ == "__main__":
    sys.exit(main())
