"""The simulator and the split GPU against the real runtime, on each rule that one GPU can show."""

import os

import pytest
from conftest import execute

SETTINGS = {
    "P2PSIM_MACHINE": "single-h100",
    "P2PSIM_SPLIT": "1",
    "P2PSIM_STRICT": "0",
    "CUDA_DEVICE_MAX_CONNECTIONS": "8",
}
NO_GPU = 3


# A kernel's illegal address logs Xid 31, which a site's health checks may act on.
ON_THE_GPU = ["--illegal-address"] if os.environ.get("P2P_TEST_XID") == "1" else []


def outcomes(runtime, options=ON_THE_GPU):
    return execute(*options, program=f"tests/outcomes-{runtime}", env=SETTINGS, timeout=60)


@pytest.fixture(scope="module")
def real():
    process = outcomes("real")
    if process.returncode == NO_GPU and not process.stdout:
        pytest.skip(f"no GPU: {process.stderr.strip()}")
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def test_the_simulator_gets_through_every_case():
    process = outcomes("sim", ["--illegal-address"])
    assert process.returncode == 0, process.stderr
    assert process.stdout.splitlines()[-1] == "cudaMalloc(&at, 8): 700"


def test_no_kernel_faults_unless_that_is_asked_for():
    process = outcomes("sim", [])
    assert process.stdout.splitlines()[-1] == "cudaFreeHost(gates): 0"
    assert "touches" not in process.stderr
    assert "'leak'" not in process.stderr


@pytest.mark.parametrize("runtime", ["sim", "split"])
def test_it_agrees_with_the_real_runtime(real, runtime):
    assert outcomes(runtime).stdout.splitlines() == real
