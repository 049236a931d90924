"""The verdict on collectives and on the network between nodes."""

import re
import shutil

import pytest
from conftest import ROOT, Run, alarms, execute
from mpi_support import mpirun, needs_open_mpi
from verdict_support import CORRUPT, FAULT, PASS, USAGE, check, edit_csv

BOTH = ("--tests", "copy_push,all_reduce,nccl_all_reduce", "--scope", "peer")
SWITCHES = ROOT / "sim/machines/ib-cluster.conf"
needs_mpi = needs_open_mpi("p2pbench-mpi-sim")


@pytest.mark.parametrize("machine", ["hgx-h100", "h200-nvl", "dgx1-v100", "l40s", "no-p2p"])
def test_healthy_collectives_raise_no_alarm(simulate, machine):
    assert alarms(simulate(machine, *BOTH)) == []


@pytest.mark.parametrize(
    ("machine", "faults", "env", "code", "wanted"),
    [
        ("hgx-h100", "nccl-no-p2p", {}, FAULT, [("nccl-slow", "node")]),
        ("pcie-dual-socket", "nccl-no-p2p", {}, PASS, [("nccl-slow", "node")]),
        ("hgx-h100", "", {"NCCL_P2P_DISABLE": "1"}, PASS, [("nccl-slow", "node")]),
        ("hgx-h100", "", {"NCCL_NVLS_ENABLE": "0"}, PASS, [("nccl-slow", "node")]),
        ("hgx-h100", "slow-link:2-3:0.1", {}, FAULT, [("slow-link", "gpu2->gpu3")]),
        (
            "hgx-h100",
            "slow-link:2-3:0.8,nccl-no-p2p",
            {},
            FAULT,
            [("slow-link", "gpu2->gpu3"), ("nccl-slow", "node")],
        ),
    ],
)
def test_nccl_is_blamed_for_its_set_up_and_a_link_for_itself(
    simulate, machine, faults, env, code, wanted
):
    run = simulate(machine, *BOTH, faults=faults, env=env)
    assert (run.code, alarms(run)) == (code, wanted)


@pytest.mark.parametrize(("share", "code"), [(0.4, PASS), (0.1, FAULT)])
def test_a_collective_by_itself_fails_only_for_a_gross_shortfall(simulate, share, code):
    run = simulate("hgx-h100", "--tests", "all_reduce", faults=f"slow-all:{share}")
    assert (run.code, alarms(run)) == (code, [("slow-collective", "node")])


def cluster(folder, nodes, faults="", *options, env=None):
    """With two GPUs of each node."""
    settings = {"P2PSIM_MACHINE": "ib-cluster", "P2PSIM_FAULTS": faults, **(env or {})}
    arguments = ("--scope", "network", "--devices", "0,1", "--out", folder / "run", *options)
    return Run(mpirun(nodes, "p2pbench-mpi-sim", *arguments, env=settings), folder / "run")


@needs_mpi
@pytest.mark.parametrize(
    ("nodes", "faults", "code", "wanted"),
    [
        (6, "", PASS, []),
        (6, "slow-nic:4:1:0.7", FAULT, [("slow-port", "node04:mlx5_1")]),
        (3, "slow-nic:1:1:0.3", FAULT, [("slow-port", "node01:mlx5_1")]),
        (2, "slow-nic:1:1:0.3", FAULT, [("slow-port", "node0[01]:mlx5_1->node0[01]:mlx5_1")]),
        (6, "slow-nic:2:0:0.5,slow-nic:2:1:0.5", FAULT, [("slow-port", "node02")]),
        (6, "corrupt-nic:3:0", CORRUPT, [("corrupt", "node03:mlx5_0")]),
        (6, "nic-down:3:0", FAULT, [("port-down", "node03:mlx5_0")]),
        (
            6,
            "no-gpudirect:2,slow-nic:3:1:0.2",
            FAULT,
            [("no-gpudirect", "node02"), ("slow-port", "node03:mlx5_1")],
        ),
    ],
)
def test_a_faulty_port_is_named_and_never_its_partner(tmp_path, nodes, faults, code, wanted):
    run = cluster(tmp_path, nodes, faults)
    found = [alarm for alarm in alarms(run) if alarm[0] != "invalid"]
    assert (run.code, len(found)) == (code, len(wanted)), found
    for (kind, subject), (wanted_kind, pattern) in zip(found, wanted, strict=True):
        assert kind == wanted_kind
        assert re.fullmatch(pattern, subject)


@needs_mpi
def test_sockets_are_reported_and_not_held_to_the_ports(tmp_path):
    run = cluster(tmp_path, 3, env={"NCCL_IB_DISABLE": "1"})
    assert (run.code, alarms(run)) == (PASS, [("nccl-sockets", "network")])


@pytest.fixture(scope="module")
def healthy_cluster(tmp_path_factory):
    return cluster(tmp_path_factory.mktemp("cluster"), 12).folder


def slowed(healthy, folder, is_slow):
    """A copy in which rows between some pairs of nodes, by number, have half their rate."""

    def change(row):
        if row["unit"] != "GB/s" or row["src"] == "all":
            return
        if is_slow(*(int(row[end].removeprefix("node")) for end in ("src_host", "dst_host"))):
            row.update({key: float(row[key]) / 2 for key in ("value", "median", "p10", "p90")})

    shutil.copytree(healthy, folder / "run")
    edit_csv(folder / "run/results.csv", change)
    lines = (f"SwitchName=s{i} Nodes=node[{3 * i:02}-{3 * i + 2:02}]\n" for i in range(4))
    (folder / "topology.conf").write_text("".join(lines))
    return folder / "run"


@needs_mpi
def test_a_slow_leaf_is_named_if_the_topology_is_known(healthy_cluster, tmp_path):
    run = slowed(healthy_cluster, tmp_path, lambda a, b: (a // 3 == 1) != (b // 3 == 1))
    assert check(run, "--switches", tmp_path / "topology.conf").faults == [("slow-switch", "s1")]
    assert check(run).alarms == [("slow-network", "network")]


@needs_mpi
def test_an_oversubscribed_fabric_is_described_and_passes(healthy_cluster, tmp_path):
    verdict = check(slowed(healthy_cluster, tmp_path, lambda a, b: 1 < abs(a - b) < 11))
    assert (verdict.code, verdict.alarms) == (PASS, [])
    described = next(f for f in verdict.findings if f["kind"] == "oversubscribed")
    assert "2.0 to 1" in described["evidence"]


@needs_mpi
def test_a_topology_reads_as_people_write_it(healthy_cluster, tmp_path):
    run = slowed(healthy_cluster, tmp_path, lambda a, b: (a // 3 == 1) != (b // 3 == 1))
    (tmp_path / "topology.conf").write_text(
        "\ufeff# Leaves\r\nswitchname=s0 Nodes=node[00-02] LinkSpeed=400\r\n"
        'SwitchName = s1  NODES = "node03.example.org,\\\r\n   node[04-05]" # rack 2\r\n\r\n'
        "Nodes=node[06-08] SwitchName=s2\r\nSwitchName=s3 Nodes=node[09-40]\r\n"
        "SwitchName=top Switches=s[0-3]"
    )
    assert check(run, "--switches", tmp_path / "topology.conf").faults == [("slow-switch", "s1")]


@pytest.mark.parametrize("text", ["", "node01 node02", "Nodes=a", "SwitchName=s Nodes=n[1-"])
def test_a_topology_that_cannot_be_understood_is_refused(simulate, tmp_path, text):
    (tmp_path / "topology.conf").write_text(text)
    run = simulate("gh200", "--profile", "quick", "--switches", SWITCHES)
    process = execute("check", run.folder, "--switches", tmp_path / "topology.conf")
    assert (run.code, process.returncode) == (PASS, USAGE)
    assert "topology.conf" in process.stderr
