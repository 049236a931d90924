"""The command line."""

from __future__ import annotations

import argparse
import gc
import logging
import os
import re
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from . import fleet, words
from .load import is_run, load_comparison, load_run
from .tables import InputError, NoProgramError, ask

if TYPE_CHECKING:
    from .chart import Picture

_BAD_INPUT = 2
_CANNOT_DRAW = 3
_MOST_COMPARED = 8  # each has a colour; more runs than this are drawn as a fleet
_MOST_NODE_REPORTS = 6
_EXAMPLES = """examples:
  %(prog)s results/node07-run     one run
  %(prog)s last-week today        the last run, and all of them side by side
  %(prog)s /shared/runs           a folder of runs, or of `p2pbench check --out`: the fleet
  %(prog)s --trend nightly/       one host through time
  %(prog)s --contrast pcie nvlink unlike machines on one page
"""


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Draws saved p2pbench runs as PNG, SVG and one self-contained report.html.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("runs", metavar="RUN", nargs="+", type=Path, help="a run's folder")
    parser.add_argument("--out", metavar="DIR", type=Path, help="instead of the last RUN's plots/")
    parser.add_argument(
        "--fleet",
        metavar="DIR",
        type=Path,
        help="what `p2pbench check --out` saved of RUN's fleet, if not near RUN",
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--latest", action="store_true", help="the fleet, by each host's newest run")
    kind.add_argument("--trend", action="store_true", help="draw what `p2pbench trend` finds")
    kind.add_argument("--contrast", action="store_true", help="draw `p2pbench contrast`")
    parser.add_argument(
        "--workload", metavar="SPEC", help="as for `p2pbench contrast`; it implies --contrast"
    )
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


def _make_folder(out: Path) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise InputError(f"{out} cannot be written; name another folder with --out")
    return out


def _save(out: Path, drawn: tuple[Sequence[Picture], str]) -> Path:
    pictures, html = drawn
    for picture in pictures:
        (out / f"{picture.name}.png").write_bytes(picture.png)
        (out / f"{picture.name}.svg").write_bytes(picture.svg)
    (out / "report.html").write_text(html, encoding="utf-8")
    return out / "report.html"


# matplotlib is slow to load and bad input should not wait, so these import it late.


def _draw_runs(folders: Sequence[Path], arguments: argparse.Namespace) -> Path:
    runs = [load_run(folder) for folder in folders]
    if len({run.mark for run in runs}) > 1:  # one picture cannot be marked as both
        sources = " and ".join(f"{run.folder} is {run.facts['source']}" for run in runs)
        raise InputError(f"{sources}; such runs are never compared")
    comparisons = [load_comparison(folders[0], new) for new in folders[1:]]
    runs[-1].add_judgement(comparisons[-1].judgement if comparisons else None)
    runs[-1].add_judgement(fleet.judgement_of(folders[-1], arguments.fleet))
    out = _make_folder(arguments.out or folders[-1] / "plots")
    from . import report

    return _save(out, report.build(runs, comparisons))


def _draw_fleet(judged: fleet.Fleet, out: Path) -> Path:
    """With the reports of the worst nodes, which then carry the fleet's verdict."""
    from . import fleet_chart, report

    for stale in out.glob("node-[0-9]-*.html"):
        stale.unlink()
    links: dict[str, str] = {}
    failed = (node for node in judged.nodes if node.verdict in ("fail", "corrupt"))
    for number, node in enumerate(islice(failed, _MOST_NODE_REPORTS), 1):
        if (folder := judged.run_of(node)) and len((run := load_run(folder)).hosts) <= 1:
            run.add_judgement(judged.judgement(node))
            links[node.host] = (
                f"node-{number}-{re.sub('[^A-Za-z0-9_.-]', '_', node.host)[:64]}.html"
            )
            (out / links[node.host]).write_text(report.build([run], [])[1], encoding="utf-8")
    return _save(out, fleet_chart.report(judged, links))


def _draw(arguments: argparse.Namespace) -> Path:
    paths = arguments.runs
    out = arguments.out or paths[-1] / "plots"
    if arguments.trend:
        answer = ask("a trend is found by `p2pbench trend`", "trend", paths=paths)
        from . import trend

        return _save(_make_folder(arguments.out or out / "trend"), trend.report(answer))
    if arguments.contrast or arguments.workload:
        workload = [f"--workload={arguments.workload}"] if arguments.workload else []
        answer = ask(
            "runs are contrasted by `p2pbench contrast`", "contrast", *workload, paths=paths
        )
        from . import contrast

        return _save(_make_folder(arguments.out or out / "contrast"), contrast.report(answer))
    if len(paths) == 1 and fleet.is_judged(paths[0]):
        return _draw_fleet(fleet.load_judged(paths[0]), _make_folder(out))
    folders = [folder for path in paths for folder in _runs_at(path)]
    if arguments.latest or len(folders) > (_MOST_COMPARED if len(paths) > 1 else 1):
        return _draw_fleet(fleet.load_runs(paths, _make_folder(out), arguments.latest), out)
    return _draw_runs(folders, arguments)


def _refuse(message: str, code: int) -> int:
    print(f"{Path(sys.argv[0]).name}: {words.printable(message)}", file=sys.stderr)
    return code


def main() -> int:
    arguments = _parse_arguments()
    # Its notes on a slow font cache or a read-only home are no concern of the user's.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    gc.set_threshold(100_000)  # a large run is a million small objects, and none is garbage
    try:
        sys.stdout.buffer.write(os.fsencode(_draw(arguments)) + b"\n")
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
