"""A run's pictures, and the page that holds them: verdict, findings, machine, charts, method."""

from __future__ import annotations

import multiprocessing
import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from . import collectives, compare, heatmap, machine, nodes, overview, page, series, topology, words
from .chart import Job, Picture
from .load import Comparison
from .run import MOST_GPUS_IN_PAIRS, Row, Run, group_by

_MOST_WORKERS = 8
_MOST_ROWS = 200  # of the table of transfers with no figure
_METHOD = (
    "Source to destination is the way the data moves; for atomics and pingpong the source is the "
    "GPU that acts first. GB/s is 10⁹ bytes a second, each byte counted once. A two-way test has "
    "a figure for each direction, timed while the other direction runs. A staged copy goes "
    "through host memory and is not a peer-to-peer transfer.",
    "Transfers are timed on the GPU, and their data is verified outside the timed span. A rate is "
    "the 95th percentile of its samples, since noise only ever slows a link; a latency is the "
    "5th percentile. Expected figures follow from the hardware that the driver reports.",
)
_IMPORTED = (
    "These figures were imported from another tool's output. That tool timed them by its own "
    "method, and p2pbench has verified none of the data."
)


def _without_figures(run: Run) -> str:
    """The transfers that went wrong or were skipped, those with the same story on one line."""
    lost = sorted((row for row in run.rows if row.value is None), key=lambda row: not row.tried)
    stories = list(group_by(lost, lambda row: (row.status, row.reason)).items())
    table = [
        {
            "Status": status,
            "Count": str(len(rows)),
            "Reason": reason,
            "Tests": words.some(list(dict.fromkeys(row.test for row in rows)), 8),
            "Transfers": words.some(list(dict.fromkeys(row.route for row in rows))),
        }
        for (status, reason), rows in stories[:_MOST_ROWS]
    ]
    rest = page.paragraph("results.csv lists the rest.") if len(stories) > _MOST_ROWS else ""
    return page.table(table) + rest


def _count_statuses(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    return ", ".join(f"{number:,} {status}" for status, number in counts.most_common())


def _method(run: Run) -> str:
    prose = (_IMPORTED,) if run.facts["source"] == "imported" else _METHOD
    tests = [
        {
            "Test": test,
            "What is timed": run.descriptions.get(test, ""),
            "Unit": rows[0].unit,
            "Sizes": words.span(sizes, words.size) if sizes else "",
            "Results": _count_statuses(rows),
        }
        for test, rows in group_by(run.rows, lambda row: row.test).items()
        for sizes in [[row.bytes for row in rows if row.bytes]]
    ]
    settings = {key: value for key, value in run.facts.items() if key not in ("summary", "verdict")}
    return (
        "".join(map(page.paragraph, prose))
        + page.table(tests)
        + page.folded("Versions and settings", page.facts(settings))
    )


def _runs_table(runs: dict[str, Run]) -> str:
    return page.table(
        [
            {
                "Run": f"{letter}: {run.name}",
                "Verdict": run.facts["verdict"],
                "Machine": run.caption,
                "Started": run.facts.get("started_utc", ""),
                "Driver": run.hosts[0].text("driver") if run.hosts else "",
            }
            for letter, run in runs.items()
        ]
    )


def _comparison(runs: dict[str, Run], comparisons: dict[str, Comparison]) -> str:
    body = _runs_table(runs) + page.paragraph(
        f"The rest of this report is about run {list(runs)[-1]}."
    )
    for letter, comparison in comparisons.items():
        changes = [
            {"What changed": f"{c['what']} {c['subject']}", "A": c["old"], letter: c["new"]}
            for c in comparison.changes
        ]
        body += page.paragraph(
            f"{letter} against A, by “p2pbench compare”: {comparison.judgement.summary}"
        )
        body += page.folded(
            f"{words.count(len(changes), 'change')} from A to {letter}", page.table(changes)
        )
    return body


def _lead(run: Run) -> str:
    """A run that fails only against a baseline or a fleet leads with that."""
    lead = page.verdict(run.facts["verdict"], run.summary)
    if run.judgements and run.facts["verdict"] not in ("fail", "corrupt"):
        against, verdict, summary, _ = run.judgements[0]
        lead = page.verdict(verdict, f"{against}: {words.without_verdict(summary)}")
        lead += page.paragraph(f"By itself, with nothing to compare it to: {run.facts['summary']}")
    stopped = run.facts["stopped"]
    return lead + page.paragraph(
        "" if stopped in run.summary else f"The run stopped early: {stopped}"
    )


def _draw_test(run: Run, test: str, rows: Sequence[Row]) -> Picture:
    by_nodes = len(run.gpus) > MOST_GPUS_IN_PAIRS or rows[0].scope == "network"
    has_gpus = any("gpu" in (row.src.kind, row.dst.kind) for row in rows)
    return (nodes.draw_test if by_nodes and has_gpus else heatmap.draw)(run, test, rows)


_jobs: list[Job] = []  # forked workers inherit them, so no run is ever pickled


def _draw_job(index: int) -> Picture:
    return _jobs[index]()


def _draw_all(jobs: dict[str, list[Job]]) -> dict[str, list[Picture]]:
    """On several cores where processes can be forked."""
    _jobs[:] = (job for same in jobs.values() for job in same)
    try:
        workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
            drawn = iter(list(pool.map(_draw_job, range(len(_jobs)))))
    except (AttributeError, OSError):  # not Linux, or a container without shared memory
        drawn = (job() for job in _jobs)
    return {name: [next(drawn) for _ in same] for name, same in jobs.items()}


def build(runs: Sequence[Run], answers: Sequence[Comparison]) -> tuple[list[Picture], str]:
    """The report is of the last run. `answers` compare each later run with the first."""
    run, named = runs[-1], compare.lettered(runs)
    comparisons = dict(zip(list(named)[1:], answers))
    last = answers[-1] if answers else None
    machine_pictures = (
        (topology.draw, topology.gpus_of(run)),
        (machine.draw_nvlinks, any(gpu.host in run.drawn_hosts for gpu in run.nvlinks)),
        (nodes.draw_ports_of, run.ports),
    )
    drawn = _draw_all(
        {
            "Machine": [partial(draw, run) for draw, wanted in machine_pictures if wanted],
            "Comparison": [*compare.summaries(named, comparisons), *compare.curves(named)]
            if last
            else [],
            "Pair by pair": list(compare.matrices(named, last)) if last else [],
            "Overview": overview.pictures(run),
            "Tests": [partial(_draw_test, run, *test) for test in run.tests.items()],
            "Collectives": list(collectives.pictures({"": run}, run.caption)),
            "Curves": list(series.sweeps({"": run}, run.caption)),
            "Latency distributions": list(series.distributions(run)),
            "Soak": list(series.soak(run)),
        }
    )
    shown = {name: page.pictures(pictures) for name, pictures in drawn.items()}
    shown["Machine"] = shown["Machine"] + machine.tables(run)
    pairs = page.folded("Pair by pair", shown.pop("Pair by pair"))
    if last:
        shown["Comparison"] = _comparison(named, comparisons) + shown["Comparison"] + pairs
    if len(run.gpus) == 1:
        shown["Tests"] = page.folded("The same figures, test by test", shown["Tests"])
    if not run.rows:
        shown["Overview"] = page.paragraph("Nothing was measured.")
    sections = {
        "Findings": page.findings(run.findings),
        "Parts named": machine.parts(run),
        **shown,
        "Transfers with no figure": _without_figures(run),
        "Method": _method(run),
    }
    started = run.facts.get("started_utc")
    subtitle = run.caption + (f" Started {started}." if started else "")
    html = page.document(f"p2pbench report: {run.host}", subtitle, run.mark, _lead(run), sections)
    return [picture for same in drawn.values() for picture in same], html
