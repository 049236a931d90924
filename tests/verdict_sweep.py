#!/usr/bin/env python3
"""The long form of test_verdict_simulated.py, which gives the figures in docs/speed.md.

    tests/verdict_sweep.py healthy [SEEDS]   each machine without faults (100 seeds)
    tests/verdict_sweep.py faults [PLACES]   each fault on each machine where it applies (3 places)

A third argument keeps only the machines or faults whose name contains it.
"""

import sys
import tempfile
from pathlib import Path

from conftest import execute, read_csv
from verdict_faults import FAULTS, HEALTHY, first_alarm, place


def measure(machine, faults, seed):
    with tempfile.TemporaryDirectory() as scratch:
        env = {"P2PSIM_MACHINE": machine, "P2PSIM_FAULTS": faults, "P2PSIM_SEED": str(seed)}
        process = execute("run", "--out", Path(scratch) / "run", env=env)
        findings = Path(scratch) / "run/findings.csv"
        alarm = first_alarm(read_csv(findings) if findings.exists() else [], machine)
        return process.returncode, alarm, (process.stdout or process.stderr).splitlines()[-1]


def cases(mode, count):
    for seed in range(1, count + 1):
        if mode == "healthy":
            yield from ((machine, "", seed, (0, ("", ""))) for machine in HEALTHY)
            continue
        for fault in FAULTS:
            for machine in fault.machines:
                text, subject = place(fault, machine, seed)
                yield machine, text, seed, (fault.code, (fault.kind, subject))


def main(mode, count=None, only=""):
    runs = wrong = 0
    for machine, faults, seed, wanted in cases(mode, int(count or {"healthy": 100}.get(mode, 3))):
        if only not in f"{machine} {faults}":
            continue
        code, alarm, summary = measure(machine, faults, seed)
        runs += 1
        if (code, alarm) != wanted:
            wrong += 1
            print(f"{machine} {faults} seed {seed}: exit {code}: {summary}", flush=True)
    print(f"{runs - wrong} of {runs} runs got the right exit code and first finding")
    return 1 if wrong else 0


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ("healthy", "faults"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
