"""Sections of horizontal bars, each with a scale of its own and its value written out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from matplotlib.axes import Axes

from . import colours
from .chart import MARGIN, Chart, shorten, size_of, text_width

_PITCH = 12
_GAP = 3  # more, above a bar that has a name


class Bar(NamedTuple):
    name: str  # empty if it belongs with the bar above
    text: str
    colour: str
    value: float | None
    spread: tuple[float, float] | None = None
    expected: float | None = None

    @property
    def reach(self) -> list[float]:
        return [x for x in (self.value, self.expected, *(self.spread or ())) if x is not None]


def draw(chart: Chart, sections: dict[str, list[Bar]], ratios: bool = False) -> None:
    """Bars start at zero. Ratios grow both ways from 1, on a logarithmic scale."""
    every = [bar for bars in sections.values() for bar in bars]
    names = min(max(text_width(bar.name) for bar in every), chart.inner * 0.42)
    texts = min(max(text_width(bar.text) for bar in every), chart.inner * 0.4)
    for heading, bars in sections.items():
        if ratios:
            bars = [b._replace(value=math.log(b.value)) if b.value else b for b in bars]
        chart.heading(heading)
        ys = list(accumulate(_PITCH + _GAP * bool(bar.name) for bar in bars))
        top, bottom = ys[0] - 8, ys[-1] + 8
        axes = chart.axes(MARGIN + names + 8, chart.inner - names - texts - 16, bottom - top)
        least = math.log(1.2) if ratios else 0  # a fifth each way, so that noise stays small
        reach = [-least, least, *(x for bar in bars for x in bar.reach)]
        axes.set(xlim=(min(reach), max(reach) or 1), ylim=(bottom, top))
        axes.set_axis_off()
        _draw_bars(axes, bars, ys)
        for bar, y in zip(bars, ys):
            name = shorten(bar.name, names)
            chart.text(MARGIN + names + 2, chart.y + y - top, name, ha="right")
        chart.y += bottom - top + 3


def _draw_bars(axes: Axes, bars: Sequence[Bar], ys: Sequence[int]) -> None:
    axes.barh(ys, [bar.value or 0 for bar in bars], 10, color=[bar.colour for bar in bars])
    axes.axvline(0, color=colours.MUTED, linewidth=0.7, clip_on=False)
    pad = 5 * (axes.get_xlim()[1] - axes.get_xlim()[0]) / size_of(axes)[0]
    for bar, y in zip(bars, ys):
        for colour, width in ((colours.WHITE, 2.6), (colours.INK, 1)) if bar.spread else ():
            axes.plot(
                bar.spread or (), (y, y), "|-", c=colour, lw=width, mew=width, ms=5, clip_on=False
            )
        if bar.expected:
            axes.plot(bar.expected, y, "|", color=colours.ORANGE, ms=13, mew=2, clip_on=False)
        ink = bar.colour if bar.value is None else colours.INK
        axes.text(max([0, *bar.reach]) + pad, y, bar.text, color=ink, va="center_baseline")
