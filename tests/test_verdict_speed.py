"""How speed is judged over time, under load and beside other faults, on simulated runs."""

import pytest
from conftest import alarms, write_csv
from verdict_support import FAULT, INCOMPLETE, PASS, check, edit_csv

QUICK = ("--profile", "quick")
FOUR = ("--devices", "0-3")


def finding(run, kind):
    return next(f for f in run.findings if f["kind"] == kind)


def scale(run, share, applies, columns=("value", "median", "p10", "p90")):
    """Changes saved figures, and returns what `check` then says."""

    def change(row):
        if row["value"] and applies(row):
            row.update({column: float(row[column]) * share for column in columns})

    edit_csv(run.folder / "results.csv", change)
    return check(run.folder)


@pytest.mark.parametrize("onset", [0.7, 4, 16])
@pytest.mark.parametrize(
    ("fault", "subject"),
    [
        ("slow-link:2-1:0.8", "gpu2->gpu1"),
        ("slow-all:0.8", "node"),
        ("slow-link:host-2:0.4", "gpu2"),
        ("slow-link:3-3:0.6", "gpu3"),
    ],
)
def test_a_lasting_loss_fails_a_soak_whenever_it_begins(simulate, fault, subject, onset):
    run = simulate("hgx-h100", *FOUR, *QUICK, "--soak", "20s", faults=f"{fault}@{onset}s")
    assert (run.code, [named for _, named in alarms(run)]) == (FAULT, [subject])


@pytest.mark.parametrize("machine", ["single-h100", "pcie-dual-socket", "no-p2p"])
def test_a_hosts_own_swings_do_not_fail_a_soak(simulate, machine):
    assert alarms(simulate(machine, *QUICK, "--soak", "10s")) == []


@pytest.mark.parametrize(
    ("machine", "faults", "subjects"),
    [
        ("hgx-h100", "flaky:1-2:0.88:0.8", ["gpu1->gpu2"]),
        ("hgx-h100", "flaky:2-host:0.3:0.6", ["gpu2"]),
        ("hgx-h100", "flaky:1-1:0.5:0.6", ["gpu1"]),
        ("single-h100", "flaky:host-0:0.2:0.6", ["gpu0"]),
        ("h100-nvl", "flaky:0-1:0.5:0.4,flaky:1-0:0.5:0.4", ["gpu0->gpu1", "gpu1->gpu0"]),
    ],
)
def test_a_link_that_is_slow_part_of_the_time_fails(simulate, machine, faults, subjects):
    run = simulate(machine, faults=faults)
    assert run.code == FAULT
    assert len(alarms(run)) == 1
    assert alarms(run)[0][1] in subjects


def test_a_low_median_fails_without_the_samples_behind_it(simulate):
    run = simulate("hgx-h100", *FOUR, *QUICK)
    verdict = scale(run, 0.9, lambda row: row["dst"] == "gpu1" and row["src"] == "gpu0", ["median"])
    assert verdict.faults == [("flaky-link", "gpu0->gpu1")]


@pytest.mark.parametrize(
    "test",
    ["copy_bidir", "read_bidir", "duplex", "tma_write", "fan_in_read", "all_to_all", "ring"],
)
@pytest.mark.parametrize(("fault", "subject"), [("slow-all", "node"), ("slow-link:1-2", "gpu")])
def test_half_speed_on_nvlink_fails_any_test_by_itself(simulate, test, fault, subject):
    run = simulate("hgx-h100", *FOUR, "--tests", test, faults=f"{fault}:0.5")
    assert run.code == FAULT
    assert [named[: len(subject)] for _, named in alarms(run)] == [subject]


@pytest.mark.parametrize("others", ["", ",gpu0->gpu1", ",gpu2->gpu3", ",numa0->gpu2"])
def test_half_speed_fails_a_users_own_transfers(simulate, others):
    options = ("--transfers", f"gpu2->gpu5{others}")
    assert alarms(simulate("hgx-h100", *options)) == []
    run = simulate("hgx-h100", *options, faults="slow-link:2-5:0.5")
    assert (run.code, alarms(run)) == (FAULT, [("slow-link", "gpu2->gpu5")])


@pytest.mark.parametrize("machine", ["hgx-h100", "pcie-dual-socket", "l40s", "single-h100"])
def test_no_figure_is_far_below_expected_without_a_finding(simulate, machine):
    run = simulate(machine, "--devices", "0" if machine == "single-h100" else "0-3")
    saved = (run.folder / "results.csv").read_text()
    rows = [row for row in run.rows(status="ok") if row["expected"] and "all" not in row.values()]
    for row in {(row["test"], row["path"]): row for row in rows}.values():
        (run.folder / "results.csv").write_text(saved)
        share = 0.5 * float(row["expected"]) / float(row["value"])
        verdict = scale(run, share, lambda other, row=row: other["row"] == row["row"])
        assert verdict.alarms, row["test"]


@pytest.mark.parametrize(
    ("faults", "code"),
    [("", PASS), (",slow-gpu:2:0.7", FAULT), (",slow-gpu:2:0.92", INCOMPLETE)],
)
def test_shrunken_buffers_are_judged_or_else_incomplete(simulate, faults, code):
    run = simulate("hgx-h100", *QUICK, faults=f"oom:2:100{faults}")
    assert run.code == code
    assert {subject for _, subject in alarms(run)} <= {"gpu2"}


@pytest.mark.parametrize(("src", "dst"), [("gpu0", "gpu1"), ("numa0", "gpu1"), ("gpu1", "gpu1")])
def test_a_rate_above_its_links_limit_is_invalid_and_blames_no_other_link(simulate, src, dst):
    run = simulate("hgx-h100", "--devices", "0,1", *QUICK)
    verdict = scale(run, 1.8, lambda row: (row["src"], row["dst"]) == (src, dst))
    assert (verdict.code, [kind for kind, _ in verdict.alarms]) == (INCOMPLETE, ["too-fast"])


@pytest.mark.parametrize(
    ("faults", "wanted"),
    [
        ("links-down:3:1,write-collapse", [("nvlink-down", "gpu3"), ("collapse", "node")]),
        ("link-errors:3,write-collapse:3", [("nvlink-errors", "gpu3"), ("collapse", "gpu3")]),
        ("busy:1,write-collapse:2", [("collapse", "gpu2"), ("busy", "gpu1")]),
        (
            "links-down:3:1,slow-link:3-1:0.2",
            [("nvlink-down", "gpu3"), ("slow-link", "gpu3->gpu1")],
        ),
        ("slow-all:0.7,slow-link:2-1:0.2", [("slow-node", "node"), ("slow-link", "gpu2->gpu1")]),
        (
            "throttle:1:0.99,slow-link:0-1:0.5",
            [("slow-link", "gpu0->gpu1"), ("throttled", "gpu1")],
        ),
        ("corrupt:1-host,slow-all:0.8", [("corrupt", "gpu1"), ("slow-node", "node")]),
    ],
)
def test_one_cause_does_not_hide_another(simulate, faults, wanted):
    run = simulate("hgx-h100", "--devices", "0-4", faults=faults)
    assert [alarm for alarm in alarms(run) if alarm[0] != "invalid"] == wanted


def test_a_job_that_starts_during_the_run_is_no_fault(simulate):
    run = simulate("hgx-h100", faults="busy:2@1s")
    assert (run.code, alarms(run)) == (INCOMPLETE, [("busy", "gpu2")])


@pytest.mark.parametrize(("control", "faults"), [("yes", []), ("no", [("slow-gpu", "gpu2")])])
def test_drift_that_a_control_pair_shares_is_not_blamed_on_a_link(simulate, control, faults):
    def measured_late(row):
        if row["path"] != "nvswitch" or "all" in (row["src"], row["dst"]):
            return False
        is_control = (row["src"], row["dst"], control) == ("gpu0", "gpu1", "yes")
        if is_control or "gpu2" in (row["src"], row["dst"]):
            row.update(rechecked="yes", control="yes" if is_control else "no")
            return True
        return False

    assert scale(simulate("hgx-h100", *QUICK), 0.92, measured_late).faults == faults


def test_a_slow_gpu_does_not_hide_among_others_that_are_slow(simulate):
    run = simulate("hgx-h100", *FOUR, *QUICK, faults="slow-gpu:0:0.9,slow-gpu:1:0.9")
    assert sorted(alarms(run)) == [("slow-gpu", "gpu0"), ("slow-gpu", "gpu1")]


@pytest.mark.parametrize(
    ("machine", "faults", "kind", "limit"),
    [
        ("cloud-h100", "", "slow-host-link", {"scope": "host", "min": 12}),
        ("rtx-pro-6000", "", "slow-node", {"test": "copy_push", "path": "pcie", "min": 20}),
        ("l40s", "write-collapse", "collapse", {"test": "copy_push", "path": "pcie", "min": 10}),
    ],
)
def test_what_may_be_by_design_warns_until_a_limit_settles_it(
    simulate, tmp_path, machine, faults, kind, limit
):
    run = simulate(machine, faults=faults)
    assert (run.code, alarms(run)) == (PASS, [(kind, "node")])
    assert "--limits" in finding(run, kind)["advice"]
    write_csv(tmp_path / "limits.csv", [limit])
    assert check(run.folder, "--limits", tmp_path / "limits.csv").alarms == []


@pytest.mark.parametrize(
    ("machine", "faults", "fault"),
    [
        ("cloud-h100", "slow-link:host-2:0.5", ("slow-host-link", "gpu2")),
        ("single-h100", "slow-link:host-0:0.1", ("slow-host-link", "gpu0")),
        ("rtx-pro-6000", "slow-gpu:1:0.5", ("slow-gpu", "gpu1")),
    ],
)
def test_what_may_be_by_design_does_not_cover_a_fault(simulate, machine, faults, fault):
    run = simulate(machine, *QUICK, faults=faults)
    assert (run.code, alarms(run)[0]) == (FAULT, fault)


@pytest.mark.parametrize(
    ("limit", "code", "kinds"),
    [
        ({"model": "h100", "min": 400, "scope": "peer"}, FAULT, ["limit"]),
        ({"model": "A100-SXM4", "min": 400, "scope": "peer"}, INCOMPLETE, ["limit-no-link"]),
        ({"test": "copy_push", "path": "staged", "min": 5}, INCOMPLETE, ["limit-no-link"]),
        ({"test": "ring", "path": "nvswitch", "min": 5}, PASS, ["limit-unused"]),
    ],
)
def test_a_limit_is_checked_or_says_why_not(simulate, tmp_path, limit, code, kinds):
    write_csv(tmp_path / "limits.csv", [limit])
    run = simulate("hgx-h100", *FOUR, *QUICK, "--limits", tmp_path / "limits.csv")
    assert (run.code, [kind for kind, _ in alarms(run)]) == (code, kinds)


def test_lines_for_other_models_do_not_warn_beside_one_that_applies(simulate, tmp_path):
    lines = [{"model": model, "scope": "peer", "min": 200} for model in ("A100", "H100")]
    write_csv(tmp_path / "limits.csv", lines)
    assert alarms(simulate("hgx-h100", *FOUR, *QUICK, "--limits", tmp_path / "limits.csv")) == []


def test_a_floor_on_nvlink_holds_a_pair_that_has_lost_its_bridge(simulate, tmp_path):
    write_csv(tmp_path / "limits.csv", [{"test": "copy_push", "path": "nvlink", "min": 200}])
    options = (*QUICK, "--limits", tmp_path / "limits.csv")
    run = simulate("bridged-a100", *options, faults="links-down:2:12")
    assert finding(run, "limit")["subject"] in ("gpu2->gpu3", "gpu3->gpu2")


@pytest.mark.parametrize(("column", "share"), [("median", 0.97), ("p10", 0.7)])
def test_a_floor_holds_for_the_median_and_the_low_samples(simulate, tmp_path, column, share):
    write_csv(tmp_path / "limits.csv", [{"test": "copy_push", "scope": "peer", "min": 390}])
    options = ("--tests", "copy_push", "--samples", "20", "--limits", tmp_path / "limits.csv")
    run = simulate("hgx-h100", "--devices", "0,1", *options)
    assert run.code == PASS
    verdict = scale(run, share, lambda row: (row["src"], row["dst"]) == ("gpu0", "gpu1"), [column])
    assert verdict.faults == [("limit", "gpu0->gpu1")]


def test_a_floor_holds_for_the_largest_size_of_a_sweep(simulate, tmp_path):
    write_csv(tmp_path / "limits.csv", [{"test": "copy_push", "path": "nvswitch", "min": 360}])
    options = ("--devices", "0,1", "--tests", "copy_push", "--limits", tmp_path / "limits.csv")
    codes = [
        simulate("hgx-h100", *options, "--sweep", sizes, faults=faults).code
        for sizes, faults in [("1MiB:1GiB", ""), ("1MiB:1GiB", "slow-all:0.88"), ("1:4MiB", "")]
    ]
    assert codes == [PASS, FAULT, INCOMPLETE]


def test_host_links_do_not_meet_a_floor_for_pcie_peers_that_have_no_access(simulate, tmp_path):
    write_csv(tmp_path / "limits.csv", [{"test": "copy_push", "path": "pcie", "min": 15}])
    run = simulate("no-p2p", *QUICK, "--limits", tmp_path / "limits.csv")
    assert (run.code, alarms(run)) == (INCOMPLETE, [("limit-no-link", "node")])


@pytest.mark.parametrize(
    ("machine", "faults", "options", "code"),
    [
        ("hgx-h100", "flaky:2-1:0.45:0.4", "--tests copy_bidir,write_bidir,read_bidir", FAULT),
        ("hgx-h100", "flaky:1-2:0.1:0.45", "--tests ring,all_to_all", FAULT),
        ("hgx-h100", "slow-link:2-1:0.05", "--tests write_by_sms", FAULT),
        ("hgx-h100", "slow-all:0.05", "--tests write_by_sms", PASS),
        ("hgx-h100", "slow-all:0.05", "--tests copy_2d", PASS),
        ("hgx-h100", "slow-all:0.75", "--tests write,read", PASS),
        ("hgx-h100", "slow-link:2-3:0.62", "--transfers gpu2->gpu3,gpu0->gpu1", FAULT),
        ("hgx-h100", "slow-all:0.9@6s", "--profile quick --soak 40s", PASS),
        ("l40s", "slow-link:0-1:0.1", "--tests ring", FAULT),
        ("l40s", "slow-all:0.02", "--tests all_to_all", FAULT),
        ("l40s", "slow-all:0.02", "--tests read", FAULT),
        ("gh200", "slow-link:host-0:0.62@6s", "--profile quick --soak 20s", PASS),
        ("cloud-h100", "slow-link:host-2:0.5@10s", "--profile quick --soak 20s", FAULT),
    ],
)
def test_a_clear_shortfall_is_reported_whatever_ran(simulate, machine, faults, options, code):
    devices = () if machine == "gh200" else FOUR
    run = simulate(machine, *devices, *options.split(), faults=faults)
    assert (run.code, bool(alarms(run))) == (code, True)


def test_a_mild_loss_in_a_soak_is_a_droop_with_its_time(simulate):
    run = simulate("hgx-h100", *FOUR, *QUICK, "--soak", "20s", faults="slow-link:2-1:0.88@6s")
    assert (run.code, alarms(run)) == (FAULT, [("droop", "gpu2->gpu1")])


def test_a_pass_says_so_if_its_transfers_were_too_short_for_a_firm_floor(simulate):
    run = simulate("hgx-h100", *FOUR, "--size", "4MiB", faults="slow-all:0.5")
    assert run.code != PASS or "not checked: 4 other GPUs, speed" in run.facts["summary"]


def test_simultaneous_transfers_cannot_add_up_to_more_than_the_links_carry(simulate):
    run = simulate("hgx-h100", *FOUR, "--tests", "all_to_all")
    assert scale(run, 2.5, lambda row: True).alarms == [("too-fast", "node")]


def test_clocks_that_fell_on_all_gpus_are_given_as_the_cause(simulate):
    run = simulate("hgx-h100", *FOUR, faults="clocks:0.7")
    assert (run.code, "clocks are low" in run.findings[0]["cause"]) == (FAULT, True)


def test_a_pass_says_so_if_the_gpus_health_could_not_be_read(simulate):
    run = simulate("gh200", faults="no-nvml")
    assert "GPU health" in run.facts["summary"]
