"""Many transfers at once, on simulated machines."""

import pytest
from conftest import QUIET
from run_support import PAIR_TESTS, ends, figures, pairs, passed, peer_rows, value


@pytest.fixture(scope="module")
def switched(simulate):
    return passed(simulate("hgx-h100", *PAIR_TESTS, env=QUIET))


PATTERNS = {
    "fan_in": pairs(range(8)),
    "fan_out": pairs(range(8)),
    "all_to_all": pairs(range(8)),
    "ring": {(f"gpu{n}", f"gpu{(n + 1) % 8}") for n in range(8)},
    "bisection": {(f"gpu{n}", f"gpu{(n + 4) % 8}") for n in range(8)},
}


@pytest.mark.parametrize("suffix", ["", "_kernel"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_fills_the_links_and_no_more(simulate, switched, pattern, suffix):
    run = passed(simulate("hgx-h100", "--tests", pattern + suffix, "--samples", 1, env=QUIET))
    flows = peer_rows(run, status="ok")
    assert sorted(map(ends, flows)) == sorted(PATTERNS[pattern])
    fan = pattern.startswith("fan")
    alone = (("copy_bidir", "copy_push"), ("write_bidir", "write"))[bool(suffix)][fan]
    links = value(switched, test=alone, src="gpu0", dst="gpu1") * (1 if fan else 8)
    totals = [row for row in run.rows() if "all" in ends(row)]
    assert len(totals) == (8 if fan else 1)
    for total in totals:
        own = [
            f
            for f in flows
            if total["src"] in ("all", f["src"]) and total["dst"] in ("all", f["dst"])
        ]
        assert float(total["value"]) == pytest.approx(sum(float(f["value"]) for f in own))
        assert float(total["value"]) == pytest.approx(links, rel=0.01)


def test_gpus_behind_one_uplink_share_it(simulate):
    options = ("--tests", "copy_pull,all_host", "--scope", "host")
    run = passed(simulate("pcie-dual-socket", *options, env=QUIET))
    alone = value(run, test="copy_pull", dst="gpu0")
    assert value(run, test="all_host", dst="gpu0") == pytest.approx(alone / 2, rel=0.01)
    assert value(run, src="numa0", dst="all") == pytest.approx(2 * alone, rel=0.01)

    def total(transfers):
        return value(passed(simulate("pcie-dual-socket", "--transfers", transfers)), src="all")

    one = total("gpu0->gpu2")
    assert one < total("gpu0->gpu2, gpu1->gpu3") < 1.1 * one
    assert total("gpu0->gpu2, gpu4->gpu6") == pytest.approx(2 * one, rel=0.02)


def test_sixteen_pcie_gpus_stay_within_eight_peers(simulate):
    tests = ("write", "fan_in", "fan_out_kernel", "all_to_all")
    options = ("--tests", ",".join(tests), "--scope", "peer", "--samples", 1)
    run = passed(simulate("pcie-16", *options))
    for test in tests:
        rows = peer_rows(run, test=test, status="ok", path="pcie")
        assert sorted(map(ends, rows)) == sorted(pairs(range(16)))


def test_a_long_transfer_beside_a_short_one_is_timed_on_a_piece(simulate):
    run = passed(simulate("hgx-h100", "--transfers", "gpu0->gpu1 1GiB, gpu2->gpu3 4KiB"))
    assert {row["status"] for row in run.rows()} == {"ok"}
    assert [row["src"] for row in run.rows(remark="piece")] == ["gpu0"]


@pytest.mark.parametrize(("machine", "rows"), [("hgx-h100", 0), ("pcie-dual-socket", 8)])
def test_the_quick_profile_copies_both_ways_below_pcie_switches(simulate, machine, rows):
    assert len(passed(simulate(machine, "--profile=quick")).rows(test="copy_bidir")) == rows


@pytest.mark.parametrize("machine", ["hgx-h100", "dgx2-v100"])
def test_copies_that_share_an_engine_are_kept_in_step(simulate, machine):
    options = ("--tests", "all_to_all", "--samples", 1)
    free = passed(simulate(machine, *options, env=QUIET))
    readings = {"P2PSIM_READINGS": "one-engine,shallow-queue"}
    shared = passed(simulate(machine, *options, env={**QUIET, **readings}))
    assert "share an engine" in peer_rows(shared)[0]["reason"]
    assert peer_rows(shared)[0]["remark"] == "one-window"
    assert 0.9 < value(shared, src="all") / value(free, src="all") < 1.005


def test_gpus_of_unlike_speed_share_the_window_when_kept_in_step(simulate):
    settings = {**QUIET, "P2PSIM_READINGS": "one-engine"}
    run = passed(simulate("islands", "--tests", "all_to_all", "--samples", 1, env=settings))
    rates = [float(row["value"]) for row in peer_rows(run)]
    assert rates == pytest.approx([rates[0]] * 8, rel=0.01)


def test_transfers_come_from_an_option_or_a_file(simulate, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text(
        "\ufeffTraffic of one step\r\nsrc;dst;test;size\r\n\r\nGPU0;GPU1;;\r\n"
        "gpu2;gpu1;Read;64 MiB # a load\r\nnuma0;gpu3\r\n"
    )
    listed = "gpu0->gpu1, gpu2->gpu1 read 64MiB, numa0->gpu3"
    runs = [passed(simulate("hgx-h100", "--transfers", given)) for given in (listed, path)]
    assert figures(runs[0]) == figures(runs[1])
    assert [key[1:] for key in figures(runs[0])] == [
        ("all", "all", ""),
        ("gpu0", "gpu1", "gpu0"),
        ("gpu2", "gpu1", "gpu1"),
        ("numa0", "gpu3", "gpu3"),
    ]
    assert runs[0].rows(src="gpu2")[0]["bytes"] == str(64 << 20)


def test_a_users_staged_copy_leaves_the_other_tests_their_access(simulate):
    options = ("--tests", "write", "--devices", "0,1,2", "--transfers", "gpu0->gpu1, gpu0->gpu2")
    run = simulate("hgx-h100", *options, faults="no-peer:1-0")
    assert run.facts["complete"] == "yes", run.process.stderr
    assert [row["path"] for row in peer_rows(run, test="custom")] == ["staged", "nvswitch"]


@pytest.mark.parametrize("machine", ["hgx-h100", "dgx2-v100", "pcie-16"])
def test_in_the_read_fans_each_destination_loads(simulate, machine):
    run = simulate(machine, "--tests=fan_in_read,fan_out_read", "--samples=1")
    assert run.code == 0
    count = len(run.table("devices"))
    for test, hub in (("fan_in_read", "dst"), ("fan_out_read", "src")):
        rows = run.rows(test=test, status="ok")
        transfers = [row for row in rows if "all" not in (row["src"], row["dst"])]
        assert len(transfers) == count * (count - 1)
        assert all(row["executor"] == row["dst"] for row in transfers)
        assert len({row[hub] for row in rows if row not in transfers} - {"all"}) == count


@pytest.mark.parametrize("test", ["all_host_bidir", "all_host_bidir_kernel"])
def test_all_gpus_use_the_host_both_ways_at_once(simulate, test):
    run = simulate("hgx-h100", f"--tests={test},all_host")
    assert run.code == 0
    both, one = (
        {(row["src"], row["dst"]): float(row["value"]) for row in run.rows(test=name)}
        for name in (test, "all_host")
    )
    assert both.keys() == one.keys()
    assert sum(both.values()) < sum(one.values())
    to_host = sum(both[f"gpu{gpu}", "numa0"] for gpu in range(4))
    assert both["all", "numa0"] == pytest.approx(to_host, rel=0.02)


@pytest.mark.parametrize(
    ("machine", "fault", "code"),
    [
        ("no-p2p", "corrupt:0-1", 4),
        ("bridged-a100", "corrupt:0-2", 4),
        ("bridged-a100", "slow-link:0-2:0.1", 1),
        ("bridged-a100", "corrupt:0-1", 4),
    ],
)
def test_a_soak_covers_pairs_without_peer_access_throughout(simulate, machine, fault, code):
    run = simulate(machine, "--profile=quick", "--soak=20s", faults=f"{fault}@12s")
    assert run.code == code
    assert {row["path"] for row in run.rows(test="copy_push", series="soak")} == {"staged"}
