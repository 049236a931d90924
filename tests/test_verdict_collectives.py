"""The verdict on collectives and on the network between nodes."""

import pytest
from conftest import ROOT, Run, alarms, execute
from mpi_support import mpirun, needs_open_mpi
from verdict_support import CORRUPT, FAULT, PASS, USAGE, check

BOTH = ("--tests", "copy_push,all_reduce,nccl_all_reduce", "--scope", "peer")
SWITCHES = ROOT / "sim/machines/ib-cluster.conf"
needs_mpi = needs_open_mpi("p2pbench-mpi-sim")


@pytest.mark.parametrize("machine", ["hgx-h100", "h200-nvl", "dgx1-v100", "l40s", "no-p2p"])
def test_healthy_collectives_raise_no_alarm(simulate, machine):
    assert alarms(simulate(machine, *BOTH)) == []


@pytest.mark.parametrize(
    ("machine", "faults", "env", "code", "wanted"),
    [
        ("hgx-h100", "nccl-no-p2p", {}, PASS, [("nccl-slow", "node")]),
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


def test_nccls_set_up_is_not_blamed_where_no_link_was_measured(simulate):
    run = simulate("hgx-h100", "--tests", "nccl_all_gather", faults="slow-link:0-1:0.1")
    assert "slow link" in run.findings[0]["cause"]
    run = simulate("hgx-h100", "--tests", "nccl_all_gather", faults="links-down:3:9")
    assert alarms(run) == [("nvlink-down", "gpu3")]


def test_a_pass_says_so_if_nccl_is_missing(simulate):
    assert "NCCL" in simulate("hgx-h100", *BOTH, faults="no-nccl").facts["summary"]
    assert "NCCL" not in simulate("gh200", "--profile", "full").facts["summary"]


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
        (2, "slow-nic:1:1:0.3", FAULT, [("slow-network", "network")]),
        (6, "slow-nic:2:0:0.5,slow-nic:2:1:0.5", FAULT, [("slow-port", "node02")]),
        (
            4,
            "slow-nic:0:0:0.5,slow-nic:0:1:0.5,slow-nic:2:0:0.5,slow-nic:2:1:0.5",
            FAULT,
            [("slow-port", "node00"), ("slow-port", "node02")],
        ),
        (
            6,
            "nic-down:1:1,slow-nic:0:1:0.5",
            FAULT,
            [("port-down", "node01:mlx5_1"), ("slow-port", "node00:mlx5_1")],
        ),
        (
            5,
            "corrupt-nic:1:1,corrupt-nic:3:1",
            CORRUPT,
            [("corrupt", "node01:mlx5_1"), ("corrupt", "node03:mlx5_1")],
        ),
        (
            6,
            "slow-nic:0:1:0.5,slow-nic:1:1:0.5",
            FAULT,
            [("slow-port", "node00:mlx5_1"), ("slow-port", "node01:mlx5_1")],
        ),
        (
            3,
            "nic-down:1:0,slow-nic:2:0:0.3",
            FAULT,
            [("port-down", "node01:mlx5_0"), ("slow-network", "network")],
        ),
        (
            6,
            "nic-down:1:0,slow-nic:1:1:0.5",
            FAULT,
            [("port-down", "node01:mlx5_0"), ("slow-port", "node01:mlx5_1")],
        ),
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
    assert (run.code, found) == (code, wanted)


@needs_mpi
def test_sockets_are_reported_and_not_held_to_the_ports(tmp_path):
    run = cluster(tmp_path, 3, env={"NCCL_IB_DISABLE": "1"})
    assert (run.code, alarms(run)) == (PASS, [("nccl-sockets", "network")])


def small_leaves(folder, nodes, faults="", uplink_gbs=None):
    """A cluster with three nodes under each leaf, which topology.conf describes."""
    machine = (ROOT / "sim/machines/ib-cluster.txt").read_text()
    uplink = f"\nleaf_uplink_gbs = {uplink_gbs}" if uplink_gbs else ""
    (folder / "machine.txt").write_text(machine.replace("per_leaf = 8", f"per_leaf = 3{uplink}"))
    lines = (f"SwitchName=s{i} Nodes=node[{3 * i:02}-{3 * i + 2:02}]\n" for i in range(4))
    (folder / "topology.conf").write_text("".join(lines))
    return cluster(folder, nodes, faults, env={"P2PSIM_MACHINE": str(folder / "machine.txt")})


def with_topology(run):
    return check(run.folder, "--switches", run.folder.parent / "topology.conf")


@pytest.fixture(scope="module")
def slow_leaf(tmp_path_factory):
    return small_leaves(tmp_path_factory.mktemp("cluster"), 12, "slow-leaf:1:0.5")


@needs_mpi
def test_a_slow_leaf_is_named_if_the_topology_is_known(slow_leaf):
    assert (slow_leaf.code, alarms(slow_leaf)) == (FAULT, [("slow-network", "network")])
    assert with_topology(slow_leaf).alarms == [("slow-switch", "s1")]


@needs_mpi
def test_two_slow_leaves_of_four_are_not_taken_for_oversubscription(tmp_path):
    run = small_leaves(tmp_path, 12, "slow-leaf:1:0.3,slow-leaf:3:0.3")
    assert {subject for _, subject in with_topology(run).alarms} == {"s1", "s3"}


@needs_mpi
@pytest.mark.parametrize("options", [(), ("--samples", "1")])
def test_a_noisy_network_fails_no_port(tmp_path, options):
    machine = tmp_path / "machine.txt"
    machine.write_text((ROOT / "sim/machines/ib-cluster.txt").read_text() + "jitter = 0.1\n")
    assert cluster(tmp_path, 4, "", *options, env={"P2PSIM_MACHINE": str(machine)}).code == PASS


@needs_mpi
def test_a_node_is_not_named_where_the_only_other_leaf_would_look_the_same(tmp_path):
    run = small_leaves(tmp_path, 4, "slow-leaf:0:0.5")
    assert with_topology(run).alarms == [("slow-network", "network")]


@needs_mpi
@pytest.mark.parametrize(
    ("faults", "wanted"), [("", []), ("slow-nic:2:1:0.5", [("slow-port", "node02:mlx5_1")])]
)
def test_an_oversubscribed_fabric_is_described_and_hides_no_port(tmp_path, faults, wanted):
    run = small_leaves(tmp_path, 6, faults, uplink_gbs=75)
    assert alarms(run) == with_topology(run).alarms == wanted
    if not faults:
        described = next(f for f in run.findings if f["kind"] == "oversubscribed")
        assert "4.0 to 1" in described["evidence"]


@needs_mpi
def test_a_topology_reads_as_people_write_it(slow_leaf, tmp_path):
    run = slow_leaf.folder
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
