"""The parts of an HTML page. Each takes plain text and escapes it; `body` is markup from here."""

from __future__ import annotations

import base64
import html
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from . import words
from .chart import PAGE_WIDTH, Picture
from .tables import Record

_MOST_SVG_BYTES = 300_000  # above this a PNG is smaller, and far quicker to show
_PIXELS_PER_POINT = 4 / 3
_PAGE_PIXELS = 1500  # a wider picture is too small to read on any screen once it is made to fit
_OPEN_FINDINGS = 10
_PROSE = 48  # a table cell with more characters wraps


def _text(text: str) -> str:
    return html.escape(words.printable(text))


def paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{_text(text)}</p>\n' if text else ""


def facts(pairs: Mapping[str, str]) -> str:
    items = (f"<dt>{_text(key)}</dt><dd>{_text(text)}</dd>" for key, text in pairs.items() if text)
    return f"<dl>{''.join(items)}</dl>\n"


def links(heading: str, targets: Mapping[str, str]) -> str:
    anchors = (f'<a href="{_text(file)}">{_text(name)}</a>' for name, file in targets.items())
    return f"<p>{_text(heading)} {', '.join(anchors)}</p>\n" if targets else ""


def subheading(text: str) -> str:
    return f"<h3>{_text(text)}</h3>\n"


def table(rows: Sequence[Mapping[str, str]]) -> str:
    return marked_table([(row, "") for row in rows])


def marked_table(rows: Sequence[tuple[Mapping[str, str], str]]) -> str:
    """Each row comes with the severity that marks it, or "". Empty columns are left out."""
    if not rows:
        return ""
    columns = [name for name in rows[0][0] if any(row[name] for row, _ in rows)]
    head = "".join(f"<th>{_text(name)}</th>" for name in columns)
    body = "".join(
        (f'<tr class="named {mark}">' if mark else "<tr>")
        + "".join(_cell(row[name]) for name in columns)
        + "</tr>\n"
        for row, mark in rows
    )
    return f'<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>\n'


def _cell(text: str) -> str:
    start = '<td class="prose">' if len(text) > _PROSE else "<td>"
    return f"{start}{_text(text)}</td>"


def folded(summary: str, body: str) -> str:
    return f"<details><summary>{_text(summary)}</summary>\n{body}</details>\n" if body else ""


def verdict(word: str, summary: str) -> str:
    word = _text(word)
    return f'<p class="verdict {word}" id="verdict"><strong>{word}</strong> {_text(summary)}</p>\n'


def findings(records: Sequence[Record]) -> str:
    cards = [_finding(record) for record in records]
    rest = cards[_OPEN_FINDINGS:]
    more = folded(words.count(len(rest), "more finding"), "".join(rest))
    return "".join(cards[:_OPEN_FINDINGS]) + more or paragraph("None.")


def _finding(record: Record) -> str:
    host, subject = record.text("host"), record.text("subject")
    where = host if host and subject == "node" else f"{host} {subject}".strip()
    title = ": ".join(filter(None, (where, record.text("kind"))))
    names = {"evidence": "Evidence", "cause": "Likely cause", "advice": "Advice"}
    details = {name: record.text(k) for k, name in {**names, "identity": "Hardware"}.items()}
    return card(record["severity"], title, details)


def card(severity: str, title: str, *columns: Mapping[str, str]) -> str:
    severity = _text(severity)
    return (
        f'<article class="finding {severity}"><h3><span class="badge">{severity}</span> '
        f'{_text(title)}</h3><div class="columns">{"".join(map(facts, columns))}</div></article>\n'
    )


def pictures(shown: Iterable[Picture]) -> str:
    figures = "".join(map(_figure, shown))
    return f'<div class="pictures">\n{figures}</div>\n' if figures else ""


def _figure(picture: Picture) -> str:
    small = len(picture.svg) <= _MOST_SVG_BYTES
    kind, data = ("svg+xml", picture.svg) if small else ("png", picture.png)
    width, height = (round(side * _PIXELS_PER_POINT) for side in (picture.width, picture.height))
    image = (
        f'<img alt="{_text(picture.title)}" width="{width}" height="{height}" '
        f'src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'
    )
    if picture.width > PAGE_WIDTH:
        style = "huge" if width > _PAGE_PIXELS else "wide"
        image = (
            f'<label class="{style}"><input type="checkbox"><span>Full size</span>{image}</label>'
        )
    return f"<figure>{image}</figure>\n"


def document(title: str, subtitle: str, mark: str, lead: str, sections: Mapping[str, str]) -> str:
    """`lead` and the sections' values are markup. Empty sections are left out."""
    shown = {name: body for name, body in sections.items() if body}
    anchors = {name: name.lower().replace(" ", "-") for name in shown}
    menu = "".join(f'<a href="#{anchors[name]}">{name}</a>' for name in shown)
    body = "".join(
        f'<section id="{anchors[name]}"><h2>{name}</h2>\n{body}</section>\n'
        for name, body in shown.items()
    )
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(title)}</title>
<style>
{style}</style>
</head>
<body>
<header>
{paragraph(mark, "mark")}<h1>{_text(title)}</h1>
{paragraph(subtitle, "muted")}{lead}<nav>{menu}</nav>
</header>
<main>
{body}</main>
</body>
</html>
"""
