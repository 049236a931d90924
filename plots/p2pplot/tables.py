"""Tables from p2pbench: its CSV files as it saved them, and its answers in JSON."""

from __future__ import annotations

import csv
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any


class InputError(Exception):
    """What the user gave cannot be drawn. The message is one line that says why."""


class NoProgramError(Exception):
    """p2pbench is needed, and was not found."""


class Record(dict[str, str]):
    """One line of a table. A column that it lacks reads as empty."""

    def __missing__(self, column: str) -> str:
        return ""

    def text(self, column: str) -> str:
        """Without the apostrophe that keeps a spreadsheet from running it as a formula."""
        cell = self[column]
        return (
            cell[1:] if cell[:1] == "'" and cell.lstrip("'").startswith(tuple("=+-@\t\r")) else cell
        )

    def word(self, column: str, choices: Collection[str]) -> str:
        if self[column] not in choices:
            raise InputError(f"{column} '{self[column][:60]}' is not one that p2pbench writes")
        return self[column]

    def flag(self, column: str) -> bool:
        return self[column].lower() in ("yes", "true")

    def number(self, column: str) -> float | None:
        if not (cell := self[column]):
            return None
        try:
            if 0 <= (number := float(cell)) <= 1e30:
                return number
        except ValueError:
            pass
        raise InputError(f"{column} '{cell[:60]}' is not a number as p2pbench writes it")


def read_csv(path: Path, *required: str) -> list[Record]:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise InputError(f"{path} is not a regular file")
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            header, *lines = [*filter(any, csv.reader(file, strict=True))] or [[]]
        except csv.Error as cause:
            raise InputError(f"{path}: {cause}") from None
    for column in required:
        if column not in header:
            raise InputError(f"{path}: its first line has no column '{column}' between commas")
    if any(len(line) != len(header) for line in lines):
        raise InputError(f"{path}: a line has more or fewer cells than the header")
    return [Record(zip(header, line)) for line in lines]


def records(objects: Iterable[Mapping[str, Any]]) -> list[Record]:
    """An array of p2pbench's JSON, as if it had been read from CSV."""
    return [Record((k, str(v)) for k, v in one.items() if v is not None) for one in objects]


def find_program() -> str | None:
    """Beside the command that started this, in the checkout's build folder, or on the PATH."""
    nearby = (Path(sys.argv[0]).parent.absolute(), Path(__file__).parents[2] / "build")
    for path in (*map(str, nearby), None):
        found = (shutil.which(name, path=path) for name in ("p2pbench", "p2pbench-sim"))
        if newest := max(filter(None, found), key=os.path.getmtime, default=None):
            return newest  # the two judge alike, unless only one has been rebuilt
    return None


def ask(why: str, *arguments: str, paths: Iterable[Path]) -> dict[str, Any]:
    """Runs a p2pbench command, whatever its verdict. `why` is told if there is no p2pbench."""
    if not (program := find_program()):
        raise NoProgramError(f"{why}, and no p2pbench is beside this program or on the PATH")
    command = [program, *arguments, "--format", "json", "--", *map(str, paths)]
    done = subprocess.run(command, capture_output=True, check=False)
    try:
        return dict(json.loads(done.stdout))
    except ValueError:
        said = done.stderr.decode(errors="replace").strip() or f"{program} gave no answer"
        raise InputError(said.splitlines()[-1].removeprefix("p2pbench: ")) from None
