"""Missing links and GPUs, failed starts and broken transfers: the verdict and its cause."""

import itertools

import pytest
from conftest import ROOT, alarms, execute

QUICK = ("--profile", "quick")
NVL_PAIR = {"gpu": "NVIDIA H100 NVL", "gpus": 2, "nvlinks": 12, "nvlink_pairs": "0-1:12"}
NVL_PAIRS = {**NVL_PAIR, "gpus": 6, "nvlink_pairs": "0-1:12 2-3:12 4-5:12"}


def four_way(*groups):
    pairs = (pair for group in groups for pair in itertools.combinations(group, 2))
    return " ".join(f"{a}-{b}:6" for a, b in pairs)


H200_NVL = {"gpu": "NVIDIA H200 NVL", "gpus": 8, "nvlinks": 18}
H200_NVL["nvlink_pairs"] = four_way(range(4), range(4, 8))
BOARD_OF_FOUR = {"gpu": "NVIDIA H100 80GB HBM3", "gpus": 4, "nvlinks": 18}
BOARD_OF_FOUR["nvlink_pairs"] = four_way(range(4))


@pytest.fixture
def machine(tmp_path):
    """machine(keys) writes a machine file of Gen5 GPUs with 22 GB/s on each NVLink."""

    def write(keys):
        keys = {
            "compute_capability": 90,
            "pcie_gen": 5,
            "nvlink_version": 4,
            "peer_groups": f"0-{keys['gpus'] - 1}",
            "local": "push 1500, write 3200, read 3100",
            "host": "push 55",
            "nvlink": f"push {22 * keys['nvlinks']}",
            **keys,
        }
        (tmp_path / "machine.txt").write_text("".join(f"{k} = {v}\n" for k, v in keys.items()))
        return tmp_path / "machine.txt"

    return write


def text_of(run):
    return " ".join(" ".join(finding.values()) for finding in run.findings)


@pytest.mark.parametrize(
    ("keys", "faults", "subjects"),
    [
        (H200_NVL, "links-down:6:18", ["gpu6"]),
        (H200_NVL, "links-down:1:18,links-down:7:18", ["gpu1", "gpu7"]),
        (BOARD_OF_FOUR, "links-down:2:18", ["gpu2"]),
        (NVL_PAIR, "links-down:1:1", ["gpu0->gpu1"]),
        (NVL_PAIRS, "links-down:3:4", ["gpu2->gpu3"]),
        (NVL_PAIRS, "links-down:0:12,links-down:5:12", ["gpu0->gpu1", "gpu4->gpu5"]),
    ],
)
def test_missing_direct_links_fail_and_are_named(simulate, machine, keys, faults, subjects):
    run = simulate(machine(keys), *QUICK, faults=faults)
    assert run.code == 1
    assert alarms(run) == [("nvlink-down", subject) for subject in subjects]


@pytest.mark.parametrize(("keys", "down"), [(NVL_PAIR, 4), (NVL_PAIRS, 12), (H200_NVL, 18)])
def test_expected_does_not_sink_with_the_links(simulate, machine, keys, down):
    (healthy,), (damaged,) = (
        simulate(machine(keys), *QUICK, faults=faults).rows(
            test="copy_push", src="gpu0", dst="gpu1"
        )
        for faults in ("", f"links-down:0:{down}")
    )
    assert float(damaged["expected"]) == pytest.approx(float(healthy["expected"]), rel=0.03)


@pytest.mark.parametrize("down", [4, 8, 12])
def test_missing_bridges_warn_until_the_user_settles_it(simulate, machine, down):
    run = simulate(machine(NVL_PAIR), *QUICK, faults=f"links-down:0:{down}")
    assert (run.code, alarms(run)) == (0, [("nvlink-down", "gpu0->gpu1")])
    assert f"--expect-nvlinks {12 - down}" in text_of(run)
    strict = ("check", run.folder, "--fail-on", "warn")
    assert execute(*strict).returncode == 1
    assert execute(*strict, "--expect-nvlinks", 12 - down).returncode == 0
    assert execute("check", run.folder, "--expect-nvlinks", 12).returncode == 1


def test_an_expected_count_does_not_excuse_one_worse_gpu(simulate):
    run = simulate("hgx-h100", *QUICK, "--expect-nvlinks", 12, faults="links-down:3:2")
    assert (run.code, alarms(run)[0]) == (1, ("nvlink-down", "gpu3"))
    assert "down on gpu3: link " in run.findings[0]["evidence"]


def test_an_expected_count_that_cannot_be_read_or_met_does_not_pass(simulate):
    unread = simulate("single-h100", *QUICK, "--expect-nvlinks", 18)
    assert (unread.code, alarms(unread)[0][0]) == (3, "nvlinks-unknown")
    assert simulate("no-p2p", *QUICK, "--expect-nvlinks", 4).code == 1


@pytest.mark.parametrize("down", [2, 6, 9])
def test_a_switch_with_too_few_links_on_every_gpu_fails(simulate, down):
    faults = ",".join(f"links-down:{gpu}:{down}" for gpu in range(8))
    run = simulate("hgx-h100", *QUICK, faults=faults)
    assert (run.code, alarms(run)) == (1, [("nvlink-down", "node")])


@pytest.mark.parametrize("fault", ["links-down:5:12", "no-peer:5-1,no-peer:1-5"])
def test_a_filter_does_not_excuse_the_gpu_that_it_drops(simulate, fault):
    run = simulate("hgx-a100", *QUICK, "--filter", "p2p", faults=fault)
    assert run.code == 1
    assert "gpu5" in alarms(run)[0][1]


def test_a_pass_says_what_was_left_out(simulate):
    run = simulate("hgx-a100", "--exclude", "5", "--scope", "peer", faults="links-down:5:12")
    assert run.code == 0
    assert run.facts["summary"].endswith("not checked: 1 other GPU, host links, GPU memory.")
    assert "not checked" not in simulate("hgx-a100").facts["summary"]


@pytest.mark.parametrize("count", [3, 6, 7])
def test_part_of_a_board_warns_until_the_user_settles_it(simulate, tmp_path, count):
    text = (ROOT / "sim/machines/hgx-a100.txt").read_text().replace("gpus = 8", f"gpus = {count}")
    lines = (line for line in text.splitlines() if not line.startswith(("sockets", "gpus_per")))
    (tmp_path / "part.txt").write_text("\n".join(lines))
    run = simulate(tmp_path / "part.txt", *QUICK)
    assert (run.code, alarms(run)) == (0, [("partial-board", "node")])
    assert execute("check", run.folder, "--expect-gpus", count, "--fail-on", "warn").returncode == 0
    assert execute("check", run.folder, "--expect-gpus", 8).returncode == 1


def test_mig_warns(simulate):
    for options in ((), ("--expect-gpus", 8)):
        run = simulate("hgx-h100", *QUICK, *options, faults="mig:4")
        assert (run.code, alarms(run)) == (0, [("mig", "gpu4")])


def test_a_missing_driver_fails_only_where_gpus_are_expected(simulate):
    expected = simulate("hgx-h100", "--expect-gpus", 8, faults="no-driver")
    assert (expected.code, alarms(expected)) == (1, [("no-driver", "node")])
    unexpected = simulate("hgx-h100", faults="no-driver")
    assert (unexpected.code, alarms(unexpected)) == (3, [("no-gpu", "node")])


def test_a_refused_mapping_is_a_fault(simulate):
    run = simulate("pcie-dual-socket", *QUICK, faults="refuse-peer:6-1")
    assert (run.code, alarms(run)) == (1, [("transfer-error", "gpu6->gpu1")])
    assert "BAR1" in text_of(run)
    assert "NCCL_P2P_DISABLE=1" in text_of(run)


def test_broken_multicast_names_the_fabric_manager(simulate):
    run = simulate("hgx-b200", faults="no-multicast")
    assert (run.code, alarms(run)) == (1, [("multicast", "node")])
    assert "fabric manager" in run.findings[0]["cause"]


def test_a_hang_names_the_pair_the_gpu_or_the_fabric(simulate):
    everything = list(itertools.permutations(range(8), 2))
    for pairs, subject in [
        ([(6, 1)], "gpu6->gpu1"),
        ([pair for pair in everything if 3 in pair], "gpu3"),
        (everything, "node"),
    ]:
        run = simulate("hgx-a100", *QUICK, faults=",".join(f"hang:{a}-{b}" for a, b in pairs))
        assert (run.code, alarms(run)[0]) == (1, ("hang", subject))
    assert "fabric" in run.findings[0]["cause"]


@pytest.mark.parametrize("setting", ["iommu", "acs"])
@pytest.mark.parametrize("fault", ["hang:0-1", "corrupt:0-1,corrupt:1-0"])
def test_a_broken_transfer_keeps_the_setting_beside_it(simulate, setting, fault):
    run = simulate(
        "pcie-dual-socket", *QUICK, faults=f"{setting},{fault}", env={"P2PSIM_ROOT": "1"}
    )
    assert alarms(run)[0][0] == fault.split(":")[0]
    assert alarms(run)[1][0] == setting
    assert "NCCL_P2P_DISABLE=1" in run.findings[0]["advice"]


@pytest.mark.parametrize(("width", "code"), [(8, 0), (2, 1), (1, 1)])
def test_a_narrow_slot_on_every_card_may_be_by_design_but_not_any(simulate, width, code):
    faults = ",".join(f"pcie-width:{gpu}:{width}" for gpu in range(4))
    run = simulate("l40s", *QUICK, faults=faults)
    assert (run.code, alarms(run)[0]) == (code, ("pcie-link", "node"))


def test_a_card_that_lost_all_its_peers_warns(simulate):
    run = simulate("l40s", *QUICK, faults=",".join(f"no-peer:2-{g},no-peer:{g}-2" for g in "013"))
    assert alarms(run) == [("no-peer-access", "gpu2")]


def test_an_unlisted_product_that_uses_half_of_its_links_warns(simulate, tmp_path):
    text = (ROOT / "sim/machines/hgx-h100.txt").read_text().replace("H100 80GB", "X900")
    (tmp_path / "new.txt").write_text(text)
    faults = ",".join(f"links-down:{gpu}:9" for gpu in range(8))
    run = simulate(tmp_path / "new.txt", *QUICK, faults=faults)
    assert (run.code, alarms(run)) == (0, [("nvlink-down", "node")])


@pytest.mark.parametrize("rate", [0.2, 0.05, 0.01])
def test_a_budget_does_not_excuse_a_gpu_that_is_slow_in_every_sample(simulate, rate):
    run = simulate("hgx-h100", "--budget", "5s", faults=f"slow-gpu:3:{rate}")
    assert (run.code, alarms(run)[0]) == (1, ("slow-gpu", "gpu3"))
