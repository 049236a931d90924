#!/usr/bin/env python3
"""Plants multi-GPU bugs in a copy of the tree, one at a time, and checks that the tests catch each.

    tests/plant_bugs.py [--only PATTERN] [CMAKE OPTION...]

It takes some minutes, so CI checks only that each patch applies. Use the Python that has pytest.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
C_TESTS = ["test_plan", "test_library", "test_real_binding", "test_os"]
PYTHON_TESTS = [
    "tests/test_compiled_kernels.py::test_scope_caching_fences_and_calls_on_each_architecture",
    *(
        f"tests/test_{name}.py"
        for name in ("run", "run_usage", "run_sampling", "run_patterns", "simulator", "survival")
    ),
]

# For each file: the bug, a piece of code, and what its first occurrence becomes.
BUGS = {
    "lib/run/sample.c": [
        (
            "event timed against another device's",
            "overlap ? gpu->origin :",
            "overlap ? runner->gpus[runner->work->flow->executor].origin :",
        ),
        (
            "no wait for the verification",
            "p2p_await_owners(runner, p2p_verify_data(runner))",
            "p2p_verify_data(runner)",
        ),
        (
            "staged copies queued from any core",
            "p2p_set_near(runner->set, runner->gpus[work->flow->executor].device, "
            "queue_ungated, runner)",
            "queue_ungated(0, runner)",
        ),
        ("streams do not wait for the gate", "work->flow->stream_slot > 0", "false"),
        ("gate never awaited", "await_gates(runner);", ""),
        ("gate never opened", "gate.open = runner->ticket", "gate.open = 0"),
        ("staged copies gated", "if (job->ungated ||", "if ("),
        (
            "shared engine: no wait for the other GPUs",
            "? other->flow->stream_slot == 0",
            "? other->flow->stream_slot == 0 && other->flow->executor == work->flow->executor",
        ),
    ],
    "lib/run/wait.c": [
        (
            "event recorded on the wrong device",
            "cudaEventRecord(gpu->fence,",
            "cudaEventRecord(runner->gpus->fence,",
        ),
        (
            "no wait for the tails",
            "work->last_event = slot->after[phase];",
            "work->last_event = slot->after[phase == P2P_TAIL ? P2P_TIMED : phase];",
        ),
        ("a hang is waited for", "|| now_ns > deadline_ns", "|| now_ns > 20 * deadline_ns"),
    ],
    "lib/run/preflight.c": [
        (
            "no wait for the fill",
            "status = p2p_await_owners(runner, p2p_prepare_data(runner))",
            "status = p2p_prepare_data(runner)",
        ),
        ("NVLinks left asleep", "&& needs_waking(work)", "&& false && needs_waking(work)"),
    ],
    "lib/run/peers.c": [
        ("one-way enable", "i < 2; i++", "i < 1; i++"),
        ("no disable", "!on && (access & (ON | FORBIDDEN))", "false"),
        ("access not put back", "(void)switch_to(runner,", "if (false) switch_to(runner,"),
    ],
    "lib/ops/copy.c": [
        (
            "copy in the swapped direction",
            "cudaMemcpyAsync(args->dst.at, args->src.at,",
            "cudaMemcpyAsync(args->src.at, args->dst.at,",
        ),
        (
            "copy misnames a device",
            "args->dst.at, args->dst_device",
            "args->dst.at, args->src_device",
        ),
        (
            "pull run by the source",
            "copy_pull = {P2P_UNIT_GBS, P2P_SIDE_DST",
            "copy_pull = {P2P_UNIT_GBS, P2P_SIDE_SRC",
        ),
    ],
    "lib/ops/copy_2d.c": [
        (
            "the gaps between rows copied too",
            "copy_rows(args, 0, WIDTH, rows)",
            "copy_rows(args, 0, PITCH, rows)",
        )
    ],
    "lib/run/enqueue.c": [
        ("launch with the wrong device current", "cudaSetDevice(executor->device)", "cudaSuccess"),
        ("half of the bytes moved", "span.bytes = bytes;", "span.bytes = (bytes + 1) / 2;"),
        ("all flows in one stream", "streams[flow->stream_slot].stream", "streams[0].stream"),
    ],
    "lib/run/data.c": [
        ("no poison", "initial.key = ~initial.key;", ";"),
        ("destination never compared", "return work->verifies &&", "return false &&"),
        (
            "only the first sample verified",
            "verifies = dst &&",
            "verifies = dst && (visits == 0 || bytes <= 8) &&",
        ),
        ("ping-pong counts a whole trip", "cycle_ns / 2", "cycle_ns"),
    ],
    "lib/run/figures.c": [
        ("bytes counted twice", "return bytes / op_ns_of", "return 2 * bytes / op_ns_of"),
        ("overlap never checked", "!p2p_job_overlapped(work)", "false"),
        ("total carried into the next sample", "runner->rows[index].total = 0;", ""),
    ],
    "lib/run/resources.c": [
        ("no preload", "p2p_kernels_preload()", "cudaSuccess"),
        ("blocking streams", "cudaStreamNonBlocking", "cudaStreamDefault"),
        ("host memory on the wrong node", "bytes, buffer->numa_node,", "bytes, 0,"),
    ],
    "lib/run/load_plan.c": [("context not restored", "p2p_context_restore(&saved);", "")],
    "lib/run/sizing.c": [
        ("queue overfilled behind the gate", "MAX_TIMED_ALONE = 100", "MAX_TIMED_ALONE = 2000")
    ],
    "lib/plan/rounds.c": [
        ("jobs of a round share a GPU", "taken->gpus[slots[end]] = true;", ""),
        ("jobs of a round share an uplink", "taken->sockets[gpu->host] |= sockets;", ""),
    ],
    "lib/plan/flows.c": [
        ("peer limit ignored", "limited_peers > P2P_MAX_PEERS", "false"),
        ("regions of a job overlap", "builder->taken[i] = end;", ";"),
        ("atomics without the capability", "link->atomics != 1", "false"),
        (
            "access judged from the wrong end",
            "executing_end(request).gpu, other_end(request).gpu",
            "other_end(request).gpu, executing_end(request).gpu",
        ),
    ],
    "kernels/latency.cu": [
        ("a cached load in the latency kernel", "ld.volatile.global.u64", "ld.global.ca.u64"),
        ("dependent atomics with GPU scope", "atom.sys", "atom.gpu"),
    ],
    "kernels/bandwidth.cu": [("atomic adds with GPU scope", "red.sys", "red.gpu")],
    "lib/probe/os_memory.c": [
        (
            "host pages never bound to their node",
            "bound = bind_to_node(",
            "bound = true || bind_to_node(",
        ),
    ],
    "lib/probe/os.c": [
        ("threads never bound", "return hwloc_set_cpubind(", "return false && hwloc_set_cpubind("),
    ],
}


def plant(source: str, old: str, new: str) -> str:
    """Line breaks in the source may differ from the spaces in `old`."""
    found = re.search(r"\s+".join(map(re.escape, old.split())), source)
    if not found:
        raise LookupError(f"the code no longer holds '{old}'")
    return source[: found.start()] + new + source[found.end() :]


def first_failure(tree: Path) -> str | None:
    """Builds the tree and returns the first test that fails."""
    build = ["cmake", "--build", "build", "--target", "p2pbench-sim", "p2p_kernels", *C_TESTS]
    subprocess.run(build, cwd=tree, check=True, capture_output=True)
    commands = [[f"build/tests/{name}"] for name in C_TESTS]
    commands.append([sys.executable, "-m", "pytest", "-qx", "--tb=no", *PYTHON_TESTS])
    for command in commands:
        env = {**os.environ, "P2P_BUILD": "build"}
        done = subprocess.run(command, cwd=tree, env=env, capture_output=True, text=True)
        if done.returncode:
            named = re.search(r"::(\w+)|FAILED +\] (\w+)|rule '.*?'", done.stdout + done.stderr)
            return named[named.lastindex or 0] if named else command[0]
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern that the bug's name must hold")
    arguments, cmake_options = parser.parse_known_args()
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) / "tree"
        shutil.copytree(
            ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "build-*", "results")
        )
        (tree / ".venv").symlink_to(ROOT / ".venv")  # for nvml.h, where the toolkit lacks it
        configure = ["cmake", "-S", ".", "-B", "build", "-DP2P_TESTS=ON", *cmake_options]
        subprocess.run(configure, cwd=tree, check=True, stdout=subprocess.DEVNULL)
        if failure := first_failure(tree):
            sys.exit(f"{failure} fails with no bug planted")
        for name, bugs in BUGS.items():
            path = tree / name
            source = path.read_text()
            for bug, old, new in (bug for bug in bugs if re.search(arguments.only, bug[0])):
                path.write_text(plant(source, old, new))
                failure = first_failure(tree)
                path.write_text(source)
                print(f"{bug}: {failure or 'MISSED'}", flush=True)
                missed += not failure
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
