"""Small fleets for the tests of `check`."""

import random

from conftest import execute
from verdict_support import (
    figure,
    pairs,
    write_run,
)

GPU = {"name": "NVIDIA H100 80GB HBM3", "nvlinks_active": 18, "nvlinks_to_switch": 18}


def add_node(fleet, host, slow=lambda row: 1, gpus=8, driver="580.65", gen=5, name=GPU["name"]):
    noise = random.Random(host)
    figures = []
    for test in ("copy_push", "copy_pull"):
        figures += [figure(test, *pair, 395, path="nvswitch") for pair in pairs(gpus)]
    for gpu in range(gpus):
        figures += [figure("copy_push", gpu, "numa0", 55), figure("copy_pull", "numa0", gpu, 55)]
    for row in figures:
        row["value"] *= slow(row) * noise.uniform(0.995, 1)
    link = {"pcie_gen": gen, "pcie_max_gen": gen, "pcie_width": 16, "pcie_max_width": 16}
    devices = [{**GPU, **link, "name": name}] * gpus
    folder = fleet / f"{host}-20270102T030405Z"
    return write_run(folder, devices, figures, host=host, driver=driver, source="hardware")


def alarms(verdict):
    return [(f["severity"], f["kind"], f["host"], f["subject"]) for f in verdict.findings]


def fleet_alarms(verdict):
    return [alarm for alarm in alarms(verdict) if alarm[1].startswith("fleet-")]


def bad_hosts(*args):
    return execute("check", "--bad-hosts", *args).stdout


def simulated_fleet(simulate, machine, faults, *options, **env):
    """A node for each of the faults, named n0, n1, ..."""
    return [
        simulate(
            machine,
            "--profile",
            "quick",
            *options,
            faults=fault,
            seed=n + 1,
            env={"P2PSIM_HOST": f"n{n}", **env},
        ).folder
        for n, fault in enumerate(faults)
    ]


def healthy_fleet(folder):
    for number in range(1, 7):
        add_node(folder, f"node{number:02}")
    return folder
