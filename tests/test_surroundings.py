"""The state in which a run finds the GPUs, and what a container without privileges hides."""

import pytest
from conftest import QUIET, alarms

CONTAINER = {"P2PSIM_CONTAINER": "1"}
PEERS = ("--tests=copy_push", "--scope=peer")
EVERY_NODE = ("--tests=copy_pull", "--scope=host", "--numa=all", "--samples=2")


def utilization(run, gpu):
    return int(run.table("devices")[gpu]["utilization"])


def test_the_last_job_lingers_in_the_utilization_and_is_not_waited_for(simulate):
    run = simulate("hgx-h100", *PEERS, faults="was-busy:3")
    assert (run.code, utilization(run, 3)) == (0, 100)


def test_the_last_job_does_not_excuse_a_slow_gpu(simulate):
    run = simulate("hgx-h100", *PEERS, faults="was-busy:3,slow-gpu:3:0.6")
    assert (run.code, alarms(run), utilization(run, 3)) == (1, [("slow-gpu", "gpu3")], 0)


def test_load_from_another_container_does(simulate):
    run = simulate("hgx-h100", *PEERS, faults="busy:3", env=CONTAINER)
    assert run.table("devices")[3]["other_processes"] == "0"
    assert (run.code, alarms(run), utilization(run, 3)) == (3, [("busy", "gpu3")], 100)


@pytest.mark.parametrize(
    ("machine", "gpus"),
    [
        ("hgx-h100", "2,5"),
        ("dgx1-v100", "0,1,5"),
        ("bridged-a100", "1,2"),
        ("pcie-dual-socket", "1,6"),
    ],
)
def test_a_container_with_some_of_the_gpus_passes(simulate, machine, gpus):
    options = ("--profile=quick", "--expect-gpus", len(gpus.split(",")))
    run = simulate(machine, *options, env={**CONTAINER, "CUDA_VISIBLE_DEVICES": gpus})
    assert (run.code, alarms(run)) == (0, [])
    assert len(run.table("devices")) == len(gpus.split(","))


def test_memory_lies_on_its_node_where_it_cannot_be_bound(simulate):
    free, confined = (
        [float(row["value"]) for row in simulate("nvl72", *EVERY_NODE, env=env).table("results")]
        for env in (QUIET, QUIET | CONTAINER)
    )
    assert min(free) < 0.9 * max(free)
    assert confined == pytest.approx(free, rel=0.001)


def test_a_node_on_which_memory_cannot_be_placed_is_left_out(simulate):
    run = simulate("nvl72", *EVERY_NODE, env={**CONTAINER, "P2PSIM_CPUS": "0-7"})
    assert run.code == 0
    assert {(r["src"], r["status"]) for r in run.table("results")} == {("numa0", "ok")}


def test_gpus_that_join_the_fabric_as_cuda_starts_are_healthy(simulate):
    run = simulate("nvl72", *PEERS, env={"P2PSIM_READINGS": "late-fabric"})
    assert (run.code, alarms(run)) == (0, [])
    assert {
        (gpu["fabric_ready"], gpu["nvlinks_active"], gpu["clique"][-2:])
        for gpu in run.table("devices")
    } == {("yes", "18", ".1")}
