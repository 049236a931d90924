"""The verdict on whole simulated runs. verdict_sweep.py tries many more seeds and places."""

import re

import pytest
from conftest import alarms
from verdict_faults import BY_DESIGN, FAULTS, HEALTHY, first_alarm, place
from verdict_support import CORRUPT, FAULT, PASS, check

LARGE = ("dgx2-v100", "pcie-16")
CASES = [(fault, machine) for fault in FAULTS for machine in fault.machines if machine not in LARGE]


@pytest.mark.parametrize("machine", HEALTHY)
@pytest.mark.parametrize(("profile", "seed"), [("default", 1), ("quick", 2), ("quick", 3)])
def test_healthy_machines_raise_no_alarm(simulate, machine, profile, seed):
    run = simulate(machine, "--profile", profile, seed=seed)
    warnings = BY_DESIGN.get(machine, [])
    assert (run.code, alarms(run)) == (PASS, warnings)
    assert run.process.stdout.splitlines()[-1].startswith("PASS (simulated)")


@pytest.mark.parametrize(
    ("fault", "machine"), CASES, ids=[f"{fault.pattern}-{machine}" for fault, machine in CASES]
)
def test_each_fault_gets_its_code_and_subject_and_check_agrees(simulate, fault, machine):
    faults, subject = place(fault, machine, seed=0)
    run = simulate(machine, "--profile", fault.profile, faults=faults)
    assert (run.code, first_alarm(run.findings, machine)) == (fault.code, (fault.kind, subject)), (
        faults
    )
    again = check(run.folder)
    assert (again.code, again.summary) == (run.code, run.facts["summary"])


@pytest.mark.parametrize(
    ("faults", "code", "wanted"),
    [
        (
            "slow-gpu:3:0.8,slow-link:6-1:0.9",
            FAULT,
            [("slow-gpu", "gpu3"), ("slow-link", "gpu6->gpu1")],
        ),
        ("links-down:7:1,pcie-gen:2:3", FAULT, [("nvlink-down", "gpu7"), ("pcie-link", "gpu2")]),
        ("slow-gpu:0:0.7,slow-gpu:4:0.6", FAULT, [("slow-gpu", "gpu0"), ("slow-gpu", "gpu4")]),
        ("busy:1,slow-link:2-5:0.5", FAULT, [("busy", "gpu1"), ("slow-link", "gpu2->gpu5")]),
        ("slow-gpu:1:0.5,corrupt:4-0", CORRUPT, [("corrupt", "gpu4->gpu0"), ("slow-gpu", "gpu1")]),
    ],
)
def test_two_faults_are_two_findings(simulate, faults, code, wanted):
    run = simulate("hgx-h100", "--profile", "quick", faults=faults)
    assert (run.code, sorted(alarms(run))) == (code, sorted(wanted))


def test_a_slow_gpu_on_each_bridge_is_not_a_slow_node(simulate):
    run = simulate("bridged-a100", faults="slow-gpu:1:0.5,slow-gpu:2:0.5")
    assert sorted(alarms(run)) == [("slow-gpu", "gpu1"), ("slow-gpu", "gpu2")]


@pytest.mark.parametrize(
    ("machine", "fault"),
    [
        ("hgx-h100", "links-down:3:1"),
        ("bridged-a100", "links-down:3:4"),
        ("dgx1-v100", "links-down:3:1"),
        ("dgx1-v100", "links-down:3:4"),
    ],
)
def test_a_dead_nvlink_does_not_lower_its_own_target(simulate, machine, fault):
    def targets(run):
        # A pair that has no link left goes over PCIe, and is held to that.
        rows = (row for row in run.rows(test="write") if row["path"].startswith("nv"))
        return {(row["src"], row["dst"]): row["expected"] for row in rows}

    healthy, broken = (simulate(machine, "--profile", "quick", faults=f) for f in ("", fault))
    assert [kind for kind, _ in alarms(broken)] == ["nvlink-down"]
    assert any("gpu3" in pair for pair in targets(broken))
    assert targets(broken).items() <= targets(healthy).items()


def test_one_way_access_does_not_blame_the_host_links(simulate):
    run = simulate("hgx-h100", "--profile", "quick", faults="no-peer:1-2")
    assert alarms(run) == [("no-peer-access", "gpu1->gpu2")]


@pytest.mark.parametrize(
    ("faults", "row"), [("corrupt:3-host", "gpu3->numa0"), ("corrupt:3-3", "gpu3->gpu3")]
)
def test_corruption_is_shown_by_the_row_nearest_its_cause(simulate, faults, row):
    run = simulate("hgx-h100", "--profile", "quick", faults=faults)
    assert re.search(rf"{row} delivered wrong data: \d words were", run.findings[0]["evidence"])


@pytest.mark.parametrize("back", ["", ",corrupt:1-0"])
def test_round_trips_do_not_make_the_other_direction_corrupt(simulate, back):
    run = simulate("hgx-h100", "--devices", "0-3", faults=f"corrupt:0-1{back}")
    assert ("other direction" in run.findings[0]["evidence"]) == bool(back)


def test_a_flaky_node_stays_faulty_in_a_fleet(simulate):
    flaky = simulate("bridged-a100", faults="flaky:2-3:0.5:0.4")
    assert check(flaky.folder, simulate("bridged-a100").folder).faults == [
        ("flaky-link", "gpu2->gpu3")
    ]


@pytest.mark.parametrize("count", [1, 12])
def test_a_direct_link_that_is_down_is_one_finding_with_both_its_ends(simulate, count):
    run = simulate("bridged-a100", "--profile", "quick", faults=f"links-down:3:{count}")
    assert (run.code, alarms(run)) == (FAULT, [("nvlink-down", "gpu2->gpu3")])


@pytest.mark.parametrize("count", [1, 18])
def test_two_gpus_that_lack_links_to_a_switch_are_two_findings(simulate, count):
    faults = f"links-down:2:{count},links-down:5:{count}"
    run = simulate("hgx-h100", "--profile", "quick", faults=faults)
    assert alarms(run) == [("nvlink-down", "gpu2"), ("nvlink-down", "gpu5")]


def test_a_bridged_pair_without_access_either_way_fails(simulate):
    run = simulate("bridged-a100", "--profile", "quick", faults="no-peer:2-3,no-peer:3-2")
    assert alarms(run) == [("no-peer-access", "gpu2->gpu3")]


def test_a_suspect_is_measured_again_and_named_in_full(simulate):
    run = simulate("hgx-h100", "--profile", "quick", faults="slow-link:2-5:0.92")
    suspects = [row for row in run.rows(rechecked="yes") if row["control"] != "yes"]
    assert {(row["src"], row["dst"]) for row in suspects} == {("gpu2", "gpu5")}
    finding, gpu = run.findings[0], run.table("devices")[5]
    assert gpu["pci"] in finding["identity"]
    assert gpu["uuid"] in finding["identity"]
    assert "92%" in finding["evidence"]


@pytest.mark.parametrize("machine", ["hgx-h100", "pcie-dual-socket", "no-p2p", "single-h100"])
@pytest.mark.parametrize(
    "options",
    [
        "--profile quick --size 4",
        "--profile quick --size 8MiB",
        "--tests copy_push,read --sweep 4:256MiB --devices 0",
        "--tests write_by_sms,copy_pageable,copy_pull,read --scope host --numa all",
    ],
)
def test_unusual_requests_raise_no_alarm(simulate, machine, options):
    run = simulate(machine, *options.split())
    assert (run.code, alarms(run)) == (PASS, [])


@pytest.mark.parametrize("machine", ["hgx-h100", "pcie-dual-socket", "dgx1-v100"])
def test_shared_links_are_expected_to_be_shared(simulate, machine):
    run = simulate(machine, "--tests", "fan_in,fan_out,all_to_all,ring,bisection,all_host")
    assert (run.code, alarms(run)) == (PASS, [])
    totals = [row for row in run.rows(status="ok") if "all" in (row["src"], row["dst"])]
    assert all(0.7 < float(row["value"]) / float(row["expected"]) < 3 for row in totals)
    assert len(totals) > 16


def test_a_soak_reports_a_droop_errors_and_throttling_with_their_time(simulate):
    faults = "slow-link:0-1:0.5@12s,link-errors:3@8s,throttle:1:0.99@4s"
    run = simulate("bridged-a100", "--soak", "20s", faults=faults)
    found = {f["kind"]: f for f in run.findings}
    assert run.code == FAULT
    for kind, subject, seconds in [
        ("droop", "gpu0->gpu1", 12),
        ("nvlink-errors", "gpu3", 8),
        ("throttled", "gpu1", 4),
    ]:
        first = float(found[kind]["evidence"].split("first at ")[1].split()[0])
        assert (found[kind]["subject"], first) == (subject, pytest.approx(seconds, abs=2.5))


@pytest.mark.parametrize("back", ["", ",slow-link:5-2:0.6"])
def test_the_other_direction_is_named_only_if_it_is_slow_by_itself(simulate, back):
    run = simulate("hgx-h100", faults=f"slow-link:2-5:0.5{back}")
    assert alarms(run) == [("slow-link", "gpu2->gpu5")]
    assert ("other direction" in run.findings[0]["evidence"]) == bool(back)


@pytest.mark.parametrize("when", ["", "@2s"])
def test_a_lost_gpu_keeps_the_number_that_nvidia_smi_gives_it(simulate, when):
    run = simulate("hgx-h100", faults=f"missing:2{when}")
    lost = next(f for f in run.findings if f["kind"] == "gpu-lost")
    assert lost["subject"] == "gpu2"
    assert ("list it as gpu7" in lost["evidence"]) == (not when)


@pytest.mark.parametrize("machine", ["dgx1-v100", "pcie-16"])
def test_fan_out_shows_a_collapse_that_shared_uplinks_hide_in_all_to_all(simulate, machine):
    assert first_alarm(simulate(machine, "--tests", "fan_out_kernel").findings, machine) == ("", "")
    run = simulate(machine, "--tests", "fan_out_kernel", faults="write-collapse")
    assert (run.code, first_alarm(run.findings, machine)) == (FAULT, ("collapse", "node"))


def test_throttling_comes_before_the_droop_that_it_causes(simulate):
    options = ("--tests", "write", "--devices", "2,3", "--soak", "10s")
    run = simulate("hgx-h100", *options, faults="throttle:3:0.7@6s")
    assert (run.code, alarms(run)[0]) == (FAULT, ("throttled", "gpu3"))


@pytest.mark.parametrize(
    ("options", "judged"),
    [
        ("write --size=64KiB", False),
        ("write --sweep=4:1MiB", False),
        ("write --sweep=4:256MiB", True),
        ("read_latency,copy_pageable,write_by_sms", False),
    ],
)
def test_a_pass_says_so_if_speed_was_not_judged(simulate, options, judged):
    run = simulate("gh200", "--tests", *options.split())
    assert (run.code, "speed" not in run.facts["summary"]) == (PASS, judged)


@pytest.mark.parametrize(
    ("machine", "devices"),
    [("pcie-dual-socket", "2,5,6"), ("pcie-dual-socket", "1,2,4-6"), ("bridged-a100", "0,2,3")],
)
def test_a_few_gpus_with_unlike_paths_that_are_all_slow_blame_the_node(simulate, machine, devices):
    run = simulate(machine, "--profile", "quick", "--devices", devices, faults="slow-all:0.1")
    assert alarms(run) == [("slow-node", "node")]


def test_a_second_fault_does_not_break_up_one_of_the_whole_node(simulate):
    run = simulate("hgx-h100", "--devices", "0-3", faults="slow-all:0.5,link-errors:2")
    assert alarms(run) == [("nvlink-errors", "gpu2"), ("slow-node", "node")]


def test_wrong_data_under_load_is_neither_a_collapse_nor_bad_timing(simulate):
    run = simulate("hgx-h100", "--devices", "0-2", faults="corrupt:0-1")
    assert alarms(run) == [("corrupt", "gpu0->gpu1")]


@pytest.mark.parametrize(
    ("faults", "subject"), [("slow-link:1-2:0.7", "gpu1->gpu2"), ("slow-all:0.5", "node")]
)
def test_a_size_that_takes_under_50_us_is_still_judged(simulate, faults, subject):
    run = simulate("hgx-h100", "--profile", "quick", "--size", "16MiB", faults=faults)
    assert (run.code, [named for _, named in alarms(run)]) == (FAULT, [subject])


@pytest.mark.parametrize(
    ("faults", "alarm"),
    [("pcie-width:2:8", ("pcie-link", "gpu2")), ("slow-all:0.4", ("slow-node", "node"))],
)
def test_staged_copies_alone_are_load_enough_to_read_the_pcie_links(simulate, faults, alarm):
    run = simulate("no-p2p", "--profile", "quick", "--scope", "peer", faults=faults)
    assert (run.code, alarms(run)) == (FAULT, [alarm])


def test_a_sweep_finds_a_gpu_that_is_a_tenth_slow(simulate):
    options = ("--tests", "copy_push", "--sweep", "4MiB:256MiB", "--devices", "0-3")
    run = simulate("hgx-a100", *options, faults="slow-gpu:1:0.9")
    assert (run.code, alarms(run)) == (FAULT, [("slow-gpu", "gpu1")])


def test_two_way_copies_alone_find_acs(simulate):
    run = simulate("pcie-dual-socket", "--tests", "copy_bidir", faults="acs")
    assert (run.code, alarms(run)) == (FAULT, [("acs", "node")])


def test_a_busy_gpu_that_is_left_out_excuses_only_the_uplink_that_it_shares(simulate):
    faults = "busy:1,slow-link:host-0:0.4,slow-link:host-2:0.4"
    run = simulate("pcie-dual-socket", "--scope", "host", "--exclude", "1", faults=faults)
    assert alarms(run) == [("slow-host-link", "gpu2"), ("busy", "gpu1")]
