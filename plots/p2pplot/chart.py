"""A matplotlib figure whose axes, legends and notes are stacked from the top down.

Heights follow from the data, so they are given in points. A layout engine would draw every figure
once more to find them.
"""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import BboxImage
from matplotlib.patches import Patch, Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox, TransformedBbox

from . import colours, words

MARGIN = 14
PAGE_WIDTH = 440  # of most pictures: two fit a desktop's report, and one a phone
FONT = 8.5
_INCH = 72
_DPI = 144
_MAX_PIXELS = 3600  # along the longer side of a PNG

# The user's matplotlibrc has no say: a report looks the same wherever it is drawn.
matplotlib.rcdefaults()
matplotlib.rc("font", size=FONT, family=["DejaVu Sans", "sans-serif"])
matplotlib.rc("text", color=colours.INK, hinting="none", parse_math=False)  # a $ is just a dollar
matplotlib.rc("svg", fonttype="none", hashsalt="p2pbench")  # text that can be searched and copied
matplotlib.rc("axes", edgecolor=colours.MUTED, labelcolor=colours.MUTED, labelsize=8, titley=1)
matplotlib.rc("axes.spines", top=False, right=False, left=False)
matplotlib.rc("xtick", labelsize=8, labelcolor=colours.INK)
matplotlib.rc("ytick", labelsize=8, labelcolor=colours.INK)
matplotlib.rc("xtick.major", size=0, pad=4)
matplotlib.rc("ytick.major", size=0, pad=4)
matplotlib.rc("grid", color=colours.RULE, linewidth=0.5)
matplotlib.rc("legend", frameon=False, borderpad=0, borderaxespad=0, columnspacing=1.5)
matplotlib.rc("legend", handlelength=1, handleheight=1, handletextpad=0.5, labelspacing=0.4)
matplotlib.rc("agg.path", chunksize=20000)
warnings.filterwarnings("ignore", "Glyph .* missing")  # a box in the PNG; the SVG keeps the text


@cache
def text_width(text: str, size: float = FONT, bold: bool = False) -> float:
    font = FontProperties(size=size, weight="bold" if bold else "normal")
    return text_to_path.get_text_width_height_descent(words.printable(text), font, False)[0]


def shorten(text: str, width: float, size: float = FONT, bold: bool = False) -> str:
    """Drops the middle, because host names tend to differ at their ends."""
    text = words.printable(text)
    if (whole := text_width(text, size, bold)) <= width:
        return text
    kept = max(int(len(text) * width / whole / 2) - 1, 1)
    return f"{text[:kept]}…{text[-kept:]}"


def size_of(axes: Axes) -> tuple[float, float]:
    """The width and height, in points, of axes that a chart made."""
    box = axes.get_position()
    return box.width * _INCH, box.height * _INCH


class Picture(NamedTuple):
    name: str  # of its files
    title: str
    width: float
    height: float
    png: bytes
    svg: bytes


Job = Callable[[], Picture]  # a picture that has yet to be drawn


class Chart:
    """`y` is how far down the next block starts."""

    def __init__(self, title: str, subtitle: str, mark: str, width: float = PAGE_WIDTH) -> None:
        """`mark` warns that the results are not measurements of real links; it may be empty."""
        # The figure's own box is one square inch. What is saved lies below it: see finish().
        self.figure = Figure(figsize=(1, 1), dpi=_DPI)
        self.title = title
        self.width = math.ceil(max(width, PAGE_WIDTH))
        self.inner = self.width - 2 * MARGIN
        self.y = 0.0
        if mark:
            band = Rectangle((0, 0), self.width / _INCH, -17 / _INCH, color="#ffe08a", linewidth=0)
            self.figure.add_artist(band)
            self.text(MARGIN, 9, mark, weight="bold")
            self.y = 15
        self.text(MARGIN, self.y + 19, shorten(title, self.inner, 13, True), size=13, weight="bold")
        self.y += 30
        self.note(subtitle)
        self.y += 8

    def text(self, x: float, y: float, text: str, **style: Any) -> None:  # noqa: ANN401
        self.figure.text(
            x / _INCH, -y / _INCH, words.printable(text), va="center_baseline", **style
        )

    def axes(self, left: float, width: float, height: float) -> Axes:
        """They start at `y`, which the caller moves on, since it knows what stands beside them."""
        bottom = -self.y - height
        return self.figure.add_axes((left / _INCH, bottom / _INCH, width / _INCH, height / _INCH))

    def heading(self, text: str, x: float = MARGIN, width: float = 0) -> None:
        text = shorten(text, width or self.inner, 9.5, True)
        self.text(x, self.y + 10, text, size=9.5, weight="bold")
        self.y += 21

    def _wrap(self, text: str, width: float, size: float) -> list[str]:
        whole = text_width(text, size)
        return textwrap.wrap(
            text, len(text) if whole <= width else int(0.96 * len(text) * width / whole)
        )

    def note(self, text: str, colour: str = colours.MUTED, size: float = FONT) -> None:
        for line in self._wrap(text, self.inner, size) if text else ():
            self.text(MARGIN, self.y + 6, line, size=size, color=colour)
            self.y += size + 3.5

    def legend(self, entries: Iterable[tuple[str | Any, str]]) -> None:
        """Each entry is a colour or an artist, and its meaning."""
        handles, labels = [], []
        for key, text in entries:
            handles.append(Patch(color=key, linewidth=0) if isinstance(key, str) else key)
            labels.append("\n".join(self._wrap(words.printable(text), self.inner - 14, FONT)))
        if not labels:
            return
        across = max(int((self.inner + 13) / (max(map(text_width, labels)) + 26)), 1)
        corner = MARGIN / _INCH, -(self.y + 2) / _INCH
        self.figure.legend(handles, labels, loc="upper left", bbox_to_anchor=corner, ncols=across)
        wrapped = sum(label.count("\n") for label in labels)
        self.y += 12.3 * math.ceil(len(labels) / across) + 10.3 * wrapped + 3

    def colour_bar(self, scale: colours.Scale, worst: str, best: str, meaning: str) -> None:
        left, width = MARGIN + 40, 96
        steps = colours.colormap(scale.ramp)(range(colours.STEPS), bytes=True)
        box = Bbox.from_bounds(left / _INCH, -(self.y + 10) / _INCH, width / _INCH, 8 / _INCH)
        self.figure.add_artist(
            BboxImage(TransformedBbox(box, self.figure.transFigure), data=[steps])
        )
        self.text(left - 4, self.y + 6, worst, size=8, ha="right")
        self.text(left + width + 5, self.y + 6, best, size=8)
        meaning = shorten(meaning, self.width - left - width - 50)
        self.text(left + width + 44, self.y + 6, meaning, color=colours.MUTED)
        self.y += 13

    def finish(self, name: str) -> Picture:
        height = math.ceil(self.y + MARGIN - 4)
        box = Bbox.from_bounds(0, -height / _INCH, self.width / _INCH, height / _INCH)
        dpi = min(_DPI, _MAX_PIXELS * _INCH / max(self.width, height))
        png, svg = io.BytesIO(), io.BytesIO()
        quickly = {"compress_level": 3}  # a tenth larger than by default, in 60% of the time
        self.figure.savefig(png, format="png", bbox_inches=box, dpi=dpi, pil_kwargs=quickly)
        self.figure.savefig(svg, format="svg", bbox_inches=box, metadata={"Date": None})
        return Picture(name, self.title, self.width, height, png.getvalue(), svg.getvalue())
