"""The command line."""

from __future__ import annotations

import argparse
import gc
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import fleet, words
from .load import Comparison, is_run, load_comparison, load_run
from .run import Run
from .tables import InputError, NoProgramError

_BAD_INPUT = 2
_CANNOT_DRAW = 3
_MOST_COMPARED = 8  # each has a colour; more runs than this are drawn as a fleet
_EXAMPLES = """examples:
  %(prog)s results/node07-run     one run
  %(prog)s last-week today        the last run, and all of them side by side
  %(prog)s /shared/runs           a folder of runs, or of `p2pbench check --out`: the fleet
"""


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Draws saved p2pbench runs as PNG, SVG and one self-contained report.html.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("runs", metavar="RUN", nargs="+", type=Path, help="a run's folder")
    parser.add_argument("--out", metavar="DIR", type=Path, help="instead of the last RUN's plots/")
    return parser.parse_args()


def _runs_at(path: Path) -> list[Path]:
    if path.is_file():
        raise InputError(f"{path}: a run is a folder, not a file")
    if is_run(path):
        return [path]
    found = sorted(inner for inner in path.iterdir() if inner.name[0] != "." and is_run(inner))
    if not found:
        raise InputError(f"{path} is not a run (no run.csv), and holds none")
    return found


def _load(paths: Sequence[Path]) -> tuple[fleet.Fleet | tuple[list[Run], list[Comparison]], Path]:
    """What to draw, and the folder whose plots/ it goes into."""
    last = paths[-1]
    if len(paths) == 1 and fleet.is_judged(last):
        return fleet.load_judged(last), last
    folders = [folder for path in paths for folder in _runs_at(path)]
    if len(folders) > (_MOST_COMPARED if len(paths) > 1 else 1):
        return fleet.load_runs(paths), last
    runs = [load_run(folder) for folder in folders]
    if len({run.mark for run in runs}) > 1:  # one picture cannot be marked as both
        sources = " and ".join(f"{run.folder} is {run.facts['source']}" for run in runs)
        raise InputError(f"{sources}; such runs are never compared")
    return (runs, [load_comparison(folders[0], new) for new in folders[1:]]), folders[-1]


def _draw(paths: Sequence[Path], out: Path | None) -> Path:
    subject, home = _load(paths)
    out = out or home / "plots"
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise InputError(f"{out} cannot be written; name another folder with --out")
    # Its notes on a slow font cache or a read-only home are no concern of the user's.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from . import fleet_chart, report  # matplotlib is slow to load, and bad input should not wait

    if isinstance(subject, fleet.Fleet):
        pictures, html = fleet_chart.report(subject)
    else:
        pictures, html = report.build(*subject)
    for picture in pictures:
        (out / f"{picture.name}.png").write_bytes(picture.png)
        (out / f"{picture.name}.svg").write_bytes(picture.svg)
    (out / "report.html").write_text(html, encoding="utf-8")
    return out / "report.html"


def _refuse(message: str, code: int) -> int:
    print(f"{Path(sys.argv[0]).name}: {words.printable(message)}", file=sys.stderr)
    return code


def main() -> int:
    arguments = _parse_arguments()
    gc.set_threshold(100_000)  # a large run is a million small objects, and none is garbage
    try:
        sys.stdout.buffer.write(os.fsencode(_draw(arguments.runs, arguments.out)) + b"\n")
    except InputError as error:
        return _refuse(str(error), _BAD_INPUT)
    except NoProgramError as error:
        return _refuse(str(error), _CANNOT_DRAW)
    except OSError as error:
        return _refuse(f"{error.filename or 'cannot write'}: {error.strerror}", _BAD_INPUT)
    except ModuleNotFoundError as error:
        remedy = f"{sys.executable} -m pip install matplotlib"
        return _refuse(f"{error.name} is not installed; try: {remedy}", _CANNOT_DRAW)
    return 0
