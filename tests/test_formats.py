"""Each output format, read by a real parser."""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest
from conftest import BUILD, execute
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

FORMATS = ["table", "csv", "json", "markdown", "junit", "prometheus"]
HOSTILE = '=a"b,c;<i>&amp;|*d*_e_`f`\\[g](h) 节点'


def show(run, form):
    return execute("check", run.folder, "--format", form).stdout


def block(text, title):
    """The lines of the terminal table whose title starts so."""
    (found,) = [part for part in text.split("\n\n") if part.startswith(title)]
    return [line.split() for line in found.splitlines()[1:]]


def metrics(text):
    """{(name, labels): value}, once promtool has accepted the text."""
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    found = {}
    for name, labels, value in re.findall(r"^(\w+)\{(.*)\} (\S+)$", text, re.MULTILINE):
        pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
        key = (name, frozenset((k, re.sub(r"\\(.)", r"\1", v)) for k, v in pairs))
        assert key not in found, "a duplicate series"
        found[key] = float(value)
    return found


def metric(found, name, **labels):
    (value,) = [v for (n, has), v in found.items() if n == name and labels.items() <= has]
    return value


def render(markdown):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    return ET.fromstring(f"<page>{html}</page>")


def outcomes(text):
    suites = JUnitXml.fromstring(text.encode())
    return {case.name: {type(r) for r in case.result} for suite in suites for case in suite}


@pytest.fixture(scope="module")
def full(simulate):
    return simulate("bridged-a100", "--profile", "full", "--verbose")


@pytest.fixture(scope="module")
def faulty(simulate):
    faults = "slow-link:2-5:0.5,corrupt:1-3:read"
    return simulate(
        "hgx-h100", "--profile", "quick", "--verbose", faults=faults, env={"P2PSIM_HOST": HOSTILE}
    )


def test_table_shows_each_figure_in_its_cell(full):
    header, *lines = block(full.process.stdout, "copy_push, GB/s")
    assert header[3:8] == ["gpu0", "gpu1", "gpu2", "gpu3", "local"]
    for row in full.rows(test="copy_push", series=""):
        if row["dst"].startswith("gpu"):
            column = 4 if row["path"] == "local" else int(row["dst"][3:])
            cell = re.search(r"[\d.]+$", lines[int(row["src"][3:])][1 + column])[0]
            assert float(cell) == pytest.approx(float(row["value"]), rel=1e-3)


def test_table_has_every_test_and_ends_with_the_summary(full):
    text = full.process.stdout
    lines = text.splitlines()
    assert lines[1].startswith("SIMULATED")
    assert lines[-2:] == [lines[1], full.facts["summary"]]
    for test in {row["test"] for row in full.rows()}:
        assert re.search(rf"^{test}[ ,:]", text, re.MULTILINE)
    for part in ["duplex (the loads)", "total all->all", "half of peak at", "saturated by", "p99:"]:
        assert part in text


def test_table_marks_bad_cells_and_gives_each_reason_once(faulty, simulate):
    lines = block(faulty.process.stdout, "read, GB/s")[1:]
    assert lines[1][1 + 3].startswith("CORRUPT[")
    assert "!" in lines[2][1 + 5]

    islands = simulate("islands", "--profile", "quick", "--verbose")
    assert block(islands.process.stdout, "copy_push, GB/s")[1][2].startswith("*")
    legend = [" ".join(words[1:]) for words in block(islands.process.stdout, "Marks")]
    for reason in {row["reason"] for row in islands.rows(status="skipped")}:
        assert legend.count(reason) == 1


def test_table_is_compact_on_one_gpu(simulate):
    lines = simulate("single-h100").process.stdout.splitlines()
    assert len(lines) < 45
    assert any(line.split()[:2] == ["test", "local"] for line in lines)


@pytest.mark.parametrize(
    ("machine", "faults"),
    [
        ("hgx-h100", ""),
        (
            "hgx-h100",
            "links-down:3:2,slow-link:1-5:0.5,pcie-width:2:8,ecc:6,iommu,throttle:4:0.5",
        ),
        ("dgx1-v100", "corrupt:0-1,no-peer:2-3"),
        ("pcie-16", "slow-link:1-5:0.3"),
        ("hgx-h100", "no-fabric"),
    ],
)
def test_the_default_output_fits_a_screen(simulate, machine, faults):
    run = simulate(machine, faults=faults)
    last = execute("check", run.folder, "--quiet").stdout
    assert last == run.facts["summary"] + "\n"
    text = show(run, "table")
    assert len(text.splitlines()) <= 50
    assert text.endswith(last)
    if faults:
        assert run.findings[0]["advice"] in text
    else:
        assert len(block(text, "copy_push, GB/s")) == len(block(text, "read_latency, ns")) == 9
        peer = block(text, "Each kind of link")[1]
        rates = sorted(float(r["value"]) for r in run.rows(test="copy_push", path="nvswitch"))
        assert [float(word) for word in peer[4:6]] == pytest.approx([rates[0], rates[28]], abs=0.1)
        assert re.search(r"all_reduce, 8 GPUs: [\d.]+ us at 16 KiB; busbw", text)
        assert "copy_bidir" not in text
        assert "copy_bidir" in execute("check", run.folder, "--verbose").stdout


@pytest.mark.parametrize(
    ("machine", "options", "faults", "words"),
    [
        ("hgx-h100", "", "", "works between all 8 GPUs, over NVSwitch."),
        ("hgx-h100", "--scope host", "", "is offered, but was not measured, between all 8 GPUs"),
        ("hgx-h100", "", "no-peer:1-6", "it is not available between gpu1 and gpu6"),
        ("bridged-a100", "", "corrupt:0-1", "is BROKEN between gpu0 and gpu1"),
        ("islands", "", "", "works within {gpu1, gpu2} and {gpu3, gpu4, gpu5}, over PCIe;"),
        ("no-p2p", "", "", "is not available between any of the 4 GPUs"),
        ("single-h100", "", "", "only one GPU was used"),
        ("hgx-h100", "", "no-fabric", "CUDA did not start"),
    ],
)
def test_it_says_in_words_whether_p2p_works(simulate, machine, options, faults, words):
    run = simulate(machine, "--profile", "quick", *options.split(), faults=faults)
    sentence = json.loads(show(run, "json"))["peer_access"]["summary"]
    assert sentence.startswith("Peer access (P2P) ")
    assert words in sentence
    assert sentence in show(run, "table")


def test_a_faulty_gpu_is_marked_with_its_serial_and_links(simulate):
    run = simulate("hgx-h100", "--profile", "quick", faults="links-down:3:2")
    gpu = run.table("devices")[3]
    for form in "table", "markdown":
        (line,) = [line for line in show(run, form).splitlines() if "FAULT" in line]
        assert re.search(rf"gpu3\b.*{gpu['serial']}\W+{gpu['module_id']}\b.*16 of 18\W+0, 1", line)
    cases = outcomes(show(run, "junit"))
    assert (cases["gpu3"], cases["gpu2"]) == ({Failure}, set())
    found = metrics(show(run, "prometheus"))
    assert metric(found, "p2pbench_gpu_faulty", serial=gpu["serial"]) == 1
    assert [metric(found, "p2pbench_nvlink_up", gpu="gpu3", link=n) for n in "012"] == [0, 0, 1]


def test_every_format_has_the_median(simulate):
    run = simulate("hgx-h100", "--tests", "write", "--scope", "peer", faults="flaky:2-5:0.5:0.8")
    median = float(run.rows(src="gpu2", dst="gpu5")[0]["median"])
    assert median < 200
    for form in "table", "markdown", "junit":
        assert f"{median:.1f}" in show(run, form)
    found = metrics(show(run, "prometheus"))
    name = "p2pbench_bandwidth_median_bytes_per_second"
    assert metric(found, name, src="gpu2", dst="gpu5") == pytest.approx(median * 1e9)


def test_a_fault_keeps_its_exit_code_when_the_output_fails(faulty):
    with open("/dev/full", "w") as sink:
        command = [BUILD / "p2pbench-sim", "check", faulty.folder]
        done = subprocess.run(command, stdout=sink, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "CORRUPT" in done.stderr) == (4, True)


def test_csv_is_results_csv(simulate):
    run = simulate("no-p2p", "--profile", "quick", "--format", "csv")
    assert run.process.stdout == (run.folder / "results.csv").read_text()


def test_json_has_the_rows_with_types(faulty):
    document = json.loads(show(faulty, "json"))
    assert (document["verdict"], document["source"]) == ("corrupt", "simulated")
    assert document["host"] == document["run"]["host"] == HOSTILE
    assert [f["subject"] for f in document["findings"]] == [f["subject"] for f in faulty.findings]
    assert len(document["results"]) == len(faulty.rows())
    for given, saved in zip(document["results"], faulty.rows()):
        assert list(given) == list(saved)
        assert given["value"] == (float(saved["value"]) if saved["value"] else None)


def test_markdown_puts_the_verdict_first_and_keeps_text(faulty):
    page = render(show(faulty, "markdown"))
    assert page[0].text.endswith("corrupt")
    assert page[1].text == faulty.facts["summary"]
    assert HOSTILE in "".join(page.itertext())
    assert not {element.tag for element in page.iter()} & {"i", "em", "a", "code"}
    assert "copy_push" in [cell.text for cell in page.iter("td")]


def test_junit_agrees_with_the_verdict(full, faulty, simulate):
    assert not set().union(*outcomes(show(full, "junit")).values()) & {Failure, Error}
    text = show(faulty, "junit")
    cases = outcomes(text)
    assert cases["verdict"] == cases["read peer nvswitch"] == {Failure}
    assert cases["read local"] == set()
    root = ET.fromstring(text)
    assert int(root.get("failures")) == len(root.findall(".//failure"))
    assert int(root.get("tests")) == len(root.findall(".//testcase"))
    assert root[0].get("hostname") == HOSTILE

    busy = simulate("hgx-h100", "--profile", "quick", "--format", "junit", faults="busy:1")
    cases = outcomes(busy.process.stdout)
    assert cases["verdict"] == {Error}
    assert Failure not in set().union(*cases.values())


def test_rows_that_were_not_reached_are_no_skips_and_hide_no_failure(simulate):
    faults = "no-peer:1-2,hang:3-0"
    run = simulate("hgx-h100", "--profile", "quick", "--devices", "0-3", faults=faults)
    assert outcomes(show(run, "junit"))["copy_push peer nvswitch"] == {Failure}
    lines = [[cell.text for cell in line] for line in render(show(run, "markdown")).iter("tr")]
    left = {tuple(line[:3]): line[-1] for line in lines}
    assert left["write", "peer", "nvswitch"] == "11 pending"
    assert left["write", "peer", "staged"] == "1 skipped"


def test_markdown_says_when_figures_come_from_cache(simulate):
    run = simulate("single-h100", "--tests", "write", "--size", "4KiB", "--format", "markdown")
    assert "gpu0 and 1 more measured: the working set fits in cache" in run.process.stdout


def test_metrics_have_one_series_for_each_figure(full):
    found = metrics(show(full, "prometheus"))
    rate = "p2pbench_bandwidth_bytes_per_second"
    assert sum(name == rate for name, _ in found) == len(full.rows(unit="GB/s", status="ok"))
    assert not any("repeat" in dict(labels) for _, labels in found)
    ends = {"test": "read_latency", "src": "gpu0", "dst": "gpu1"}
    nanoseconds = float(full.rows(**ends)[0]["value"])
    assert metric(found, "p2pbench_latency_seconds", **ends) == pytest.approx(nanoseconds / 1e9)
    finished = metric(found, "p2pbench_run_completion_timestamp_seconds")
    assert finished == float(full.facts["finished_unix"])
    assert metric(found, "p2pbench_run_verdict", verdict="pass") == 1


def test_metrics_name_findings_and_tell_equal_rows_apart(faulty, tmp_path):
    found = metrics(show(faulty, "prometheus"))
    assert metric(found, "p2pbench_run_verdict", verdict="pass", host=HOSTILE) == 0
    assert metric(found, "p2pbench_finding", subject="gpu2->gpu5") == 1

    twice = shutil.copytree(faulty.folder, tmp_path / "run")
    lines = (twice / "results.csv").read_text().splitlines(keepends=True)
    (twice / "results.csv").write_text("".join([*lines, lines[1]]))
    found = metrics(execute("check", twice, "--format", "prometheus").stdout)
    assert metric(found, "p2pbench_bandwidth_bytes_per_second", repeat="1") > 0


@pytest.mark.parametrize("form", FORMATS)
def test_control_characters_and_bad_bytes_never_get_out(form, tmp_path):
    name = b"a\x1b[2J\x07\r\n\xff\xc2\x9b\xef\xbf\xbfz"
    command = [BUILD / "p2pbench-sim", "--tests", "read", "--out", tmp_path, "--format", form]
    settings = {**os.environb, b"P2PSIM_MACHINE": b"single-h100", b"P2PSIM_HOST": name}
    done = subprocess.run(command, env=settings, capture_output=True, check=True)
    for data in [done.stdout, *(path.read_bytes() for path in tmp_path.glob("*.csv"))]:
        assert not re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", data.decode())
    text = done.stdout.decode()
    parsers = {"json": json.loads, "junit": outcomes, "prometheus": metrics, "markdown": render}
    parsers.get(form, str)(text)
    assert "\ufffdz" in text


def test_a_host_list_has_no_other_format(full):
    done = execute("check", full.folder, "--bad-hosts", "--format", "json")
    assert (done.returncode, done.stdout) == (2, "")


def test_a_full_output_device_is_an_error(full):
    with open("/dev/full", "w") as sink:
        done = subprocess.run([BUILD / "p2pbench-sim", "check", full.folder], stdout=sink)
    assert done.returncode == 3


def test_list_names_each_test_of_a_full_run(full):
    tests = list(csv.DictReader(io.StringIO(execute("list", "--format", "csv").stdout)))
    assert {t["test"] for t in tests if t["profile"]} >= {row["test"] for row in full.rows()}
    assert len(json.loads(execute("list", "--format", "json").stdout)["tests"]) == len(tests)
    refused = execute("list", "--format", "junit")
    assert (refused.returncode, refused.stdout) == (2, "")


def topo(machine, *options, faults=""):
    return execute("topo", *options, env={"P2PSIM_MACHINE": machine, "P2PSIM_FAULTS": faults})


def test_topo_shows_the_evidence():
    done = topo("hgx-h100", "--exclude", "7", faults="links-down:2:1,pcie-width:3:8")
    assert done.returncode == 0
    assert "gpu7 is left out" in done.stdout
    assert block(done.stdout, "NVLink")[1 + 2][:3] == ["gpu2", "17", "18"]
    assert block(done.stdout, "Host link")[1 + 3][2] == "x8"
    assert "read idle" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("SIMULATED")


def test_topo_shows_the_link_matrix():
    assert block(topo("bridged-a100").stdout, "Links")[1][:3] == ["gpu0", "-", "NV12"]
    links = json.loads(topo("islands", "--format", "json").stdout)["links"]
    assert (len(links), sum(link["access"] for link in links)) == (30, 2 + 6)


def test_topo_without_a_usable_gpu_exits_3():
    done = topo("hgx-h100", faults="no-fabric")
    assert done.returncode == 3
    assert "802" in done.stderr
