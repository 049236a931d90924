"""NCCL that is missing, hangs or runs out of time costs only its own rows."""

import pytest
from conftest import Run, seconds
from mpi_support import mpirun, needs_open_mpi

NCCL = ("--tests", "nccl_all_reduce", "--size", "1MiB")


def test_without_nccl_its_rows_are_skipped_with_the_remedy(simulate):
    run = simulate("hgx-h100", "--tests", "write,nccl_all_gather", faults="no-nccl")
    assert run.code == 0
    assert {row["status"] for row in run.rows(test="nccl_all_gather")} == {"skipped"}
    assert "LD_LIBRARY_PATH" in run.rows(test="nccl_all_gather")[0]["reason"]
    assert "nccl_version" not in run.facts


def test_the_users_variables_are_recorded_and_ours_are_not(simulate):
    run = simulate("hgx-h100", *NCCL, env={"NCCL_PROTO": "Simple", "NCCL_ALGO": "Ring"})
    assert run.facts["nccl_version"] == "2.30.7"
    settings = run.facts["nccl_settings"].split()
    assert [
        s for s in settings if s.startswith(("NCCL_PROTO", "NCCL_ALGO", "NCCL_DEBUG_FILE"))
    ] == [
        "NCCL_ALGO=Ring",
        "NCCL_PROTO=Simple",
    ]


def test_nccls_own_log_stays_off_standard_output(simulate):
    run = simulate("hgx-h100", *NCCL, "--format", "csv", env={"NCCL_DEBUG": "INFO"})
    assert "NCCL INFO" in run.process.stderr
    assert "NCCL INFO" not in run.process.stdout


def test_a_hang_is_named_within_seconds_and_the_run_ends_in_order(simulate):
    options = ("--tests", "write,nccl_all_reduce", "--scope", "peer")
    run = simulate("hgx-h100", *options, faults="hang:2-3@2.5s")
    assert (run.code, run.findings[0]["kind"], run.facts["complete"]) == (1, "hang", "yes")
    assert [row["test"] for row in run.rows(status="timeout")] == ["nccl_all_reduce"]
    assert len(run.rows(test="write", status="ok")) == 56
    assert seconds(run) < 8


@pytest.mark.parametrize("budget", [2, 2.7, 2.9])
def test_starting_nccl_does_not_overrun_the_budget(simulate, budget):
    options = ("--tests", "nccl_all_reduce", "--budget", f"{budget}s")
    run = simulate("hgx-h100", *options, env={"P2PSIM_SIGNAL": f"KILL@{budget}s"})
    assert (run.code, run.facts["stopped"]) == (3, "the budget was too short")


def test_an_interrupt_does_not_wait_for_nccl_to_start(simulate):
    run = simulate("hgx-h100", *NCCL, env={"P2PSIM_SIGNAL": "INT@1.5s"})
    assert (run.code, run.facts["stopped"]) == (3, "interrupted")
    assert seconds(run) < 0.6


def across_the_network(folder, faults="", **settings):
    env = settings | {"P2PSIM_MACHINE": "ib-cluster", "P2PSIM_FAULTS": faults}
    options = ("--out", folder, "--scope", "network")
    return Run(mpirun(4, "p2pbench-mpi-sim", *options, env=env), folder)


@needs_open_mpi("p2pbench-mpi-sim")
def test_a_port_that_dies_loses_no_other_result(tmp_path):
    run = across_the_network(tmp_path, "nic-down:1:3@3s")
    assert (run.code, run.facts["complete"]) == (1, "yes")
    for row in run.rows():
        ends = {(row["src_host"], row["src"]), (row["dst_host"], row["dst"])}
        assert row["status"] == "ok" or ("node01", "gpu3") in ends or row["src"] == "all"
    assert run.rows(status="timeout")


@needs_open_mpi("p2pbench-mpi-sim")
def test_a_node_that_dies_is_named_and_the_rows_so_far_are_kept(tmp_path):
    run = across_the_network(tmp_path, "kill-rank:2@3s")
    assert run.facts["stopped"] == "rank 2 on node02 died or stopped answering"
    assert run.rows(status="ok")


@needs_open_mpi("p2pbench-mpi-sim")
def test_nccl_on_only_some_nodes_does_not_pass(tmp_path):
    run = across_the_network(tmp_path, "no-nccl:2")
    assert run.code == 3
    assert all("rank 2 on node02: NCCL was not found" in row["reason"] for row in run.rows())


@needs_open_mpi("p2pbench-mpi-sim")
def test_the_ports_and_the_transport_are_recorded(tmp_path):
    run = across_the_network(tmp_path, "no-gpudirect:1")
    for row in run.rows(test="net_send"):
        assert [row["src_port"], row["dst_port"]] == [row["src"].replace("gpu", "mlx5_")] * 2
    seen = {(g["host"], g["nccl_network"], g["nccl_gpudirect"]) for g in run.table("devices")}
    assert seen == {(f"node0{node}", "IB", "no" if node == 1 else "yes") for node in range(4)}
    assert all(
        int(p["sent_bytes_after"]) > int(p["sent_bytes_before"])
        for p in run.table("ports")
        if p["gpu"]
    )
    assert len(run.table("links")) == 4 * 8 * 7  # none between nodes


@needs_open_mpi("p2pbench-mpi-sim")
def test_sockets_are_recorded_and_credited_to_no_port(tmp_path):
    run = across_the_network(tmp_path, NCCL_IB_DISABLE="1")
    assert {gpu["nccl_network"] for gpu in run.table("devices")} == {"Socket"}
    assert {row["src_port"] + row["dst_port"] for row in run.rows()} == {""}
