"""The all-reduce kernels on a real GPU that plays several ranks. Without one these skip."""

import shutil
import subprocess

import pytest
from conftest import BUILD, execute

pytestmark = pytest.mark.xdist_group("gpu")


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if execute("topo", program="p2pbench").returncode == 3:
        pytest.skip("no GPU")


def test_sums_are_right_although_ranks_are_delayed():
    done = execute(program="tests/check-all-reduce")
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_the_sanitizer_finds_nothing():
    command = [
        "compute-sanitizer",
        "--error-exitcode",
        "1",
        BUILD / "tests/check-all-reduce",
        "600",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    if "not supported" in done.stdout:
        pytest.skip("compute-sanitizer does not support this GPU")
    assert done.returncode == 0, done.stdout + done.stderr
