"""Which hosts a fleet names, and `check --latest`."""

import re
import shutil
import subprocess

import pytest
from conftest import execute
from fleet_support import add_node, alarms, bad_hosts, healthy_fleet, simulated_fleet
from history_support import set_start
from verdict_support import (
    FAULT,
    INCOMPLETE,
    PASS,
    USAGE,
    check,
    edit_csv,
    figure,
    write_csv,
    write_run,
)


@pytest.fixture
def fleet(tmp_path):
    return healthy_fleet(tmp_path / "runs")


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


@pytest.mark.parametrize(
    ("fault", "narrow"),
    [
        ("corrupt:1-2", ["--scope", "host"]),
        ("corrupt:1-2:read", ["--tests", "copy_push"]),
        ("slow-link:1-6:0.5", ["--devices", "0,1"]),
        ("slow-link:1-6:0.5", ["--size", "64KiB"]),
        ("slow-all:0.93", ["--scope", "host,local"]),
        ("missing:7", ["--exclude", "7"]),
    ],
)
def test_a_narrower_retest_fixes_nothing(simulate, fault, narrow):
    def measure(host, day, *options, faults=""):
        run = simulate(
            "hgx-h100", "--profile", "quick", *options, faults=faults, env={"P2PSIM_HOST": host}
        )
        return set_start(run.folder, day)

    runs = [measure("n1", 1), measure("n2", 1, faults=fault), measure("n2", 2, *narrow)]
    verdict = check(*runs, "--latest")
    assert (verdict.code, verdict.findings[0]["kind"]) == (INCOMPLETE, "not-retested")
    assert (verdict.document["nodes"][0]["progress"], bad_hosts(*runs, "--latest")) == (
        "still bad",
        "n2\n",
    )
    verdict = check(*runs, measure("n2", 3), "--latest")
    assert (verdict.code, verdict.summary.endswith("1 fixed.")) == (PASS, True)


def test_a_host_that_was_only_busy_was_never_bad(simulate):
    runs = [
        set_start(simulated_fleet(simulate, "hgx-h100", [fault])[0], day)
        for day, fault in enumerate(["busy:1", "busy:1", ""])
    ]
    for count in 2, 3:
        assert check(*runs[:count], "--latest").document["nodes"][0]["progress"] is None


def test_a_strange_host_name_cannot_reach_a_shell(fleet):
    run = add_node(fleet, "node07", lambda row: 0.9)
    edit_csv(run / "hosts.csv", lambda row: row.update(host="a b;$(c),d"))
    assert bad_hosts(fleet) == "a_b___c__d\n"
