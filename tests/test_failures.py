"""Fails one CUDA call or one host allocation of a small run: no crash, leak, hang, false pass or
false alarm. Every 47th is tried; P2P_FAILURE_STRIDE=1 tries them all, which takes minutes."""

import itertools
import os
import re
import shutil

import pytest
from conftest import Run, execute

STRIDE = int(os.environ.get("P2P_FAILURE_STRIDE", "47"))
MACHINE = """
gpu = NVIDIA A100 80GB PCIe
gpus = 2
nvlinks = 12
nvlink_pairs = 0-1:12
local = push 780, write 1760, read 1720
host = push 26.2, pull 25.3
nvlink = push 275, copy_both 516
"""
SCOPES = {
    "peer": "--scope peer --tests copy_push,copy_staged,duplex,pingpong,ring_kernel",
    "host": "--scope host --tests copy_pull --soak 1ms",
}
WAYS = {
    "call": ("p2pbench-sim", "P2PSIM_FAIL_CALL"),
    "allocation": ("tests/p2pbench-failing", "P2P_FAIL_ALLOCATION"),
}


def failing_runs(tmp_path, way, options, faults=""):
    """Yields a run in which nothing fails, and then one for each failure."""
    program, variable = WAYS[way]
    (tmp_path / "machine").write_text(MACHINE)
    settings = {
        "P2PSIM_MACHINE": str(tmp_path / "machine"),
        "P2PSIM_FAULTS": faults,
        "P2PSIM_NOISE": "0",
        "P2PSIM_STRICT": "0",
        "OMP_THREAD_LIMIT": "1",  # so that the calls come in one order
    }
    folder = tmp_path / "run"
    for number in itertools.chain([0], itertools.count(1, STRIDE)):
        shutil.rmtree(folder, ignore_errors=True)
        env = {**settings, variable: str(number)}
        done = execute("--out", folder, "--samples", 1, *options.split(), program=program, env=env)
        if number and "p2psim: failing" not in done.stderr:
            assert number > 100
            return
        # Only a call that fails while cleaning up, after the run is saved, may leave things behind.
        excused = ["leak"] if re.search("saved in .*\np2psim: failing", done.stderr) else []
        assert re.findall("rule '(.*?)' broken", done.stderr) in ([], excused), done.stderr
        if done.returncode == 2:  # the folder or the simulator was refused
            assert re.search("cannot write to|p2psim: P2PSIM_", done.stderr)
            continue
        yield Run(done, folder)


def met_an_unknown_error(run):
    """Error 999 from a GPU that NVML sees is how a broken one behaves, so the node fails."""
    said = run.findings[0]["evidence"] if run.code == 1 else ""
    return "p2psim: failing call" in run.process.stderr and "CUDA error 999" in said


def figures(run):
    rows = run.rows(status="ok")
    return {
        (r["test"], r["src"], r["dst"], r["executor"], r["series"]): float(r["value"]) for r in rows
    }


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("scope", SCOPES)
def test_a_healthy_machine_passes_with_true_figures_or_is_incomplete(tmp_path, way, scope):
    runs = failing_runs(tmp_path, way, SCOPES[scope])
    clean = next(runs)
    assert clean.code == 0, clean.process.stderr
    truth = figures(clean)
    for run in runs:
        said = run.process.stderr
        if met_an_unknown_error(run):
            continue
        assert run.code in (0, 3), said
        if run.code == 0:
            assert figures(run) == pytest.approx(truth, rel=0.01), said
            assert run.facts["verdict"] == "pass", said
        elif (run.folder / "results.csv").exists():
            assert run.facts["verdict"] != "fail", said


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("faults", "code"), [("corrupt:0-1", 4), ("slow-link:0-1:0.3", 1)])
def test_a_faulty_machine_never_passes(tmp_path, way, faults, code):
    runs = failing_runs(tmp_path, way, "--scope peer --tests write", faults)
    assert next(runs).code == code
    for run in runs:
        assert run.code in (code, 3) or met_an_unknown_error(run), run.process.stderr
