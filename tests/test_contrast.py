"""`contrast`: each line, worked out again from the runs' own files."""

import csv
import io
import json
import statistics

import pytest
from conftest import ROOT, execute

TESTS = (
    "--tests",
    "copy_push,copy_pull,write,read_latency,all_to_all_kernel,all_reduce,nccl_all_reduce",
)


@pytest.fixture(scope="module")
def runs(simulate):
    machines = {"PCIe box": "l40s", "NVLink": "hgx-h100", "none": "no-p2p"}
    return {
        label: simulate(machine, *TESTS, "--label", label) for label, machine in machines.items()
    }


def contrast(*args):
    done = execute("contrast", "--format", "json", *args)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def line(report, name, section, measure):
    wanted = name, section, measure
    (found,) = [x for x in report["lines"] if (x["name"], x["section"], x["measure"]) == wanted]
    return found


def peer_rates(run, test):
    return [float(r["value"]) for r in run.rows(test=test) if r["path"] == "nvswitch"]


def op_ns(run, test, size):
    return float(run.rows(test=test, bytes=str(size))[0]["op_ns"])


def test_each_line_follows_from_the_results(runs):
    report = contrast(*(run.folder for run in runs.values()))
    run = runs["NVLink"]
    total = float(run.rows(test="all_to_all_kernel", src="all")[0]["value"])
    expected = {
        ("GPU to GPU", "copy, typical pair"): statistics.median(peer_rates(run, "copy_push")),
        ("GPU to GPU", "copy, slowest pair"): min(peer_rates(run, "copy_push")),
        ("All-to-all", "stores, share of single-pair bandwidth"): 100
        * total
        / 8
        / max(peer_rates(run, "write")),
        ("All-reduce, our kernels", "16 KiB"): op_ns(run, "all_reduce", 16384) / 1e3,
        ("Tensor parallel, each token", "with NCCL"): 160
        * op_ns(run, "nccl_all_reduce", 32 * 8192 * 2)
        / 1e6,
    }
    for (section, measure), value in expected.items():
        assert line(report, "NVLink", section, measure)["value"] == pytest.approx(value)
    assert [run["name"] for run in report["runs"]] == list(runs)
    assert line(report, "none", "Tensor parallel, each token", "with our kernels")["value"] is None
    assert line(report, "none", "Tensor parallel, each token", "with NCCL")["value"] > 0


def test_a_workload_between_two_sizes_is_interpolated(runs):
    folders = runs["PCIe box"].folder, runs["NVLink"].folder
    report = contrast(*folders, "--workload", "hidden=6144, layers=10,batch=64")
    times = [op_ns(runs["NVLink"], "all_reduce", size << 10) for size in (512, 1024)]
    found = line(report, "NVLink", "Tensor parallel, each token", "with our kernels")
    assert (found["value"], found["estimated"]) == (pytest.approx(20 * sum(times) / 2e6), False)
    assert "= 768 KiB" in report["note"]
    assert "hidden=6144,layers=10,batch=64,bytes=2" in report["note"]
    beyond = contrast(*folders, "--workload", "batch=1000000")
    assert not [x for x in beyond["lines"] if x["section"].startswith("Tensor")]


def test_it_fits_a_screen_and_judges_nothing(simulate, runs):
    failed = simulate("l40s", faults="slow-link:0-1:0.3")
    done = execute("contrast", failed.folder, runs["NVLink"].folder)
    assert (failed.code, done.returncode) == (1, 0)
    assert len(done.stdout.splitlines()) <= 45
    for words in "SIMULATED", " fail", "2 x layers all-reduces", "~ rough":
        assert words in done.stdout
    assert (
        "p2pbench contrast"
        in execute("compare", failed.folder, runs["NVLink"].folder, "--quiet").stdout
    )


def test_figures_of_only_some_pairs_are_marked(simulate, runs):
    report = contrast(simulate("bridged-a100", "--label", "bridged").folder, runs["NVLink"].folder)
    for name, partial in ("bridged", True), ("NVLink", False):
        assert line(report, name, "GPU to GPU", "latency of a load")["partial"] == partial
        assert line(report, name, "All-to-all", "stores, sent by each GPU")["partial"] == partial
    assert not line(report, "bridged", "GPU to GPU", "copy, slowest pair")["partial"]


def test_runs_without_labels_get_distinct_names(simulate, tmp_path):
    execute("import", ROOT / "tests/data/import/nvbandwidth.txt", "--out", tmp_path / "pasted")
    first, second = (simulate("gh200", "--profile", "quick").folder for _ in range(2))
    report = contrast(first, second, tmp_path / "pasted")
    assert [run["name"] for run in report["runs"]] == [str(first), str(second), "pasted"]
    assert report["notice"].startswith("MIXED")
    rows = csv.DictReader(io.StringIO(execute("contrast", first, second, "--format", "csv").stdout))
    assert {row["source"] for row in rows} == {"simulated"}


@pytest.mark.parametrize(
    ("count", "options", "complaint"),
    [
        (1, [], "takes 2 to 8 runs, not 1"),
        (9, [], "takes 2 to 8 runs, not 9"),
        (2, ["--workload", "heads=8"], "none of hidden, layers, batch, bytes"),
        (2, ["--workload", "batch=0"], "from 1 to"),
        (2, ["--workload", "8192"], "such as hidden=8192"),
        (2, ["--format", "junit"], "has no meaning"),
    ],
)
def test_bad_input_is_refused(runs, count, options, complaint):
    done = execute("contrast", *[runs["NVLink"].folder] * count, *options)
    assert (done.returncode, done.stdout, complaint in done.stderr) == (2, "", True)
