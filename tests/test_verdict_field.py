"""The verdict on published measurements of real machines. Skipped without them."""

import json
import re

import pytest
from conftest import FIELD, execute, read_csv
from verdict_support import FAULT, INCOMPLETE, PASS, check, edit_csv, figure, pairs, write_run

pytestmark = pytest.mark.skipif(not FIELD.is_dir(), reason="the published reports are absent")

# The test that each matrix of the CUDA sample stands for, and the factor to its figure.
MATRICES = {
    "p2p_off_unidir_bw": ("copy_staged", 1),
    "p2p_on_unidir_bw": ("copy_push", 1),
    "p2p_on_bidir_bw": ("copy_bidir", 0.5),
    "p2p_on_latency": ("copy_latency", 1000),
}


def describe(case):
    return json.loads((FIELD / case / "case.json").read_text())["machine"]


def links_of(machine):
    links = {}
    for a, b in pairs(machine["gpu_count"]) if machine["topology_matrix"] else []:
        label = machine["topology_matrix"][a][b]
        if label.startswith("NV"):
            links[a, b] = {"path": "nvlink", "nvlinks": label[2:]}
        else:
            links[a, b] = {"path": "pcie", "nvlinks": 0, "distance": label}
    return links


def matrix_figures(case, variant=""):
    figures = []
    for cell in read_csv(FIELD / case / "matrices.csv"):
        name, _, its_variant = cell["matrix"].partition("@")
        if name in MATRICES and its_variant == variant and cell["row"] != cell["col"]:
            test, factor = MATRICES[name]
            factor *= 2**30 / 1e9 if cell["unit"] == "GiB/s" else 1
            ends = int(cell["row"]), int(cell["col"])
            figures.append(figure(test, *ends, float(cell["value"]) * factor))
    return figures


def published(case):
    return {c["matrix"]: float(c["value"]) for c in read_csv(FIELD / case / "matrices.csv")}


def judge(folder, case, figures, topology=True, name=None):
    machine = describe(case)
    gpus = [{"name": (machine["gpu_model"] or "") if name is None else name}] * machine["gpu_count"]
    links = links_of(machine) if topology else None
    return check(write_run(folder / "run", gpus, figures, links))


def imported(folder, path):
    execute("import", path, "--out", folder)
    return folder


@pytest.mark.parametrize(
    "path",
    [
        "a100-pcie-4x-bridged-pairs/output.txt",
        "a6000-6x-pcie/output.txt",
        "dgx2-16xv100/output.txt",
        "h800-8x/output.txt",
        "hgx-h100-8x/output.txt",
        "single-gpu/h100-nvbandwidth.txt",
        "single-gpu/h100-p2pBandwidthLatencyTest.txt",
    ],
)
@pytest.mark.parametrize("named", [True, False])
def test_healthy_outputs_raise_no_alarm_whether_or_not_the_gpu_is_known(tmp_path, path, named):
    run = imported(tmp_path / "run", FIELD / path)
    if not named:
        edit_csv(run / "devices.csv", lambda gpu: gpu.update(name="Unheard-of GPU"))
    verdict = check(run)
    assert (verdict.code, verdict.doubts) == (PASS if named else INCOMPLETE, [])


def test_an_import_says_that_it_cannot_see_corruption(tmp_path):
    verdict = check(imported(tmp_path / "run", FIELD / "rtx4090-2x-silent-corruption/output.txt"))
    assert verdict.code == PASS
    assert "data integrity" in verdict.summary


def test_peer_access_at_half_the_staged_rate_is_a_fault(tmp_path):
    verdict = check(imported(tmp_path / "run", FIELD / "rtx4090-6x-p2p-half-speed/output.txt"))
    assert verdict.faults == [("slow-node", "node")]
    assert "staged" in verdict.summary


@pytest.mark.parametrize("topology", [True, False])
@pytest.mark.parametrize(
    ("case", "variant", "subject"),
    [
        ("v100-8x-cube-mesh", "", None),
        ("cmp170hx-2x-iommu-collapse", "", "gpu0->gpu1"),
        ("cmp170hx-2x-iommu-collapse", "before_driver_patch", "gpu[01]->gpu[01]"),
        ("cmp170hx-2x-iommu-collapse", "after_fix", None),
        ("rtx4090-2x-silent-corruption", "first_run", "gpu1->gpu0"),
        ("rtx4090-2x-silent-corruption", "after_fix", None),
        ("rtxpro6000-8x-acs", "", "gpu0->gpu1"),
        ("rtxpro6000-8x-acs", "after_fix", None),
        ("rtxpro6000-8x-acs", "acs_state_unstated", None),
    ],
)
def test_matrices(tmp_path, case, variant, subject, topology):
    verdict = judge(tmp_path, case, matrix_figures(case, variant), topology)
    assert (verdict.code == FAULT) == bool(subject)
    assert len(verdict.doubts) == bool(subject)
    assert not subject or re.fullmatch(subject, verdict.faults[0][1])


def test_the_tiers_of_an_unknown_mesh_are_no_fault(tmp_path):
    case = "v100-8x-cube-mesh"
    assert judge(tmp_path, case, matrix_figures(case), name="Unheard-of GPU").doubts == []


@pytest.mark.parametrize("count", range(2, 8))
def test_a_job_with_part_of_the_mesh_passes(tmp_path, count):
    case = "v100-8x-cube-mesh"
    figures = [f for f in matrix_figures(case) if max(f["src"], f["dst"]) < f"gpu{count}"]
    gpus = [{"name": describe(case)["gpu_model"]}] * count
    verdict = check(write_run(tmp_path / "run", gpus, figures))
    assert verdict.code == PASS
    assert set(verdict.alarms) <= {("partial-board", "node")}


def test_a_halved_switch_pair_points_to_acs(tmp_path):
    case = "rtxpro6000-8x-acs"
    assert "ACS" in judge(tmp_path, case, matrix_figures(case)).findings[0]["cause"]


def test_an_uplink_forced_to_gen2_is_found(tmp_path):
    rates = {"PIX": 103, "NODE": 103, "SYS": 14}
    links = links_of(describe("rtxpro6000-8x-acs"))
    figures = [figure("copy_bidir", *p, rates[link["distance"]] / 2) for p, link in links.items()]
    assert judge(tmp_path, "rtxpro6000-8x-acs", figures).faults == [("slow-node", "node")]


@pytest.mark.parametrize(
    ("transfers", "total", "faults"),
    [
        ([(0, 4), (2, 6)], 76.4, []),
        ([(0, 4), (1, 6)], 51.1, []),
        ([(0, 4), (1, 6)], 2.7, ["collapse"]),
    ],
)
def test_two_writes_at_once(tmp_path, transfers, total, faults):
    case = "rtxpro6000-8x-acs"
    figures = matrix_figures(case, "acs_state_unstated")
    figures += [figure("custom", *pair, total / 2) for pair in transfers]
    verdict = judge(tmp_path, case, figures)
    assert [kind for kind, _ in verdict.alarms] == faults


@pytest.mark.parametrize(("test", "value"), [("copy_push", 0.2), ("copy_latency", 49265.6e3)])
def test_either_figure_of_the_iommu_case_fails_an_unnamed_gpu(tmp_path, test, value):
    figures = [figure(test, *pair, value) for pair in pairs(8)]
    verdict = judge(tmp_path, "iommu-8x-49ms-latency", figures)
    assert [subject for _, subject in verdict.faults] == ["node"]


def test_one_slow_host_link_among_four(tmp_path):
    case = "h100-4x-vm-one-slow-h2d"
    cells = read_csv(FIELD / case / "matrices.csv")
    figures = [figure("copy_pull", "numa0", int(c["col"]), c["value"]) for c in cells]
    assert judge(tmp_path, case, figures).faults == [("slow-host-link", "gpu0")]


def test_a_bridge_with_three_of_four_links(tmp_path):
    figures = [figure("copy_push", *pair, 39.6) for pair in pairs(2)]
    verdict = judge(tmp_path, "rtx3090-2x-nvlink-3-links", figures)
    assert verdict.faults == [("nvlink-down", "gpu0->gpu1")]
    assert "3 of 4" in verdict.summary


def test_grace_hopper(tmp_path):
    rates = published("gh200-1x")
    figures = [
        figure("copy_pull", "numa0", 0, rates["host_to_device_memcpy_ce"]),
        figure("read", "numa0", 0, rates["host_to_device_memcpy_sm"]),
    ]
    assert judge(tmp_path, "gh200-1x", figures).alarms == []


def test_the_means_of_a_gb200_tray(tmp_path):
    sums = {name.removesuffix("_SUM"): value for name, value in published("gb200-4x-sums").items()}
    peer = {
        "copy_push": "device_to_device_memcpy_write_ce",
        "copy_pull": "device_to_device_memcpy_read_ce",
        "write": "device_to_device_memcpy_write_sm",
        "read": "device_to_device_memcpy_read_sm",
        "copy_bidir": "device_to_device_bidirectional_memcpy_write_ce_write1",
        "read_bidir": "device_to_device_bidirectional_memcpy_read_sm_read1",
    }
    figures = [figure(t, *pair, sums[name] / 12) for t, name in peer.items() for pair in pairs(4)]
    for gpu in range(4):
        figures += [
            figure("copy_pull", "numa0", gpu, sums["host_to_device_memcpy_ce"] / 4),
            figure("copy_push", gpu, "numa0", sums["device_to_host_memcpy_ce"] / 4),
            figure("duplex", gpu, "numa0", sums["device_to_host_bidirectional_memcpy_sm"] / 4),
            figure("all_host", "numa0", gpu, sums["host_to_all_memcpy_ce"] / 4),
            figure("fan_in", "all", gpu, sums["all_to_one_write_ce"] / 4),
        ]
    assert judge(tmp_path, "gb200-4x-sums", figures).alarms == []


def test_a_missing_fabric_manager(tmp_path):
    log = tmp_path / "node.txt"
    log.write_text("Cuda failure p2pBandwidthLatencyTest.cu:610: 'system not yet initialized'\n")
    assert check(imported(tmp_path / "run", log)).faults == [("fabric-not-ready", "node")]


def scale(run, factor, applies):
    def change(row):
        if row["unit"] == "GB/s" and row["value"] and applies(row):
            row["value"] = row["median"] = float(row["value"]) * factor

    edit_csv(run / "results.csv", change)


def is_direct_peer(row):
    return row["src"] != row["dst"] and "numa" not in row["src"] + row["dst"]


@pytest.mark.parametrize(
    ("path", "factor", "ends", "subject"),
    [
        ("hgx-h100-8x/output.txt", 0.85, ("gpu5", "gpu2"), "gpu5->gpu2"),
        ("h800-8x/output.txt", 0.92, ("gpu0", "gpu7"), "gpu0->gpu7"),
        ("h800-8x/output.txt", 7 / 8, ("gpu6",), "gpu6"),
        ("dgx2-16xv100/output.txt", 5 / 6, ("gpu11",), "gpu11"),
        ("hgx-a100-8x-fleet/logs/run03.txt", 0.9, ("gpu3",), "gpu3"),
        ("hgx-a100-8x-fleet/logs/run03.txt", 0.5, (), "node"),
        ("a6000-6x-pcie/output.txt", 0.5, ("gpu4",), "gpu4"),
        ("a100-pcie-4x-bridged-pairs/output.txt", 0.8, ("gpu2", "gpu3"), "gpu2->gpu3"),
    ],
)
def test_a_fault_planted_in_a_healthy_report_is_named(tmp_path, path, factor, ends, subject):
    def applies(row):
        own = row["src"], row["dst"]
        return is_direct_peer(row) and (own == ends if len(ends) == 2 else set(ends) <= set(own))

    run = imported(tmp_path / "run", FIELD / path)
    scale(run, factor, applies)
    assert [named for _, named in check(run).faults] == [subject]


def test_ten_real_nodes_pass_and_one_that_is_a_tenth_slower_fails(tmp_path):
    for log in (FIELD / "hgx-a100-8x-fleet/logs").iterdir():
        imported(tmp_path / log.stem, log)
    verdict = check(tmp_path)
    assert (verdict.code, verdict.alarms, len(verdict.document["nodes"])) == (PASS, [], 10)

    scale(tmp_path / "run07", 0.9, lambda row: True)
    verdict = check(tmp_path)
    assert (verdict.code, verdict.faults) == (FAULT, [("fleet-slow", "node")])
    assert execute("check", "--bad-hosts", tmp_path).stdout == "run07\n"
