"""The example batch script on a real Slurm of one node, with the simulator."""

import os
import shutil
import subprocess

import pytest
from conftest import BUILD, ROOT, Run
from mpi_support import LOCAL_ONLY, needs_open_mpi

pytestmark = [pytest.mark.xdist_group("slurm"), needs_open_mpi("p2pbench-mpi-sim")]

NAMESPACES = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]
SUBMIT_BOTH = """
sbatch --wait --ntasks-per-node=2 --export=ALL,P2PBENCH_OUT=good --output=good.log "$@" &
good=$!
P2PSIM_FAULTS=slow-link:2-5:0.7 \
    sbatch --wait --ntasks-per-node=2 --export=ALL,P2PBENCH_OUT=bad --output=bad.log "$@"
echo "bad=$?"
wait $good
echo "good=$?"
"""


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    if not all(shutil.which(tool, path=path) for tool in ("munged", "slurmctld", "slurmd", "ip")):
        pytest.skip("no Slurm")
    if subprocess.run([*NAMESPACES, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("not allowed to make namespaces, which keep the daemons on loopback")
    folder = tmp_path_factory.mktemp("slurm")
    env = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
    env |= {name: value for name, value in LOCAL_ONLY.items() if name != "OMPI_MCA_plm"}
    env |= {
        "P2PBENCH": str(BUILD / "p2pbench-sim"),
        "P2PBENCH_MPI": str(BUILD / "p2pbench-mpi-sim"),
        "P2PSIM_MACHINE": "hgx-h100",
        "P2PSIM_HOST": "testnode",
    }
    script = [ROOT / "examples/slurm/accept.sbatch", "--profile", "quick"]
    done = subprocess.run(
        [*NAMESPACES, ROOT / "tests/with_slurm.sh", folder, "sh", "-c", SUBMIT_BOTH, "sh", *script],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done, folder


# Stand-ins for Slurm's commands, in a job of four nodes that loses node03 in its first step.
STAND_INS = {
    "squeue": "[ -e calls ] && echo node00,node01,node02 || echo node00,node01,node02,node03",
    "scontrol": '[ "$2" = hostnames ] && echo "$3" | tr , "\\n" || echo "$3"',
    "srun": """echo "$*" >>calls
        while [ "${1#--}" != "$1" ]; do shift; done
        [ "$2" = --out-parent ] || exec mpirun --oversubscribe -n 3 "$@"
        export P2PSIM_MACHINE=hgx-h100 P2PSIM_FAULTS=
        for node in 0 1 2; do P2PSIM_HOST=node0$node "$@"; done""",
}


@pytest.mark.parametrize(
    ("step", "machine", "fault", "options"),
    [
        ("network", "ib-cluster", "corrupt-nic:1:3", "--scope network"),
        ("fabric", "nvl72", "corrupt:4-5", "--profile quick"),
    ],
)
def test_a_later_step_runs_on_the_nodes_that_are_left(tmp_path, step, machine, fault, options):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = (
        os.environ
        | LOCAL_ONLY
        | {
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
            "TMPDIR": str(tmp_path),
            "SLURM_JOB_ID": "7",
            "SLURM_JOB_NUM_NODES": "4",
            "SLURM_JOB_NODELIST": "node[00-03]",
            "P2PBENCH": str(BUILD / "p2pbench-sim"),
            "P2PBENCH_MPI": str(BUILD / "p2pbench-mpi-sim"),
            "P2PBENCH_STEPS": step,
            "P2PBENCH_SWITCHES": "",
            "P2PSIM_MACHINE": machine,
            "P2PSIM_FAULTS": fault,
        }
    )
    script = ["bash", ROOT / "examples/slurm/accept.sbatch", "--profile", "quick"]
    done = subprocess.run(
        script, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 4, done.stdout + done.stderr
    first, later = (tmp_path / "calls").read_text().splitlines()
    assert "--no-kill" in first
    assert "--nodelist=node00,node01,node02 --nodes=3" in later
    assert later.endswith(options)
    assert (tmp_path / "results/job-7/bad-hosts").read_text() == "node01,node03\n"


def test_a_healthy_node_is_accepted(jobs):
    done, folder = jobs
    assert "good=0" in done.stdout, (folder / "good.log").read_text()
    assert not (folder / "good/bad-hosts").read_text().strip()
    (node,) = (folder / "good/nodes").iterdir()
    assert Run(done, node).facts["verdict"] == "pass"
    fabric = Run(done, folder / "good/fabric")
    assert fabric.facts["ranks"] == "2"
    assert len(fabric.rows(test="write", path="nvswitch", status="ok")) == 56


def test_a_slow_link_fails_the_job_and_lists_its_node(jobs):
    done, folder = jobs
    assert "bad=1" in done.stdout, (folder / "bad.log").read_text()
    assert (folder / "bad/bad-hosts").read_text().split() == ["testnode"]
    assert Run(done, folder / "bad/fabric").findings[0]["subject"] == "gpu2->gpu5"
