"""A panel of line plots, with its legend."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from . import colours, words
from .chart import MARGIN, Chart
from .run import Trace

_HEIGHT = 130
_BREAK = (math.nan, math.nan)


@dataclass
class Family:
    """Lines that share a colour and a legend entry."""

    name: str
    lines: list[Trace]
    rings: Trace = field(default_factory=list)  # points to mark, such as knees
    colour: str | None = None  # else the next of the palette
    dashed: bool = False


class Abscissa(NamedTuple):
    title: str
    kind: str = "linear"  # or "index", from 1; or "bytes" or "count", both in powers of two
    names: Sequence[str] = ()  # if given, x is an index into these


SIZE = Abscissa("size of one transfer", "bytes")


def _powers(low: float, high: float, base: int) -> list[float]:
    """The whole powers of `base` from below `low` to above `high`."""
    first = math.floor(math.log(low, base) + 1e-9)
    last = max(math.ceil(math.log(high, base) - 1e-9), first + 1)
    return [base**power for power in range(first, last + 1)]


def _scale_x(axes: Axes, abscissa: Abscissa, low: float, high: float) -> None:
    if abscissa.names:
        axes.set_xticks(range(len(abscissa.names)), abscissa.names)
        axes.set_xlim(0, len(abscissa.names) - 1)
    elif abscissa.kind == "linear":
        axes.set_xlim(0, high or 1)
    elif abscissa.kind == "index":
        axes.set_xlim(1, max(high, 2))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        powers = _powers(low, high, 2)
        ticks = powers[:: math.ceil(len(powers) / 7)]
        axes.set_xscale("log", base=2)
        axes.set_xticks(ticks, map(words.size if abscissa.kind == "bytes" else words.tick, ticks))
        axes.set_xlim(powers[0], powers[-1])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(abscissa.title)
    axes.xaxis.set_label_coords(0.5, -17 / _HEIGHT)


def _scale_y(axes: Axes, low: float, high: float, log: bool, around: float) -> None:
    if log and high > 10 * low > 0:
        axes.set_yscale("log")
        ticks = _powers(low, high, 10)
    else:
        ends = (
            (min(low, around * 0.95), max(high, around * 1.05)) if around else (0, high * 1.02 or 1)
        )
        ticks = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*ends))
    axes.set_yticks(ticks, map(words.tick, ticks))
    axes.set_ylim(ticks[0], ticks[-1])
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_label_coords(0, 0)  # spares the search for a place beside the ticks


def draw(
    chart: Chart,
    heading: str,
    abscissa: Abscissa,
    families: Sequence[Family],
    log: bool = False,
    around: float = 0,
) -> Axes:
    """The vertical axis starts at zero. With `log` it turns logarithmic if the range is wide; with
    `around` it spans the data and 5% each side of that value, so that noise stays small."""
    xs, ys = zip(*(point for family in families for line in family.lines for point in line))
    chart.heading(heading)
    chart.y += 3
    axes = chart.axes(MARGIN + 34, chart.inner - 46, _HEIGHT)
    _scale_x(axes, abscissa, min(xs), max(xs))
    _scale_y(axes, min(ys), max(ys), log, around)
    axes.grid()
    legend = []
    for i, family in enumerate(families):
        colour = family.colour or colours.SERIES[i % len(colours.SERIES)]
        joined = zip(*(point for line in family.lines for point in (*line, _BREAK)))
        width, style = 1.6 if len(family.lines) < 5 else 0.8, "--" if family.dashed else "-"
        axes.plot(*joined, color=colour, lw=width, ls=style, clip_on=False)
        if sparse := [point for line in family.lines if len(line) <= 3 for point in line]:
            axes.plot(*zip(*sparse), "o", color=colour, ms=3, clip_on=False)
        if family.rings:
            axes.plot(*zip(*family.rings), "o", color=colour, mfc="white", mew=1.5, zorder=3)
        legend.append((colour, family.name))
    chart.y += _HEIGHT + 29
    chart.legend(legend)
    chart.y += 3
    return axes
