"""Reads a CSV file by the rules of lib/store/csv.c: as written, or as a spreadsheet saved it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

_MAX_BYTES = 512 << 20
_MAX_LINES_ABOVE_HEADER = 100
_SEPARATORS = ",;\t|"
_SPACES = " \u00a0\u202f"  # that set off thousands
_GUARDED_FORMULA = re.compile(r"'+[=+\-@\t\r]")
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_AS_SAVED = re.compile(r"[0-9]{1,18}(\.[0-9]{4,18})?")  # nearly all of a long soak's numbers
_SPELLINGS = [
    (re.compile(rf"[+-]?(?:{digits})(?:[eE][+-]?\d{{1,3}})?"), str.maketrans(change))
    for digits, change in (
        (r"\d+\.?\d*|\.\d+", {".": "."}),
        (r"\d*,\d+", {",": "."}),
        (rf"\d+(?:[{_SPACES}]\d{{3}})+(?:[.,]\d*)?", {",": ".", **dict.fromkeys(_SPACES, "")}),
        (r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?", {",": ""}),
        (r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?", {".": "", ",": "."}),
    )
]


class InputError(Exception):
    """What the user gave cannot be drawn. The message is one line that says why."""


def _column_name(cell: str) -> str:
    return re.sub("[ -]", "_", cell.strip(' \t\r\n"').lower())


def _clear_decimal_mark(number: str) -> str:
    """The one that the number implies; empty if it is none, or reads two ways."""
    if _TWO_WAYS.fullmatch(number) or not any(form.fullmatch(number) for form, _ in _SPELLINGS):
        return ""
    first, *more = re.findall("[.,]", number)
    return {".": ",", ",": "."}[first] if more else first  # of several, it sets off thousands


class Record:
    """One line of a table. A column that the file lacks reads as empty."""

    __slots__ = ("_table", "_cells", "_line")

    def __init__(self, table: Table, cells: list[str], line: int) -> None:
        self._table, self._cells, self._line = table, cells, line

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._table.path}, line {self._line}: {cause}")

    def text(self, column: str) -> str:
        try:
            cell = self._cells[self._table.columns[column]].strip(" \t")
        except (KeyError, IndexError):
            return ""
        return cell[1:] if cell[:1] == "'" and _GUARDED_FORMULA.match(cell) else cell

    def word(self, column: str, choices: Collection[str] = ()) -> str:
        word = self.text(column).lower()
        if choices and word not in choices:
            known = ", ".join(filter(None, choices))
            raise self.error(f"{column} '{self.text(column)[:60]}' is none of {known}")
        return word

    def flag(self, column: str) -> bool:
        return self.word(column) in ("yes", "true", "1")

    def number(self, column: str) -> float | None:
        text = self.text(column)
        try:
            return self._table.parse_number(text) if text else None
        except ValueError as cause:
            raise self.error(f"{column} '{text[:60]}' {cause}") from None


class Table:
    def __init__(self, path: Path, required: Sequence[str]) -> None:
        """`required` names at least two columns, by which the header is found."""
        self.path = path
        self._text = _read(path)
        self._header_line, self._separator = self._find_header(required)
        self._decimal_mark = self._find_decimal_mark()
        header = [_column_name(cell) for cell in next(self._cells())[1]]
        self._width = len(header)
        self.columns = {name: i for i, name in enumerate(header)}
        problems = [f"there is no column '{name}'" for name in required if name not in header]
        twice = (name for i, name in enumerate(header) if name and self.columns[name] != i)
        problems += [f"two columns are named '{name}'" for name in twice]
        if problems:
            raise InputError(f"{path}, line {self._header_line}: {problems[0]}")

    def _find_header(self, required: Sequence[str]) -> tuple[int, str]:
        """The first line with two known columns, or failing that with one."""
        best = (0, 0, ",")
        lines = islice(io.StringIO(self._text, newline=""), _MAX_LINES_ABOVE_HEADER)
        for number, line in enumerate(lines, 1):
            for separator in _SEPARATORS:
                known = sum(_column_name(cell) in required for cell in line.split(separator, 256))
                if known > best[0]:
                    best = (known, number, separator)
            if best[0] >= 2:
                break
        if not best[0]:
            cause = "no header row names its columns" if self._text else "the file is empty"
            raise InputError(f"{self.path}, line 1: {cause}")
        return best[1:]

    def _find_decimal_mark(self) -> str:
        """By a vote, since the CPU list "0,2" looks like a number. Empty if either may be one:
        a run is saved with no thousands marks."""
        commas = self._separator == ","
        edge = '"' if commas else f'["\r\n{self._separator}]'
        numbers = re.finditer(rf"{edge}(\d+[.,][\d.,]+)(?={edge})", self._text)
        clear = filter(None, (_clear_decimal_mark(found[1]) for found in numbers))
        lead = sum(1 if mark == "." else -1 for mark in islice(clear, 500))
        if commas:
            return "" if lead < 0 else "."
        return "." if lead > 0 else "," if lead < 0 else ""

    def parse_number(self, text: str) -> float:
        if _AS_SAVED.fullmatch(text):
            return float(text)
        if _TWO_WAYS.fullmatch(text) and self._decimal_mark not in ("", text[-4]):
            raise ValueError(
                "may have decimals or thousands; write it with no thousands mark, "
                "or with a fourth decimal"
            )
        for spelling, change in _SPELLINGS:
            if spelling.fullmatch(text):
                number = float(text.translate(change))
                if not 0 <= number <= 1e30:
                    raise ValueError("is negative" if number < 0 else "is too large")
                return number
        raise ValueError("is not a number")

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        """Each record that has anything in it, from the header on, with its line number."""
        lines = islice(io.StringIO(self._text, newline=""), self._header_line - 1, None)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        line = self._header_line
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield line, cells
                line = self._header_line + reader.line_num
        except csv.Error as cause:
            reason = str(cause).replace("unexpected end of data", "a quote is never closed")
            raise InputError(f"{self.path}, line {line}: {reason}") from None

    def __iter__(self) -> Iterator[Record]:
        cut = not self._text.endswith(("\n", "\r"))
        last_line = len(io.StringIO(self._text, newline="").readlines()) if cut else 0
        for line, cells in islice(self._cells(), 1, None):
            record = Record(self, cells, line)
            if any(map(str.strip, cells[self._width :])):
                raise record.error(
                    f"a cell is under no column; is there an unquoted '{self._separator}' in one?"
                )
            if line == last_line and len(cells) < self._width:
                raise record.error("the file ends in the middle of this line")
            yield record


def _read(path: Path) -> str:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise InputError(f"{path} is not a regular file")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {_MAX_BYTES >> 20} MiB")
    text = path.read_bytes().decode("utf-8-sig", "replace")
    if "\0" in text:
        raise InputError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"')
    return text
