"""The sources are laid out as docs/architecture.md says, and the generated page is current."""

import graphlib
import re
import subprocess

import pytest
from conftest import BUILD, ROOT, execute

PAGE = (ROOT / "docs/architecture.md").read_text()
FOLDERS = [ROOT / name for name in re.findall(r"(?m)^\| `(.+?)` \|", PAGE.split("\n## ")[0])]
SOURCES = sorted(
    path
    for top in ("lib", "kernels", "bench", "sim")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".c", ".h", ".cu", ".cuh") and path.name != "p2pbench.h"
)


def includes(source):
    for name in re.findall(r'#include "(.+)"', source.read_text()):
        places = (start / name for start in (source.parent, ROOT / "lib", ROOT))
        yield next(place for place in places if place.exists())


def test_every_folder_is_in_the_table():
    assert {source.parent for source in SOURCES} <= set(FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: str(folder.relative_to(ROOT)))
def test_a_folder_includes_only_those_above_it(folder):
    allowed = [ROOT / "lib", *FOLDERS[: FOLDERS.index(folder) + 1]]
    for source in (source for source in SOURCES if source.parent == folder):
        for header in includes(source):
            assert header.parent in allowed, f"{source} includes {header}"


def test_no_headers_include_each_other_in_a_circle():
    graph = {source: set(includes(source)) for source in SOURCES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(SOURCES)


def test_no_files_of_the_library_call_each_other_in_a_circle():
    defined_in, uses = {}, {}
    for built in (BUILD / "lib/CMakeFiles").glob("*.dir/**/*.c.o"):
        name = str(built).split(".dir/")[1].removesuffix(".o")
        if "/" in name and not (ROOT / "lib" / name).exists():
            continue  # left from an earlier build
        listing = subprocess.check_output(
            ["nm", "--extern-only", "--portability", built], text=True
        )
        symbols = [line.split()[:2] for line in listing.splitlines()]
        defined_in |= {symbol: name for symbol, kind in symbols if kind != "U"}
        uses[name] = [symbol for symbol, kind in symbols if kind == "U"]
    graph = {name: {defined_in[s] for s in used if s in defined_in} for name, used in uses.items()}
    assert "verdict/judge.c" in list(graphlib.TopologicalSorter(graph).static_order())


def test_the_page_of_thresholds_is_current():
    generated = execute(program="scripts/manual-tables").stdout
    renew = "run: build/scripts/manual-tables > docs/thresholds.md"
    assert (ROOT / "docs/thresholds.md").read_text() == generated, renew
    cited = set(re.findall(r"\[([\w#-]+)\](?![(:])", generated))
    assert cited <= set(re.findall(r"(?m)^\[(.+?)\]: ", generated))


def test_every_rule_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    rules = "".join(rule.read_text() for rule in (ROOT / "lib/verdict/rules").glob("*.c"))
    names = re.findall(r'\.name = "([a-z0-9-]+)"', rules)
    assert "corrupt" in names
    assert [name for name in names if f"`{name}`" not in manual] == []
