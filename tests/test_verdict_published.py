"""The verdict on the published figures that its thresholds rest on.

data/published.csv has the range of each matrix in GB/s, one way, and where it was published.
Which machines are faulty is model-labelled from those reports.
"""

import pytest
from conftest import ROOT, read_csv
from verdict_support import FAULT, PASS, check, figure, pairs, write_run

TABLE = read_csv(ROOT / "tests/data/published.csv")
FAULTY = {
    "one-slow-host-link": ("slow-host-link", "gpu0"),
    "p2p-below-staged": ("slow-node", "node"),
    "iommu": ("slow-link", "gpu1->gpu0"),
}
HEALTHY = sorted({line["machine"] for line in TABLE} - set(FAULTY))
WARNINGS = {"aws-p5": [("slow-host-link", "node")]}
ON_NVLINK = ["dgx2", "hgx-a100", "hgx-h800", "hgx-h100", "hgx-h200", "h100-nvl", "gb200", "gb300"]


def ends_of(line):
    gpus, between = range(int(line["gpus"])), line["between"]
    named = {
        "peers": pairs(len(gpus)),
        "from-host": [("numa0", gpu) for gpu in gpus],
        "to-host": [(gpu, "numa0") for gpu in gpus],
        "fan-in": [("all", gpu) for gpu in gpus],
    }
    listed = [tuple(map(int, pair.split("-"))) for pair in between.split() if pair[0].isdigit()]
    return named.get(between) or listed + [pair[::-1] for pair in listed]


def judge(folder, lines, share=1):
    """The first cell of each matrix gets the lowest figure and the others the highest, which is
    the hardest case for a rule that looks for outliers."""
    figures = [
        figure(line["test"], *ends, share * float(line["highest" if cell else "lowest"]))
        for line in lines
        for cell, ends in enumerate(ends_of(line))
    ]
    gpus = [{"name": lines[0]["gpu"]}] * int(lines[0]["gpus"])
    return check(write_run(folder / "run", gpus, figures, import_tool=lines[0]["tool"]))


def lines_of(machine):
    return [line for line in TABLE if line["machine"] == machine]


@pytest.mark.parametrize("machine", HEALTHY)
def test_healthy_machines_pass(tmp_path, machine):
    verdict = judge(tmp_path, lines_of(machine))
    speed_alarms = [alarm for alarm in verdict.alarms if alarm[0] != "nvlink-down"]
    assert (verdict.code, speed_alarms) == (PASS, WARNINGS.get(machine, []))


@pytest.mark.parametrize("machine", FAULTY)
def test_faulty_machines_fail(tmp_path, machine):
    assert judge(tmp_path, lines_of(machine)).faults == [FAULTY[machine]]


@pytest.mark.parametrize(
    "line",
    [line for line in TABLE if line["machine"] in ON_NVLINK and line["between"] == "peers"],
    ids=lambda line: f"{line['machine']}-{line['test']}",
)
def test_each_nvlink_matrix_fails_by_itself_at_half_speed(tmp_path, line):
    assert judge(tmp_path, [line], share=0.5).code == FAULT
