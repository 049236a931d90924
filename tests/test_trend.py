"""`trend`, and a baseline that drifts. unit/test_shifts.c has the statistics."""

import csv
import io
import json
import random
import shutil
from xml.etree import ElementTree

import pytest
from conftest import execute
from history_support import set_start, utc_of
from test_formats import metric, metrics
from verdict_support import FAULT, INCOMPLETE, PASS, USAGE, edit_csv, figure, pairs, write_run

GPU = {"name": "NVIDIA H100 80GB HBM3", "nvlinks_active": 18, "nvlinks_to_switch": 18}


def write_history(folder, count, share=lambda day, row: 1, host="node", first=0):
    """Folder names are not in the order of time."""
    noise = random.Random(count)
    for day in range(first, first + count):
        rows = [
            figure(test, *pair, 395, path="nvswitch")
            for test in ("copy_push", "copy_pull")
            for pair in pairs(4)
        ]
        rows += [figure("copy_push", gpu, "numa0", 55, path="pcie") for gpu in range(4)]
        for row in rows:
            row["value"] *= share(day, row) * noise.uniform(0.997, 1)
        name = f"{noise.randrange(10**6)}-{day}"
        write_run(
            folder / name, [GPU] * 4, rows, host=host, source="hardware", started_utc=utc_of(day)
        )
    return folder


def trend(*args):
    done = execute("trend", "--format", "json", *args)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def events(report):
    return [(e["run"], e["kind"], e["outcome"], e["subject"]) for e in report["events"]]


def on_nvlink(share):
    return lambda day, row: share(day) if row["path"] == "nvswitch" else 1


@pytest.mark.parametrize(
    ("share", "code", "found"),
    [
        (lambda day: 1, PASS, []),
        (lambda day: 0.96 if day >= 17 else 1, FAULT, [(18, "step", "loss", "node")]),
        (lambda day: 0.96 if day == 29 else 1, FAULT, [(30, "step", "loss", "node")]),
        (lambda day: 0.99 if day >= 17 else 1, PASS, []),
        (lambda day: 1 if day >= 9 else 0.96, PASS, [(10, "step", "gain", "node")]),
        (
            lambda day: 0.95 if 9 <= day < 14 else 1,
            PASS,
            [(10, "step", "recovered", "node"), (15, "step", "gain", "node")],
        ),
        (
            lambda day: 1 if 9 <= day < 20 else 0.96,
            FAULT,
            [(10, "step", "gain", "node"), (21, "step", "loss", "node")],
        ),
    ],
)
def test_steps_are_found_and_dated(tmp_path, share, code, found):
    result, report = trend(write_history(tmp_path, 30, on_nvlink(share)))
    assert (result, events(report)) == (code, found)


def test_one_slightly_low_run_of_a_noisy_link_waits_for_a_second(tmp_path):
    share = on_nvlink(lambda day: 0.965 if day >= 20 else 0.99 if day == 15 else 1)
    code, report = trend(write_history(tmp_path / "one", 21, share))
    assert (code, events(report)) == (PASS, [(21, "step", "unconfirmed", "node")])
    assert trend(write_history(tmp_path / "two", 22, share))[0] == FAULT


def test_a_drift_is_found_with_its_start(tmp_path):
    write_history(tmp_path, 40, on_nvlink(lambda day: 1 - 0.0025 * max(day - 15, 0)))
    code, report = trend(tmp_path)
    (event,) = report["events"]
    assert (code, event["kind"], event["subject"]) == (FAULT, "drift", "node")
    assert (event["run"], event["ratio"]) == (
        pytest.approx(17, abs=2),
        pytest.approx(0.94, abs=0.005),
    )
    assert trend(tmp_path, "--tolerance", "8%")[0] == PASS


def test_a_folder_baseline_does_not_take_a_drift_for_noise(tmp_path):
    share = on_nvlink(lambda day: 1 - 0.0025 * day)
    baseline = write_history(tmp_path / "old", 20, share)
    (new,) = write_history(tmp_path / "new", 1, share, first=20).iterdir()
    assert execute("compare", baseline, new).returncode == FAULT


@pytest.mark.parametrize(("good", "slow"), [(4, 2), (1, 1), (3, 12)])
def test_a_step_within_a_folder_baseline_does_not_hide_itself(tmp_path, good, slow):
    share = on_nvlink(lambda day: 0.96 if day >= good else 1)
    baseline = write_history(tmp_path / "old", good + slow, share)
    (new,) = write_history(tmp_path / "new", 1, share, first=good + slow).iterdir()
    assert execute("compare", baseline, new).returncode == FAULT


def test_a_link_that_is_always_noisy_keeps_its_wide_margin(tmp_path):
    share = on_nvlink(lambda day: [1, 0.97, 0.99, 0.96, 0.98][day % 5])
    baseline = write_history(tmp_path / "old", 13, share)
    (new,) = write_history(tmp_path / "new", 1, share, first=13).iterdir()
    assert execute("compare", baseline, new).returncode == PASS
    assert "13 of 13 runs passed" in execute("check", baseline).stdout


def test_each_component_has_its_own_event(tmp_path):
    def share(day, row):
        link = day >= 20 and (row["src"], row["dst"]) == ("gpu2", "gpu1")
        return (
            0.95
            if link
            else 0.85
            if day >= 8 and (row["src"], row["dst"]) == ("gpu3", "numa0")
            else 1
        )

    report = trend(write_history(tmp_path, 30, share))[1]
    assert events(report) == [(9, "step", "loss", "gpu3"), (21, "step", "loss", "gpu2->gpu1")]
    link = [point["value"] for point in report["series"] if point["subject"] == "gpu2->gpu1"]
    assert link[19:21] == pytest.approx([395, 375], rel=0.005)


@pytest.fixture(scope="module")
def updated(simulate, tmp_path_factory):
    """Three runs, a busy one, and then two after a BIOS update that cost a link 4%."""
    folder = tmp_path_factory.mktemp("updated")
    for day, faults in enumerate(
        ["", "", "busy:2", "", "slow-link:2-5:0.96", "slow-link:2-5:0.96"]
    ):
        label = ["--label", "BIOS <2.4>"] if day == 4 else []
        bios = {"P2PSIM_BIOS": "2.4" if day >= 4 else "1.0"}
        run = simulate(
            "hgx-h100", "--profile", "quick", *label, faults=faults, seed=day + 1, env=bios
        )
        set_start(shutil.copytree(run.folder, folder / f"run{day}"), day)
    return folder


def test_it_says_what_changed_then_in_every_format(updated):
    def show(form):
        done = execute("trend", updated, "--format", form)
        assert done.returncode == FAULT
        return done.stdout

    report = json.loads(show("json"))
    assert events(report) == [(5, "step", "loss", "gpu2->gpu5")]
    changes = "labelled 'BIOS <2.4>'; bios was '1.0', is '2.4'"
    assert report["events"][0]["changes"] == changes
    assert [row["changes"] for row in csv.DictReader(io.StringIO(show("csv")))] == [changes]
    assert show("table").endswith(report["summary"] + "\n")
    assert utc_of(4) in report["summary"]
    assert "trend: fail" in show("markdown")
    assert changes in ElementTree.fromstring(show("junit")).findall(".//failure")[-1].get("message")
    ratio = metric(metrics(show("prometheus")), "p2pbench_trend_event_ratio", outcome="loss")
    assert ratio == pytest.approx(0.96, abs=0.005)


@pytest.mark.parametrize(
    ("faults", "code"),
    [("", PASS), ("no-peer:1-2", FAULT), ("missing:3", FAULT), ("busy:1", INCOMPLETE)],
)
def test_the_newest_run_must_pass_its_own_check(simulate, updated, faults, code):
    newest = simulate("hgx-h100", "--profile", "quick", faults=faults)
    assert trend(updated / "run0", updated / "run1", newest.folder)[0] == code


def test_too_little_is_incomplete(simulate, updated):
    other = simulate("hgx-h100", "--tests", "read_latency").folder
    for runs in [updated / "run0"], [updated / "run0", other]:
        code, report = trend(*runs)
        assert (code, report["findings"][0]["kind"]) == (INCOMPLETE, "trend-short")


def test_a_loss_that_is_no_longer_measured_warns_unless_the_link_recovered(simulate, tmp_path):
    def measure(day, tests, faults=""):
        run = simulate("hgx-h100", "--scope", "peer", "--tests", tests, faults=faults, seed=day + 1)
        return set_start(run.folder, day)

    slow = "slow-link:2-5:0.96"
    runs = [measure(day, "write,read", slow if day > 2 else "") for day in range(5)]
    assert trend(*runs)[0] == FAULT
    code, report = trend(*runs, measure(5, "copy_push"), measure(6, "copy_push"))
    assert (code, events(report)) == (PASS, [(4, "step", "unconfirmed", "gpu2->gpu5")])
    assert "over 2 runs of 7; 112 are no longer measured; with a warning" in report["summary"]
    code, report = trend(*runs, measure(5, "write"))
    assert (code, [event[2] for event in events(report)]) == (PASS, ["recovered", "gain"])


def test_runs_of_several_hosts_are_refused(tmp_path):
    write_history(tmp_path, 2)
    write_history(tmp_path, 3, host="other", first=2)
    done = execute("trend", tmp_path)
    assert (done.returncode, "from node and other" in done.stderr) == (USAGE, True)


def test_a_container_may_have_a_new_name_each_time(tmp_path):
    for day in range(3):
        for run in write_history(tmp_path / str(day), 1, host=f"pod{day}", first=day).iterdir():
            edit_csv(run / "devices.csv", lambda gpu: gpu.update(uuid=f"GPU-{gpu['gpu']}"))
    assert trend(*tmp_path.iterdir())[0] == PASS


@pytest.mark.parametrize(("stamp", "code"), [("20250101", PASS), ("20280101", USAGE)])
def test_a_damaged_run_is_left_out_unless_it_is_the_newest(tmp_path, stamp, code):
    run = next(write_history(tmp_path, 4).iterdir()).rename(tmp_path / f"node-{stamp}T000000Z")
    (run / "results.csv").write_bytes(b"\x00 junk")
    done = execute("trend", tmp_path)
    assert (done.returncode, "left out" in done.stderr) == (code, True)
