"""Small made-up run folders for the tests of plots/, and readers for what it draws."""

import math
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

from conftest import BUILD, ROOT, write_csv
from p2pplot import cli, tables

PLOT = ROOT / "plots" / "plot.py"
SVG = "{http://www.w3.org/2000/svg}"


def row(src, dst, value, test="write", **more):
    path = "local" if src == dst else "pcie" if "numa" in src + dst else "nvlink"
    unit = "ns" if "latency" in test else "GB/s"
    known = {"executor": src, "path": path, "unit": unit, "status": "ok"}
    return {"test": test, "src": src, "dst": dst, "value": value, **known, **more}


def pairs(count, value, **more):
    gpus = [f"gpu{i}" for i in range(count)]
    return [row(a, b, value, **more) for a in gpus for b in gpus if a != b]


def save(folder, rows, facts=None, **files):
    """Writes a run; `files` adds files or replaces the usual ones."""
    facts = {"format": 1, "source": "hardware", "host": "n1", "verdict": "pass", **(facts or {})}
    ends = {(r.get(f"{end}_host", ""), r[end]) for r in rows for end in ("src", "dst")}
    usual = {
        "run": [{"key": key, "value": value} for key, value in facts.items()],
        "results": [{**r, "source": facts["source"]} for r in rows],
        "devices": [
            {"gpu": gpu, "host": host, "state": "used", "name": "Test GPU"}
            for host, gpu in sorted(ends)
            if gpu.startswith("gpu")
        ],
    }
    folder.mkdir(parents=True)
    for name, lines in {**usual, **files}.items():
        if lines:
            write_csv(folder / f"{name}.csv", lines)
    return folder


def draw_with(monkeypatch):
    """The body of the fixture `draw`. It runs the command in this process, which loads matplotlib
    once, and returns the folder that it wrote."""
    monkeypatch.setattr(tables, "find_program", lambda: str(BUILD / "p2pbench-sim"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["plot.py", *map(str, arguments)])
        assert cli.main() == 0
        return arguments[-1] / "plots"

    return run


def plot(*args, program=PLOT, **kwargs):
    command = [sys.executable, program, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **kwargs)


def _place(text):
    if text.get("x"):
        return float(text.get("x")), float(text.get("y"))
    return tuple(map(float, re.match(r"translate\((\S+) (\S+)\)", text.get("transform")).groups()))


class Svg:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.texts = [element.text for element in self.root.iter(f"{SVG}text")]
        self.text = " ".join(self.texts)

    def places(self, text):
        found = (e for e in self.root.iter(f"{SVG}text") if e.text == text)
        return [_place(element) for element in found]

    def cell(self, line, column):
        """The text level with the leftmost label `line`, and under the topmost label `column`."""
        y = min(self.places(line))[1]
        x = min(self.places(column), key=lambda place: place[1])[0]
        for e in self.root.iter(f"{SVG}text"):
            if math.dist(_place(e), (x, y)) < 3:
                return e.text
        return None

    def count(self, style):
        """The shapes with this in their style, as "stroke: #ff0033"."""
        return sum(
            style in (element.get("style") or "")
            for element in self.root.iter()
            if element.tag in (f"{SVG}path", f"{SVG}use") and not element.get("id")
        )


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.tags and self.tags[-1][0] != "style":
            self.text += f"{data.strip()} " if data.strip() else ""

    def attributes(self, tag, name):
        return [attrs.get(name) for found, attrs in self.tags if found == tag]
