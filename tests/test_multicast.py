"""The multicast tests in one process; test_mpi.py has it across ranks."""

import pytest
from conftest import needs_cuda

pytestmark = needs_cuda(12, 1)


def test_each_gpu_stores_to_all(simulate):
    run = simulate("hgx-h100", "--tests=multicast,write", "--scope=peer")
    rows = run.rows(test="multicast")
    assert run.code == 0
    assert [(r["src"], r["dst"], r["status"]) for r in rows] == [
        (f"gpu{gpu}", "all", "ok") for gpu in range(8)
    ]
    unicast = float(run.rows(test="write")[0]["value"])
    assert [float(row["value"]) for row in rows] == [pytest.approx(unicast, rel=0.02)] * 8


@pytest.mark.parametrize("receiver", [0, 7])
def test_every_receiver_is_verified(simulate, receiver):
    run = simulate("hgx-h100", "--tests=multicast", faults=f"corrupt:3-{receiver}")
    (row,) = run.rows(status="corrupt")
    assert (run.code, row["src"]) == (4, "gpu3")
    assert row["reason"].endswith(f"on gpu{receiver}")


@pytest.mark.parametrize(
    ("machine", "options", "reason"),
    [
        ("hgx-a100", [], "needs sm_90"),
        ("single-h100", [], "does not support multicast"),
        ("hgx-h100", ["--devices=4"], "no other GPU"),
    ],
)
def test_it_is_skipped_with_the_reason(simulate, machine, options, reason):
    run = simulate(machine, "--tests=multicast,write", *options)
    assert run.code == 0
    assert {(r["status"], reason in r["reason"]) for r in run.rows(test="multicast")} == {
        ("skipped", True)
    }


@pytest.mark.parametrize(
    ("error", "remark"),
    [
        (1, "fabric-manager"),
        (401, "fabric-manager"),
        (802, "fabric-manager"),
        (999, "no-multicast"),
    ],
)
def test_a_failed_binding_says_what_it_points_to_and_spoils_no_other_test(simulate, error, remark):
    run = simulate("hgx-h100", "--tests=multicast,write", faults=f"no-multicast:{error}")
    assert {(row["status"], row["remark"]) for row in run.rows(test="multicast")} == {
        ("invalid", remark)
    }
    assert {row["status"] for row in run.rows(test="write")} == {"ok"}


def test_two_gpus_odd_sizes_and_a_soak(simulate):
    run = simulate("hgx-b200", "--tests=multicast", "--devices=1,2", "--size=1000001", "--soak=1s")
    assert run.code == 0
    assert [(r["bytes"], r["status"]) for r in run.table("results")] == [("1000016", "ok")] * 4


@pytest.mark.parametrize(
    ("machine", "devices", "rows"),
    [("hgx-h100", "0,1", 2), ("hgx-h100", "0", 0), ("hgx-a100", "0,1", 0), ("no-p2p", "0,1", 0)],
)
def test_the_default_profile_has_it_where_it_is_offered(simulate, machine, devices, rows):
    run = simulate(machine, f"--devices={devices}", "--samples=1")
    assert [row["status"] for row in run.rows(test="multicast")] == ["ok"] * rows


def test_each_gpu_loads_the_sum_of_all(simulate):
    run = simulate("hgx-h100", "--tests=multicast,multicast_reduce", "--devices=1,2,5")
    assert run.code == 0
    rows = run.rows(test="multicast_reduce")
    assert [(r["src"], r["dst"], r["executor"], r["status"]) for r in rows] == [
        ("all", f"gpu{gpu}", f"gpu{gpu}", "ok") for gpu in (1, 2, 5)
    ]


def test_every_term_of_the_sum_is_verified(simulate):
    run = simulate("hgx-h100", "--tests=multicast_reduce", faults="corrupt:7-3")
    assert (run.code, [row["dst"] for row in run.rows(status="corrupt")]) == (4, ["gpu3"])


def test_a_very_slow_link_is_timed_on_a_piece(simulate):
    tests = "--tests=write,read,multicast,multicast_reduce"
    run = simulate("hgx-h100", tests, "--devices=0,1,2", faults="slow-link:0-2:0.001")
    assert {row["status"] for row in run.table("results")} == {"ok"}
    slow = {row["test"] for row in run.rows(remark="piece")}
    assert slow == {"write", "read", "multicast", "multicast_reduce"}
