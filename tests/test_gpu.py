"""The real kernels and the real runtime. Without a GPU these skip."""

import shutil
import subprocess

import pytest
from conftest import BUILD, Run, execute

pytestmark = pytest.mark.xdist_group("gpu")

PAIR_TESTS = [
    "copy_push",
    "copy_pull",
    "copy_staged",
    "copy_bidir",
    "write",
    "read",
    "write_bidir",
    "read_bidir",
    "duplex",
    "atomic_rate",
    "copy_latency",
    "read_latency",
    "atomic_latency",
    "pingpong",
]
PATTERNS = [
    pattern + engine
    for pattern in ("fan_in", "fan_out", "all_to_all", "ring", "bisection", "all_host")
    for engine in ("", "_kernel")
]


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if execute("topo", program="p2pbench").returncode == 3:
        pytest.skip("no GPU")


@pytest.fixture
def measure(tmp_path):
    def run(*options, split=None, env=None):
        env = {"CUDA_VISIBLE_DEVICES": "0", "P2PSIM_SPLIT": str(split or 1), **(env or {})}
        program = "p2pbench-split" if split else "p2pbench"
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        return Run(execute("--out", folder, *options, program=program, env=env), folder)

    return run


def troubles(run):
    rows = [r for r in run.table("results") if r["status"] not in ("ok", "skipped")]
    return [(r["test"], r["src"], r["dst"], r["status"], r["reason"]) for r in rows]


def test_kernels_agree_with_the_cpu():
    done = execute(program="tests/check-kernels")
    assert done.returncode == 0, done.stderr


def test_all_memory_covers_the_gpu_and_finds_a_planted_word():
    done = execute(program="tests/check-all-memory")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
def test_kernels_are_clean_under_the_sanitizer(tool):
    sanitize(tool, BUILD / "tests/check-kernels")


def sanitize(tool, *command, codes=(0,)):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("no compute-sanitizer")
    arguments = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "99", *command]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if "Device not supported" in done.stdout:
        pytest.skip("compute-sanitizer does not support this device")
    assert done.returncode in codes, done.stdout[-3000:]
    assert "0 errors" in done.stdout.splitlines()[-1]


def test_a_run_is_clean_under_the_sanitizer(tmp_path):
    """The sanitizer slows kernels and may keep them apart, so any verdict but corrupt will do."""
    options = ["--devices=0", "--profile=full", "--size=1000003", "--samples=1", "--out", tmp_path]
    tests = ",".join([*PAIR_TESTS, "tma_read", "tma_write", "loaded_latency", "all_host_kernel"])
    sanitize("memcheck", BUILD / "p2pbench", "--tests", tests, *options, codes=(0, 1, 3))


@pytest.mark.parametrize("profile", ["quick", "default", "full"])
def test_profiles_pass(measure, profile):
    run = measure("--profile", profile)
    assert not troubles(run)
    assert run.code == 0, run.process.stdout[-1000:]
    assert {row["source"] for row in run.table("results")} == {"hardware"}


def test_sweeps_are_exact_to_the_byte(measure):
    run = measure("--sweep=3:3000001", "--tests=copy_push,write,read,duplex,copy_bidir")
    assert not troubles(run)
    sizes = [int(row["bytes"]) for row in run.rows(test="read", src="gpu0", status="ok")]
    assert sizes == [3 << doublings for doublings in range(20)] + [3000001]


@pytest.mark.parametrize(
    "setting",
    [
        "CUDA_LAUNCH_BLOCKING=1",
        "CUDA_DEVICE_MAX_CONNECTIONS=1",
        "OMP_NUM_THREADS=1",
        "OMP_PROC_BIND=true",
    ],
)
def test_settings_in_the_environment_do_no_harm(measure, setting):
    run = measure(env=dict([setting.split("=")]))
    assert run.code == 0, run.process.stdout[-1000:]
    assert "ungated" not in run.facts


@pytest.mark.parametrize("devices", [4, 8])
def test_every_pair_of_a_split_gpu_is_verified(measure, devices):
    run = measure("--tests", ",".join(PAIR_TESTS), "--samples=2", split=devices)
    assert not troubles(run)
    assert run.code == 0, run.process.stdout[-1000:]
    for test in PAIR_TESTS:
        rows = run.rows(test=test, status="ok", source="split")
        pairs = {(r["src"], r["dst"]) for r in rows if "numa" not in r["src"] + r["dst"]}
        assert len({pair for pair in pairs if pair[0] != pair[1]}) == devices * (devices - 1)


def test_patterns_on_a_split_gpu_are_verified(measure):
    """One GPU's engines may not overlap so many transfers; the data must be right regardless."""
    run = measure("--tests", ",".join(PATTERNS), "--samples=2", split=4)
    assert {row["test"] for row in run.table("results")} == set(PATTERNS)
    assert {trouble[3:] for trouble in troubles(run)} <= {
        ("invalid", "the transfers did not overlap")
    }
    assert run.rows(test="fan_in_kernel", src="all", status="ok")
    assert run.code == 0, run.process.stdout[-1000:]
