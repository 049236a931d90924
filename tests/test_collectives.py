"""Collectives in one process; test_mpi_plans.py has them across ranks."""

import pytest
from conftest import alarms, needs_cuda
from run_support import passed

KIB, MIB = 1 << 10, 1 << 20
SWEEP = [KIB << power for power in range(21)]


def sizes(run, test):
    return [int(row["bytes"]) for row in run.rows(test=test, series="size")]


def test_the_default_profile_has_a_small_and_a_large_all_reduce(simulate):
    assert sizes(passed(simulate("hgx-a100", "--samples=1")), "all_reduce") == [
        16 * KIB,
        512 * KIB,
        16 * MIB,
        256 * MIB,
    ]
    assert sizes(passed(simulate("single-h100", "--samples=1")), "all_reduce") == []


@pytest.mark.parametrize(("devices", "ranks"), [("0,1", 2), ("1,4,6", 3), ("0,1,2,3,4,5,6,7", 8)])
def test_bus_bandwidth_is_that_of_nccl_tests(simulate, devices, ranks):
    run = passed(simulate("hgx-a100", "--tests=all_reduce", f"--devices={devices}"))
    assert sizes(run, "all_reduce") == SWEEP
    for row in run.table("results"):
        assert (row["src"], row["dst"], row["status"], row["ranks"]) == (
            "all",
            "all",
            "ok",
            str(ranks),
        )
        algorithm_gbs = int(row["bytes"]) / float(row["op_ns"])
        assert float(row["value"]) == pytest.approx(algorithm_gbs * 2 * (ranks - 1) / ranks)
    link = passed(simulate("hgx-a100", "--tests=write_bidir", "--devices=0,1")).rows()[0]
    assert float(row["value"]) == pytest.approx(float(link["value"]), rel=0.25)


@needs_cuda(12, 1)
@pytest.mark.parametrize(("faults", "largest"), [("", "multicast"), ("no-multicast", "direct")])
def test_the_algorithm_is_chosen_by_measuring(simulate, faults, largest):
    rows = passed(simulate("hgx-h100", "--tests=all_reduce", faults=faults)).table("results")
    chosen = list(dict.fromkeys(row["algorithm"] for row in rows))
    assert (chosen[0], chosen[1], chosen[-1]) == ("one_shot", "two_shot", largest)
    times = [float(row["op_ns"]) for row in rows]
    assert all(a < 1.05 * b < 2.2 * a for a, b in zip(times, times[1:]))


@pytest.mark.parametrize(
    ("machine", "options", "reason"),
    [
        ("no-p2p", [], "needs peer access between all"),
        ("pcie-16", [], "at most 8 peers"),
        ("hgx-h100", ["--devices=3"], "two GPUs or more"),
    ],
)
def test_all_reduce_is_skipped_with_the_reason(simulate, machine, options, reason):
    run = simulate(machine, "--tests=all_reduce", "--size=1MiB", *options)
    assert [(row["status"], reason in row["reason"]) for row in run.table("results")] == [
        ("skipped", True)
    ]


@pytest.mark.parametrize("size", ["1KiB", "256KiB", "128MiB"])
def test_a_wrong_sum_is_corrupt(simulate, size):
    run = simulate("hgx-a100", "--tests=all_reduce", f"--size={size}", faults="corrupt:2-5")
    (row,) = run.table("results")
    assert (run.code, row["status"]) == (4, "corrupt")
    assert row["algorithm"] and ", on gpu" in row["reason"]


def test_a_hang_is_not_taken_for_wrong_data(simulate):
    run = simulate("hgx-a100", "--tests=all_reduce", "--size=1MiB", faults="hang:2-5")
    assert (run.code, [row["status"] for row in run.table("results")]) == (1, ["timeout"])


@pytest.mark.parametrize(
    ("fault", "kind"), [("slow-link:2-5:0.3", "slow-link"), ("corrupt:2-5", "corrupt")]
)
def test_a_bad_link_is_still_blamed_on_the_link(simulate, fault, kind):
    assert alarms(simulate("hgx-a100", faults=fault)) == [(kind, "gpu2->gpu5")]


def test_sleeping_nvlinks_do_not_spoil_a_small_size(simulate):
    small, *_ = passed(simulate("hgx-h100", "--samples=5")).rows(test="all_reduce")
    assert float(small["p10"]) > 0.9 * float(small["value"])
    assert float(small["op_ns"]) < 5000


def test_little_memory_shrinks_the_large_size(simulate):
    run = simulate("hgx-h100", "--tests=all_reduce", faults="oom:1:100")
    assert sizes(run, "all_reduce")[-1] == 16 * MIB
    assert {row["status"] for row in run.table("results")} == {"ok"}


def test_sizes_are_whole_vectors_and_never_repeat(simulate):
    run = passed(simulate("hgx-a100", "--tests=all_reduce", "--sweep=1:100", "--soak=1s"))
    assert sizes(run, "all_reduce") == [16, 32, 64, 96]
    assert [row["status"] for row in run.rows(series="soak")] == ["ok"]


@pytest.mark.parametrize("test", ["ring", "all_to_all_kernel", "fan_in_read", "all_host"])
def test_patterns_take_a_sweep(simulate, test):
    run = passed(simulate("hgx-h100", f"--tests={test}", "--sweep=16KiB:64KiB", "--devices=0,1,2"))
    totals = [row for row in run.rows(series="size") if "all" in (row["src"], row["dst"])]
    assert {(int(row["bytes"]), row["status"]) for row in totals} == {
        (size * KIB, "ok") for size in (16, 32, 64)
    }


NCCL = {"nccl_all_reduce": 2, "nccl_all_gather": 1, "nccl_reduce_scatter": 1, "nccl_all_to_all": 1}


@pytest.mark.parametrize(
    ("machine", "devices"), [("hgx-h100", "0,1,2,3,4,5,6"), ("no-p2p", "0,1,2")]
)
def test_nccl_gives_curves_counted_as_nccl_tests_does(simulate, machine, devices):
    run = passed(
        simulate(machine, f"--tests={','.join(NCCL)}", f"--devices={devices}", "--samples=1")
    )
    ranks = devices.count(",") + 1
    for test, trips in NCCL.items():
        step = 16 if trips == 2 else 16 * ranks
        assert sizes(run, test) == [size // step * step for size in SWEEP]
        for row in run.rows(test=test):
            algorithm_gbs = int(row["bytes"]) / float(row["op_ns"])
            assert float(row["value"]) == pytest.approx(algorithm_gbs * trips * (ranks - 1) / ranks)


@pytest.mark.parametrize("test", NCCL)
@pytest.mark.parametrize("size", ["1KiB", "128MiB"])
def test_what_nccl_delivers_is_verified(simulate, test, size):
    run = simulate("hgx-a100", f"--tests={test}", f"--size={size}", faults="corrupt:2-3")
    assert (run.code, [row["status"] for row in run.table("results")]) == (4, ["corrupt"])
