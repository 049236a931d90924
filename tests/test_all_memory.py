"""The test of all free memory."""

import pytest
from conftest import seconds

ALONE = "--tests=all_memory"


def coverage(row):
    return int(row["bytes"]) / int(row["working_set"])


@pytest.mark.parametrize(
    ("machine", "path"),
    [
        ("hgx-h100", "nvswitch"),
        ("bridged-a100", "nvlink"),
        ("dgx1-v100", "nvlink"),
        ("pcie-16", "pcie"),
        ("no-p2p", "local"),
        ("single-h100", "local"),
    ],
)
def test_each_gpus_memory_is_covered_over_its_best_link(simulate, machine, path):
    run = simulate(machine, ALONE)
    rows = run.rows(test="all_memory")
    assert run.code == 0
    assert [row["dst"] for row in rows] == [f"gpu{i}" for i in range(len(run.table("devices")))]
    for row in rows:
        assert (row["status"], row["path"]) == ("ok", path)
        assert (row["src"] == row["dst"]) == (path == "local")
        assert 0.98 < coverage(row) < 1


def test_it_covers_the_buffers_of_the_other_tests_too(simulate):
    alone, full = (
        simulate("hgx-h100", option, "--devices=0,1", "--samples=1").rows(test="all_memory")
        for option in (ALONE, "--profile=full")
    )
    assert [row["bytes"] for row in full] == [row["bytes"] for row in alone] != []


@pytest.mark.parametrize("machine", ["hgx-h100", "no-p2p"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.97])
def test_bad_memory_is_told_from_the_link_and_located(simulate, machine, share):
    run = simulate(machine, ALONE, faults=f"bad-memory:2:{share}")
    (row,) = run.rows(status="corrupt")
    assert (run.code, row["dst"], row["remark"]) == (4, "gpu2", "bad-memory")
    assert row["reason"].startswith("the memory of gpu2 is at fault")
    offset = int(row["reason"].split("offset ")[1].split()[0], 16)
    assert offset / int(row["bytes"]) == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(
    ("fault", "diagnosis"),
    [("corrupt:3-2", "as gpu3 stores to gpu2"), ("corrupt:2-3:read", "as gpu3 loads from gpu2")],
)
def test_a_bad_link_is_not_blamed_on_the_memory(simulate, fault, diagnosis):
    run = simulate("hgx-h100", ALONE, faults=fault)
    (row,) = run.rows(status="corrupt")
    assert (run.code, row["src"], row["dst"], row["remark"]) == (4, "gpu3", "gpu2", "")
    assert row["reason"].startswith(f"the link is at fault, {diagnosis}")


def test_a_hang_names_the_pair(simulate):
    run = simulate("hgx-h100", ALONE, faults="hang:3-2")
    assert run.code == 1
    assert [(row["src"], row["dst"]) for row in run.rows(status="timeout")] == [("gpu3", "gpu2")]


@pytest.mark.parametrize("faults", ["", "iommu"])
def test_a_short_budget_is_kept_and_does_not_pass(simulate, faults):
    run = simulate("pcie-dual-socket", ALONE, "--budget=6s", faults=faults)
    assert run.code != 0
    assert seconds(run) < 6
    assert {row["pending"] for row in run.rows(test="all_memory")} == {"yes"}
    assert all("time to verify only" in row["reason"] for row in run.rows(test="all_memory"))


def test_a_budget_keeps_time_for_it(simulate):
    run = simulate("bridged-a100", "--tests=write,all_memory", "--budget=6s")
    assert (run.code, seconds(run) < 6) == (0, True)


def test_a_gpu_that_another_process_uses_keeps_its_memory_unless_the_test_is_named(simulate):
    options = ("--devices=0,1", "--samples=1", "--scope=peer")
    profile, named = (
        simulate("hgx-h100", option, *options, faults="busy:1").rows(test="all_memory")
        for option in ("--profile=full", ALONE)
    )
    assert [row["status"] for row in profile] == ["ok", "skipped"]
    assert [row["status"] for row in named] == ["ok", "ok"]


def test_a_link_that_has_failed_the_node_is_not_used(simulate):
    run = simulate("pcie-dual-socket", "--tests=write,read,all_memory", faults="iommu")
    assert (run.code, seconds(run) < 30) == (1, True)
    assert {(row["path"], row["status"]) for row in run.rows(test="all_memory")} == {
        ("local", "ok")
    }
