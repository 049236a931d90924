"""What the tests of `p2pbench import` share: invented outputs, and ways of pasting them."""

import itertools
import re

from conftest import ROOT, Run, execute

DATA = ROOT / "tests" / "data" / "import"


def sample(name):
    return (DATA / f"{name}.txt").read_text()


NVB, SAMPLE, TOPO = map(sample, ("nvbandwidth", "cuda-sample", "topo"))
NCCL, SIMPLE = map(sample, ("nccl-tests", "simple-p2p"))
JSON = (DATA / "nvbandwidth.json").read_text()


def paste_into(tmp_path):
    """The body of the fixture `paste`, which imports a text and saves the run."""
    folders = (tmp_path / str(i) for i in itertools.count())

    def run(text, *options):
        folder = next(folders)
        return Run(execute("import", "-", "--out", folder, *options, input=text), folder)

    return run


def figures(run):
    assert run.code != 2, run.process.stderr
    return {(r["test"], r["src"], r["dst"]): float(r["value"]) for r in run.rows(status="ok")}


def prefixed(prefix):
    return lambda text: "".join(
        prefix.format(i) + line for i, line in enumerate(text.splitlines(keepends=True))
    )


PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "prompts": lambda text: f"\ufeffme@gpu01:~$ ./test\n{text}me@gpu01:~$ ",
    "colour": lambda text: re.sub(r"\d+\.\d\d\b(?!\.)", "\033[1;32m\\g<0>\033[0m", text),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "web-spaces": lambda text: text.replace(" ", "\u00a0"),
    "iso-time": prefixed("2026-03-01T10:00:{0:02}.1234567Z "),
    "syslog": prefixed("Mar  1 10:00:{0:02} gpu01 job[77]: "),
    "epoch": prefixed("17723592{0:02}.25 "),
    "srun": prefixed("0: "),
    "mpirun": prefixed("[1,0]<stdout>:"),
    "quoted": prefixed("> "),
    "numbered": prefixed("{:6}\t"),
}
