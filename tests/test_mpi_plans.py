"""The tests that are planned for a whole job, across ranks."""

import pytest
from conftest import Run
from mpi_support import mpirun, needs_open_mpi

PROGRAM = "p2pbench-mpi-sim"
pytestmark = needs_open_mpi(PROGRAM)
ONE_GPU_EACH = "export CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_LOCAL_RANK"


@pytest.fixture
def launch(tmp_path):
    def run(machine, ranks, *options, faults="", each_rank=""):
        env = {"P2PSIM_MACHINE": machine, "P2PSIM_FAULTS": faults}
        options = ("--out", tmp_path / "run", *options)
        done = mpirun(ranks, PROGRAM, *options, env=env, each_rank=each_rank)
        assert "p2psim: rule" not in done.stderr
        return Run(done, tmp_path / "run")

    return run


@pytest.mark.parametrize(
    ("machine", "each_rank", "gpus"), [("hgx-h100", ONE_GPU_EACH, 3), ("nvl72", "", 12)]
)
def test_all_memory_is_written_by_another_ranks_gpu(launch, machine, each_rank, gpus):
    run = launch(machine, 3, "--tests=all_memory", faults="bad-memory:2:0.6", each_rank=each_rank)
    rows = run.rows(test="all_memory")
    assert run.code == 4
    assert [row["remark"] for row in rows] == ["", "", "bad-memory"] + [""] * (gpus - 3)
    assert all(row["path"] == "nvswitch" for row in rows)
    assert all(int(row["bytes"]) > 0.98 * int(row["working_set"]) for row in rows)


@pytest.mark.parametrize(
    ("machine", "each_rank", "gpus"), [("hgx-h100", ONE_GPU_EACH, 3), ("nvl72", "", 12)]
)
def test_all_reduce_spans_the_ranks(launch, machine, each_rank, gpus):
    run = launch(
        machine, 3, "--tests=all_reduce", "--sweep=4KiB:128MiB", "--samples=1", each_rank=each_rank
    )
    assert run.code == 0
    assert [(row["status"], row["ranks"]) for row in run.table("results")] == [
        ("ok", str(gpus))
    ] * 16
