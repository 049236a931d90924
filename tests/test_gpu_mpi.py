"""Ranks that share one real GPU, and map each other's memory. Without a GPU these skip."""

from itertools import permutations

import pytest
from conftest import Run, execute
from mpi_support import mpirun, needs_open_mpi

pytestmark = [pytest.mark.xdist_group("gpu"), needs_open_mpi("p2pbench-mpi")]

ONE_WAY = "copy_push copy_pull write read atomic_rate copy_latency read_latency atomic_latency"


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if execute("topo", program="p2pbench").returncode == 3:
        pytest.skip("no GPU")


def measure(folder, ranks, *options):
    env = {"CUDA_VISIBLE_DEVICES": "0"}
    return Run(mpirun(ranks, "p2pbench-mpi", "--out", folder, *options, env=env), folder)


def between_ranks(run, test):
    rows = run.rows(test=test)
    return [r for r in rows if r["src"] != r["dst"] and "numa" not in r["src"] + r["dst"]]


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_read_write_and_copy_each_others_memory(tmp_path, ranks):
    run = measure(tmp_path, ranks)
    assert run.code == 0, run.process.stdout[-2000:] + run.process.stderr[-2000:]
    sharers = [gpu for gpu in run.table("devices") if gpu["state"] == "used"]
    assert sorted(int(gpu["rank"]) for gpu in sharers) == list(range(ranks))
    assert len({gpu["uuid"] for gpu in sharers}) == 1
    pairs = sorted(permutations((gpu["gpu"] for gpu in sharers), 2))
    for test in ONE_WAY.split():
        rows = between_ranks(run, test)
        assert sorted((row["src"], row["dst"]) for row in rows) == pairs
        assert {(r["status"], r["path"], r["source"]) for r in rows} == {
            ("ok", "local", "hardware")
        }
    for test in ("pingpong", "copy_bidir", "write_bidir"):
        assert all("take turns" in row["reason"] for row in between_ranks(run, test))
    assert {finding["severity"] for finding in run.findings} <= {"info"}


def test_shared_memory_is_as_fast_as_a_ranks_own(tmp_path):
    run = measure(tmp_path, 2, "--tests=read,write", "--scope=peer,local")
    for test in ("read", "write"):
        own = float(run.rows(test=test, src="gpu0", dst="gpu0")[0]["value"])
        shared = [float(row["value"]) for row in between_ranks(run, test)]
        assert shared == [pytest.approx(own, rel=0.1)] * 2


def test_multicast_is_skipped_on_one_gpu(tmp_path):
    run = measure(tmp_path, 2, "--tests=multicast,write")
    assert run.code == 0, run.process.stdout[-2000:] + run.process.stderr[-2000:]
    (row,) = run.rows(test="multicast")
    assert row["status"] == "skipped"
    assert row["reason"]


# NCCL takes processes with different host ids for separate nodes, and joins them over loopback.
AS_NODES = "export P2PBENCH_HOST=node$OMPI_COMM_WORLD_RANK NCCL_HOSTID=node$OMPI_COMM_WORLD_RANK"


def across_loopback(folder, ranks, *options, each_rank=""):
    env = {"CUDA_VISIBLE_DEVICES": "0", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    options = ("--out", folder, "--scope", "network", *options)
    done = mpirun(
        ranks, "p2pbench-mpi", *options, env=env, each_rank=f"{AS_NODES}; {each_rank}", timeout=120
    )
    run = Run(done, folder)
    if any("NCCL was not found" in row["reason"] for row in run.rows()):
        pytest.skip("no NCCL")
    return run


@pytest.mark.parametrize("ranks", [2, 4])
def test_real_nccl_carries_every_row_between_nodes_and_sockets_are_reported(tmp_path, ranks):
    run = across_loopback(tmp_path, ranks, "--samples=2")
    assert {row["status"] for row in run.rows()} == {"ok"}, run.process.stdout[-2000:]
    assert {row["test"] for row in run.rows()} == {
        "net_send",
        "net_bisection",
        "net_latency",
        "nccl_all_reduce",
    }
    nodes = {f"node{rank}" for rank in range(ranks)}
    assert {row["dst_host"] for row in run.rows(test="net_send")} == nodes
    assert {gpu["nccl_network"] for gpu in run.table("devices")} == {"Socket"}
    assert any("socket" in finding["evidence"].lower() for finding in run.findings)


def test_a_rank_that_is_killed_inside_nccl_is_named(tmp_path):
    once_measuring = f"until grep -qs ,ok, {tmp_path}/results.csv; do sleep 0.1; done"
    kill = f'[ "$OMPI_COMM_WORLD_RANK" != 1 ] || {{ ({once_measuring}; kill -9 $$) & }}'
    run = across_loopback(tmp_path, 2, "--samples=1000", each_rank=kill)
    assert run.facts["stopped"] == "rank 1 on node1 died or stopped answering"
    assert run.rows(status="ok")
