"""examples/ci and examples/kubernetes: each is linted, and its commands run on the simulator."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
import yaml
from conftest import BUILD, ROOT, read_csv

EXAMPLES = ROOT / "examples" / "ci"
KUBERNETES = ROOT / "examples" / "kubernetes"
FAULTS = {"": 0, "busy:1": 3, "slow-link:0-1:0.5": 1, "corrupt:0-1": 4}


def example(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def tool(name):
    path = shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return path or pytest.skip(f"{name} is not installed")


@pytest.fixture
def node(tmp_path):
    """node(*command, faults=, **environment) runs a command on a simulated node of four GPUs."""
    (tmp_path / "p2pbench").symlink_to(BUILD / "p2pbench-sim")
    (tmp_path / "p2pbench-check-node").symlink_to(KUBERNETES / "check-node.sh")

    def run(*command, faults="", **settings):
        settings = {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "HOME": tmp_path,
            "GPUS": "4",
            "P2PBENCH": tmp_path / "p2pbench",
            "P2PBENCH_GPUS": "4",
            "P2PBENCH_LOG": tmp_path / "log",
            "P2PBENCH_METRICS": tmp_path / "p2pbench.prom",
            "P2PBENCH_RESULTS": tmp_path / "results",
            "P2PBENCH_BOOT_SECONDS": "0",
            "P2PSIM_MACHINE": "bridged-a100",
            "P2PSIM_FAULTS": faults,
            **settings,
        }
        return subprocess.run(command, env=settings, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "command",
    [
        "actionlint github-actions.yml",
        "check-jsonschema --builtin-schema vendor.github-workflows github-actions.yml",
        "check-jsonschema --builtin-schema vendor.gitlab-ci gitlab-ci.yml",
        "promtool check rules prometheus-alerts.yml",
    ],
)
def test_linter_accepts_it(command):
    name, *arguments = command.split()
    subprocess.run([tool(name), *arguments], cwd=EXAMPLES, check=True)


def github_night(node, folder, faults=""):
    step = example("github-actions.yml")["jobs"]["links"]["steps"][0]
    settings = {"RUNNER_TEMP": folder, "GITHUB_STEP_SUMMARY": folder / "summary.md"}
    shutil.rmtree(folder / "links", ignore_errors=True)
    done = node("bash", "-eo", "pipefail", "-c", step["run"], faults=faults, **settings)
    assert (folder / "summary.md").read_text().startswith("## p2pbench")
    return done.returncode


def gitlab_night(node, folder, faults=""):
    job = example("gitlab-ci.yml")["gpu-links"]
    shutil.rmtree(folder / "links", ignore_errors=True)
    code = node("bash", "-ec", "\n".join(job["script"]), faults=faults).returncode
    report = ET.parse(folder / job["artifacts"]["reports"]["junit"]).getroot()
    assert (report.get("failures") != "0") == (code in (1, 4))
    return code


@pytest.mark.parametrize("night", [github_night, gitlab_night])
def test_a_job_is_green_only_if_it_passed(night, node, tmp_path):
    for faults, code in {**FAULTS, "no-driver": 1}.items():
        assert night(node, tmp_path, faults) == code
    assert len(list(tmp_path.glob("p2pbench-history/**/run.csv"))) == 1


@pytest.mark.parametrize("night", [github_night, gitlab_night])
def test_a_job_keeps_a_rolling_baseline(night, node, tmp_path):
    assert night(node, tmp_path, "slow-all:0.94") == 0  # too little for a run by itself
    shutil.rmtree(tmp_path / "p2pbench-history")
    assert night(node, tmp_path) == 0
    (first,) = (path.parent for path in tmp_path.glob("p2pbench-history/**/run.csv"))
    for old in range(30):
        shutil.copytree(first, first.with_name(f"1999-{old:02}"))
    assert night(node, tmp_path) == 0
    assert len(list(first.parent.iterdir())) == 30
    assert first.exists()
    assert night(node, tmp_path, "slow-all:0.94") == 1


@pytest.mark.parametrize(("faults", "code"), FAULTS.items())
def test_prolog_fails_only_on_a_fault(faults, code, node, tmp_path):
    prolog, broken = EXAMPLES / "slurm-prolog.sh", code in (1, 4)
    assert node(prolog, faults=faults, SLURM_JOB_ID="6").returncode == 0  # a job with no GPU
    done = node(prolog, faults=faults, SLURM_JOB_ID="7", CUDA_VISIBLE_DEVICES="0,1")
    assert done.returncode == broken
    assert ("gpu0->gpu1" in done.stderr) == broken
    assert any((tmp_path / "log").iterdir()) == (code != 0)


def health_check(node, folder, state="IDLE", **settings):
    """The arguments with which it drained the node, if it did."""
    scontrol = f"""[ "$2" = show ] && echo "NodeName=node07 State={state} Reason=DRAIN" && exit
        printf '%s\\n' "$@" """
    settings |= {"SCONTROL": script(folder / "scontrol", scontrol), "SLURMD_NODENAME": "node07"}
    return node(EXAMPLES / "slurm-health-check.sh", **settings).stdout.splitlines()


@pytest.mark.parametrize(("faults", "code"), FAULTS.items())
def test_health_check_drains_only_on_a_fault(faults, code, node, tmp_path):
    call, broken = health_check(node, tmp_path, faults=faults), code in (1, 4)
    assert call[:3] == (["update", "NodeName=node07", "State=DRAIN"] if broken else [])
    assert not broken or "gpu0->gpu1" in call[3]
    assert "p2pbench_run_verdict" in (tmp_path / "p2pbench.prom").read_text()
    assert any((tmp_path / "log").glob("*.log")) == (code != 0)


@pytest.mark.parametrize("state", ["IDLE+DRAIN", "DOWN+NOT_RESPONDING"])
def test_health_check_keeps_another_drain_reason(state, node, tmp_path):
    assert health_check(node, tmp_path, state, faults="corrupt:0-1") == []


def test_health_check_does_not_drain_blindly(node, tmp_path):
    scontrol = script(tmp_path / "scontrol", '[ "$1" = update ] && echo drained')
    done = node(EXAMPLES / "slurm-health-check.sh", faults="corrupt:0-1", SCONTROL=scontrol)
    assert done.stdout == ""


def test_a_missing_p2pbench_replaces_the_last_pass_in_the_metrics(node, tmp_path):
    health_check(node, tmp_path)
    health_check(node, tmp_path, P2PBENCH=tmp_path / "absent")
    metrics = (tmp_path / "p2pbench.prom").read_text()
    assert metrics == 'p2pbench_run_verdict{host="node07",verdict="incomplete"} 1\n'


@pytest.mark.parametrize("migs", [1, 8])
def test_health_check_leaves_a_mig_node_in_service(migs, node, tmp_path):
    faults = ",".join(f"mig:{gpu}" for gpu in range(migs))
    hgx = {"P2PSIM_MACHINE": "hgx-h100", "P2PBENCH_GPUS": "8"}
    assert health_check(node, tmp_path, faults=faults, **hgx) == []
    assert health_check(node, tmp_path, faults=faults, CUDA_VISIBLE_DEVICES="0", **hgx) == []


def test_the_fabric_manager_has_time_to_start_after_boot(node, tmp_path):
    hgx = {"P2PSIM_MACHINE": "hgx-h100", "P2PBENCH_GPUS": "8", "SLURM_JOB_ID": "7"}
    booting = {**hgx, "P2PBENCH_BOOT_SECONDS": str(10**9)}
    assert health_check(node, tmp_path, faults="no-fabric", **booting) == []
    assert "fabric-not-ready" in health_check(node, tmp_path, faults="no-fabric", **hgx)[3]
    assert health_check(node, tmp_path, faults="links-down:1:2", **booting)
    prolog = EXAMPLES / "slurm-prolog.sh"
    assert node(prolog, faults="no-fabric", CUDA_VISIBLE_DEVICES="0", **booting).returncode == 0
    assert node(prolog, faults="no-fabric", CUDA_VISIBLE_DEVICES="0", **hgx).returncode == 1


def test_an_alert_fires_when_runs_stay_incomplete(node, tmp_path):
    health_check(node, tmp_path, faults="busy:1")
    metrics = (tmp_path / "p2pbench.prom").read_text().splitlines()
    verdicts = [line.rsplit(" ", 1) for line in metrics if line.startswith("p2pbench_run_verdict")]
    query = 'count(ALERTS{alertname="GpuLinkCheckIncomplete",alertstate="firing"}) or vector(0)'
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}x500"} for name, value in verdicts],
        "promql_expr_test": [
            {"expr": query, "eval_time": time, "exp_samples": [{"labels": "{}", "value": firing}]}
            for time, firing in (("2h", 0), ("7h", 1))
        ],
    }
    rules = [str(EXAMPLES / "prometheus-alerts.yml")]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": rules, "tests": [case]}))
    subprocess.run([tool("promtool"), "test", "rules", tmp_path / "test.yml"], check=True)


@pytest.fixture
def kubernetes_jobs(node, tmp_path):
    """The jobs that check-every-node.sh creates in a cluster of two nodes."""
    kubectl = '[ "$1" = get ] && echo gpu-a gpu-b.example && exit; echo ---; cat'
    script(tmp_path / "kubectl", kubectl)
    done = node(KUBERNETES / "check-every-node.sh", "example/p2pbench:1", "4")
    assert done.returncode == 0
    return list(yaml.safe_load_all(done.stdout))


def test_every_node_gets_a_valid_job(kubernetes_jobs, tmp_path):
    nodes = [job["metadata"]["annotations"]["node"] for job in kubernetes_jobs]
    assert nodes == ["gpu-a", "gpu-b.example"]
    assert "@" not in json.dumps(kubernetes_jobs)
    kubernetes_jobs[0]["metadata"]["name"] = "given-by-the-server"
    (tmp_path / "job.yml").write_text(yaml.safe_dump(kubernetes_jobs[0]))
    subprocess.run([tool("kubernetes-validate"), "--strict", tmp_path / "job.yml"], check=True)


def test_a_fault_sets_the_node_condition_until_a_run_passes(kubernetes_jobs, node, tmp_path):
    (container,) = kubernetes_jobs[0]["spec"]["template"]["spec"]["containers"]
    pod = {container["env"][0]["name"]: "gpu-a"}
    monitor = json.loads((KUBERNETES / "npd-monitor.json").read_text())
    plugin = KUBERNETES / Path(monitor["rules"][0]["path"]).name
    assert node(plugin).returncode == 2
    for faults, condition, word in [
        ("busy:1", 2, "INCOMPLETE"),
        ("slow-link:0-1:0.5", 1, "gpu0->gpu1"),
        ("busy:1", 1, "gpu0->gpu1"),
        ("corrupt:0-1", 1, "CORRUPT"),
        ("mig:0", 1, "CORRUPT"),
        ("", 0, "PASS"),
    ]:
        assert node(*container["command"], faults=faults, **pod).returncode == FAULTS.get(faults, 0)
        answer = node(plugin)
        assert answer.returncode == condition
        assert word in answer.stdout
        assert len(answer.stdout.strip()) <= monitor["pluginConfig"]["max_output_length"]
    runs = list((tmp_path / "results/runs").iterdir())
    assert [read_csv(run / "hosts.csv")[0]["host"] for run in runs] == ["gpu-a"] * 6
    os.utime(tmp_path / "results/latest", (0, 0))
    assert node(plugin).returncode == 2


def test_the_containerfile_builds_what_the_job_runs(tmp_path):
    """Runs its steps here, but for those that install packages; the build is the one at hand."""
    lines = (KUBERNETES / "Containerfile").read_text().splitlines()
    steps = [line[4:] for line in lines if line.startswith("RUN ") and "apt-get" not in line]
    for step in steps:
        for name, path in {"/source": ROOT, "/build": BUILD, "/stage": tmp_path}.items():
            step = step.replace(f" {name}", f" {shlex.quote(str(path))}")  # noqa: PLW2901
        install = step.split(" && ")[-1]  # the other tests are using this build
        subprocess.run(install, shell=True, check=True, capture_output=True)
    done = subprocess.run(
        [tmp_path / "bin/p2pbench-check-node", "--version"],
        env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "P2PBENCH_RESULTS": tmp_path},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.startswith("p2pbench ")


@pytest.mark.parametrize("name", ["slurm-prolog.sh", "slurm-health-check.sh"])
def test_a_fault_counts_although_the_time_ran_out(name, tmp_path):
    # SIGALRM tells timeout(1), once it is waiting, that its time is up.
    slow_and_corrupt = """[ "$1" = check ] && exit
        trap 'echo CORRUPT; exit 4' TERM
        until grep -q '^State:.S' /proc/$PPID/status; do sleep 0.05; done
        kill -ALRM $PPID
        while :; do sleep 0.05; done"""
    never_kill = 'timeout() { command timeout "${@/#--kill-after=*/--kill-after=0}"; }'
    settings = {
        "BASH_ENV": script(tmp_path / "patience", never_kill),
        "P2PBENCH": script(tmp_path / "p2pbench", slow_and_corrupt),
        "P2PBENCH_LOG": tmp_path / "log",
        "P2PBENCH_METRICS": tmp_path / "p2pbench.prom",
        "SCONTROL": script(tmp_path / "scontrol", '[ "$1" != update ] || echo "$@" >&2'),
        "SLURM_JOB_ID": "7",
        "CUDA_VISIBLE_DEVICES": "0",
    }
    done = subprocess.run(
        [EXAMPLES / name], env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert "CORRUPT" in done.stderr
