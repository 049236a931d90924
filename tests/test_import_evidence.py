"""An import's verdict when the text is cut, says that something went wrong, or says too little."""

import json
import re

import pytest
from conftest import alarms
from import_support import JSON, NCCL, NVB, SAMPLE, SIMPLE, TOPO, paste_into, sample

paste = pytest.fixture(paste_into)

PASS, FAIL, INCOMPLETE, CORRUPT = 0, 1, 3, 4
NO_NAMES = re.sub(r"Device \d.*\n", "", NVB)


def whole_sample():
    """With the one matrix of the CUDA sample that the invented output leaves out."""
    start = SAMPLE.index("P2P=Enabled Latency")
    return SAMPLE.replace("Enabled Latency (P2P Writes)", "Disabled Latency") + SAMPLE[start:]


@pytest.mark.parametrize(
    ("text", "last_needed"),
    [
        (NVB, "may not reflect"),
        (whole_sample(), "7.20"),
        (SIMPLE, "Test passed"),
        (sample("bandwidth-test"), "Result ="),
        (NCCL, "Out of bounds"),
    ],
    ids=["nvbandwidth", "cuda-sample", "simpleP2P", "bandwidthTest", "nccl-tests"],
)
def test_a_log_cut_at_any_line_is_incomplete(paste, text, last_needed):
    assert paste(text).facts["complete"] == "yes"
    ends = [found.end() for found in re.finditer(r"\S *\n", text[: text.rindex(last_needed)])]
    runs = [paste(text[:end]) for end in ends]
    assert {run.facts["complete"] for run in runs if run.code != 2} == {"no"}
    codes = [run.code for run in runs]
    assert set(codes[:2]) <= {2, INCOMPLETE}  # the first lines may not tell the tool yet
    assert set(codes[2:]) == {INCOMPLETE}


def test_cut_json_is_incomplete(paste):
    run = paste(JSON[:900])
    assert run.code == INCOMPLETE and "cut short" in run.facts["stopped"]


def test_a_log_that_lost_its_head_in_a_matrix_is_incomplete(paste):
    names = "".join(re.findall(r"Device: \d.*\n", SAMPLE))
    rest = SAMPLE[SAMPLE.index("Unidirectional P2P=Enabled") :]
    assert paste(names + rest).code == PASS
    assert paste(names + rest.split("\n", 2)[2]).code == INCOMPLETE


def test_a_cut_does_not_hide_a_slow_link_that_is_in_the_text(paste):
    text = TOPO + NVB.replace("275.00", " 75.00")
    assert paste(text[: text.index("Running device_to_device_bidirectional")]).code == FAIL


def test_a_test_case_that_printed_nothing_is_missed_in_the_middle_too(paste):
    run = paste(
        NVB.replace(
            "Running device_local",
            "Running device_to_host_memcpy_sm.\nERROR: no\nRunning device_local",
        )
    )
    assert run.code == INCOMPLETE and "device_to_host_memcpy_sm" in run.facts["stopped"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("slurmstepd: error: *** STEP 12.0 ON node07 CANCELLED AT 2026-01-01T10:00:00 ***", 3),
        ("job.sh: line 5:  4711 Killed                  ./nvbandwidth", 3),
        ("Segmentation fault (core dumped)", 3),
        ("mpirun noticed that process rank 1 with PID 0 on node a exited on signal 9", 3),
        ("^C", 3),
        ("me@node07:~$ ^C", 0),
        ("Running post_flight_checks.", 0),
        ("node07:1:1 [0] NCCL WARN Cuda failure 1 'invalid argument'", 0),
        ("nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 12028, Non-fatal, Link 32 egress", 0),
    ],
)
def test_what_the_shell_or_the_scheduler_says(paste, line, code):
    assert paste(NVB + line + "\n").code == code


ERRORS = [
    (
        "Cuda failure p2pBandwidthLatencyTest.cu:216: 'uncorrectable ECC error encountered'",
        FAIL,
        "ECC",
    ),
    (
        "[cudaErrorNvlinkUncorrectable] uncorrectable NVLink error in expression f",
        FAIL,
        "nvlink -e",
    ),
    ('CUDA error at simpleP2P.cu:129 code=205(cudaErrorMapBufferObjectFailed) "f"', FAIL, "BAR1"),
    ("Unable to determine the device handle for GPU0000:31:00.0: Unknown Error", FAIL, "reseat"),
    (
        "nvidia-nvswitch3: SXid (PCI:0000:c1:00.0): 20034, Fatal, Link 30 LTSSM Fault Up",
        FAIL,
        "NVSwitch",
    ),
    (
        "NCCL WARN Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2",
        FAIL,
        "fabric manager",
    ),
    ("a: Test CUDA failure common.cu:892 'system not yet initialized'", FAIL, "fabricmanager"),
    (
        "[CUDA_ERROR_INVALID_VALUE] invalid argument in expression cuMemSetAccess(b)",
        INCOMPLETE,
        "imex",
    ),
    ("-> CUDA driver version is insufficient for CUDA runtime version", INCOMPLETE, "driver"),
    ("[cudaErrorNoKernelImageForDevice] no kernel image is available", INCOMPLETE, "Build"),
    ("a: Test CUDA failure common.cu:714 'out of memory'", INCOMPLETE, "other processes"),
]


@pytest.mark.parametrize(("line", "code", "advice"), ERRORS)
def test_a_known_error_counts_alone_or_beside_healthy_figures(paste, line, code, advice):
    for text in (line, NVB + line, f"{line}\n{SAMPLE}", f"{NVB}Killed\n{line}"):
        run = paste(text + "\n")
        assert run.code == code
        assert advice in run.findings[0]["advice"]


def test_a_hardware_error_counts_inside_json(paste):
    document = json.loads(JSON)
    document["nvbandwidth"]["error"] = "[CUDA_ERROR_ECC_UNCORRECTABLE] in expression f"
    assert alarms(paste(json.dumps(document, indent=1)))[0] == ("hardware-error", "node")


@pytest.mark.parametrize(
    ("address", "xid", "code", "first"),
    [
        ("PCI:0000:31:00", 79, FAIL, [("xid", "gpu1")]),
        ("0000:CA:00", 48, FAIL, [("xid", "gpu2")]),
        ("PCI:0000:99:00", 74, FAIL, [("hardware-error", "node")]),
        ("PCI:0000:31:00", 31, PASS, []),
        ("PCI:0000:99:00", 999, PASS, [("hardware-error", "node")]),
        ("PCI:0000:99:00", 13, PASS, []),
    ],
)
def test_an_xid_goes_to_the_gpu_at_its_address(paste, address, xid, code, first):
    run = paste(f"{NVB}[ 3742.865956] NVRM: Xid ({address}): {xid}, pid=21804, name=x\n")
    assert (run.code, alarms(run)[:1]) == (code, first)


@pytest.mark.parametrize(
    "line",
    [
        "Verification error @ element 1: val = 0.000000, ref = 4.000000",
        "# Out of bounds values : 18 FAILED",
        " Invalid value when checking the pattern at 0x7f00",
    ],
)
def test_any_tools_failed_data_check_is_corrupt_alone_or_beside_healthy_figures(paste, line):
    assert [paste(text).code for text in (line, f"{line}\n{SAMPLE}", NVB + line)] == [CORRUPT] * 3


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (NO_NAMES, "nvidia-smi -L"),
        (NVB.replace("A100 80GB PCIe", "Z9000"), "what a NVIDIA Z9000 should reach"),
        (sample("topo-p2p"), "output of nvbandwidth"),
    ],
    ids=["unnamed", "unknown", "no-rates"],
)
def test_an_import_with_nothing_to_hold_it_to_says_what_to_supply(paste, text, wanted):
    run = paste(text)
    assert (run.code, alarms(run)) == (INCOMPLETE, [("no-reference", "node")])
    assert wanted in run.findings[0]["evidence"]


def test_supplying_it_gives_a_verdict(paste, tmp_path):
    names = "".join(re.findall(r"GPU \d.*\n", sample("nvlink-status")))
    assert paste(NO_NAMES + names).code == PASS
    for floor, code in ((200, PASS), (300, FAIL)):
        (tmp_path / "limits.csv").write_text(f"test,scope,min\ncopy_push,peer,{floor}\n")
        assert paste(NO_NAMES, "--limits", tmp_path / "limits.csv").code == code


def test_the_samples_cold_first_cells_do_not_fail_but_the_same_loss_both_ways_does(paste):
    cold = TOPO + SAMPLE.replace("1510.00", " 210.00").replace("274.02", "120.02")
    assert cold != TOPO + SAMPLE and paste(cold).code == PASS
    assert paste(cold.replace("516.02", "230.02").replace("516.10", "230.10")).code == FAIL
