"""A matrix of coloured cells with a text in each. Cell (row, column) is centred on that y and x."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.path import Path
from matplotlib.textpath import TextPath

from . import colours
from .chart import size_of, text_width
from .run import group_by

Place = tuple[float, float]  # row, column

LARGE = 400  # cells; from there on, drawing a text for each would take seconds


class Cell(NamedTuple):
    text: str
    fill: str
    staged: bool = False
    outline: str = ""  # its colour, if a finding names the link


def _stamp(axes: Axes, shape: Path, places: Sequence[Place], **style: Any) -> None:  # noqa: ANN401
    """Draws a shape, given in points, as a marker: it is rendered once for all its places."""
    rows, columns = zip(*places)
    size = 2 * np.abs(shape.vertices).max()
    style = {"markeredgewidth": 0, "linestyle": "", "clip_on": False, **style}
    axes.plot(columns, rows, marker=shape, markersize=size, scalex=False, scaley=False, **style)


def _polygon(*corners: tuple[float, float]) -> Path:
    return Path([*corners, corners[0]], closed=True)


def _box(width: float, height: float) -> Path:
    x, y = width / 2, height / 2
    return _polygon((-x, -y), (x, -y), (x, y), (-x, y))


@cache
def _lettering(text: str, size: float) -> Path:
    return TextPath((-text_width(text, size) / 2, -0.36 * size), text, size=size)


def _write(axes: Axes, text: str, places: Sequence[Place], size: float, colour: str) -> None:
    """The fast path for text. In the SVG it is shapes, which cannot be searched."""
    _stamp(axes, _lettering(text, size), places, color=colour, snap=False, zorder=3)


def label(axes: Axes, place: Place, text: str, size: float, align: str, severity: str = "") -> None:
    """The name of a row or a column, in the colour of any finding that names it. Plain text takes
    a fifth of the time of a tick."""
    drawn = axes.text(place[1], place[0], text, size=size, ha=align, va="center_baseline")
    if fill := colours.NAMED.get(severity):
        drawn.set(color=colours.ink_on(fill), bbox={"color": fill, "pad": 1.5})


def _mesh(axes: Axes, cells: Mapping[tuple[int, int], Cell], rows: int, columns: int) -> None:
    palette = ListedColormap([colours.EMPTY, *(cell.fill for cell in cells.values())])
    fills = np.zeros((rows, columns))
    for number, place in enumerate(cells, 1):
        fills[place] = number
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    axes.pcolormesh(
        *edges, fills, cmap=palette, vmin=-0.5, vmax=len(cells) + 0.5, edgecolors="w", linewidth=1
    )


def draw(
    axes: Axes, cells: Mapping[tuple[int, int], Cell], rows: int, columns: int, font: float
) -> None:
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), frame_on=False)
    width, height = np.divide(size_of(axes), (columns, rows))
    large = rows * columns >= LARGE
    if large:
        for fill, places in group_by(cells, lambda place: cells[place].fill).items():
            _stamp(axes, _box(width - 1, height - 1), places, color=fill, zorder=1)
    else:
        _mesh(axes, cells, rows, columns)
    texts = group_by(cells, lambda place: (cells[place].text, colours.ink_on(cells[place].fill)))
    for (text, ink), places in texts.items():
        size = font - (1 if len(text) > 4 else 0)
        if large and text:
            _write(axes, text, places, size, ink)
        for row, column in places if text and not large else ():
            axes.text(column, row, text, size=size, color=ink, ha="center", va="center_baseline")
    x, y, side = 1.5 - width / 2, height / 2 - 1.5, height / 3.5
    staged = (place for place, cell in cells.items() if cell.staged)
    for ink, places in group_by(staged, lambda place: colours.ink_on(cells[place].fill)).items():
        _stamp(axes, _polygon((x, y), (x + side, y), (x, y - side)), places, color=ink)
    named = (place for place, cell in cells.items() if cell.outline)
    for colour, places in group_by(named, lambda place: cells[place].outline).items():
        style = {"markerfacecolor": "none", "markeredgewidth": 1.8, "zorder": 4}
        _stamp(axes, _box(width - 2, height - 2), places, color=colour, **style)
