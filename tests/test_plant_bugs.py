"""plant_bugs.py keeps up with the code."""

import pytest
from conftest import ROOT
from plant_bugs import BUGS, plant


@pytest.mark.parametrize("name", BUGS)
def test_every_patch_still_applies(name):
    source = (ROOT / name).read_text()
    for bug, old, new in BUGS[name]:
        assert plant(source, old, new) != source, bug
