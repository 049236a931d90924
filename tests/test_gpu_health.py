"""The health readings of the real GPUs, against `nvidia-smi -q`. Without a GPU these skip."""

import platform
import re
import shutil
import statistics
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import BUILD, Run, execute

pytestmark = [
    pytest.mark.xdist_group("gpu"),
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="no GPU"),
]

RECOVERY_ACTIONS = {"none": "none", "gpu reset": "reset", "node reboot": "reboot"}
FABRIC_STATES = {"": "none", "completed": "ready", "in progress": "in-progress"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "run"
    return Run(execute("--profile", "quick", "--out", folder, program="p2pbench"), folder)


@pytest.fixture(scope="module")
def pairs(run):
    """Each GPU's line of devices.csv, with what nvidia-smi says of it straight afterwards."""
    report = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, check=True).stdout
    gpus = {gpu.findtext("uuid"): gpu for gpu in ElementTree.fromstring(report).iter("gpu")}
    found = [(ours, gpus[ours["uuid"]]) for ours in run.table("devices") if ours["state"] == "used"]
    assert found
    return found


def text(gpu, path):
    value = (gpu.findtext(path) or "").strip()
    return "" if value == "N/A" else value


def number(gpu, path, unit=1):
    value = text(gpu, path)
    return value and str(int(value.split()[0]) * unit)


def ecc_total(gpu, period, kind):
    """DRAM's and SRAM's errors together, as NVML's totals count them."""
    parts = gpu.find(f"ecc_errors/{period}")
    pattern = rf"[sd]ram_{kind}(_parity|_secded)?"
    counts = [part.text for part in parts if re.fullmatch(pattern, part.tag) and part.text != "N/A"]
    return str(sum(map(int, counts))) if counts else ""


def stated_by_nvidia_smi(gpu):
    stated = {
        "serial": text(gpu, "serial"),
        "module_id": text(gpu, "gpu_module_id") or text(gpu, "platformInfo/module_id"),
        "part_number": text(gpu, "board_part_number"),
        "vbios": text(gpu, "vbios_version"),
        "bar1_bytes": number(gpu, "bar1_memory_usage/total", 2**20),
        "sm_mhz_max": number(gpu, "max_clocks/sm_clock"),
        "ecc": {"Enabled": "on", "Disabled": "off", "": "none"}[text(gpu, "ecc_mode/current_ecc")],
        "ecc_corrected_lifetime": ecc_total(gpu, "aggregate", "correctable"),
        "ecc_uncorrected_lifetime": ecc_total(gpu, "aggregate", "uncorrectable"),
        "remapped_rows_corrected": text(gpu, "remapped_rows/remapped_row_corr"),
        "remapped_rows_uncorrected": text(gpu, "remapped_rows/remapped_row_unc"),
    }
    twice = {
        "ecc_corrected": ecc_total(gpu, "volatile", "correctable"),
        "ecc_uncorrected": ecc_total(gpu, "volatile", "uncorrectable"),
        "remap_pending": text(gpu, "remapped_rows/remapped_row_pending").lower(),
        "remap_failed": text(gpu, "remapped_rows/remapped_row_failure").lower(),
        "recovery": RECOVERY_ACTIONS.get(text(gpu, "gpu_recovery_action").lower(), ""),
        "fabric": FABRIC_STATES[text(gpu, "fabric/state").lower()],
        "pcie_replays": text(gpu, "pci/replay_counter"),
    }
    return stated | {f"{k}_{when}": v for k, v in twice.items() for when in ("before", "after")}


def test_every_value_is_that_of_nvidia_smi(pairs):
    for ours, theirs in pairs:
        stated = stated_by_nvidia_smi(theirs)
        assert {column: ours[column] for column in stated} == stated


def test_the_clock_under_load_is_within_the_products_range(pairs):
    for ours, _ in pairs:
        assert 0 < int(ours["sm_mhz_low"]) <= int(ours["sm_mhz_high"]) <= int(ours["sm_mhz_max"])


def test_xids_are_watched_and_a_healthy_gpu_has_none(run, pairs):
    assert {ours["xids_watched"] for ours, _ in pairs} == {"yes"}
    assert not (run.folder / "xids.csv").exists()


def test_the_kernel_is_the_one_that_runs(run):
    assert run.table("hosts")[0]["kernel"] == platform.release()


def test_the_readings_take_under_30_ms_for_a_gpu():
    if not (BUILD / "tests/test_real_nvml").exists():
        pytest.skip("the C tests were not built")
    printed = [execute(program="tests/test_real_nvml").stdout for _ in range(5)]
    times = [re.search(r"([\d.]+) before, ([\d.]+) after", lines) for lines in printed]
    print([match[0] for match in times])
    assert statistics.median(float(match[1]) + float(match[2]) for match in times) < 30
