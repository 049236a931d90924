"""Writes small run folders by hand, and reads what `check` says of them."""

import json
from dataclasses import dataclass

from conftest import execute, read_csv, write_csv

PASS, FAULT, USAGE, INCOMPLETE, CORRUPT = 0, 1, 2, 3, 4


def edit_csv(path, change):
    """`change` may alter each row in place."""
    rows = read_csv(path)
    for row in rows:
        change(row)
    write_csv(path, rows)


def figure(test, src, dst, value, **more):
    """An end is a GPU's index, or a name such as numa0."""
    src, dst = (f"gpu{end}" if isinstance(end, int) else end for end in (src, dst))
    unit = "ns" if "latency" in test else "GB/s"
    row = {"test": test, "src": src, "dst": dst, "path": "unknown", "unit": unit}
    return {**row, "value": value, "status": "ok", **more}


def pairs(count):
    return [(a, b) for a in range(count) for b in range(count) if a != b]


def write_run(folder, gpus, figures, links=None, host="node", driver="", **facts):
    """`gpus` holds the columns of devices.csv for each, and `links` those of links.csv by pair."""
    folder.mkdir(parents=True)
    facts = {"format": 1, "source": "imported", "verdict": "pass", "complete": "yes", **facts}
    write_csv(folder / "run.csv", [{"key": key, "value": value} for key, value in facts.items()])
    write_csv(folder / "hosts.csv", [{"host": host, "driver": driver}])
    devices = [{"gpu": f"gpu{i}", "state": "used", **gpu} for i, gpu in enumerate(gpus)]
    write_csv(folder / "devices.csv", devices)
    write_csv(folder / "results.csv", [{**row, "source": facts["source"]} for row in figures])
    if links:
        lines = [
            {"src": f"gpu{a}", "dst": f"gpu{b}", "path": "unknown", **link}
            for (a, b), link in links.items()
        ]
        write_csv(folder / "links.csv", lines)
    return folder


@dataclass
class Verdict:
    code: int
    summary: str
    findings: list
    document: dict

    def named(self, *severities):
        return [(f["kind"], f["subject"]) for f in self.findings if f["severity"] in severities]

    @property
    def faults(self):
        return self.named("fail")

    @property
    def alarms(self):
        return self.named("fail", "warn")

    @property
    def doubts(self):
        """The alarms, without the one that every import of an unknown GPU gets."""
        return [alarm for alarm in self.alarms if alarm[0] != "no-reference"]


def check(*args):
    process = execute("check", "--format", "json", *args)
    assert process.stdout, process.stderr
    document = json.loads(process.stdout)
    return Verdict(process.returncode, document["summary"], document["findings"], document)
