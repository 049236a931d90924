"""Whole runs on every simulated machine, against what the machine files state."""

import math
import re
import signal

import pytest
from conftest import MACHINES, QUIET, ROOT, SHARED

ONE_WAY = {"copy_push": "push", "copy_pull": "pull", "write": "write", "read": "read"}
TWO_WAY = {
    "copy_bidir": "copy_both",
    "write_bidir": "kernel_both",
    "read_bidir": "kernel_both",
    "duplex": "kernel_both",
}
PCIE_ROUTES = {"PIX": "same_switch", "NODE": "same_socket", "SYS": "cross_socket"}


def read_machine(name):
    text = re.sub("#.*", "", (ROOT / "sim/machines" / f"{name}.txt").read_text())
    return dict(re.findall(r"(\w+) *= *(.*)", text))


def stated_figure(machine, links, row):
    """What the file says of a row; None if it says nothing."""
    route, share = row["path"], 1
    if "numa" in row["src"] + row["dst"]:
        route = "host"
    elif route in ("nvlink", "nvswitch"):
        route, share = (
            "nvlink",
            int(links[row["src"], row["dst"]]["nvlinks"]) / int(machine["nvlinks"]),
        )
    elif route == "pcie":
        route = PCIE_ROUTES[links[row["src"], row["dst"]]["distance"]]
    rates = {
        key: float(value) for key, value in re.findall(r"(\w+) ([\d.]+)", machine.get(route, ""))
    }

    test = "copy_push" if row["test"] == "copy_staged" else row["test"]
    if ONE_WAY.get(test) in rates:
        return rates[ONE_WAY[test]] * share
    if TWO_WAY.get(test) in rates:
        reads_alone = (
            2 * rates.get("read", math.inf) if test in ("read_bidir", "duplex") else math.inf
        )
        return min(rates[TWO_WAY[test]], reads_alone) * share
    if test == "read_latency" and route != "local":
        return rates.get("latency")
    return rates.get({"atomic_rate": "atomics", "copy_latency": "copy_latency"}.get(test))


def measured_figure(values, row):
    """A file states only the sum of a two-way test."""
    if row["test"] not in TWO_WAY:
        return float(row["value"])
    return float(row["value"]) + values[row["test"], row["dst"], row["src"]]


def assert_complete(run):
    assert run.code == 0, run.process.stderr
    assert "p2psim:" not in run.process.stderr
    assert {row["status"] for row in run.rows()} <= {"ok", "skipped"}
    assert {row["source"] for row in run.rows()} == {"simulated"}


@pytest.mark.parametrize("name", MACHINES)
def test_rates_are_those_of_the_machine_file(simulate, name):
    run = simulate(name, env=QUIET)
    assert_complete(run)
    machine = read_machine(name)
    links = {(link["src"], link["dst"]): link for link in run.table("links")}
    rows = run.rows(status="ok")
    values = {(row["test"], row["src"], row["dst"]): float(row["value"]) for row in rows}
    figures = [
        (row["test"], row["src"], row["dst"], measured_figure(values, row), stated)
        for row in rows
        if "all" not in (row["src"], row["dst"]) and (stated := stated_figure(machine, links, row))
    ]
    assert len(figures) >= 8 * int(machine["gpus"])
    assert [figure for figure in figures if abs(figure[3] / figure[4] - 1) > 0.01] == []


@pytest.mark.parametrize("name", MACHINES)
def test_no_rule_is_broken_under_the_other_readings(simulate, name):
    assert_complete(simulate(name, env={"P2PSIM_READINGS": "all"}))


def test_one_seed_gives_one_result(simulate):
    first, again, other = (simulate("dgx1-v100", seed=seed) for seed in (7, 7, 8))
    assert first.table("samples") == again.table("samples") != other.table("samples")
    assert first.facts["measure_seconds"] == again.facts["measure_seconds"]


def test_the_manual_lists_every_machine_and_fault():
    manual = (ROOT / "docs/simulated-machines.md").read_text()
    faults = re.findall(r'\] = \{"([\w-]+)"', (ROOT / "sim/model/faults.c").read_text())
    assert len(faults) > 50
    assert [name for name in MACHINES + faults if not re.search(f"`{name}[`:]", manual)] == []


def test_the_manuals_machine_file_works(simulate, tmp_path):
    manual = (ROOT / "docs/simulated-machines.md").read_text()
    path = tmp_path / "mine.txt"
    path.write_text(re.search(r"```ini\n(.*?)```", manual, re.DOTALL)[1])
    run = simulate(path, "--profile", "quick", env=QUIET)
    assert_complete(run)
    (row,) = run.rows(test="copy_push", src="gpu0", dst="gpu1")
    assert float(row["value"]) == pytest.approx(275, rel=0.01)


@pytest.mark.parametrize(
    "path", sorted((SHARED / "topologies").glob("*.xml")), ids=lambda p: p.stem
)
def test_a_topology_file_places_the_gpus(simulate, path):
    run = simulate("hgx-a100", "--tests", "write", env={"P2PSIM_TOPOLOGY": str(path)})
    assert "p2psim:" not in run.process.stderr
    assert run.rows(status="ok")
    assert all(f'pci_busid="{gpu["pci"]}"' in path.read_text() for gpu in run.table("devices"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("P2PSIM_MACHINE", "no-such-machine"),
        ("P2PSIM_FAULTS", "slow-gpu:8:0.5"),
        ("P2PSIM_SEED", "1.5"),
        ("P2PSIM_NOISE", "loud"),
        ("P2PSIM_CPUS", "9999999999"),
        ("P2PSIM_CPUS", "900"),
        ("P2PSIM_ROOT", "2"),
        ("P2PSIM_TOPOLOGY", "/dev/null"),
        ("P2PSIM_READINGS", "some"),
        ("P2PSIM_SIGNAL", "INT"),
        ("P2PSIM_PACE", "-1"),
    ],
)
def test_a_bad_setting_gets_one_line(simulate, name, value):
    run = simulate("hgx-a100", env={name: value})
    assert run.code == 2
    assert re.fullmatch(f"p2psim: {name}: .*\n", run.process.stderr)


def test_a_signal_comes_at_its_virtual_time(simulate):
    assert simulate("gh200", env={"P2PSIM_SIGNAL": "KILL@0.1s"}).code == -signal.SIGKILL
    assert simulate("gh200", env={"P2PSIM_SIGNAL": "KILL@1h"}).code == 0


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_a_hiccup_does_not_fail_an_interrupted_run(simulate, seed):
    assert simulate("hgx-h100", seed=seed, env={"P2PSIM_SIGNAL": "INT@2s"}).code == 3
