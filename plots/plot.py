#!/usr/bin/env python3
"""Draws saved p2pbench runs. The code is in p2pplot/, beside this file."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    venv = here.parent / ".venv"  # where run_all.sh installs matplotlib in a checkout
    python = venv / "bin" / "python"
    if not find_spec("matplotlib") and python.exists() and "P2PPLOT_IN_VENV" not in os.environ:
        os.environ["P2PPLOT_IN_VENV"] = "1"  # so that a .venv without it ends the search
        os.execv(python, [str(python), *sys.argv])
    sys.path.insert(0, str(here))
    from p2pplot.cli import main

    sys.exit(main())
