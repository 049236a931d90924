"""The pictures of collectives and of the network, and the pages of trend and contrast."""

import json

import pytest
from conftest import execute
from p2pplot import colours, words
from plot_support import Page, Svg, draw_with, row, save

draw = pytest.fixture(draw_with)


def test_our_all_reduce_and_nccls_share_a_picture(tmp_path, draw):
    rows = [
        row("all", "all", rate, test, path="nvswitch", executor="", series="size", ranks=8)
        | {"bytes": size, "op_ns": size / rate, "algorithm": algorithm * (test == "all_reduce")}
        for test, rate in (("all_reduce", 400), ("nccl_all_reduce", 40))
        for size, algorithm in ((1 << 14, "one_shot"), (1 << 28, "multicast"))
    ]
    rows.append(rows[-1] | {"bytes": 1 << 29, "status": "timeout", "op_ns": ""})
    out = draw(save(tmp_path / "run", rows))
    svg = Svg(out / "collective-all_reduce.svg")
    assert svg.texts.count("nccl_all_reduce, NVLink via NVSwitch, 8 GPUs") == 2
    assert "one_shot at 16 KiB; multicast at 256 MiB" in svg.text
    assert "nccl_all_reduce timeout at 512 MiB" in svg.text
    assert not (out / "size-all_reduce.svg").exists()


def cluster(tmp_path, nodes, rows, **tables):
    hosts = [{"host": f"n{i}", "driver": "580"} for i in range(nodes)]
    return save(tmp_path / "run", rows, hosts=hosts, **tables)


def test_a_slow_port_shows_at_its_node_and_not_at_its_partners(tmp_path, draw):
    rows = [
        row(gpu, gpu, 12 if gpu == "gpu1" and 2 in (a, b) else 48, "net_send", path="network")
        | {"src_host": f"n{a}", "dst_host": f"n{b}"}
        for gpu in ("gpu0", "gpu1")
        for a in range(5)
        for b in ((a + 1) % 5, (a - 1) % 5)
    ]
    ports = [
        {"host": f"n{n}", "port": f"mlx5_{p}", "state_after": "active", "gbs_after": 50}
        for n in range(5)
        for p in range(2)
    ]
    ports[8]["state_after"] = "down"
    finding = {"severity": "fail", "kind": "slow-port", "subject": "n2:mlx5_1"}
    out = draw(cluster(tmp_path, 5, rows, ports=ports, findings=[finding]))
    svg = Svg(out / "net_send.svg")
    assert [svg.cell(f"n{n}", "gpu1") for n in range(5)] == ["48.0", "48.0", "12.0", "48.0", "48.0"]
    svg = Svg(out / "ports.svg")
    assert (svg.cell("n4", "mlx5_0"), svg.cell("n4", "mlx5_1")) == ("down", "50.0")
    assert svg.count(f"stroke: {colours.NAMED['fail']}") == 2  # the cell and the legend
    assert Page(out / "report.html").attributes("tr", "class").count("named fail") == 2


def test_a_job_too_large_for_pairs_is_drawn_by_nodes_with_the_bad_one_kept(tmp_path, draw):
    rows = [
        row(a, b, 37 if (n, a) == (69, "gpu0") else 370)
        | {"src_host": f"n{n}", "dst_host": f"n{n}"}
        for n in range(70)
        for a, b in (("gpu0", "gpu1"), ("gpu1", "gpu0"))
    ]
    finding = {"severity": "fail", "kind": "slow-link", "subject": "n69:gpu0->n69:gpu1"}
    out = draw(cluster(tmp_path, 70, rows, findings=[finding]))
    svg = Svg(out / "write.svg")
    assert (svg.cell("n69", "gpu0"), svg.cell("n0", "gpu0")) == ("37.0", "370")
    assert "64 of 70 nodes" in svg.text
    assert "this is n69" in Svg(out / "topology.svg").text


def test_the_trend_marks_the_step_and_the_label_that_p2pbench_gives(simulate, draw, tmp_path):
    for night in range(1, 11):
        options = ("--devices", "0,1,2", "--tests", "write", *["--label=new BIOS"] * (night == 7))
        faults = "slow-link:1-2:0.95" * (night >= 7)
        run = simulate("hgx-h100", *options, faults=faults, seed=night)
        run.folder.rename(tmp_path / f"night{night:02}")
    out = draw("--trend", tmp_path) / "trend"
    svg, page = Svg(out / "trend.svg"), Page(out / "report.html")
    assert "write gpu1->gpu2 (" in svg.text and "SIMULATED" in svg.text
    assert svg.places("new BIOS")[0][0] == pytest.approx(svg.places("7")[0][0], abs=5)
    (ring,) = (e for e in svg.root.iter() if e.get("x") and "fill: #ffffff" in e.get("style", ""))
    assert float(ring.get("x")) == pytest.approx(svg.places("7")[0][0], abs=1)
    assert "verdict fail" in page.attributes("p", "class") and "step, loss gpu1->gpu2" in page.text


def test_the_contrast_page_has_the_numbers_of_p2pbench(simulate, draw):
    options = ("--devices", "0,1", "--tests", "copy_push,all_reduce")
    runs = [simulate(m, *options, f"--label={m}").folder for m in ("pcie-dual-socket", "hgx-h100")]
    workload = "hidden=4096,layers=32,batch=8"
    svg = Svg(draw("--workload", workload, *runs) / "contrast" / "contrast.svg")
    said = json.loads(execute("contrast", "--format=json", f"--workload={workload}", *runs).stdout)
    for line in said["lines"]:
        if line["value"] and not line["section"].startswith("All-reduce"):
            assert f"{line['name']}: {words.number(line['value'])}" in svg.text
    assert workload in svg.text and "One all-reduce" in svg.text and "SIMULATED" in svg.text


def test_the_latest_fleet_says_what_was_fixed_and_shows_the_bad_port(simulate, draw, tmp_path):
    history = [("a", "slow-link:0-1:0.5"), ("b", "nic-down:0:3"), ("c", ""), ("a", "")]
    for number, (host, faults) in enumerate(history):
        env = {"P2PSIM_HOST": host}
        simulate("ib-cluster", "--tests=write", faults=faults, env=env).folder.rename(
            tmp_path / f"run{number}"
        )
    out = draw("--latest", tmp_path)
    assert {"2 pass", "1 fail", "Fixed: a00", "port-down"} <= set(Svg(out / "fleet.svg").texts)
    assert Svg(out / "ports.svg").cell("b00", "mlx5_3") == "down"
