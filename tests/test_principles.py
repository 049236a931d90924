"""What must hold of every verdict, over random machines, faults, options and lost files.

CI runs a few cases of each principle. P2P_CASES=1700 runs that many of each.
"""

import json
import os
import random
import re
import shutil
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import pytest
from conftest import MACHINES, ROOT, alarms, execute

SEEDS = range(int(os.environ.get("P2P_CASES", "40")))
VERDICTS = {0: "pass", 1: "fail", 3: "incomplete", 4: "corrupt"}
FAILED = (1, 4)


def machine_text(machine):
    return (ROOT / "sim/machines" / f"{machine}.txt").read_text()


def gpu_count(machine):
    return int(re.search(r"(?m)^gpus *= *(\d+)", machine_text(machine))[1])


@dataclass(frozen=True)
class Fault:
    pattern: str
    a: int
    b: int
    rate: float  # the share of the healthy rate that is left
    often: float
    onset: float  # seconds; 0 is from the start

    def __str__(self):
        text = self.pattern.format(**vars(self))
        return text.replace("@", f"@{self.onset:.1f}s" if self.onset else "")

    @property
    def ends_the_run(self):
        return self.pattern.startswith(("hang", "fatal", "missing"))

    def worse(self, rng):
        """The same fault deeper, more often or earlier."""
        changes = [{"rate": round(self.rate * rng.uniform(0.1, 0.7), 3)}]
        if "often" in self.pattern:
            changes.append({"often": round(min(0.95, self.often + rng.uniform(0.2, 0.6)), 2)})
        if self.onset and "@" in self.pattern:
            changes.append({"onset": self.onset * rng.choice([0, 0.2, 0.5])})
        return replace(self, **rng.choice(changes))


OF_ONE_GPU = [
    "slow-link:host-{a}:{rate}@",
    "slow-link:{a}-host:{rate}@",
    "slow-link:{a}-{a}:{rate}@",
    "flaky:host-{a}:{rate}:{often}@",
    "flaky:{a}-{a}:{rate}:{often}@",
    "throttle:{a}:{rate}@",
    "link-errors:{a}@",
    "pcie-width:{a}:4",
    "corrupt:host-{a}@",
    "missing:{a}@",
    "ecc:{a}",
    "remap-failed:{a}",
    "xid:{a}:48@",
]
BETWEEN_GPUS = [
    "slow-link:{a}-{b}:{rate}@",
    "slow-gpu:{a}:{rate}@",
    "slow-all:{rate}@",
    "flaky:{a}-{b}:{rate}:{often}@",
    "corrupt:{a}-{b}@",
    "corrupt:{a}-{b}:read@",
    "drop:{a}-{b}@",
    "hang:{a}-{b}@",
    "fatal:{a}-{b}@",
    "no-peer:{a}-{b}",
    "refuse-peer:{a}-{b}",
    "write-collapse:{a}@",
    "iommu",
]
OPTIONS = [
    (),
    ("--profile", "quick"),
    ("--profile", "quick"),
    ("--profile", "quick", "--soak", "20s"),
    ("--profile", "quick", "--serial"),
    ("--profile", "quick", "--size", "32MiB"),
]


@dataclass
class Case:
    rng: random.Random
    seed: int
    machine: str
    gpus: int
    options: tuple

    @classmethod
    def draw(cls, name, seed):
        rng = random.Random(f"{name} {seed}")
        machine = rng.choice(MACHINES)
        return cls(rng, seed, machine, gpu_count(machine), rng.choice(OPTIONS))

    def fault(self, gpus=None):
        rng, gpus = self.rng, list(gpus or range(self.gpus))
        a, b = rng.sample(gpus, 2) if len(gpus) > 1 else gpus * 2
        late = "--soak" in self.options and rng.random() < 0.7
        patterns = OF_ONE_GPU + (BETWEEN_GPUS if a != b else [])
        if "GeForce" in machine_text(self.machine):  # it has no ECC
            patterns = [pattern for pattern in patterns if not pattern.startswith(("ecc", "remap"))]
        return Fault(
            rng.choice(patterns),
            *(a, b, round(rng.uniform(0.05, 0.8), 2), round(rng.uniform(0.3, 0.7), 2)),
            rng.uniform(4, 15) if late else 0,
        )

    def run(self, simulate, *faults, options=None):
        options = self.options if options is None else options
        run = simulate(self.machine, *options, faults=",".join(map(str, faults)), seed=self.seed)
        run.command = f"{self.machine} {run.process.args[4:]} {list(map(str, faults))} {self.seed}"
        assert run.code in VERDICTS, f"{run.command}: {run.process.stderr}"
        return run


@pytest.fixture
def measure(simulate):
    """Deletes its runs afterwards, since thousands of them would fill a disk."""
    runs = []

    def run(*args, **kwargs):
        runs.append(simulate(*args, **kwargs))
        return runs[-1]

    yield run
    for done in runs:
        shutil.rmtree(done.folder.parent)


def severity(run):
    return 3 if run.code in FAILED else 2 if run.code else 1 if alarms(run) else 0


def explain(*runs):
    return "\n".join(f"{run.command}\n  {run.facts['summary']}\n  {alarms(run)}" for run in runs)


def is_plain_pass(run):
    return severity(run) == 0 and "not checked" not in run.facts["summary"]


def is_about(subject, fault):
    return subject == "node" or bool({f"gpu{fault.a}", f"gpu{fault.b}"} & set(subject.split("->")))


@pytest.mark.parametrize("seed", SEEDS)
def test_worse_never_passes(measure, seed):
    case = Case.draw("worse", seed)
    fault = case.fault()
    before = case.run(measure, fault)
    worse = case.run(measure, fault.worse(case.rng))
    assert severity(worse) >= severity(before), explain(before, worse)

    other = case.fault(set(range(case.gpus)) - {fault.a, fault.b})
    both = case.run(measure, fault, other)
    assert severity(both) >= severity(before), explain(before, both)
    named = any(is_about(subject, fault) for _, subject in alarms(before))
    if before.code in FAILED and named and not other.ends_the_run and not fault.ends_the_run:
        assert any(is_about(subject, fault) for _, subject in alarms(both)), explain(before, both)
    if both.rows(status="corrupt"):
        assert both.code == 4, explain(both)


def less_evidence(case, fault):
    """Options and conditions that take evidence away."""
    rng = case.rng
    kept = tuple(option for option in case.options if option not in ("--profile", "quick"))
    gpu = rng.choice([fault.a, rng.randrange(case.gpus)])
    return rng.choice(
        [
            ((*kept, "--tests", rng.choice(["copy_push", "read_latency", "duplex", "ring"])), ()),
            ((*case.options, "--scope", rng.choice(["peer", "host", "local"])), ()),
            ((*case.options, "--exclude", gpu), ()),
            ((*case.options, "--filter", "p2p"), ()),
            ((*case.options, "--budget", rng.choice(["0.8s", "2s"])), ()),
            (case.options, (f"busy:{gpu}",)),
            (case.options, (f"exclusive:{gpu}",)),
            (case.options, (f"mig:{gpu}",)),
            *(
                []
                if "--size" in kept
                else [(case.options, (f"oom:{gpu}:{rng.choice([40, 300])}",))]
            ),
        ]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_less_evidence_never_passes(measure, seed):
    case = Case.draw("less", seed)
    fault = replace(case.fault(), rate=round(case.rng.uniform(0.05, 0.3), 2))
    full = case.run(measure, fault)
    if full.code not in FAILED:
        return
    options, conditions = less_evidence(case, fault)
    if case.gpus > 1 or "--exclude" not in options:
        less = case.run(measure, fault, *conditions, options=options)
        assert not is_plain_pass(less), explain(full, less)

    files = sorted(full.folder.glob("*.csv"))
    for path in case.rng.sample(files, case.rng.randint(1, 3)):
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(lines[: case.rng.randrange(len(lines))]))
        if case.rng.random() < 0.6:
            path.unlink()
    assert execute("check", full.folder).returncode != 0, full.command


def verdict_in(name, text):
    if name == "json":
        return json.loads(text)["verdict"]
    if name == "prometheus":
        return re.search(r'(?m)^p2pbench_run_verdict\{.*verdict="(\w+)".*\} 1$', text)[1]
    line = text.splitlines()[-1] if name == "table" else text
    return re.search(r"\b(PASS|FAIL|INCOMPLETE|CORRUPT)\b", line)[1].lower()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_output_gives_one_answer(measure, seed):
    case = Case.draw("answer", seed)
    rng = case.rng
    faults = [case.fault() for _ in range(rng.choice([0, 1, 1, 2]))]
    faults += rng.choice([[], [], [], [f"busy:{rng.randrange(case.gpus)}"], ["mig:0"]])
    strict = rng.choice([(), (), ("--fail-on", "warn")])
    run = case.run(measure, *faults, options=(*case.options, *strict))
    verdict, last_line = VERDICTS[run.code], run.process.stdout.splitlines()[-1]
    assert run.facts["verdict"] == verdict == verdict_in("table", last_line), explain(run)
    assert last_line == run.facts["summary"]
    assert len(last_line) <= 160
    failures = [f for f in run.findings if f["severity"] in ("fail", *strict[1:])]
    assert (
        bool(failures)
        if run.code in FAILED
        else not [f for f in failures if f["severity"] == "fail"]
    ), explain(run)

    for name in ("table", rng.choice(["json", "markdown", "prometheus"])):
        checked = execute("check", run.folder, "--format", name)
        assert checked.returncode == run.code, explain(run)
        assert verdict_in(name, checked.stdout) == verdict, explain(run)
    junit = ElementTree.fromstring(execute("check", run.folder, "--format", "junit").stdout)
    assert (junit.find(".//failure") is not None) == (run.code in FAILED), explain(run)
    assert run.code != 0 or junit.find(".//error") is None, explain(run)
    assert run.code != 3 or junit.find(".//error") is not None, explain(run)
    if run.code != 0:
        assert execute("compare", run.folder, run.folder).returncode != 0, explain(run)
