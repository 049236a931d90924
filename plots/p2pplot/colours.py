"""Colours that stay apart without red-green vision, and the scales that choose them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex, to_rgb

INK = "#1b2430"
MUTED = "#5b6673"
RULE = "#d9dee4"
FAINT = "#e6e9ed"
EMPTY = "#f8f9fa"
WHITE = "#ffffff"

# Okabe and Ito's palette.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
SKY = "#56b4e9"
VERMILION = "#d55e00"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, INK, "#999999")

ALARM = "#a3200d"
UNKNOWN = "#aab2bb"
VERDICTS = {"pass": SKY, "incomplete": ORANGE, "fail": VERMILION, "corrupt": ALARM}
NAMED = {"fail": "#ff0033", "warn": "#ffb000"}  # for what a finding names, by its severity

# Ramps from worse to better. Those of one hue differ in lightness, so they survive grey print.
Ramp = tuple[str, ...]
BLUES = ("#fff3c4", "#b5dbd9", "#5aa7cf", "#2a6aad", "#173b78")
PURPLES = ("#fff3c4", "#e3c9dc", "#b08fc7", "#7d59a8", "#4d2d7f")
GREYS = ("#fff3c4", "#d3d3cd", "#a1a6ab", "#727b85", "#4b5561")
GREENS = ("#fff3c4", "#c5e0b4", "#74bd9a", "#2c8c72", "#0b5345")
SCOPE_RAMPS = {"network": GREENS, "peer": BLUES, "host": PURPLES, "local": GREYS, "total": GREYS}
SCOPES = {
    "network": GREENS[4],
    "peer": BLUES[3],
    "host": PURPLES[3],
    "local": GREEN,
    "total": GREYS[3],
}
WORSE_TO_BETTER = ("#b35806", "#f1a340", "#f7f7f7", "#67a9cf", "#2166ac")

STEPS = 49  # few enough that a large matrix has few colours to draw; odd, so that one is central


@cache
def colormap(ramp: Ramp) -> Colormap:
    return LinearSegmentedColormap.from_list("ramp", ramp, STEPS)


@cache
def _shade(ramp: Ramp, step: int) -> str:
    return to_hex(colormap(ramp)(step))


@cache
def ink_on(fill: str) -> str:
    red, green, blue = to_rgb(fill)
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 0.52 else WHITE


class Scale(NamedTuple):
    """Maps positive values to a ramp, by their ratios. `worst` may be the larger end."""

    ramp: Ramp
    worst: float
    best: float

    def colour(self, value: float) -> str:
        position = math.log(max(value, 1e-300) / self.worst) / math.log(self.best / self.worst)
        return _shade(self.ramp, round(min(max(position, 0), 1) * (STEPS - 1)))


SHARE_OF_EXPECTED = Scale((ALARM, VERMILION, ORANGE, SKY, BLUE), 0.6, 1.0)


def scale_for(values: Sequence[float], ramp: Ramp, lower_is_better: bool) -> Scale:
    """Spans the values and at least a third, so that noise never looks like structure."""
    low, high = max(min(values), 1e-9), max(*values, 1e-9)
    if lower_is_better:
        return Scale(ramp, max(high, low * 1.5), low)
    return Scale(ramp, min(low, high / 1.5), high)
