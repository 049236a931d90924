"""The tests that are planned for a whole job, across ranks."""

import pytest
from conftest import Run
from mpi_support import mpirun, needs_open_mpi

PROGRAM = "p2pbench-mpi-sim"
pytestmark = needs_open_mpi(PROGRAM)
ONE_GPU_EACH = "export CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_LOCAL_RANK"


@pytest.fixture
def launch(tmp_path):
    def run(machine, ranks, *options, faults="", each_rank=""):
        env = {"P2PSIM_MACHINE": machine, "P2PSIM_FAULTS": faults}
        options = ("--out", tmp_path / "run", *options)
        done = mpirun(ranks, PROGRAM, *options, env=env, each_rank=each_rank)
        assert "p2psim: rule" not in done.stderr
        return Run(done, tmp_path / "run")

    return run


@pytest.mark.parametrize(
    ("machine", "each_rank", "gpus"), [("hgx-h100", ONE_GPU_EACH, 3), ("nvl72", "", 12)]
)
def test_all_memory_is_written_by_another_ranks_gpu(launch, machine, each_rank, gpus):
    run = launch(machine, 3, "--tests=all_memory", faults="bad-memory:2:0.6", each_rank=each_rank)
    rows = run.rows(test="all_memory")
    assert run.code == 4
    assert [row["remark"] for row in rows] == ["", "", "bad-memory"] + [""] * (gpus - 3)
    assert all(row["path"] == "nvswitch" for row in rows)
    assert all(int(row["bytes"]) > 0.98 * int(row["working_set"]) for row in rows)


@pytest.mark.parametrize(
    ("machine", "each_rank", "gpus"), [("hgx-h100", ONE_GPU_EACH, 3), ("nvl72", "", 12)]
)
def test_all_reduce_spans_the_ranks(launch, machine, each_rank, gpus):
    run = launch(
        machine, 3, "--tests=all_reduce", "--sweep=4KiB:128MiB", "--samples=1", each_rank=each_rank
    )
    assert run.code == 0
    assert [(row["status"], row["ranks"]) for row in run.table("results")] == [
        ("ok", str(gpus))
    ] * 16


def transfers(run, **wanted):
    """(port, from node, to node) of each row."""
    rows = run.rows(path="network", **wanted)
    assert all(row["src"] == row["dst"] for row in rows)
    return [(row["src"], int(row["src_host"][4:]), int(row["dst_host"][4:])) for row in rows]


TWO_PORTS = "export CUDA_VISIBLE_DEVICES=0,1"


def test_each_gpu_meets_its_counterparts_near_and_far(launch):
    run = launch("ib-cluster", 8, "--scope=network", each_rank=TWO_PORTS)
    assert run.code == 0
    assert {(row["path"], row["status"]) for row in run.table("results")} == {("network", "ok")}
    for test, partners in (
        ("net_send", [1, 2, 7]),
        ("net_bisection", [4]),
        ("net_latency", [1, 4]),
    ):
        found = transfers(run, test=test)
        assert len(set(found)) == len(found) == 8 * 2 * len(partners)
        assert sorted(to for port, node, to in found if (port, node) == ("gpu1", 0)) == partners
    (whole,) = run.rows(test="nccl_all_reduce")
    assert (whole["src"], whole["dst"], whole["ranks"]) == ("all", "all", "16")


@pytest.mark.parametrize("fault", ["slow-nic:5:1:0.3", "corrupt-nic:5:1"])
def test_only_the_bad_port_is_retested_against_new_partners(launch, fault):
    run = launch(
        "ib-cluster", 8, "--tests=net_send,net_bisection", faults=fault, each_rank=TWO_PORTS
    )
    again, first = (transfers(run, rechecked=answer) for answer in ("yes", "no"))
    assert len(again) == 4
    assert all(port == "gpu1" and 5 in nodes for port, *nodes in again)
    assert not set(again) & set(first)


@pytest.mark.parametrize(("nodes", "rows"), [(2, 2), (3, 4)])
def test_a_suspect_on_a_few_nodes_meets_its_partners_again(launch, nodes, rows):
    run = launch("ib-cluster", nodes, "--tests=net_send,net_bisection", faults="slow-nic:1:1:0.3")
    again, everything = transfers(run, rechecked="yes"), transfers(run, test="net_send")
    assert (len(again), len(set(everything))) == (rows, len(everything))
    assert all(port == "gpu1" and 1 in ends for port, *ends in again)


@pytest.mark.parametrize(
    ("others", "pairs"), [("0,2,3", {(0, 0), (2, 1), (3, 2)}), ("4,5", {(0, 0), (1, 1)})]
)
def test_a_node_with_fewer_gpus_stays_on_its_rails_if_it_can(launch, others, pairs):
    choice = f"[ $OMPI_COMM_WORLD_RANK = 1 ] && echo {others} || echo 0,1,2,3"
    devices = f"export CUDA_VISIBLE_DEVICES=$({choice})"
    rows = launch("ib-cluster", 2, "--tests=net_send", each_rank=devices).rows(src_host="node00")
    assert {(int(row["src"][3:]), int(row["dst"][3:])) for row in rows} == pairs


def test_one_node_says_what_the_network_tests_need(simulate):
    run = simulate("hgx-h100", "--scope=network")
    assert run.code == 3
    assert all("two or more nodes" in row["reason"] for row in run.table("results"))
