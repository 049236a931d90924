"""`check` over many runs."""

import random
import re
import shutil
import subprocess
from functools import partial

import pytest
from conftest import execute, read_csv
from history_support import set_start
from verdict_support import (
    FAULT,
    INCOMPLETE,
    PASS,
    USAGE,
    check,
    edit_csv,
    figure,
    pairs,
    write_csv,
    write_run,
)

GPU = {"name": "NVIDIA H100 80GB HBM3", "nvlinks_active": 18, "nvlinks_to_switch": 18}


def add_node(fleet, host, slow=lambda row: 1, gpus=8, driver="580.65", gen=5, name=GPU["name"]):
    noise = random.Random(host)
    figures = []
    for test in ("copy_push", "copy_pull"):
        figures += [figure(test, *pair, 395, path="nvswitch") for pair in pairs(gpus)]
    for gpu in range(gpus):
        figures += [figure("copy_push", gpu, "numa0", 55), figure("copy_pull", "numa0", gpu, 55)]
    for row in figures:
        row["value"] *= slow(row) * noise.uniform(0.995, 1)
    link = {"pcie_gen": gen, "pcie_max_gen": gen, "pcie_width": 16, "pcie_max_width": 16}
    devices = [{**GPU, **link, "name": name}] * gpus
    folder = fleet / f"{host}-20270102T030405Z"
    return write_run(folder, devices, figures, host=host, driver=driver, source="hardware")


@pytest.fixture
def fleet(tmp_path):
    for number in range(1, 7):
        add_node(tmp_path / "runs", f"node{number:02}")
    return tmp_path / "runs"


def alarms(verdict):
    return [(f["severity"], f["kind"], f["host"], f["subject"]) for f in verdict.findings]


def fleet_alarms(verdict):
    return [alarm for alarm in alarms(verdict) if alarm[1].startswith("fleet-")]


def bad_hosts(*args):
    return execute("check", "--bad-hosts", *args).stdout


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
    assert (verdict.code, alarms(verdict)) == (FAULT, [("fail", "fleet-slow", "node07", subject)])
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
        ([1] + [0.92] * 19, "n[1-19]"),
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
    assert ("fail", "fleet-link-state", "node03", "node") in alarms(check(fleet))


def simulated_fleet(simulate, machine, faults, *options, **env):
    """A node for each of the faults, named n0, n1, ..."""
    return [
        simulate(
            machine,
            "--profile",
            "quick",
            *options,
            faults=fault,
            seed=n + 1,
            env={"P2PSIM_HOST": f"n{n}", **env},
        ).folder
        for n, fault in enumerate(faults)
    ]


@pytest.mark.parametrize(
    ("machine", "fault"),
    [
        ("bridged-a100", "links-down:0:12,links-down:2:12"),
        ("h100-nvl", "links-down:0:4"),
        ("l40s", "no-peer:0-1,no-peer:0-2,no-peer:0-3,no-peer:1-2,no-peer:1-3,no-peer:2-3"),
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


def test_a_faster_driver_only_warns_the_rest(tmp_path):
    for number in range(10):
        add_node(tmp_path, f"n{number}", over_nvlink(0.92))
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


def write_rack(folder, host_count, share, prefix="tray"):
    """One run over hosts of four GPUs, in which each direction reaches share(src, dst)."""
    ends = [(f"{prefix}{host:02}", gpu) for host in range(host_count) for gpu in range(4)]
    figures = [
        figure(test, a[1], b[1], 770 * share(a, b), src_host=a[0], dst_host=b[0])
        for test in ("copy_push", "copy_pull", "write", "read")
        for a in ends
        for b in ends
        if a != b
    ]
    gpus = [
        {"gpu": f"gpu{gpu}", "host": host, "name": "NVIDIA GB200", "clique": "rack.1"}
        for host, gpu in ends
    ]
    write_run(folder, gpus, figures, source="hardware")
    write_csv(folder / "hosts.csv", [{"host": host} for host, gpu in ends if gpu == 0])
    return folder


def test_a_run_over_several_hosts_blames_only_those_at_fault(tmp_path):
    slow = ("tray01", 2), ("tray03", 0)
    rack = write_rack(tmp_path / "rack", 5, lambda *ends: 0.92 if ends == slow else 1)
    assert check(rack).alarms == [("slow-link", "tray01:gpu2->tray03:gpu0")]
    assert bad_hosts(rack, "--expect-hosts", "tray[00-05]") == "tray[01,03,05]\n"


def test_among_racks_only_the_slow_host_is_named(tmp_path):
    write_rack(tmp_path / "a", 3, lambda *_: 1.04, "a")
    write_rack(tmp_path / "b", 3, lambda *ends: 0.97 if ("b01", 2) in ends else 1, "b")
    assert alarms(check(tmp_path)) == [("fail", "fleet-slow", "b[00-02]", "b01:gpu2")]
    assert bad_hosts(tmp_path) == "b01\n"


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


def test_hosts_that_never_reported_are_named(fleet, tmp_path):
    listed = tmp_path / "hosts.txt"
    listed.write_bytes(b"\xef\xbb\xbf# rack 1\r\nNODE01.example.org\r\n\r\nnode[02-09] slots=8\r\n")
    assert bad_hosts(fleet, "--expect-hosts", listed) == "node[07-09]\n"
    assert check(fleet, "--expect-hosts", "node[01-07]").code == INCOMPLETE
    assert check(fleet, "--expect-hosts", "node[01-06]").code == PASS


HOST_LISTS = [
    ("n[8-11],n007,n010", "n[8-11,007,010]"),
    ("r[1-2]n[01-02]", "r1n[01-02],r2n[01-02]"),
    ("b,a,gpu3,gpu1,gpu2,gpu2", "a,b,gpu[1-3]"),
    ("x[098-101]-ib", "x098-ib,x099-ib,x100-ib,x101-ib"),
]


@pytest.mark.parametrize(("given", "printed"), HOST_LISTS)
def test_host_lists_are_read_and_written_as_slurm_does(fleet, given, printed):
    assert bad_hosts(fleet, "--expect-hosts", given) == printed + "\n"
    assert bad_hosts(fleet, "--expect-hosts", printed) == printed + "\n"


@pytest.mark.skipif(not shutil.which("scontrol"), reason="Slurm is absent")
@pytest.mark.parametrize(("given", "printed"), HOST_LISTS[:3])  # it has no suffixes
def test_slurm_reads_the_lists_alike(tmp_path, given, printed):
    (tmp_path / "slurm.conf").write_text("ClusterName=test\nSlurmctldHost=localhost\n")

    def expand(hosts):
        command = [shutil.which("scontrol"), "show", "hostnames", hosts]
        env = {"SLURM_CONF": str(tmp_path / "slurm.conf")}
        return set(subprocess.check_output(command, env=env, text=True).split())

    assert expand(given) == expand(printed)


@pytest.mark.parametrize(
    "hosts", ["n[1-", "n[3-1]", "n[a]", "n$(x)", ",", "n[0-999999999]", "./no"]
)
def test_a_bad_host_list_is_refused(fleet, hosts):
    process = execute("check", fleet, "--expect-hosts", hosts)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (USAGE, "", 1)


def test_a_healthy_host_is_not_named_for_its_namesake(fleet):
    add_node(fleet, "gpu1.rack-a")
    add_node(fleet, "gpu1.rack-b", lambda row: 0.9)
    add_node(fleet, "gpu2.rack-a", lambda row: 0.9)
    for latest in [], ["--latest"]:
        assert bad_hosts(fleet, *latest) == "gpu2,gpu1.rack-b\n"
    expected = "gpu1,gpu1.rack-a,gpu1.rack-c,gpu2.other"
    assert bad_hosts(fleet, "--expect-hosts", expected) == "gpu2,gpu1.rack-b,gpu1.rack-c\n"


def test_a_busy_host_is_measured_again_and_not_drained(simulate):
    runs = simulated_fleet(simulate, "hgx-h100", ["", "busy:1", "slow-link:2-5:0.5"])
    assert bad_hosts(*runs, "--expect-hosts", "n[0-3]") == "n[2-3]\n"
    assert (
        execute("check", *runs, "--expect-hosts", "n[0-3]", "--retest-hosts").stdout == "n[1,3]\n"
    )
    done = execute("check", *runs[:2], "--bad-hosts")
    assert (done.returncode, done.stdout) == (INCOMPLETE, "")


def add_retest(fleet, host, day, slow=lambda row: 1, **options):
    run = add_node(fleet.parent / f"day{day}", host, slow, **options)
    return run.rename(fleet / f"{host}-202702{day:02}T000000Z")


def test_latest_says_what_was_fixed_is_still_bad_or_is_new(fleet):
    for host in "fixed", "again", "untouched", "lost":
        add_node(fleet, host, lambda row: 0.9)
    add_node(fleet, "board", gpus=7)
    for host in "fixed", "board", "node02":
        add_retest(fleet, host, 1)
    for host in "again", "node01", "joined":
        add_retest(fleet, host, 2, lambda row: 0.9)
    (add_retest(fleet, "lost", 3) / "results.csv").write_bytes(b"\x00 junk")
    verdict = check(fleet, "--latest")
    assert {n["host"]: n["progress"] for n in verdict.document["nodes"] if n["progress"]} == {
        **dict.fromkeys(["fixed", "board"], "fixed"),
        **dict.fromkeys(["again", "untouched", "lost"], "still bad"),
        **dict.fromkeys(["node01", "joined"], "new"),
    }
    assert [(g["nodes"], g["passed"]) for g in verdict.document["groups"]] == [(11, 7)]
    assert bad_hosts(fleet, "--latest") == "again,joined,lost,node01,untouched\n"
    assert re.search(
        r"Fixed since.*\n.*\n(.*\n)?  fixed +fleet-slow", execute("check", fleet, "--latest").stdout
    )


def test_latest_passes_once_all_are_repaired_and_a_busy_retest_clears_nothing(simulate):
    def measure(host, day, faults=""):
        run = simulate("hgx-h100", "--profile", "quick", faults=faults, env={"P2PSIM_HOST": host})
        return set_start(run.folder, day)

    runs = [measure("n1", 1), measure("n2", 1, "slow-link:2-5:0.5"), measure("n2", 2, "busy:2")]
    assert (check(*runs, "--latest").code, bad_hosts(*runs, "--latest")) == (INCOMPLETE, "n2\n")
    runs.insert(0, measure("n2", 3))
    verdict = check(*runs, "--latest")
    assert (verdict.code, check(*runs).code) == (PASS, FAULT)
    assert verdict.summary.endswith("1 fixed.")


def test_a_strange_host_name_cannot_reach_a_shell(fleet):
    run = add_node(fleet, "node07", lambda row: 0.9)
    edit_csv(run / "hosts.csv", lambda row: row.update(host="a b;$(c),d"))
    assert bad_hosts(fleet) == "a_b___c__d\n"


def test_the_judgement_is_saved_and_no_run_is_changed(fleet, tmp_path):
    run = add_node(fleet, "node07", lambda row: 0.9)
    before = {path: path.read_bytes() for path in fleet.glob("*/*")}
    assert check(fleet, "--out", tmp_path / "out").code == FAULT
    assert execute("check", fleet, "--out", run).returncode == USAGE
    assert {path: path.read_bytes() for path in fleet.glob("*/*")} == before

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
