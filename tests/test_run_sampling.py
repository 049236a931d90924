"""When and how much `p2pbench run` samples, on simulated machines."""

import re
from collections import defaultdict

import numpy as np
import pytest
from conftest import MACHINES, QUIET, seconds
from run_support import ends, figures, pairs, passed

# Sampling and time


@pytest.mark.parametrize("machine", MACHINES)
def test_pairs_that_run_together_do_not_disturb_each_other(simulate, machine):
    together = passed(simulate(machine, "--samples", 1, env=QUIET))
    alone = passed(simulate(machine, "--samples", 1, "--serial", env=QUIET))
    assert figures(together) == pytest.approx(figures(alone), rel=0.01)


@pytest.mark.parametrize(
    ("machine", "profile", "limit"),
    [
        ("hgx-h100", "quick", 1.2),
        ("hgx-h100", "default", 5),
        ("hgx-h100", "full", 60),
        ("pcie-dual-socket", "default", 20),
    ],
)
def test_profiles_keep_to_their_virtual_time(simulate, machine, profile, limit):
    assert seconds(passed(simulate(machine, "--profile", profile))) < limit


def test_rounds_on_a_switch_grow_with_the_gpus_and_not_their_square(simulate):
    def rounds(count, *options):
        devices = ",".join(map(str, range(count)))
        chosen = ("--tests", "write", "--scope", "peer", "--samples", 1, "--devices", devices)
        run = simulate("dgx2-v100", *chosen, *options, env=QUIET)
        return len({sample["seconds"] for sample in run.table("samples")})

    assert [rounds(4), rounds(8), rounds(16), rounds(4, "--serial")] == [6, 14, 30, 12]


def test_statistics_agree_with_numpy(simulate):
    run = passed(simulate("single-h100", "--samples", 70))
    samples = defaultdict(list)
    for sample in run.table("samples"):
        if sample["superseded"] == "no":
            samples[sample["row"]].append(float(sample["value"]))
    for row in run.rows(status="ok", rechecked="no"):
        headline = 5 if row["unit"] == "ns" else 95
        stated = [float(row[column]) for column in ("value", "median", "p10", "p90")]
        assert stated == pytest.approx(np.percentile(samples[row["row"]], [headline, 50, 10, 90]))
        assert int(row["samples"]) == len(samples[row["row"]]) == 70


def sample_spans(run, wanted):
    """For each row whose ends are wanted: its number of samples, and the time that they span."""
    times = defaultdict(list)
    for sample in run.table("samples"):
        if wanted(sample["src"], sample["dst"]):
            times[sample["row"]].append(float(sample["seconds"]))
    assert times
    return [(len(own), own[-1] - own[0]) for own in times.values()]


def one_h100(tmp_path, more):
    (tmp_path / "machine").write_text(f"""
        gpu = NVIDIA H100 80GB HBM3
        gpus = 1
        compute_capability = 90
        pcie_gen = 5
        virtualized = yes
        local = push 1505, write 3265, read 3169
        {more}
    """)
    return tmp_path / "machine"


def test_a_quiet_host_gets_the_fewest_samples_and_no_waiting(simulate, tmp_path):
    machine = one_h100(tmp_path, "swing = 0\nhost = push 55.4, pull 55.3")
    run = passed(simulate(machine))
    assert all(5 <= int(row["samples"]) <= 12 for row in run.rows(status="ok"))
    assert seconds(run) < 0.35


@pytest.mark.parametrize(
    "host",
    [
        "swing = 0\nhost = push 55.4, pull 46",  # in its slow state throughout
        "swing = 0\njitter = 0.08\nhost = push 55.4, pull 55.3",
    ],
)
def test_a_busy_host_gets_the_whole_window(simulate, tmp_path, host):
    run = simulate(one_h100(tmp_path, host), "--tests", "copy_push,copy_pull,read,write")
    spans = sample_spans(run, lambda src, dst: src != dst)
    assert all(count > 15 and span > 0.35 for count, span in spans)


def test_samples_of_a_pair_are_spread_even_where_they_agree(simulate):
    run = passed(simulate("hgx-h100", "--devices", "0,1", "--tests", "write", env=QUIET))
    spans = sample_spans(run, lambda src, dst: src != dst and "numa" not in src + dst)
    assert all(count >= 5 and span > 0.33 for count, span in spans)


@pytest.mark.parametrize(
    ("machine", "options"),
    [
        ("dgx1-v100", "--size 64KiB --tests fan_in,fan_out_kernel,all_to_all_kernel,ring"),
        ("dgx1-v100", "--size 256KiB --tests fan_in_kernel,all_to_all,ring_kernel"),
        ("hgx-h100", "--transfers gpu0->gpu1:64KiB,gpu2->numa0:256MiB"),
    ],
)
def test_small_transfers_overlap_on_unlike_links(simulate, machine, options):
    run = passed(simulate(machine, *options.split(), "--samples", 2))
    assert not run.rows(status="invalid")


def within(simulate, budget, *options, machine="hgx-h100", faults=""):
    """The simulator kills the process if it is still there when the budget is over."""
    deadline = {"P2PSIM_SIGNAL": f"KILL@{budget}s"}
    run = simulate(machine, "--budget", f"{budget}s", *options, faults=faults, env=deadline)
    assert run.code >= 0
    return run


@pytest.mark.parametrize("budget", [1.5, 2, 3, 5, 20])
@pytest.mark.parametrize("faults", ["", "slow-gpu:3:0.3"])
def test_the_budget_is_kept_and_accounted_for(simulate, budget, faults):
    run = within(simulate, budget, faults=faults)
    outcome, missed = run.facts["budget_outcome"], run.rows(pending="yes")
    assert outcome in " ".join(run.process.stdout.split())
    assert re.match(r"Starting CUDA took [1-9]\.\d s", outcome)
    if missed:
        assert budget < 5
        assert f"too short: {len(missed)} of" in outcome
        assert run.code != 0
    else:
        assert budget > 2
        assert re.search("reached a precision of [0-9.]+%|only one sample", outcome)
        assert run.code == (1 if faults else 0) or (run.code, budget) == (3, 3)


@pytest.mark.parametrize(
    ("budget", "options", "machine", "faults"),
    [
        (3, "--size 8GiB", "hgx-h100", ""),
        (5, "--size 8GiB", "hgx-h100", ""),
        (1, "--size 4GiB", "single-h100", ""),
        (5, "--profile full", "hgx-h100", ""),
        (3, "", "hgx-h100", "slow-all:0.0005"),
        (3, "--size 1GiB", "hgx-h100", "slow-link:0-1:0.0005"),
    ],
)
def test_no_size_or_slow_link_overruns_the_budget(simulate, budget, options, machine, faults):
    run = within(simulate, budget, *options.split(), machine=machine, faults=faults)
    assert run.code != 0
    assert "the budget was too short" in run.facts["stopped"]


def test_a_start_that_outlasts_the_budget_is_given_up(simulate):
    run = simulate("hgx-h100", "--budget", "1s", env={"P2PSIM_PACE": "20"})
    assert (run.code, run.facts["stopped"]) == (3, "CUDA did not start within the budget")


def test_one_unconfirmed_sample_does_not_fail_a_node(simulate):
    """The shortest budget that measures every figure has too little left for the suspects."""

    def measure(milliseconds):
        options = ("--tests", "write", "--scope", "peer", "--size", "4GiB")
        budget = ("--budget", f"{milliseconds}ms")
        return simulate("hgx-h100", *options, *budget, faults="slow-link:0-1:0.3")

    short, enough = 0, 4000
    while enough - short > 1:
        middle = (short + enough) // 2
        short, enough = (middle, enough) if measure(middle).rows(pending="yes") else (short, middle)
    run = measure(enough)
    assert run.code == 3
    assert "to measure the suspects again" in run.facts["summary"]
    assert "too few to state a precision" in run.facts["budget_outcome"]


def test_a_generous_budget_improves_precision(simulate):
    def worst(*options):
        run = passed(simulate("hgx-h100", "--profile", "quick", "--scope", "peer", *options))
        return max(float(row["precision"]) for row in run.rows())

    assert worst("--budget", "1m") <= 0.001 < worst()


# Suspects


def test_a_suspect_is_measured_again_beside_a_healthy_control(simulate):
    options = ("--tests", "write,read", "--scope", "peer")
    run = simulate("dgx1-v100", *options, faults="slow-link:0-3:0.6")
    links = {(link["src"], link["dst"]): link["nvlinks"] for link in run.table("links")}
    for test in ("write", "read"):
        (suspect,) = run.rows(test=test, rechecked="yes", control="no")
        (control,) = run.rows(test=test, rechecked="yes", control="yes")
        assert ends(suspect) == ("gpu0", "gpu3")
        assert not set(ends(control)) & set(ends(suspect))
        assert links[ends(control)] == links[ends(suspect)]
        fresh = [s for s in run.table("samples") if s["superseded"] == "no"]
        times = [
            [float(s["seconds"]) for s in fresh if s["row"] == r["row"]] for r in (suspect, control)
        ]
        assert times[0] == pytest.approx(times[1], abs=0.05)


def test_a_slow_sample_is_kept_although_it_outlasts_the_other_direction(simulate):
    options = ("--tests", "copy_bidir", "--scope", "peer", "--devices", "1,2", "--samples", 40)
    run = simulate("hgx-h100", *options, faults="flaky:2-1:0.1:0.4")
    (row,) = run.rows(src="gpu2")
    values = [float(s["value"]) for s in run.table("samples") if s["row"] == row["row"]]
    assert sum(value < 0.75 * max(values) for value in values) > 0.2 * len(values)


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_deep_slow_spell_does_not_hide_in_the_untimed_work(simulate, seed):
    options = ("--scope", "local", "--devices", "0,1")
    run = simulate("dgx2-v100", *options, faults="flaky:1-1:0.09:0.5", seed=seed)
    assert (run.code, run.findings[0]["subject"]) == (1, "gpu1")


def test_a_soak_does_not_replace_the_figures_from_before_it(simulate):
    options = ("--tests", "write", "--scope", "peer", "--devices", "0,1,2", "--soak", "10s")
    run = simulate("hgx-h100", *options, faults="slow-link:0-1:0.6,slow-all:0.5@6s", env=QUIET)
    before = run.rows(series="", rechecked="yes", control="yes")
    assert before
    assert all(float(row["value"]) > 350 for row in before)


def test_each_figure_has_its_executors_clock(simulate):
    def clocks(faults):
        run = simulate("hgx-h100", "--profile", "quick", "--samples", 1, faults=faults)
        return [int(row["sm_mhz"]) for row in run.rows(status="ok")]

    assert clocks("clocks:0.8") == pytest.approx([0.8 * mhz for mhz in clocks("")], rel=0.01)


@pytest.mark.parametrize(
    "test", ["read_latency", "pingpong", "atomic_rate", "write", "multicast", "multicast_reduce"]
)
def test_sleeping_links_are_woken_for_small_transfers(simulate, test):
    options = ("--tests", test, "--size", "4KiB", "--scope", "peer", "--devices", "0,1")
    awake, rested = (
        passed(simulate("hgx-h100", *options, "--samples", n, env=QUIET)) for n in (200, 3)
    )
    assert figures(rested) == pytest.approx(figures(awake), rel=0.01)


# Sweeps


def test_a_size_sweep_is_exact_to_the_byte(simulate):
    options = ("--tests", "copy_push,write,duplex", "--scope", "peer", "--devices", "0,1")
    run = passed(simulate("hgx-h100", *options, "--sweep", "5:100000007", "--samples", 1))
    sizes = [5 << power for power in range(25)] + [100000007]
    for test in ("copy_push", "write", "duplex"):
        rows = run.rows(test=test, src="gpu0", executor="gpu0", series="size", status="ok")
        assert [int(row["bytes"]) for row in rows] == sizes
        assert all(("cache" in r["reason"]) == (int(r["bytes"]) <= 50 << 20) for r in rows)
        (curve,) = (
            c
            for c in run.table("curves")
            if (c["test"], c["src"], c["executor"]) == (test, "gpu0", "gpu0")
        )
        below = [int(r["bytes"]) for r in rows if float(r["value"]) < float(curve["peak"]) / 2]
        assert below[-1] <= float(curve["knee"]) <= 2 * below[-1]


def test_a_size_holds_for_every_rate(simulate):
    run = passed(simulate("bridged-a100", "--size", "10000001", "--samples", 1))
    assert {row["bytes"] for row in run.rows(unit="GB/s", status="ok")} == {"10000001"}


def test_an_sm_sweep_finds_how_few_saturate_a_link(simulate):
    options = ("--tests", "write_by_sms", "--scope", "peer", "--devices", "0,1")
    run = passed(simulate("hgx-h100", *options, env=QUIET))
    rates = {int(row["sms"]): float(row["value"]) for row in run.rows(src="gpu0")}
    assert list(rates) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 132]
    assert rates[4] == pytest.approx(4 * rates[1], rel=0.01)
    knee = int(float(run.table("curves")[0]["knee"]))
    assert rates[knee] > 0.9 * rates[132] > rates[max(sms for sms in rates if sms <= knee / 2)]


# Soak

SOAK = ("--profile", "quick", "--devices", "0,1", "--soak")


def test_a_soak_keeps_the_links_loaded_and_leaves_a_time_series(simulate):
    run = passed(simulate("bridged-a100", *SOAK, "30s"))
    assert 30 < seconds(run) < 32
    rows = run.rows(series="soak")
    assert {ends(row) for row in rows} >= pairs([0, 1]) | {("gpu0", "numa0"), ("gpu1", "gpu1")}
    assert all(20 <= int(row["samples"]) <= 31 for row in rows)
    assert len(run.table("soak")) == sum(int(row["samples"]) for row in rows)
    assert len(run.table("health")) == 2 * int(rows[0]["samples"])


def test_a_collapse_that_uses_up_the_soak_still_gets_two_intervals(simulate):
    run = simulate(
        "hgx-b300", "--profile", "quick", "--soak", "20s", faults="slow-gpu:0:0.034@13.7s"
    )
    assert (run.code, run.findings[0]["subject"]) == (1, "gpu0")


def test_a_long_soak_keeps_a_bounded_series(simulate):
    options = ("--tests", "write", "--scope", "peer", "--soak", "2h")
    run = simulate("hgx-h100", *options, env={"P2PSIM_SIGNAL": "INT@1m"})
    times = sorted({float(reading["seconds"]) for reading in run.table("health")})
    lines = (len(run.table("soak")) + len(run.table("health"))) / len(times)
    assert 50_000 < lines * 7200 / (times[-2] - times[-3]) <= 100_000
    assert times[1] - times[0] < 2  # its start is kept in detail


@pytest.mark.parametrize(
    ("fault", "code", "kind", "when"),
    [
        ("corrupt:0-1@12s", 4, "corrupt", r"([\d.]+) s into the run"),
        ("slow-link:0-1:0.7@12s", 1, "droop", r"first at ([\d.]+) s"),
    ],
)
def test_a_soak_reports_a_fault_with_its_time(simulate, fault, code, kind, when):
    run = simulate("bridged-a100", *SOAK, "20s", faults=fault)
    first = run.findings[0]
    assert (run.code, first["kind"], first["subject"]) == (code, kind, "gpu0->gpu1")
    assert 11 < float(re.search(when, first["evidence"])[1]) < 13.5
    assert seconds(run) > 20
