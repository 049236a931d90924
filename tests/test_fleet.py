"""`check` over many runs."""

import re
from functools import partial

import pytest
from conftest import ROOT, execute, read_csv
from fleet_support import add_node, alarms, bad_hosts, fleet_alarms, healthy_fleet, simulated_fleet
from verdict_support import (
    FAULT,
    INCOMPLETE,
    PASS,
    USAGE,
    check,
    edit_csv,
    pairs,
    write_csv,
)


@pytest.fixture
def fleet(tmp_path):
    return healthy_fleet(tmp_path / "runs")


def test_like_nodes_pass_and_are_ranked(fleet):
    verdict = check(fleet)
    assert (verdict.code, verdict.findings) == (PASS, [])
    assert [node["rank"] for node in verdict.document["nodes"]] == [6, 5, 4, 3, 2, 1]
    assert bad_hosts(fleet) == ""


@pytest.mark.parametrize(
    ("slow", "subject"),
    [
        (lambda row: 0.9, "node"),
        (lambda row: 0.92 if row["path"] == "nvswitch" else 1, "node"),
        (lambda row: 0.78 if {row["src"], row["dst"]} == {"gpu5", "numa0"} else 1, "gpu5"),
    ],
)
def test_a_node_that_passes_alone_fails_among_its_like(fleet, slow, subject):
    assert check(add_node(fleet, "node07", slow)).code == PASS
    verdict = check(fleet)
    assert (verdict.code, alarms(verdict)[0]) == (FAULT, ("fail", "fleet-slow", "node07", subject))
    assert len(fleet_alarms(verdict)) == 1
    assert verdict.document["nodes"][0]["host"] == "node07"


def over_nvlink(share):
    return lambda row: share if row["path"] == "nvswitch" else 1


@pytest.mark.parametrize(
    ("shares", "bad"),
    [
        ([1, 0.9], "n1"),
        ([1, 0.9, 0.9], "n[1-2]"),
        ([1, 0.97, 0.9], "n2"),
        ([1, 1, 0.97, 0.92, 0.89], "n[3-4]"),
        ([1] * 3 + [0.9] * 6, "n[3-8]"),
        ([1] + [0.92] * 7, "n[1-7]"),
        ([1] * 2 + [0.92] * 18, "n[2-19]"),
    ],
)
def test_slow_nodes_do_not_hide_each_other(tmp_path, shares, bad):
    for number, share in enumerate(shares):
        add_node(tmp_path, f"n{number}", over_nvlink(share))
    assert bad_hosts(tmp_path) == bad + "\n"


def test_a_host_that_is_measured_again_and_again_has_one_vote(tmp_path):
    for host in "n1", "n2":
        add_node(tmp_path / "0", host)
    for attempt in range(7):
        add_node(tmp_path / str(attempt), "n3", over_nvlink(0.9))
    assert bad_hosts(*tmp_path.iterdir()) == "n3\n"


def test_each_slow_part_of_a_node_is_named(fleet):
    slow = {"gpu1", "gpu6"}

    def share(row):
        return 0.78 if row["path"] != "nvswitch" and slow & {row["src"], row["dst"]} else 1

    add_node(fleet, "node07", share)
    assert {alarm for alarm in alarms(check(fleet)) if alarm[0] == "fail"} == {
        ("fail", "fleet-slow", "node07", gpu) for gpu in slow
    }


@pytest.mark.parametrize("machine", ["dgx1-v100", "pcie-dual-socket"])
def test_a_node_may_number_its_gpus_otherwise(simulate, machine):
    def node(host, faults="", **env):
        tests = ("--tests", "copy_push,write")
        return simulate(machine, *tests, faults=faults, env={"P2PSIM_HOST": host, **env}).folder

    usual = [node("n1"), node("n2")]
    order = {"CUDA_VISIBLE_DEVICES": "5,2,7,0,3,6,1,4"}
    assert alarms(check(*usual, node("n3", **order))) == []
    assert bad_hosts(*usual, node("n3", "slow-all:0.91", **order)) == "n3\n"


def test_jobs_on_different_parts_of_a_mesh_pass(simulate):
    runs = [
        simulate("dgx1-v100", "--tests", "copy_push", "--devices", pair, env={"P2PSIM_HOST": host})
        for host, pair in (("n1", "0,1"), ("n2", "0,2"), ("n3", "0,3"), ("n4", "0,4"))
    ]
    assert len({round(float(r.rows(path="nvlink")[0]["value"]) / 24) for r in runs}) == 2
    assert check(*(run.folder for run in runs)).code == PASS


def test_nodes_of_no_known_model_only_warn(tmp_path):
    for host, share in ("n1", 1), ("n2", 1), ("n3", 0.9):
        add_node(tmp_path, host, over_nvlink(share), name="")
    assert alarms(check(tmp_path)) == [("warn", "fleet-slow", "n3", "node")]


def test_a_nodes_own_fault_is_named_once(fleet):
    add_node(
        fleet, "node07", lambda row: 0.5 if (row["src"], row["dst"]) == ("gpu2", "gpu5") else 1
    )
    assert alarms(check(fleet)) == [("fail", "slow-link", "node07", "gpu2->gpu5")]


def test_unlike_nodes_are_not_held_to_each_other(fleet):
    add_node(fleet, "small1", gpus=4)
    add_node(fleet, "other1", lambda row: 0.88, name="NVIDIA H20")
    verdict = check(fleet)
    assert (verdict.code, len(verdict.document["groups"])) == (PASS, 3)


def test_a_node_with_a_gpu_too_few_fails(fleet):
    add_node(fleet, "node07", gpus=7)
    assert fleet_alarms(check(fleet)) == [("fail", "fleet-gpu-count", "node07", "node")]


@pytest.mark.parametrize(
    ("counts", "cpu", "severities"),
    [
        ([8, 8, 7], "", ["fail"]),
        ([8, 7], "", ["warn"]),
        ([8, 8, 8, 6], "Another", ["warn"]),
        ([8, 6, 6], "", ["warn", "warn"]),
    ],
)
def test_fewer_gpus_fail_only_where_that_is_odd(tmp_path, counts, cpu, severities):
    runs = [add_node(tmp_path, f"n{number}", gpus=count) for number, count in enumerate(counts)]
    edit_csv(runs[-1] / "hosts.csv", lambda row: row.update(cpu=cpu))
    assert [alarm[:2] for alarm in fleet_alarms(check(tmp_path))] == [
        (severity, "fleet-gpu-count") for severity in severities
    ]


def test_a_differing_driver_or_link_state_is_named(fleet):
    add_node(fleet, "node07", driver="570.86")
    add_node(fleet, "node08", lambda row: 0.5 if "numa0" in (row["src"], row["dst"]) else 1, gen=4)
    assert alarms(check(fleet)) == [
        ("fail", "fleet-slow", "node08", "node"),
        ("warn", "fleet-link-state", "node08", "node"),
        ("warn", "fleet-driver", "node07", "node"),
    ]


def test_a_node_without_the_peer_access_of_its_like_is_named(fleet):
    for run in fleet.iterdir():
        access = "no" if run.name.startswith("node03") else "yes"
        link = {"path": "nvswitch", "access": access}
        links = [{"src": f"gpu{a}", "dst": f"gpu{b}", **link} for a, b in pairs(8)]
        write_csv(run / "links.csv", links)
    verdict = check(fleet)
    assert [alarm[::2] for alarm in alarms(verdict)] == [("fail", "node03")]
    assert verdict.document["nodes"][0]["score"] == 0


@pytest.mark.parametrize(
    ("machine", "fault"),
    [
        ("bridged-a100", "links-down:0:12,links-down:2:12"),
        ("h100-nvl", "links-down:0:4"),
    ],
)
def test_lost_nvlinks_or_peer_access_fail_even_on_most_nodes(simulate, machine, fault):
    verdict = check(*simulated_fleet(simulate, machine, [fault, "", fault]))
    for host in "n0", "n2":
        assert ("fail", "fleet-link-state", host) in [alarm[:3] for alarm in alarms(verdict)]
    nodes = {node["host"]: node for node in verdict.document["nodes"]}
    assert (nodes["n1"]["verdict"], nodes["n1"]["rank"]) == ("pass", 1)
    assert nodes["n0"]["score"] < 0.9
    assert "n1" not in [alarm[2] for alarm in fleet_alarms(verdict)]


def test_a_node_whose_driver_offers_no_p2p_fails_beside_one_that_has_it(simulate, tmp_path):
    lines = (ROOT / "sim/machines/l40s.txt").read_text().splitlines(keepends=True)
    (tmp_path / "without.txt").write_text("".join(x for x in lines if "peer_groups" not in x))
    good = simulate("l40s", "--profile", "quick", env={"P2PSIM_HOST": "good"}).folder
    without = simulated_fleet(simulate, tmp_path / "without.txt", ["", ""])
    assert check(*without).code == PASS
    verdict = check(good, *without)
    assert sorted(alarm[:3] for alarm in alarms(verdict) if alarm[0] == "fail") == [
        ("fail", "fleet-link-state", host) for host in ("n0", "n1")
    ]
    assert verdict.document["nodes"][-1]["host"] == "good"


@pytest.mark.parametrize("container", ["0", "1"])
@pytest.mark.parametrize("machine", ["dgx1-v100", "islands", "bridged-a100"])
def test_jobs_that_got_worse_joined_gpus_have_lost_nothing(simulate, machine, container):
    runs = [
        simulate(
            machine,
            "--tests",
            "copy_push",
            env={
                "P2PSIM_HOST": f"n{n}",
                "P2PSIM_CONTAINER": container,
                "CUDA_VISIBLE_DEVICES": gpus,
            },
        ).folder
        for n, gpus in enumerate(["0,1", "1,2", "0,3", "2,3"])
    ]
    assert check(*runs).code == PASS


def test_a_lone_fast_node_or_a_faster_driver_only_warns_a_large_fleet(tmp_path):
    for number in range(10):
        add_node(tmp_path, f"n{number}", over_nvlink(0.92))
    add_node(tmp_path, "lone")
    add_node(tmp_path, "fast", driver="590.10")
    verdict = check(tmp_path)
    assert verdict.code == PASS
    assert [alarm[:2] for alarm in alarms(verdict)].count(("warn", "fleet-slow")) == 10
    assert bad_hosts(tmp_path, "--fail-on", "warn") == "fast,n[0-9]\n"


def test_nodes_that_fail_on_a_warning_are_still_a_reference(simulate):
    faults = ["", "", "slow-all:0.92"]
    verdict = check(
        *simulated_fleet(
            simulate,
            "hgx-h100",
            [f"throttle:1:0.99,{fault}".strip(",") for fault in faults],
            "--fail-on",
            "warn",
        )
    )
    assert ("fail", "fleet-slow", "n2", "node") in alarms(verdict)
    assert verdict.document["hosts"]["bad_hosts"] == "n[0-2]"


def test_another_fault_does_not_hide_a_slow_node(simulate):
    faults = ["", "", "slow-all:0.92,busy:1", "slow-all:0.92,slow-link:2-5:0.5", "busy:1"]
    verdict = check(*simulated_fleet(simulate, "hgx-h100", faults))
    assert sorted(fleet_alarms(verdict)) == [
        ("fail", "fleet-slow", host, "node") for host in ("n2", "n3")
    ]


@pytest.mark.parametrize(
    ("ends", "share", "subject"),
    [(("gpu2", "gpu5"), 0.85, "gpu2->gpu5"), (("gpu3", "numa0"), 0.5, "gpu3")],
)
def test_medians_are_held_to_similar_nodes_too(fleet, ends, share, subject):
    def add_statistics(row, slow):
        low = float(row["value"]) * (share if slow and (row["src"], row["dst"]) == ends else 0.995)
        row.update(median=low, p10=low, samples=21)

    for run in fleet.iterdir():
        edit_csv(run / "results.csv", partial(add_statistics, slow=run.name.startswith("node04")))
    verdict = check(fleet)
    assert any(alarm[2:] == ("node04", subject) for alarm in alarms(verdict))
    assert {alarm[2] for alarm in alarms(verdict)} == {"node04"}


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ("flaky:2-5:0.88:0.4", ()),
        ("flaky:2-5:0.2:0.6", ("--tests", "copy_bidir", "--scope", "peer", "--samples", "20")),
    ],
)
def test_a_flaky_link_that_compare_finds_fails_the_fleet_too(simulate, fault, options):
    runs = simulated_fleet(simulate, "hgx-h100", ["", "", fault], *options)
    assert execute("compare", runs[0], runs[2]).returncode == FAULT
    assert bad_hosts(*runs) == "n2\n"


@pytest.mark.parametrize("less", [("--scope", "host"), ("--size", "32MiB"), ("--exclude", "3")])
def test_a_node_that_measured_less_is_no_plain_pass(simulate, less):
    odd = simulate("hgx-h100", "--profile", "quick", *less, env={"P2PSIM_HOST": "odd"}).folder
    verdict = check(odd, *simulated_fleet(simulate, "hgx-h100", ["", ""]))
    assert fleet_alarms(verdict) == [("warn", "fleet-partial", "odd", "node")]


def test_a_fleet_judges_each_run_as_check_does(simulate):
    runs = simulated_fleet(simulate, "hgx-h100", ["", "flaky:2-5:0.5:0.4"])
    (runs[1] / "findings.csv").unlink()
    alone = check(runs[1])
    assert (alone.code, check(*runs).document["nodes"][0]["summary"]) == (FAULT, alone.summary)


def test_the_table_gives_each_bad_node_a_reason_and_counts_the_rest(fleet):
    add_node(fleet, "node07", lambda row: 0.9)
    text = execute("check", fleet).stdout
    assert re.search(r"node07 +FAIL +fleet-slow on node: it is evenly slow", text)
    assert "6 other nodes passed" in text
    assert "node01" not in text
    assert "node01" in execute("check", fleet, "--verbose").stdout
    assert execute("check", fleet, "--quiet").stdout == text.splitlines(keepends=True)[-1]


def test_a_saved_fleet_among_the_runs_is_no_node(fleet):
    check(fleet, "--out", fleet / "fleet")
    assert check(*fleet.iterdir()).code == PASS


def test_a_damaged_run_does_not_stop_the_rest(fleet):
    (add_node(fleet, "node07") / "results.csv").write_bytes(b"\x00\xff junk")
    assert check(fleet).code == INCOMPLETE
    add_node(fleet, "node08", lambda row: 0.9)
    (fleet / "slurm-1.out").write_text("a job's log")
    assert check(*fleet.iterdir()).code == FAULT
    assert bad_hosts(fleet) == "node[07-08]\n"


def test_the_judgement_is_saved_and_no_run_is_changed(fleet, tmp_path):
    run = add_node(fleet, "node07", lambda row: 0.9)
    before = {path: path.read_bytes() for path in fleet.glob("*/*")}
    assert check(fleet, "--out", tmp_path / "out").code == FAULT
    assert execute("check", fleet, "--out", run).returncode == USAGE
    assert {path: path.read_bytes() for path in fleet.glob("*/*")} == before

    assert read_csv(tmp_path / "out/fleet_verdict.csv")[0]["verdict"] == "fail"
    worst = read_csv(tmp_path / "out/fleet.csv")[0]
    assert (worst["host"], worst["verdict"], worst["rank"]) == ("node07", "fail", "7")
    figures = read_csv(tmp_path / "out/fleet_figures.csv")
    shares = [float(f["share"]) for f in figures if f["host"] == "node07"]
    assert shares == [pytest.approx(0.9, abs=0.01)] * 4
    assert read_csv(tmp_path / "out/findings.csv")[0]["kind"] == "fleet-slow"


@pytest.mark.parametrize("format", ["table", "csv", "markdown", "junit", "prometheus"])
def test_every_format_names_the_bad_node(fleet, format):
    add_node(fleet, "node07", lambda row: 0.9)
    process = execute("check", fleet, "--format", format)
    assert process.returncode == FAULT
    assert "node07" in process.stdout


def test_a_node_that_fails_for_one_link_scores_that_link(fleet):
    add_node(
        fleet, "node07", lambda row: 0.6 if (row["src"], row["dst"]) == ("gpu2", "gpu5") else 1
    )
    worst = check(fleet).document["nodes"][0]
    assert (worst["host"], worst["score"]) == ("node07", pytest.approx(0.6, abs=0.01))
