"""The benchmark, on a simulated machine and with a stand-in that prints nvbandwidth's layouts."""

import json
import os
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT

STAND_IN = """#!/usr/bin/env python3
import json, sys
names = [name for name in sys.argv[1:] if "_" in name]
if "-l" in sys.argv:
    print("0, device_local_copy:\\n\\tLocal\\n1, device_to_device_memcpy_write_ce:\\n\\tPeer")
elif "--json" in sys.argv:
    cases = [{"name": name, "bandwidth_matrix": [["50.0"]]} for name in names]
    print(json.dumps({"nvbandwidth": {"testcases": cases}}))
    sys.exit(CODE)
else:
    assert names == ["device_to_device_memcpy_write_ce"]
    print(open("LOG").read())
"""


def benchmark(tmp_path, machine, *, faults="", code=0):
    stand_in, out = tmp_path / "nvbandwidth", tmp_path / "report.json"
    log = ROOT / "tests/data/import/nvbandwidth.txt"
    stand_in.write_text(STAND_IN.replace("LOG", str(log)).replace("CODE", str(code)))
    stand_in.chmod(0o755)
    script = [sys.executable, ROOT / "scripts/versus_nvbandwidth.py", stand_in]
    done = subprocess.run(
        [*script, "--p2pbench", BUILD / "p2pbench-sim", "--out", out],
        env={
            **os.environ,
            "P2PSIM_MACHINE": machine,
            "P2PSIM_FAULTS": faults,
            "P2PSIM_HOST": "secret",
        },
        capture_output=True,
        text=True,
        check=False,
    )
    return done, out.read_text()


def test_every_peer_matrix_is_compared_in_the_direction_of_the_data(tmp_path):
    done, text = benchmark(tmp_path, "bridged-a100", faults="slow-link:0-1:0.5")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("NOT MEASUREMENTS")
    assert "| `copy_bidir` sum |" in done.stdout
    report = json.loads(text)
    assert report["default_run"]["findings"][0]["subject"] == "gpu0->gpu1"
    assert len(report["one_gpu"]["p2pbench"]) == len(report["one_gpu"]["nvbandwidth"]) == 10
    matrices = report["peers"]["matrices"]
    assert {"copy_push", "copy_pull", "copy_bidir", "fan_in", "read_latency"} <= set(matrices)
    pushes = {(src, dst): ours for src, dst, _, ours, _ in matrices["copy_push"]}
    assert pushes["gpu0", "gpu1"] == pytest.approx(pushes["gpu1", "gpu0"] / 2, rel=0.02)
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("| `copy_push` |"))
    assert "gpu0->gpu1" in line.split("|")[5]
    assert len(text) < 50_000
    assert "secret" not in text
    assert "GPU-" not in text


def test_a_tool_that_fails_still_leaves_the_file(tmp_path):
    done, text = benchmark(tmp_path, "single-h100", code=1)
    assert done.returncode == 1
    assert "nvbandwidth did not give the ten figures" in done.stderr
    report = json.loads(text)
    assert (report["default_run"]["verdict"], report["one_gpu"]) == ("pass", {})
    assert "peers" not in report
