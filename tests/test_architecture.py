"""The folders depend on each other as docs/architecture.md says."""

import re

import pytest
from conftest import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
FOLDERS = [ROOT / name for name in re.findall(r"(?m)^\| `(.+?)` \|", PAGE.split("\n## ")[0])]
SOURCES = sorted(
    path
    for top in ("lib", "kernels", "bench", "sim")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".c", ".h", ".cu", ".cuh") and path.name != "p2pbench.h"
)


def test_every_folder_is_in_the_table():
    assert {source.parent for source in SOURCES} <= set(FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: str(folder.relative_to(ROOT)))
def test_a_folder_includes_only_those_above_it(folder):
    allowed = [ROOT / "lib", *FOLDERS[: FOLDERS.index(folder) + 1]]
    for source in (source for source in SOURCES if source.parent == folder):
        for name in re.findall(r'#include "(.+)"', source.read_text()):
            places = (start / name for start in (folder, ROOT / "lib", ROOT))
            header = next(place for place in places if place.exists())
            assert header.parent in allowed, f"{source} includes {name}"
