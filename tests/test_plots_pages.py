"""The pictures of collectives and of the network, and the pages of trend and contrast."""

import pytest
from p2pplot import colours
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
