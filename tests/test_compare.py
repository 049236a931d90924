"""`compare` and `run --baseline` on simulated machines. unit/test_compare.c has the rules."""

import csv
import io
import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import ROOT, SHARED, execute, read_csv, write_csv

QUICK = ("--profile", "quick")
SLOW = "slow-link:2-5:0.96"


@pytest.fixture(scope="module")
def old(simulate):
    return simulate("hgx-h100", *QUICK, seed=100).folder


@pytest.fixture(scope="module")
def slow(simulate):
    return simulate("hgx-h100", *QUICK, faults=SLOW).folder


def compare(old, new, *options):
    process = execute("compare", old, new, "--format", "json", *options)
    assert process.returncode != 2, process.stderr
    return process.returncode, json.loads(process.stdout)


def failures(findings):
    return [(f["kind"], f["subject"]) for f in findings if f["severity"] == "fail"]


def regressions(report):
    return [found for found in failures(report["findings"]) if found[0].startswith("baseline-")]


@pytest.mark.parametrize(("seed", "src", "dst"), [(1, 0, 7), (2, 6, 1), (3, 4, 3)])
def test_a_4_percent_drop_is_caught_and_an_unchanged_run_passes(simulate, old, seed, src, dst):
    unchanged = simulate("hgx-h100", *QUICK, seed=seed, env={"P2PSIM_HOST": "other"})
    assert compare(old, unchanged.folder)[0] == 0
    new = simulate("hgx-h100", *QUICK, seed=seed, faults=f"slow-link:{src}-{dst}:0.96")
    code, report = compare(old, new.folder)
    assert code == 1
    assert regressions(report) == [("baseline-regression", f"gpu{src}->gpu{dst}")]


def test_the_gate_is_one_sided_and_takes_a_tolerance(old, slow):
    assert compare(slow, old)[0] == 0
    assert compare(old, slow, "--tolerance", "6%")[0] == 0


@pytest.mark.parametrize(
    ("fault", "kind", "subject", "change"),
    [
        ("links-down:3:2", "baseline-regression", "gpu3", "nvlinks_active"),
        ("pcie-width:4:8", "baseline-regression", "gpu4", "pcie_width"),
        ("no-peer:1-6", "baseline-lost", "gpu1->gpu6", "access"),
        ("missing:2", "baseline-lost", "gpu2", "state"),
    ],
)
def test_a_fault_is_named_with_what_changed(simulate, old, fault, kind, subject, change):
    code, report = compare(old, simulate("hgx-h100", *QUICK, faults=fault).folder)
    assert code == 1
    assert regressions(report) == [(kind, subject)]
    assert change in [c["what"] for c in report["changes"]]


@pytest.mark.parametrize(
    ("machine", "fault", "subjects"),
    [
        ("pcie-dual-socket", "acs", {"node"}),
        ("islands", "iommu", {"node"}),
        ("dgx1-v100", "iommu", {"node"}),
        ("bridged-a100", "slow-link:0-1:0.5,slow-link:2-3:0.5", {"gpu0->gpu1", "gpu2->gpu3"}),
        ("bridged-a100", "pcie-width:1:8,slow-link:1-0:0.5", {"gpu1", "gpu1->gpu0"}),
    ],
)
def test_the_comparison_names_what_the_judge_names(simulate, machine, fault, subjects):
    tests = ("--tests", "copy_push,copy_pull,copy_staged,copy_bidir")
    new = simulate(machine, *tests, faults=fault)
    report = compare(simulate(machine, *tests, seed=2).folder, new.folder)[1]
    for found in failures(new.findings), regressions(report):
        assert {subject for _, subject in found} == subjects


@pytest.mark.parametrize(("fault", "code"), [("corrupt:0-1", 4), ("busy:2", 3)])
def test_a_corrupt_or_disturbed_run_never_passes(simulate, old, fault, code):
    assert compare(old, simulate("hgx-h100", *QUICK, faults=fault).folder)[0] == code


def test_a_new_run_that_fails_its_own_check_never_passes(simulate):
    first, second = (
        simulate("hgx-h100", *QUICK, faults="slow-link:2-5:0.5", seed=s) for s in (1, 2)
    )
    code, report = compare(first.folder, second.folder)
    assert (code, report["verdict"]) == (1, "fail")
    assert failures(report["findings"]) == [("slow-link", "gpu2->gpu5")]
    assert "baseline-failed" in [f["kind"] for f in report["findings"]]
    for name in "findings", "samples":
        (second.folder / f"{name}.csv").unlink()
        assert compare(first.folder, second.folder)[0] == 1


def test_fail_on_warn_fails_a_new_run_with_a_warning(simulate):
    first, second = (simulate("hgx-h100", *QUICK, faults="mig:7", seed=s) for s in (1, 2))
    code, report = compare(first.folder, second.folder, "--fail-on", "warn")
    assert (code, regressions(report)) == (1, [])
    junit = execute(
        "compare", first.folder, second.folder, "--fail-on", "warn", "--format", "junit"
    )
    assert (
        ElementTree.fromstring(junit.stdout).find("*[@name='p2pbench.findings']/*/failure")
        is not None
    )
    assert compare(first.folder, second.folder)[0] == 0


@pytest.mark.parametrize(
    ("fault", "subject"),
    [
        ("flaky:2-5:0.9:0.7", "gpu2->gpu5"),
        ("flaky:2-2:0.9:0.7", "gpu2"),
        ("flaky:host-2:0.4:0.7", "gpu2"),
    ],
)
def test_a_link_that_is_slow_most_of_the_time_is_a_regression(simulate, old, fault, subject):
    code, report = compare(old, simulate("hgx-h100", *QUICK, faults=fault).folder)
    assert (code, regressions(report)) == (1, [("baseline-regression", subject)])
    worse = [cell for cell in report["cells"] if cell["outcome"] == "worse"]
    assert any(cell["new_median"] < 0.92 * cell["old_median"] for cell in worse)


def test_firmware_and_replaced_gpus_are_listed(simulate, old):
    settings = {"P2PSIM_VBIOS": "96.1", "P2PSIM_BIOS": "2.4", "P2PSIM_HOST": "other"}
    report = compare(old, simulate("hgx-h100", *QUICK, env=settings).folder)[1]
    changes = {change["what"]: change for change in report["changes"]}
    assert (changes["vbios"]["new"], changes["bios"]["new"]) == ("96.1", "2.4")
    assert changes["serial"]["subject"] == "gpu0 and 7 more"


def test_what_the_baseline_did_not_record_has_not_changed(old, tmp_path):
    older = shutil.copytree(old, tmp_path / "older")
    write_csv(
        older / "devices.csv", [{**gpu, "serial": ""} for gpu in read_csv(older / "devices.csv")]
    )
    assert compare(older, old)[1]["changes"] == []
    assert "only one of the runs recorded them: serial." in execute("compare", older, old).stdout


def test_a_comparison_replaces_the_one_saved_with_the_run(simulate, old):
    run = simulate("hgx-h100", *QUICK, "--baseline", old, faults="slow-link:2-5:0.97")
    assert run.code == 1
    assert compare(old, run.folder, "--tolerance", "6%")[0] == 0


def test_cells_that_the_baseline_lacks_are_reported(simulate):
    narrow = simulate("gh200", "--tests", "write")
    run = simulate("gh200", *QUICK, "--baseline", narrow.folder)
    evidence = {f["kind"]: f["evidence"] for f in run.findings}
    assert run.code == 0
    assert "lacks 5 of 7 measurements" in evidence["baseline-partial"]
    assert "the baseline lacks 5 more" in compare(narrow.folder, run.folder)[1]["summary"]


def test_unchanged_runs_differ_in_nothing_else(simulate, old):
    assert compare(old, simulate("hgx-h100", *QUICK).folder)[1]["changes"] == []


def test_a_folder_of_runs_leaves_out_the_new_one(simulate, slow, tmp_path):
    for seed in range(3):
        shutil.copytree(simulate("hgx-h100", *QUICK, seed=seed).folder, tmp_path / f"run{seed}")
    for new, wanted, runs in (slow, 1, 3), (tmp_path / "run2", 0, 2):
        code, report = compare(tmp_path, new)
        assert code == wanted
        assert {cell["old_runs"] for cell in report["cells"]} == {runs}


def test_a_folder_with_only_the_new_run_is_no_baseline(slow, tmp_path):
    shutil.copytree(slow, tmp_path / "new")
    process = execute("compare", tmp_path, tmp_path / "new")
    assert (process.returncode, "no other run" in process.stderr) == (2, True)
    assert compare(tmp_path / "new", tmp_path / "new")[0] == 0


@pytest.mark.parametrize(
    ("machine", "before", "after", "faults", "code"),
    [
        ("hgx-h100", "0,1,2,3", "2,3,4,5", "", 0),
        ("hgx-h100", "0,1,2,3", "2,3,4,5", "slow-link:4-5:0.9", 1),
        ("hgx-h100", "0,1", "2,7", "", 0),
        ("hgx-h100", "0,1", "2,7", "no-peer:2-7", 1),
        ("dgx1-v100", "0,1", "2,7", "", 3),
        ("pcie-dual-socket", "0,1", "2,7", "", 3),
    ],
)
def test_jobs_that_were_given_other_gpus(simulate, machine, before, after, faults, code):
    tests = ("--tests", "copy_push,atomic_rate,all_host")
    first = simulate(machine, *tests, env={"CUDA_VISIBLE_DEVICES": before})
    second = simulate(machine, *tests, faults=faults, env={"CUDA_VISIBLE_DEVICES": after})
    assert compare(first.folder, second.folder)[0] == code


def test_unlike_machines_are_summarised_and_not_gated(simulate):
    options = ("--tests", "copy_push,copy_staged", "--scope", "peer", "--devices", "0,1")
    sweep = ("--sweep", "4KiB:64MiB")
    runs = [simulate(m, *options, *sweep).folder for m in ("pcie-dual-socket", "hgx-h100")]
    code, report = compare(*runs)
    assert (code, report["cells"]) == (3, [])
    paths = {row["test"]: row for row in report["paths"]}
    assert (paths["copy_push"]["old_path"], paths["copy_push"]["new_path"]) == ("pcie", "nvswitch")
    assert paths["copy_push"]["leader"] == "new"
    assert (paths["copy_staged"]["old_path"], paths["copy_staged"]["new_path"]) == ("staged",) * 2
    assert [(row["path"], row["leader"]) for row in report["staging"]][1] == ("nvswitch", "direct")


def test_simulated_and_measured_runs_are_never_compared(old, tmp_path):
    execute("import", ROOT / "tests/data/import/nvbandwidth.txt", "--out", tmp_path / "run")
    code, report = compare(tmp_path / "run", old)
    assert (code, report["paths"], report["cells"]) == (3, [], [])
    assert "the baseline is imported and the new run is simulated" in report["summary"]


def test_every_format_tells_the_same(old, slow, tmp_path):
    def show(form):
        process = execute("compare", old, slow, "--format", form, "--out", tmp_path / "new" / "dir")
        assert process.returncode == 1
        return process.stdout

    cells = list(csv.DictReader(io.StringIO(show("csv"))))
    assert cells == read_csv(tmp_path / "new" / "dir" / "compare.csv")
    worse = [c for c in cells if c["outcome"] == "worse"]
    assert {(c["src"], c["dst"]) for c in worse} == {("gpu2", "gpu5")}
    assert all(float(c["ratio"]) == pytest.approx(0.96, abs=0.01) for c in worse)
    suite = ElementTree.fromstring(show("junit")).find("*[@name='p2pbench.baseline']")
    assert (int(suite.get("tests")), len(suite.findall("*/failure"))) == (len(cells), len(worse))
    assert (
        show("table")
        .splitlines()[-1]
        .startswith("FAIL (simulated): baseline-regression on gpu2->gpu5")
    )
    assert "SIMULATED" in show("markdown")
    metrics = show("prometheus")
    (count,) = [line for line in metrics.splitlines() if 'outcome="worse"' in line]
    assert count.endswith(f" {len(worse)}")
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_unreadable_runs_are_bad_input(old, tmp_path):
    assert execute("compare", tmp_path, old).returncode == 2
    assert execute("compare", old, tmp_path / "none").returncode == 2


def test_run_measures_a_suspect_again_before_it_fails(simulate, old):
    run = simulate("hgx-h100", *QUICK, "--baseline", old, faults=SLOW)
    assert run.code == 1
    assert ("baseline-regression", "gpu2->gpu5") in failures(run.findings)
    assert run.rows(test="copy_push", src="gpu2", dst="gpu5")[0]["rechecked"] == "yes"
    assert execute("check", run.folder).returncode == 1
    assert run.table("compare")[0]["outcome"] == "worse"


def test_run_says_what_else_changed(simulate, old):
    run = simulate("hgx-h100", *QUICK, "--baseline", old, faults="pcie-gen:1:4")
    (changes,) = [f for f in run.findings if f["kind"] == "baseline-changes"]
    assert "pcie_gen of gpu1 was '5', is '4'" in changes["evidence"]


@pytest.mark.parametrize(
    "subset", [("--tests", "write"), ("--scope", "host"), ("--devices", "1,3")], ids=lambda s: s[0]
)
def test_a_subset_on_purpose_loses_nothing(simulate, old, subset):
    run = simulate("hgx-h100", *QUICK, *subset, "--baseline", old)
    assert run.code == 0, run.process.stdout
    assert compare(old, run.folder)[0] == 1


def test_run_with_nothing_comparable_exits_3(simulate, old):
    run = simulate("hgx-h100", "--tests", "read_latency", "--devices", "0,1", "--baseline", old)
    assert run.code == 3
    assert run.findings[0]["kind"] == "baseline-incomparable"


@pytest.mark.skipif(not SHARED.is_dir(), reason="the published reports are not here")
def test_the_healthy_nodes_of_a_published_fleet_pass_against_each_other(tmp_path):
    for log in (SHARED / "field" / "hgx-a100-8x-fleet" / "logs").iterdir():
        execute("import", log, "--out", tmp_path / log.stem)
    assert [compare(tmp_path, run)[0] for run in tmp_path.iterdir()] == [0] * 10
