"""plots/plot.py on small made-up runs: what the pictures and the report say."""

import base64
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from conftest import BUILD, ROOT, write_csv
from matplotlib.colors import to_rgb
from p2pplot import cli, colours, tables
from p2pplot.load import load_run
from p2pplot.tables import InputError
from plot_support import PLOT, Page, Svg, draw_with, pairs, plot, row, save

HOSTILE = '<script>alert("x")</script> $\\frac{$ & 名前 \x07 ../..'


@pytest.fixture(autouse=True)
def program(monkeypatch):
    monkeypatch.setattr(tables, "find_program", lambda: str(BUILD / "p2pbench-sim"))


draw = pytest.fixture(draw_with)


def test_a_heatmap_has_each_figure_in_its_cell(tmp_path, draw):
    rows = [
        row("gpu0", "gpu1", 371.2),
        row("gpu1", "gpu0", 18.54),
        row("gpu1", "gpu1", 3104.4),
        row("gpu0", "numa1", 55.1),
        row("numa1", "gpu1", 52.3),
        row("all", "gpu0", 740),
        row("all", "all", 2950),
    ]
    out = draw(save(tmp_path / "run", rows))
    svg = Svg(out / "write.svg")
    assert svg.cell("gpu0", "gpu1") == "371"
    assert svg.cell("gpu1", "gpu0") == "18.5"
    assert svg.cell("gpu1", "gpu1") == "3104"
    assert svg.cell("gpu0", "gpu0") is None
    assert svg.cell("to numa1", "gpu0") == "55.1"
    assert svg.cell("from numa1", "gpu1") == "52.3"
    assert svg.cell("from all", "gpu0") == "740"
    assert "all → all: 2950 GB/s" in svg.text
    assert "SIMULATED" not in svg.text
    assert (out / "write.png").read_bytes().startswith(b"\x89PNG")


def test_cells_with_no_figure_are_marked_and_explained(tmp_path, draw):
    rows = [
        row("gpu0", "gpu1", 999, status="corrupt", reason="12 bytes wrong"),
        row("gpu1", "gpu0", "", status="skipped", reason="no peer access"),
        row("gpu0", "gpu2", "", status="timeout"),
        row("gpu2", "gpu0", 11, path="staged"),
    ]
    out = draw(save(tmp_path / "run", rows, {"verdict": "corrupt"}))
    svg = Svg(out / "write.svg")
    cells = [svg.cell("gpu0", "gpu1"), svg.cell("gpu1", "gpu0"), svg.cell("gpu0", "gpu2")]
    assert cells == ["corrupt", "skip", "hang"]
    for words in ("12 bytes wrong", "no peer access", "not a peer-to-peer transfer"):
        assert words in svg.text
    assert "999" not in svg.text
    assert "gpu0 → gpu1 corrupt" in Svg(out / "topology.svg").text


def test_a_row_that_was_not_reached_is_no_skip(tmp_path, draw):
    rows = [
        row("gpu0", "gpu1", "", status="skipped", pending="yes", reason="not reached"),
        row("gpu1", "gpu0", "", status="skipped", pending="no", reason="no peer access"),
    ]
    out = draw(save(tmp_path / "run", rows))
    svg = Svg(out / "write.svg")
    assert [svg.cell("gpu0", "gpu1"), svg.cell("gpu1", "gpu0")] == ["pending", "skip"]
    assert "1 pending, 1 skipped" in Page(out / "report.html").text


def test_pictures_say_which_figures_come_from_cache(tmp_path, draw):
    cached = {"reason": "it fits in cache"}
    out = draw(save(tmp_path / "small", pairs(2, 3, **cached), {"size": 4096}))
    for name in ("write", "overview-bandwidth"):
        text = Svg(out / f"{name}.svg").text
        assert "For every figure, it fits in cache." in text and "--size 4 KiB" in text
    sweep = [row("gpu0", "gpu1", 9, series="size", bytes=1024 << i) for i in range(4)]
    out = draw(save(tmp_path / "swept", [sweep[0] | cached, sweep[1] | cached, *sweep[2:]]))
    assert "At 1 KiB–2 KiB, it fits in cache." in Svg(out / "size-write.svg").text


@pytest.mark.parametrize("severity", ["fail", "warn", "info"])
def test_pictures_mark_the_link_that_a_finding_names_and_no_other(tmp_path, draw, severity):
    rows = pairs(4, 100, path="nvswitch", expected=100)
    rows[0]["value"] = 50
    finding = {"severity": severity, "kind": "slow-link", "subject": "gpu2->gpu3"}
    out = draw(save(tmp_path / "run", rows, findings=[finding]))
    topology, heatmap = Svg(out / "topology.svg"), Svg(out / "write.svg")
    assert "Lowest: gpu0 → gpu1 50% in write." in topology.text
    assert topology.count("stroke-dasharray") == 1
    assert ("gpu2->gpu3: slow-link" in topology.text) == (severity != "info")
    for named, colour in colours.NAMED.items():  # an arrow and its head; a cell and the legend
        marks = [svg.count(f"stroke: {colour}") for svg in (topology, heatmap)]
        assert marks == [2 * (named == severity)] * 2


def test_a_lost_gpu_is_found_by_its_address_since_cuda_renumbers_the_rest(tmp_path):
    devices = [
        {"gpu": "gpu0", "state": "used", "pci": "0000:2b:00.0"},
        {"gpu": "gpu1", "state": "lost", "pci": "0000:1a:00.0"},
    ]
    finding = {
        "severity": "fail",
        "kind": "gpu-lost",
        "subject": "gpu0",
        "identity": "0000:1a:00.0",
    }
    run = load_run(save(tmp_path / "run", [], devices=devices, findings=[finding]))
    assert [gpu.name for (gpu,) in run.named] == ["gpu1"]


@pytest.mark.parametrize("nodes", ["0", "00", "01", "001"])
def test_the_topology_of_a_few_gpus_keeps_clear_of_its_legend(tmp_path, draw, nodes):
    devices = [{"gpu": f"gpu{i}", "state": "used", "numa_node": n} for i, n in enumerate(nodes)]
    rows = [row("gpu0", "gpu0", 3000), *pairs(len(nodes), 370)]
    svg = Svg(draw(save(tmp_path / "run", rows, devices=devices)) / "topology.svg")
    ((_, legend),) = svg.places("100%")
    assert all(y < legend - 10 for node in nodes for _, y in svg.places(f"numa{node}"))
    assert "not measured, or no expected figure" in svg.texts  # of the grey host links


def test_duplex_keeps_both_executors(tmp_path, draw):
    rows = [row("gpu0", "gpu1", 301, "duplex"), row("gpu0", "gpu1", 202, "duplex", executor="gpu1")]
    svg = Svg(draw(save(tmp_path / "run", rows)) / "duplex.svg")
    second_panel = svg.places("Loads by the destination")[0][0]
    assert svg.places("301")[0][0] < second_panel < svg.places("202")[0][0]


def test_noise_is_one_colour_and_a_slow_link_another():
    scale = colours.scale_for([370.0, 370.4], colours.BLUES, lower_is_better=False)
    assert scale.colour(370.0) == scale.colour(370.4)
    assert sum(to_rgb(scale.colour(330))) > sum(to_rgb(scale.colour(370))) + 0.3


def test_gpus_of_several_hosts_stay_apart(tmp_path, draw):
    hosts = [f"n{i}" for i in range(17)]
    rows = [
        row("gpu0", "gpu0", 77 if (a, b) == ("n3", "n11") else 770, path="nvswitch")
        | {"src_host": a, "dst_host": b}
        for a in hosts
        for b in hosts
        if a != b
    ]
    folder = save(tmp_path / "run", rows, hosts=[{"host": h, "driver": "580"} for h in hosts])
    svg = Svg(draw(folder) / "write.svg")
    assert svg.cell("n3", "n11") == "77.0"
    assert svg.cell("n11", "n3") == "770"
    assert "Slowest pair: n3:gpu0 → n11:gpu0" in svg.text


def test_a_large_matrix_has_each_cell_in_its_place(tmp_path, draw):
    rows = pairs(24, 770, path="nvswitch")
    rows[23 * 3 + 10]["value"] = 77
    svg = Svg(draw(save(tmp_path / "run", rows)) / "write.svg")
    (pale,) = (e for e in svg.root.iter() if colours.BLUES[0] in e.get("style", "") and e.get("x"))
    assert float(pale.get("x")) == pytest.approx(svg.places("gpu11")[0][0], abs=1)
    assert float(pale.get("y")) == pytest.approx(svg.places("gpu3")[1][1], abs=3)
    assert svg.count(f"fill: {colours.BLUES[-1]}") == len(rows) - 1


def test_one_gpu_gets_bars(tmp_path, draw):
    rows = [row("gpu0", "gpu0", 3104, expected=3000), row("numa0", "gpu0", 52.3, "read")]
    svg = Svg(draw(save(tmp_path / "run", rows)) / "overview-bandwidth.svg")
    assert {"3104", "52.3", "read from host", "expected of this hardware"} <= set(svg.texts)


def test_the_report_leads_with_the_saved_verdict_and_needs_nothing_else(tmp_path, draw):
    finding = {"severity": "fail", "kind": "slow-link", "subject": "gpu0->gpu1", "advice": "Reseat"}
    facts = {"verdict": "fail", "summary": "FAIL: as the file says"}
    page = Page(
        draw(save(tmp_path / "run", pairs(2, 370), facts, findings=[finding])) / "report.html"
    )
    assert page.text.index("fail as the file says") < page.text.index("Reseat")
    sections = page.attributes("section", "id")
    assert sections[:2] == ["findings", "parts-named"] and sections[-1] == "method"
    assert all(link.startswith("#") for link in page.attributes("a", "href"))
    images = page.attributes("img", "src")
    assert len(images) == 3
    assert all(b"<svg" in base64.b64decode(src.partition("base64,")[2]) for src in images)


def test_the_report_has_all_that_a_ticket_needs(simulate, draw):
    options = ("--devices", "2,3,4", "--tests", "copy_push")
    run = simulate("hgx-h100", *options, faults="links-down:3:2,xid:3:48")
    out = draw(run.folder)
    page, gpu, host = Page(out / "report.html"), run.table("devices")[3], run.table("hosts")[0]
    card = page.text[page.text.rindex("Parts named") : page.text.rindex("Machine")]
    down = [link["link"] for link in run.table("nvlinks") if link["state_before"] == "down"]
    links = f"links {', '.join(down)} down"
    for column in ("serial", "part_number", "vbios", "pci", "uuid"):
        assert gpu[column] and gpu[column] in card
    for text in (f"Module {gpu['module_id']}", host["bios"], host["board"], links, "Xids 48 ("):
        assert text in card
    assert run.table("devices")[2]["serial"] not in card
    assert page.attributes("tr", "class").count("named fail") == 3 + len(down)
    assert links in Svg(out / "topology.svg").texts
    assert f"serial {gpu['serial']}" in Svg(out / "topology.svg").text
    assert (
        Svg(out / "nvlinks.svg").count(f"stroke: {colours.NAMED['fail']}") == len(down) + 1
    )  # and the name


def test_a_run_of_0_1_0_is_drawn_whole(tmp_path, draw):
    out = draw(shutil.copytree(ROOT / "tests/data/format-1", tmp_path / "run"))
    assert {"machine", "tests", "method"} <= set(
        Page(out / "report.html").attributes("section", "id")
    )
    assert not (out / "nvlinks.svg").exists()


def test_users_text_stays_text(tmp_path, draw):
    rows = [row("gpu0", "gpu1", "", status="failed", reason=HOSTILE)]
    finding = {"severity": "warn", "kind": HOSTILE, "evidence": HOSTILE}
    facts = {"host": "$a^{$<b>", "summary": HOSTILE, HOSTILE: "'=1+1"}
    out = draw(save(tmp_path / "run", rows, facts, findings=[finding]))
    page = Page(out / "report.html")
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert '<script>alert("x")</script>' in page.text and " =1+1" in page.text
    assert "$a^{$<b>" in Svg(out / "write.svg").text


def test_a_run_with_nothing_in_it_still_has_a_report(tmp_path, draw):
    facts = {"verdict": "incomplete", "stopped": "no GPU was found"}
    page = Page(draw(save(tmp_path / "run", [], facts)) / "report.html")
    assert "no GPU was found" in page.text and "Nothing was measured" in page.text


def test_a_run_that_lost_rows_gets_the_verdict_of_p2pbench_or_none(tmp_path, monkeypatch):
    folder = save(tmp_path / "run", pairs(2, 370), {"rows_results": 3, "complete": "yes"})
    run = load_run(folder)
    assert run.facts["verdict"] == "incomplete"
    assert "results.csv has 2 of its 3 rows" in run.summary
    monkeypatch.setattr(tables, "find_program", lambda: None)
    with pytest.raises(tables.NoProgramError, match="has 2 of its 3 rows"):
        load_run(folder)


def test_the_knee_is_the_saved_one(tmp_path, draw):
    rows = [row("gpu0", "gpu1", 30 * i, series="size", bytes=1024 << i) for i in range(1, 12)]
    curve = row("gpu0", "gpu1", "", series="size", knee=3 << 10)
    svg = Svg(draw(save(tmp_path / "run", rows, curves=[curve])) / "size-write.svg")
    assert "half of the peak at 3 KiB" in svg.text


def test_a_gpu_keeps_its_colour_from_one_health_panel_to_the_next(tmp_path, draw):
    health = [
        {"seconds": second, "gpu": f"gpu{gpu}", "temperature": 40, "nvlink_errors": second * gpu}
        for second in range(5)
        for gpu in (0, 1)
    ]
    svg = Svg(draw(save(tmp_path / "run", pairs(2, 370), health=health)) / "soak-health.svg")
    assert [svg.count(f"stroke: {colour}") for colour in colours.SERIES[:2]] == [1, 2]


def test_a_long_soak_keeps_its_one_dip(tmp_path, draw):
    soak = [{"row": 1, "test": "write", "seconds": i, "value": 370} for i in range(20_000)]
    soak[12345]["value"] = 0
    out = draw(save(tmp_path / "run", [row("gpu0", "gpu1", 370, series="soak")], soak=soak))
    svg = Svg(out / "soak-write.svg")
    (line,) = (e for e in svg.root.iter() if f"stroke: {colours.BLUE}" in e.get("style", ""))
    lowest = max(map(float, line.get("d").split()[2::3]))
    assert lowest == pytest.approx(min(svg.places("0"))[1], abs=4)


def test_unlike_machines_are_compared_by_path(tmp_path, draw):
    old = save(
        tmp_path / "old", [*pairs(2, 20, path="pcie"), row("gpu0", "gpu2", 10, path="staged")]
    )
    out = draw(old, save(tmp_path / "new", pairs(2, 300)))
    sides = Svg(out / "compare-peer-bandwidth.svg").texts
    assert {"A PCIe: 20.0", "A staged: 10.0", "B NVLink: 300"} <= set(sides)
    ratios = Svg(out / "compare-peer-bandwidth-ratio.svg").texts
    assert {"15.0× NVLink ÷ PCIe", "30.0× NVLink ÷ staged"} <= set(ratios)
    assert not (old / "plots").exists()


def test_the_ratios_of_cells_are_those_of_p2pbench_which_matches_the_gpus(tmp_path, draw):
    def devices(*buses):
        return [{"gpu": f"gpu{i}", "state": "used", "pci": bus} for i, bus in enumerate(buses)]

    rows = [row("gpu0", "gpu1", 100), row("gpu1", "gpu0", 200)]
    old = save(tmp_path / "old", rows, devices=devices("0000:1a", "0000:2b"))
    new = save(tmp_path / "new", rows, devices=devices("0000:2b", "0000:1a"))
    assert {"0.50", "2.00"} <= set(Svg(draw(old, new) / "compare-write.svg").texts)


def test_the_report_of_a_run_that_its_baseline_fails_says_so(simulate, draw):
    options = ("--devices", "0,1", "--tests", "write")
    old, new = (simulate("hgx-h100", *options, faults=f) for f in ("", "slow-all:0.92"))
    assert new.code == 0
    page = Page(draw(old.folder, new.folder) / "report.html")
    assert "verdict fail" in page.attributes("p", "class")
    assert "baseline-regression" in page.text


@pytest.mark.parametrize("source", ["simulated", "split"])
def test_every_picture_says_when_it_is_no_measurement(tmp_path, draw, source):
    old, new = (save(tmp_path / name, pairs(2, 370), {"source": source}) for name in "ab")
    out = draw(old, new)
    assert len(list(out.glob("*.svg"))) == 6
    assert all(source.upper() in Svg(path).text for path in out.glob("*.svg"))
    assert source.upper() in Page(out / "report.html").text


def test_a_large_judged_fleet_names_its_odd_node(tmp_path, draw):
    nodes = [{"host": f"n{i}", "group": "g", "verdict": "pass", "score": 1} for i in range(1000)]
    nodes[617].update(verdict="fail", score=0.88)
    figure = {"test": "write", "path": "nvswitch", "unit": "GB/s", "group_median": 370}
    write_csv(tmp_path / "fleet.csv", nodes)
    write_csv(tmp_path / "fleet_figures.csv", [{**n, **figure, "share": n["score"]} for n in nodes])
    write_csv(tmp_path / "findings.csv", [{"severity": "fail", "kind": "slow-node"}])
    out = draw(tmp_path)
    svg = Svg(out / "fleet.svg")
    assert abs(svg.places("n617")[0][0] - svg.places("88")[0][0]) < 5
    assert {"999 pass", "1 fail", "370 GB/s"} <= set(svg.texts)
    assert "Look at n617." in Page(out / "report.html").text


@pytest.mark.parametrize(("operands", "command"), [(["."], "check"), (["a", "b"], "compare")])
def test_only_one_run_is_drawn_without_p2pbench(
    tmp_path, draw, monkeypatch, capsys, operands, command
):
    monkeypatch.setattr(tables, "find_program", lambda: None)
    runs = [save(tmp_path / name, pairs(2, 370)) for name in "ab"]
    draw(runs[0])
    monkeypatch.setattr(sys, "argv", ["plot.py", *(str(tmp_path / name) for name in operands)])
    assert cli.main() == 3
    assert f"p2pbench {command}" in capsys.readouterr().err


SPREADSHEETS = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "thousands": lambda text: text.replace("3104", "3\u202f104"),
    "upper case": str.upper,
    "title and empty rows": lambda text: "My run\n\n" + text.replace("\n", "\n,,\n"),
    "reordered": lambda text: "\n".join(",".join(x.split(",")[::-1]) for x in text.splitlines()),
}


@pytest.mark.parametrize("change", SPREADSHEETS.values(), ids=SPREADSHEETS)
def test_a_spreadsheet_changes_nothing(tmp_path, change):
    folder = save(
        tmp_path / "run",
        [row("gpu0", "gpu1", 371.125), row("gpu1", "gpu1", 3104.5)],
        {"complete": "yes"},
    )
    before = load_run(folder)
    for path in folder.iterdir():
        path.write_bytes(change(path.read_text()).encode())
    after = load_run(folder)
    assert [replace(r, expected=None) for r in after.rows] == before.rows
    assert after.facts["verdict"] == "pass"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("370", "fast", "line 2: value 'fast' is not a number"),
        ("370", "nan", "line 2: value 'nan' is not a number"),
        ("370", '"370', "line 2: a quote is never closed"),
        ("write", "../x", "line 2: test '../x' is not in"),
        ("gpu1", "cpu1", "line 2: dst 'cpu1' is not an endpoint"),
        ("status", "state", "line 1: there is no column 'status'"),
        ("hardware", "simulated", "line 2: source is simulated here, but hardware in run.csv"),
        (",ok,hardware\n", "", "line 2: the file ends in the middle of this line"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, old, new, message):
    path = save(tmp_path / "run", [row("gpu0", "gpu1", 370)], {"rows_results": 1}) / "results.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError) as refusal:
        load_run(path.parent)
    assert f"results.csv, {message}" in str(refusal.value)


def test_bad_usage_gets_one_line_and_exit_2(tmp_path):
    real = save(tmp_path / "real", pairs(2, 1))
    simulated = save(tmp_path / "simulated", pairs(2, 1), {"source": "simulated"})
    future = save(tmp_path / "future", pairs(2, 1), {"format": 2})
    (tmp_path / "empty").mkdir()
    for args, cause in [
        ([tmp_path / "absent"], "No such file"),
        ([tmp_path / "empty"], "is not a run"),
        ([real / "run.csv"], "a folder, not a file"),
        ([future], "newer p2pbench"),
        ([real, simulated], "never compared"),
        ([real, "--out", real / "run.csv" / "x"], "Not a directory"),
    ]:
        done = plot(*args, env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"})
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert cause in done.stderr


def test_a_python_without_matplotlib_hands_over_to_the_checkouts_own(tmp_path):
    program = shutil.copytree(ROOT / "plots", tmp_path / "plots") / PLOT.name
    command = [sys.executable, "-S", "-E", program, save(tmp_path / "run", pairs(2, 370))]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 3
    python = tmp_path / ".venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_it_works_through_a_link_in_any_locale_and_with_no_home(tmp_path):
    share = shutil.copytree(ROOT / "plots", tmp_path / "share")
    (tmp_path / "p2pbench-plot").symlink_to(share / PLOT.name)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\n")
    save(tmp_path / "été", pairs(2, 370), {"host": "名前"})
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env["MPLCONFIGDIR"] = str(tmp_path / "matplotlibrc" / "unwritable")
    done = plot("été", program=tmp_path / "p2pbench-plot", cwd=tmp_path, env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "été/plots/report.html\n", "")
    assert "名前" in Svg(tmp_path / "été" / "plots" / "write.svg").text


def test_a_simulated_run_shows_its_slow_link_in_every_kind_of_picture(simulate, draw):
    options = ("--devices", "0,1,2", "--tests", "write,read_latency,read_by_sms", "--soak", "3s")
    run = simulate("hgx-h100", *options, "--sweep", "4KiB:64MiB", faults="slow-link:1-2:0.5")
    out = draw(run.folder)
    (slow,) = run.rows(test="write", src="gpu1", dst="gpu2", bytes=str(64 << 20))
    heatmap = Svg(out / "write.svg")
    assert heatmap.cell("gpu1", "gpu2") == f"{float(slow['value']):.0f}"
    assert "A kernel on the source stores" in heatmap.text
    assert "Lowest: gpu1 → gpu2" in Svg(out / "topology.svg").text
    assert "half of the peak at" in Svg(out / "size-write.svg").text
    assert "saturation at" in Svg(out / "sms-read_by_sms.svg").text
    assert "p99" in Svg(out / "distribution-read_latency.svg").texts
    assert any("lowest point: gpu1 → gpu2" in Svg(path).text for path in out.glob("soak-*.svg"))
    assert "Temperature (°C)" in Svg(out / "soak-health.svg").texts
    assert all("SIMULATED" in Svg(path).text for path in out.glob("*.svg"))
    assert run.findings[0]["evidence"] in Page(out / "report.html").text


def test_p2pbench_judges_a_folder_of_runs(simulate, draw, tmp_path):
    for seed in range(6):
        faults, env = "slow-all:0.92" * (seed == 4), {"P2PSIM_HOST": f"n{seed}"}
        run = simulate("hgx-h100", "--profile", "quick", faults=faults, seed=seed, env=env)
        run.folder.rename(tmp_path / f"n{seed}")
    out = draw(tmp_path)
    svg = Svg(out / "fleet.svg")
    assert {"5 pass", "1 fail", "92"} <= set(svg.texts) and "SIMULATED" in svg.text
    assert "Look at n4." in Page(out / "report.html").text
    (link,) = (name for name in Page(out / "report.html").attributes("a", "href") if name[0] != "#")
    assert load_run(tmp_path / "n4").facts["verdict"] == "pass"
    for report in (out / link, draw(tmp_path / "n4") / "report.html"):
        page = Page(report)
        assert "verdict fail" in page.attributes("p", "class")
        assert "Among the 6 nodes" in page.text and "fleet-slow" in page.text
    assert "verdict pass" in Page(draw(tmp_path / "n3") / "report.html").attributes("p", "class")
    assert "5 pass" in Svg(draw(tmp_path) / "fleet.svg").texts  # plots/ is no node
