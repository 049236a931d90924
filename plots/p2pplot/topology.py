"""The machine as a ring of GPUs: peer links inside, host links outside, each coloured by the
lowest share of its expected bandwidth that any test of it reached. What a finding names is red or
amber."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from itertools import groupby
from statistics import median
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle

from . import colours, machine, words
from .chart import PAGE_WIDTH, Chart, Picture, shorten
from .run import Endpoint, Row, Run, Trace, group_by

_DIRECT = {"nvlink": 3.0, "pcie": 1.1, "unknown": 1.1}  # line widths
_BEHIND = 0.93  # of the middle pair across a switch
_MOST_DASHED = 28
_MOST_NAMED = 6
_CENTRED: dict[str, Any] = {
    "ha": "center",
    "va": "center_baseline",
    "rotation_mode": "anchor",
    "zorder": 5,
}
_SPOKE = 66  # from the ring of GPUs to that of the NUMA nodes
_LEVEL_ROOM = 38  # for the switch, and for the upright name of a node
_STEP = 40  # along the ring, from one GPU to the next


class Link(NamedTuple):
    """Both directions between two endpoints, by the worst row of either."""

    path: str
    share: float | None = None  # 0 if a transfer went wrong
    note: str = ""

    @property
    def colour(self) -> str:
        if self.share is None:
            return colours.UNKNOWN
        return colours.SHARE_OF_EXPECTED.colour(self.share)


def _link(path: str, rows: Sequence[Row]) -> Link:
    for row in rows:
        if row.went_wrong:
            return Link(path, 0, f"{row.route} {row.status} in {row.test}")
    shares = [
        (row.value / row.expected, row)
        for row in rows
        if row.unit == "GB/s" and row.path == path and row.value is not None and row.expected
    ]
    if not shares:
        return Link(path)
    share, row = min(shares, key=lambda pair: pair[0])
    return Link(path, share, f"{row.route} {words.percent(share)} in {row.test}")


def _path(rows: Sequence[Row]) -> str:
    return next((row.path for row in rows if row.path != "staged"), "staged")


def gpus_of(run: Run) -> list[Endpoint]:
    lost = (gpu for gpu, device in run.devices.items() if device["state"] == "lost")
    return run.in_order(
        gpu for gpu in {*run.gpus, *lost, *run.named_gpus} if gpu.host in run.drawn_hosts
    )


def _at(angle: float, radius: float) -> tuple[float, float]:
    """Clockwise from the top."""
    return radius * math.sin(angle), radius * math.cos(angle)


def _draw_lines(axes: Axes, lines: Sequence[tuple[Trace, str, float]]) -> None:
    """Each is its points, its colour and its width."""
    if lines:
        points, inks, widths = zip(*lines)
        axes.add_collection(LineCollection(points, colors=inks, linewidths=widths, zorder=1))


class Ring:
    """Coordinates are points from the centre."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.gpus = gpus_of(run)
        self.radius = max(len(self.gpus) * _STEP / math.tau, 100 if len(self.gpus) > 1 else 0)
        self.reach = self.radius + _SPOKE + 28
        self.width = max(PAGE_WIDTH, 2 * self.reach + 20)
        self.step = math.tau / len(self.gpus)
        self.angles = {gpu: (i + 0.5) * self.step for i, gpu in enumerate(self.gpus)}
        peer_rows = (row for row in run.plain_rows if row.scope == "peer")
        rows = group_by(peer_rows, lambda row: frozenset((row.src, row.dst)))
        self.peers = {
            (a, b): _link(run.paths.get((a, b)) or _path(same), same)
            for i, a in enumerate(self.gpus)
            for b in self.gpus[i + 1 :]
            if (same := rows.get(frozenset((a, b)), []))
            or run.paths.get((a, b), "unknown") != "unknown"
        }
        host_rows = (row for row in run.plain_rows if row.scope == "host")
        by_gpu = group_by(host_rows, lambda row: row.src if row.src.kind == "gpu" else row.dst)
        self.hosts = {gpu: _link(_path(same), same) for gpu, same in by_gpu.items()}

    def extent(self) -> tuple[float, float]:
        """Above and below the centre. Two GPUs stand level; a node that they share arcs below."""
        if len(self.gpus) > 2:
            return self.reach, self.reach
        shared = len({self._node(gpu) for gpu in self.gpus}) == 1
        bowed = any(len(gpus) == 2 for gpus in self.run.named) or bool(self.behind())
        room = max(self.radius * 0.9 * bowed, _LEVEL_ROOM)
        return room, self.reach if shared else room + 0.5 * _LEVEL_ROOM

    def place(self, gpu: Endpoint, outwards: float = 0) -> tuple[float, float]:
        return _at(self.angles[gpu], self.radius + outwards)

    def draw_switch(self, axes: Axes) -> None:
        """A spoke has the middle share of its GPU's pairs: one slow pair is not the spoke's."""
        ends = [
            (gpu, link)
            for pair, link in self.peers.items()
            if link.path == "nvswitch"
            for gpu in pair
        ]
        by_gpu = group_by(ends, lambda end: end[0])
        reach = {gpu: {gpu} for gpu in by_gpu}
        for pair, link in self.peers.items():
            for gpu in pair if link.path == "nvswitch" else ():
                reach[gpu].update(pair)
        fabrics = group_by(by_gpu, lambda gpu: min(reach[gpu]))  # GPUs that a switch joins
        for gpus in fabrics.values():
            middle = (self.angles[gpus[0]] + self.angles[gpus[-1]]) / 2
            hub = _at(middle, 0 if len(fabrics) == 1 else 0.5 * self.radius)
            spokes = []
            for gpu in gpus:
                shares = [link.share for _, link in by_gpu[gpu] if link.share is not None]
                colour = Link("nvswitch", median(shares) if shares else None).colour
                spokes.append(([self.place(gpu), hub], colour, 3.0 if len(gpus) <= 16 else 1))
            _draw_lines(axes, spokes)
            axes.add_artist(Circle(hub, 27, color=colours.INK, zorder=2))
            axes.text(*hub, "NVSwitch", color=colours.WHITE, weight="bold", **_CENTRED)

    def draw_peers(self, axes: Axes) -> None:
        thinning = 1 if len(self.gpus) <= 8 else 0.6
        direct = [
            ([self.place(a), self.place(b)], link.colour, _DIRECT[link.path] * thinning)
            for (a, b), link in self.peers.items()
            if link.path in _DIRECT
        ]
        _draw_lines(axes, sorted(direct, key=lambda line: line[2]))

    def _bow(self, axes: Axes, src: Endpoint, dst: Endpoint, **style: Any) -> None:  # noqa: ANN401
        """A line that keeps clear of the switch, the other GPUs and the opposite direction."""
        turn = math.remainder(self.angles[dst] - self.angles[src], math.tau)
        chord, middle = 2 * self.radius * math.sin(turn / 2), self.radius * math.cos(turn / 2)
        passes_at = middle - 14 if middle > 0.75 * self.radius else 0.6 * self.radius
        shape = f"arc3,rad={2 * (middle - passes_at + 12 * (src > dst)) / chord}"
        line = FancyArrowPatch(self.place(src), self.place(dst), connectionstyle=shape, **style)
        line.shrinkA = line.shrinkB = 18
        axes.add_artist(line)

    def draw_odd_pairs(self, axes: Axes) -> None:
        """An arrow for each link that a finding names. A spoke cannot show any other pair that is
        well behind the rest, so it gets a dashed line."""
        for gpus, severity in self.run.named.items():
            if len(set(gpus)) == 2 and all(gpu in self.angles for gpu in gpus):
                style = {"arrowstyle": "-|>", "mutation_scale": 16, "linewidth": 3.5, "zorder": 3}
                self._bow(axes, gpus[0], gpus[1], color=colours.NAMED[severity], **style)
        for (a, b), link in self.behind():
            self._bow(axes, a, b, color=link.colour, arrowstyle="-", linestyle="--", linewidth=2.2)

    def behind(self) -> list[tuple[tuple[Endpoint, Endpoint], Link]]:
        shares = {
            pair: link.share
            for pair, link in self.peers.items()
            if link.path == "nvswitch" and link.share is not None
        }
        usual = median(shares.values()) if shares else 0
        named = set(map(frozenset, self.run.named))
        odd = (
            p
            for p in shares
            if shares[p] <= _BEHIND * usual and not named & set(map(frozenset, (p, p[:1], p[1:])))
        )
        return [
            (pair, self.peers[pair]) for pair in sorted(odd, key=shares.__getitem__)[:_MOST_DASHED]
        ]

    def draw_hosts(self, axes: Axes) -> None:
        lines = []
        for gpu in self.gpus:
            colour = self.hosts.get(gpu, Link("unknown")).colour
            lines.append(([self.place(gpu), self.place(gpu, _SPOKE)], colour, 2.0))
            if name := self.run.host_link(gpu):
                paper = {"color": colours.WHITE, "pad": 1}
                axes.text(*self.place(gpu, _SPOKE * 0.64), name, size=7, bbox=paper, **_CENTRED)
        _draw_lines(axes, lines)
        for name, neighbours in groupby(self.gpus, self._node):
            self._draw_node(axes, name, [self.angles[gpu] for gpu in neighbours])

    def _node(self, gpu: Endpoint) -> str:
        number = self.run.whole(gpu, "numa_node")
        return f"{gpu.host} {f'numa{number}' if number else 'host'}".strip()

    def _draw_node(self, axes: Axes, name: str, angles: Sequence[float]) -> None:
        radius = self.radius + _SPOKE
        start, end = angles[0] - 14 / radius, angles[-1] + 14 / radius
        arc = [_at(start + (end - start) * i / 120, radius) for i in range(121)]
        _draw_lines(axes, [(arc, colours.MUTED, 5)])
        middle = (start + end) / 2
        upright = (90 - math.degrees(middle)) % 180 - 90
        name = shorten(name, max((end - start + self.step) * radius - 6, 40), 9, bold=True)
        axes.text(
            *_at(middle, radius + 12), name, size=9, weight="bold", rotation=upright, **_CENTRED
        )

    def draw_gpus(self, axes: Axes) -> None:
        for gpu in self.gpus:
            lost = self.run.about(gpu, "state") == "lost"
            fill = colours.NAMED.get("fail" if lost else self.run.named.get((gpu,), ""), "#ffffff")
            axes.add_artist(Circle(self.place(gpu), 17, fc=fill, ec=colours.INK, lw=1.2, zorder=4))
            (x, y), ink = self.place(gpu), colours.ink_on(fill)
            axes.text(x, y + 4 * lost, gpu.name, color=ink, weight="bold", **_CENTRED)
            if gpu in self.run.named_gpus and (trouble := machine.link_trouble(self.run, gpu)):
                label = shorten(trouble, 110, 7.5)
                paper = {"facecolor": colours.WHITE, "edgecolor": colours.ALARM, "pad": 1.5}
                axes.text(x, y - 25, label, size=7.5, color=colours.ALARM, bbox=paper, **_CENTRED)
            if lost:
                axes.text(x, y - 6, "lost", color=ink, size=8, **_CENTRED)


def _explain(chart: Chart, ring: Ring) -> None:
    scale, links = colours.SHARE_OF_EXPECTED, [*ring.peers.values(), *ring.hosts.values()]
    ends = f"≤{words.percent(scale.worst)}", words.percent(scale.best)
    chart.colour_bar(scale, *ends, "of expected, in the link's worst test")
    if len(ring.hosts) < len(ring.gpus) or any(link.share is None for link in links):
        chart.legend([(colours.UNKNOWN, "not measured, or no expected figure")])
    paths = {link.path for link in ring.peers.values()}
    notes = {
        "nvlink": "Thick lines are NVLink.",
        "pcie": "Thin lines are PCIe.",
        "unknown": "The kind of some links is unknown; they are thin.",
        "staged": "Pairs with no solid line can only copy through the host.",
    }
    chart.note(" ".join(note for path, note in notes.items() if path in paths))
    chart.note("A dashed line is a pair that falls behind the others." if ring.behind() else "")
    if measured := [link for link in links if link.note]:
        chart.note(f"Lowest: {min(measured, key=lambda link: link.share or 0).note}.", colours.INK)
    named = [f for f in ring.run.findings if f["severity"] != "info"]
    for finding in named[:_MOST_NAMED]:
        meaning = f"{finding['subject']}: {finding['kind']}. {finding.text('evidence')}"
        chart.legend([(colours.NAMED[finding["severity"]], textwrap.shorten(meaning, 260))])
    for gpu in list(ring.run.named_gpus)[:_MOST_NAMED]:
        labels = {"serial": "serial", "module_id": "module", "pci": "PCI"}
        known = [f"{name} {text}" for c, name in labels.items() if (text := ring.run.about(gpu, c))]
        if trouble := machine.link_trouble(ring.run, gpu):
            known.append(trouble)
        chart.note(f"{gpu.label}: {', '.join(known)}" if known else "", colours.INK)
    if len(named) > _MOST_NAMED:
        chart.note(f"The report has {len(named) - _MOST_NAMED} more findings.")


def draw(run: Run) -> Picture:
    ring = Ring(run)
    some = f" Of its hosts, this is {words.some(run.drawn_hosts)}." * (
        len(run.drawn_hosts) < len(run.hosts) > 1
    )
    chart = Chart("Topology", run.caption + some, run.mark, ring.width)
    above, below = ring.extent()
    axes = chart.axes(0, ring.width, above + below)
    axes.set(xlim=(-ring.width / 2, ring.width / 2), ylim=(-below, above))
    axes.set_axis_off()
    if severity := run.named_places.get("node"):
        frame = Rectangle((0.015, 0), 0.97, 1, fill=False, linewidth=3, clip_on=False)
        axes.add_artist(frame).set(edgecolor=colours.NAMED[severity], transform=axes.transAxes)
    ring.draw_switch(axes)
    ring.draw_peers(axes)
    ring.draw_hosts(axes)
    ring.draw_odd_pairs(axes)
    ring.draw_gpus(axes)
    chart.y += above + below + 4
    _explain(chart, ring)
    return chart.finish("topology")
