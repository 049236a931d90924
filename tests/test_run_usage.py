"""How `p2pbench run` meets bad input and a terminal."""

import contextlib
import os
import pty
import re
import subprocess

import pytest
from conftest import BUILD, execute
from run_support import passed


@pytest.fixture(scope="module")
def islands(simulate):
    return passed(simulate("islands", "--scope", "peer", "--samples", 1))


# Bad input


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--tests write,wirte", "there is no test 'wirte'"),
        ("--tests ,", "the list is empty"),
        ("--tests custom", "needs --transfers"),
        ("--devices 16", "16"),
        ("--exclude GPU-1234", "GPU-1234"),
        ("--exclude 0 --exclude 1", "--exclude is given twice"),
        ("--limits a.csv --limits b.csv", "--limits is given twice"),
        ("--tests read --tests write", "--tests is given twice"),
        ("--size 0", "not between 1 byte and 1 TiB"),
        ("--size -1", "not a size"),
        ("--size 64GiB", "MiB are free"),
        ("--sweep 1GiB:4KiB", "ends before it begins"),
        ("--sweep 4KiB:900GiB", "MiB are free"),
        ("--tests read_latency --sweep 1:2", "--sweep needs a test of"),
        ("--tests pingpong --scope host", "none of the tests has that --scope"),
        ("--size 1MiB --sweep 1:2", "not both"),
        ("--samples 0", "from 1 to"),
        ("--expect-nvlinks -1", "from 0 to 36"),
        ("--expect-nvlinks=", "from 0 to 36"),
        ("--fail-on info", "none of warn, fail"),
        ("--label " + "x" * 81, "longer than 80 bytes"),
        ("--budget soon", "not a duration"),
        ("--scope remote", "none of peer, host, local"),
        ("--transfers gpu0->gpu16", "gpu16, which is not among the GPUs in use"),
        ("--transfers gpu0->numa7", "numa7, whose memory this job cannot use"),
        ("--transfers numa0->gpu0:write", "must be a GPU"),
        ("--transfers nowhere.txt", "nor a file"),
        ("--transfers " + ",".join(f"gpu{n}->gpu0" for n in range(1, 10)), "can have 8 at once"),
        ("--transfers gpu14->gpu15:write,gpu15->gpu14", "one way only"),
        ("--limits nowhere.csv", "nowhere.csv"),
        ("measure", "there is no command 'measure'"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, options, complaint):
    settings = {"P2PSIM_MACHINE": "pcie-16", "P2PSIM_FAULTS": "no-peer:15-14"}
    done = execute(*options.split(), "--out", tmp_path / "run", env=settings)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(f"p2pbench: .*{re.escape(complaint)}.*\n", done.stderr)
    assert list(tmp_path.iterdir()) == []


def test_a_run_is_never_overwritten(islands):
    before = {path: path.read_bytes() for path in islands.folder.iterdir()}
    done = execute("--out", islands.folder)
    assert done.returncode == 2
    assert re.fullmatch("p2pbench: .* already holds a run .*\n", done.stderr)
    assert {path: path.read_bytes() for path in islands.folder.iterdir()} == before


def test_an_unwritable_folder_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    done = execute("--out", tmp_path / "file" / "run")
    assert done.returncode == 2
    assert re.fullmatch("p2pbench: cannot .*\n", done.stderr)
    assert (tmp_path / "file").read_text() == "mine"


# The terminal


def test_the_progress_bar_is_for_a_terminal_only(tmp_path, islands):
    assert islands.process.stderr == f"p2pbench: saved in {islands.folder}\n"
    terminal, other_end = pty.openpty()
    command = [BUILD / "p2pbench-sim", "--profile", "quick", "--out", tmp_path / "run"]
    with open(tmp_path / "output", "wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=other_end)
    os.close(other_end)
    shown = ""
    with contextlib.suppress(OSError):  # which is how a terminal says that it has ended
        while piece := os.read(terminal, 1 << 16):
            shown += piece.decode()
    os.close(terminal)
    assert process.wait() == 0
    assert re.match(r"\r\x1b\[K\[#* *\] +\d+% measuring", shown)
    assert "\r\x1b[Kp2pbench: saved in" in shown
    assert b"\x1b" not in (tmp_path / "output").read_bytes()


def test_the_examples_of_the_help_work(tmp_path):
    done = execute("--help")
    assert done.returncode == 0
    examples = [line.split()[1:] for line in re.findall("^  p2pbench.*", done.stdout, re.M)]
    assert len(examples) >= 4
    assert execute("--out", "last-week", cwd=tmp_path).returncode == 0
    for example in examples:
        assert execute(*example, cwd=tmp_path).returncode == 0, example
