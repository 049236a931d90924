"""Numbers and names as people read them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

PATH_NAMES = {
    "local": "own memory",
    "nvlink": "NVLink",
    "nvswitch": "NVLink via NVSwitch",
    "pcie": "PCIe",
    "c2c": "NVLink-C2C",
    "staged": "staged through the host",
    "network": "the network",
}
SCOPE_NAMES = {
    "peer": "GPU to GPU",
    "host": "GPU and host",
    "local": "Within a GPU",
    "network": "Between nodes",
    "total": "Many transfers at once, in total",
}
FINDINGS = {"fail": "a failing finding", "warn": "a warning"}

# What XML cannot hold, and the controls that would break or reverse a line of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def without_verdict(summary: str) -> str:
    return re.sub(r"^[A-Z]+( \(\w+\))?: ", "", summary)


def path_name(path: str) -> str:
    return PATH_NAMES.get(path, "unknown path")


def number(value: float) -> str:
    """Three or four digits, which fit a cell; finer differences are noise."""
    for limit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= max(limit, 1e5):
            return f"{value / limit:.3g}{suffix}"
    if value >= 99.95:
        return f"{value:.0f}"
    return f"{value:.1f}" if value >= 9.995 else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def tick(value: float) -> str:
    return f"{value:g}" if value < 1e5 else number(value)


def size(count: float) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << shift:
            return f"{count / (1 << shift):.{3 if count < 999 << shift else 4}g} {unit}"
    return f"{count:.0f} B"


def percent(share: float) -> str:
    return f"{share:.0%}"


def times(ratio: float) -> str:
    return f"{number(ratio)}×"


def span(values: Sequence[float], word: Callable[[float], str] = number) -> str:
    low, high = word(min(values)), word(max(values))
    return low if low == high else f"{low}–{high}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def natural_order(name: str) -> str:
    """A sort key that puts node9 before node10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name)


def some(names: Sequence[str], most: int = 4) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
