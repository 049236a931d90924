"""Runs that meet a broken GPU, a signal, a full disk or an awkward job environment."""

import os
import re
import resource
import signal
import subprocess
import time

import pytest
from conftest import BUILD, QUIET, Run, execute, needs_cuda, seconds

SMALL = ("--devices", "0,1,2,3", "--samples", 2)


def links(run, status):
    return [(row["src"], row["dst"]) for row in run.rows(status=status)]


def values(run):
    return [float(row["value"]) for row in run.rows(status="ok")]


def assert_incomplete(run):
    """It is readable, says that it is not whole, and does not pass when it is judged again."""
    assert (run.facts["complete"], run.facts["verdict"]) == ("no", "incomplete")
    checked = execute("check", run.folder)
    assert checked.returncode == 3, checked.stdout + checked.stderr


def start(folder, *options, env):
    return subprocess.Popen(
        [BUILD / "p2pbench-sim", "--out", folder, *options],
        env={**os.environ, **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, folder):
    try:
        output = process.communicate(timeout=120)
    finally:
        process.kill()
    return Run(subprocess.CompletedProcess([], process.returncode, *output), folder)


def wait_for_figures(folder):
    deadline = time.monotonic() + 60
    while not (folder / "samples.csv").exists() or not Run(None, folder).rows(status="ok"):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def healthy(simulate):
    return simulate("hgx-h100", *SMALL, env=QUIET)


# Broken GPUs


@pytest.mark.parametrize(("fault", "status"), [("hang", "timeout"), ("fatal", "failed")])
@pytest.mark.parametrize(
    ("machine", "where", "link"),
    [
        ("hgx-h100", "5-2", ("gpu5", "gpu2")),
        ("no-p2p", "3-1", ("gpu3", "gpu1")),
        ("pcie-16", "12-0", ("gpu12", "gpu0")),
        ("hgx-h100", "host-6", ("numa1", "gpu6")),
    ],
)
def test_a_transfer_that_breaks_is_named(simulate, fault, status, machine, where, link):
    run = simulate(machine, "--profile", "quick", faults=f"{fault}:{where}")
    assert run.code == 1
    assert links(run, status) == [link]
    assert "->".join(link) in run.facts["stopped"]
    assert link[1] in run.findings[0]["subject"]
    assert run.rows(status="ok")
    assert {row["reason"] for row in run.rows(pending="yes")} == {"not reached"}
    assert seconds(run) < 10
    assert execute("check", run.folder).returncode == 1


@pytest.mark.parametrize(("fault", "status"), [("hang", "timeout"), ("fatal", "failed")])
@pytest.mark.parametrize("test", ["read", "duplex", "pingpong", "write_bidir", "all_to_all"])
@pytest.mark.parametrize("onset", ["", "@1.5s"])
def test_no_test_waits_for_a_broken_link(simulate, fault, status, test, onset):
    options = ("--tests", test, "--scope", "peer", "--devices", "0,1,2,3", "--samples", 200)
    run = simulate("hgx-h100", *options, faults=f"{fault}:2-1{onset}")
    assert run.code == 1, run.process.stderr
    named = {frozenset(link) for link in links(run, status)}
    assert frozenset(["gpu1", "gpu2"]) in named
    if fault == "hang":
        assert len(named) == 1
    elif len(named) > 1:  # a poisoned process cannot tell which of its transfers did it
        assert {row["remark"] for row in run.rows(status=status)} == {"one-of-many"}
    assert seconds(run) < 8


@pytest.mark.parametrize(
    ("options", "subject"),
    [
        ("--tests write --devices 0,1,2,3,4,5", "node"),
        ("--tests write --devices 0,1,2,3,4,5 --serial", "gpu4->gpu1"),
        ("--tests fan_in --devices 0,1,4", "gpu1"),
        ("--tests write_bidir --devices 1,4", "gpu1->gpu4"),
    ],
)
def test_a_fatal_error_blames_no_transfer_that_only_ran_beside_it(simulate, options, subject):
    options = (*options.split(), "--scope", "peer", "--samples", 1000)
    run = simulate("hgx-h100", *options, faults="fatal:4-1@1.5s")
    (failure,) = (finding for finding in run.findings if finding["severity"] == "fail")
    assert (run.code, failure["kind"], failure["subject"]) == (1, "transfer-error", subject)
    assert "gpu4->gpu1" in failure["evidence"]
    assert set(re.findall(r"gpu\d->gpu\d", run.facts["stopped"])) <= {"gpu4->gpu1"}


@pytest.mark.parametrize("fault", ["hang:1-1", "hang:1-host", "fatal:1-1", "missing:1@2s"])
def test_a_gpu_that_breaks_outside_a_transfer_fails_the_node(simulate, fault):
    run = simulate("hgx-h100", faults=fault)
    assert run.code == 1
    assert "gpu1" in run.findings[0]["subject"] + run.findings[0]["evidence"]
    assert seconds(run) < 8


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("hang:4-4@1.5s", "hang"),
        ("hang:4-host@1.5s", "hang"),
        ("corrupt:4-host", "corrupt"),
        ("drop:4-host", "corrupt"),
        ("missing:4@1.5s", "gpu-lost"),
    ],
)
@pytest.mark.parametrize("test", ["write", "read", "fan_out", "pingpong"])
def test_a_gpu_that_fails_by_itself_is_blamed_alone(simulate, fault, kind, test):
    options = ("--tests", test, "--scope", "peer", "--devices", "1,4", "--samples", 1000)
    run = simulate("hgx-h100", *options, faults=fault)
    failures = [(f["kind"], f["subject"]) for f in run.findings if f["severity"] == "fail"]
    assert failures == [(kind, "gpu4")]


@pytest.mark.parametrize("onset", ["", "@2s"])
@pytest.mark.parametrize(
    ("machine", "options"),
    [("hgx-h100", ""), ("pcie-dual-socket", ""), ("hgx-h100", "--tests all_to_all --samples 999")],
)
def test_a_dead_fabric_hangs_a_transfer_of_every_gpu(simulate, machine, options, onset):
    faults = ",".join(f"hang:{a}-{b}{onset}" for a in range(8) for b in range(8) if a != b)
    run = simulate(machine, "--scope", "peer", *options.split(), faults=faults)
    assert (run.code, run.findings[0]["subject"]) == (1, "node")
    assert len({row["executor"] for row in run.rows(status="timeout")}) == 8


def test_a_driver_call_that_never_returns_is_named(simulate):
    """It sticks in a later pass, while other pairs are queued beside it."""
    options = ("--tests", "copy_push", "--scope", "peer", "--samples", 100)
    run = simulate("hgx-h100", *options, faults="stuck:2-5@1.5s,xid:2:119@1.2s")
    assert run.code == 1
    assert [(xid["gpu"], xid["xid"]) for xid in run.table("xids")] == [("gpu2", "119")]
    assert links(run, "timeout") == [("gpu2", "gpu5")]
    assert run.facts["stopped"] == "the CUDA driver did not return from copy_push gpu2->gpu5"
    assert len(run.rows(status="ok")) == 55


@pytest.mark.parametrize("options", ["--profile quick", "--tests all_to_all", "--tests read"])
@pytest.mark.parametrize(("src", "dst"), [(2, 5), (5, 2)])
def test_a_refused_mapping_fails_its_direction(simulate, options, src, dst):
    run = simulate("hgx-h100", *options.split(), faults=f"refuse-peer:{src}-{dst}")
    assert (run.code, run.findings[0]["subject"]) == (1, f"gpu{src}->gpu{dst}")
    assert set(links(run, "failed")) == {(f"gpu{src}", f"gpu{dst}")}
    assert {(r["remark"], r["cuda_error"]) for r in run.rows(status="failed")} == {
        ("refused", "205")
    }
    assert f"enabling access from gpu{src} to gpu{dst}" in run.findings[0]["evidence"]
    assert not run.rows(pending="yes")


def test_a_mapping_that_is_refused_only_once_leaves_a_trace(simulate):
    def failing(call):
        options = ("--tests", "write", "--scope", "peer", "--devices", "0,1", "--samples", 1)
        return simulate(
            "hgx-h100", *options, env={"P2PSIM_FAIL_CALL": str(call), "OMP_THREAD_LIMIT": "1"}
        )

    runs = (failing(call) for call in range(400, 2000))
    run = next(run for run in runs if "cudaDeviceEnablePeerAccess" in run.process.stderr)
    assert run.facts["retried"].startswith("enabling access from gpu")
    assert len(run.rows(status="ok")) == 2


def test_a_refused_mapping_fails_when_only_the_reverse_is_measured(simulate):
    run = simulate("hgx-h100", "--transfers", "gpu5->gpu2", faults="refuse-peer:2-5")
    assert (run.code, links(run, "failed")) == (1, [("gpu5", "gpu2")])


@pytest.mark.parametrize("error", ["214", "220"])
def test_the_number_of_a_cuda_error_is_recorded(simulate, error):
    run = simulate("hgx-h100", "--profile", "quick", faults=f"fatal:2-5:{error}")
    assert (run.code, run.facts["cuda_error"]) == (1, error)
    assert [row["cuda_error"] for row in run.rows(status="failed")] == [error]


@pytest.mark.parametrize(("more", "code"), [("", 3), (",slow-link:2-5:0.5", 1)])
def test_peers_are_measured_where_pinning_is_refused(simulate, more, code):
    run = simulate("hgx-h100", "--soak", "1s", faults=f"no-pinning{more}")
    assert (run.code, run.facts["complete"]) == (code, "yes")
    assert ("gpu2->gpu5" if more else "pinning") in run.facts["summary"]
    for row in run.rows():
        on_host = "numa" in row["src"] + row["dst"]
        assert row["status"] in (("invalid", "skipped") if on_host else ("ok",))


# Very slow links


@pytest.mark.parametrize("onset", ["", "@3s"])
def test_a_link_at_a_fifth_of_a_gigabyte_is_slow_and_not_hung(simulate, onset):
    run = simulate("hgx-h100", faults=f"slow-link:0-1:0.0005{onset}")
    assert (run.code, run.facts["complete"]) == (1, "yes")
    assert (run.findings[0]["kind"], run.findings[0]["subject"]) == ("slow-link", "gpu0->gpu1")
    for test in ("copy_push", "read", "write_bidir"):
        (row,) = run.rows(test=test, src="gpu0", dst="gpu1")
        assert float(row["p10"]) == pytest.approx(0.19, rel=0.1)
        assert "only a piece" in row["reason"]
    assert seconds(run) < 60


def test_transfers_that_share_a_very_slow_link_are_not_hung(simulate):
    options = ("--tests", "fan_in", "--samples", 1)
    run = simulate("hgx-h100", *options, faults="links-down:0:17,slow-all:0.01")
    assert run.facts["complete"] == "yes"
    assert float(run.rows(src="all", dst="gpu0")[0]["value"]) == pytest.approx(0.22, rel=0.1)


def test_a_latency_of_49_ms_is_slow_and_not_hung(simulate, tmp_path):
    (tmp_path / "machine").write_text("""
        gpu = NVIDIA RTX A6000
        gpus = 2
        peer_groups = 0-1
        local = push 338, write 700, read 710
        host = push 26.4
        same_socket = push 0.2, latency 49e6, copy_latency 49e6
    """)
    run = simulate(tmp_path / "machine", "--scope", "peer")
    assert (run.code, run.facts["complete"]) == (1, "yes")
    assert {row["status"] for row in run.rows()} == {"ok", "skipped"}
    for row in run.rows(test="read_latency") + run.rows(test="copy_latency"):
        assert float(row["value"]) == pytest.approx(49e6, rel=0.03)  # single loads vary so
    assert seconds(run) < 60


# Signals and disks


@pytest.mark.parametrize("name", ["INT", "TERM"])
@pytest.mark.parametrize("when", [0.1, 1.5, 2.5, 8])
def test_an_interrupted_run_is_saved_as_incomplete(simulate, name, when):
    settings = {"P2PSIM_SIGNAL": f"{name}@{when}s"}
    run = simulate("hgx-h100", "--profile", "quick", "--soak", "1m", env=settings)
    assert (run.code, run.facts["stopped"]) == (3, "interrupted")
    assert "INCOMPLETE" in run.process.stdout
    assert bool(run.rows(status="ok")) == (when > 1)
    assert float(run.facts.get("measure_seconds", 0)) < when
    assert_incomplete(run)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_killed_run_leaves_its_figures(tmp_path, number):
    process = start(tmp_path, "--soak", "1h", env={"P2PSIM_PACE": "1"})
    try:
        wait_for_figures(tmp_path)
    finally:
        process.send_signal(number)
    run = finish(process, tmp_path)
    assert run.code == -number
    assert run.rows(status="ok")
    assert run.rows(pending="yes")
    assert_incomplete(run)


def test_a_run_that_is_killed_while_cuda_starts_is_incomplete(simulate):
    run = simulate("hgx-h100", env={"P2PSIM_SIGNAL": "KILL@0.1s", "P2PSIM_HOST": "gpu01"})
    assert_incomplete(run)
    assert (run.facts["host"], run.facts["source"]) == ("gpu01", "simulated")


def test_an_interrupt_is_obeyed_while_the_driver_is_stuck(tmp_path):
    process = start(tmp_path, env={"P2PSIM_FAULTS": "stuck:0-7"})
    try:
        wait_for_figures(tmp_path)
        time.sleep(0.5)
    finally:
        process.send_signal(signal.SIGINT)
    run = finish(process, tmp_path)
    assert run.code == 3
    assert_incomplete(run)


@pytest.mark.parametrize("moment", ["start", "midway", "end"])
def test_a_full_disk_leaves_an_incomplete_run(tmp_path, simulate, moment):
    options = ("--profile", "quick", "--samples", "20")
    largest = (simulate("hgx-h100", *options).folder / "samples.csv").stat().st_size
    # LLVM's OpenMP cannot start without a file of 1 KiB.
    room = {"start": 2000, "midway": largest // 3, "end": largest - 1}[moment]

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    run = Run(execute("--out", tmp_path, *options, preexec_fn=fill_disk), tmp_path)
    assert run.code == 3
    assert re.fullmatch("p2pbench: cannot write .*\n", run.process.stderr)
    assert ("could not be saved" in run.process.stdout) == (moment != "start")
    assert "PASS" not in run.process.stdout
    assert not list(tmp_path.glob("*.part"))
    assert_incomplete(run)


def test_output_that_cannot_be_written_does_not_pass(tmp_path):
    with open("/dev/full", "w") as full:
        command = [BUILD / "p2pbench-sim", "--profile", "quick", "--out", tmp_path]
        assert subprocess.run(command, stdout=full, check=False).returncode == 3


# Crowded GPUs


def test_little_memory_shrinks_only_that_gpus_buffers(simulate):
    run = simulate("hgx-h100", faults="oom:1:100")
    assert run.code == 0
    assert run.facts["buffers_shrunk"] == "to at most 64 MiB on gpu1"
    for row in run.rows(test="write", path="nvswitch"):
        assert int(row["bytes"]) >> 20 == (64 if "gpu1" in (row["src"], row["dst"]) else 512)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("oom:1:20", "only 20 MiB"),
        ("oom:1:0", "out of memory"),
        pytest.param("exclusive:1", "exclusive", marks=needs_cuda(12, 3)),
    ],
)
def test_the_others_are_measured_when_one_gpu_cannot_be_used(simulate, fault, reason):
    run = simulate("hgx-h100", "--profile", "quick", faults=fault)
    assert run.code == 3
    assert (run.findings[0]["kind"], run.findings[0]["subject"]) == ("unavailable", "gpu1")
    assert reason in run.table("devices")[1]["reason"]
    assert len(run.rows(test="write", path="nvswitch", status="ok")) == 7 * 6


def test_a_busy_gpu_is_not_called_faulty(simulate):
    run = simulate("hgx-h100", "--profile", "quick", faults="busy:1")
    assert run.code == 3
    assert (run.findings[0]["kind"], run.findings[0]["subject"]) == ("busy", "gpu1")
    assert "ungated" not in run.facts


def test_a_mig_instance_has_no_peers_and_says_so(simulate):
    run = simulate("hgx-h100", "--profile", "quick", faults="mig:1")
    assert run.code == 0
    skipped = run.rows(status="skipped")
    assert len(skipped) == 2 * 14
    assert all("gpu1" in (row["src"], row["dst"]) and "MIG" in row["reason"] for row in skipped)


# Job environments


@pytest.mark.parametrize(
    "setting",
    [
        "CUDA_LAUNCH_BLOCKING=1",
        "CUDA_DEVICE_MAX_CONNECTIONS=1",
        "OMP_NUM_THREADS=1",
        "OMP_THREAD_LIMIT=1",
        "OMP_PROC_BIND=true",
        "P2PSIM_CPUS=5",
    ],
)
def test_the_jobs_settings_change_no_figure(simulate, healthy, setting):
    run = simulate("hgx-h100", *SMALL, env={**QUIET, **dict([setting.split("=")])})
    assert run.code == 0, run.process.stderr
    assert "ungated" not in run.facts
    assert values(run) == pytest.approx(values(healthy), rel=0.01)


def test_a_thread_that_cannot_start_is_not_the_nodes_fault(simulate):
    run = simulate("hgx-h100", env={"OMP_STACKSIZE": "1000000G"})
    if "libgomp" not in run.process.stderr:
        pytest.skip("only GNU's OpenMP exits")
    assert run.code == 3
    assert "cannot start a thread" in run.process.stdout
    assert_incomplete(run)


def test_one_real_core_is_enough(tmp_path, healthy):
    def confine():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    run = Run(execute("--out", tmp_path, *SMALL, env=QUIET, preexec_fn=confine), tmp_path)
    assert run.code == 0
    assert values(run) == pytest.approx(values(healthy), rel=0.01)


def test_visible_devices_are_renumbered_and_keep_their_identity(simulate, healthy):
    settings = {"CUDA_VISIBLE_DEVICES": "3,0,2"}
    run = simulate("hgx-h100", "--profile", "quick", faults="slow-link:3-2:0.5", env=settings)
    assert (run.code, run.findings[0]["subject"]) == (1, "gpu0->gpu2")
    uuids = [gpu["uuid"] for gpu in healthy.table("devices")]
    used = [gpu["uuid"] for gpu in run.table("devices") if gpu["state"] == "used"]
    assert used == [uuids[3], uuids[0], uuids[2]]


def test_no_visible_device_is_a_named_reason(simulate):
    run = simulate("hgx-h100", env={"CUDA_VISIBLE_DEVICES": ""})
    assert run.code == 3
    assert "CUDA_VISIBLE_DEVICES" in run.findings[0]["evidence"]
