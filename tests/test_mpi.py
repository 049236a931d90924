"""p2pbench-mpi-sim under Open MPI: several ranks on one simulated machine."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT, Run, alarms, execute, needs_cuda
from mpi_support import mpirun, needs_open_mpi

PROGRAM = "p2pbench-mpi-sim"
pytestmark = needs_open_mpi(PROGRAM)

QUICK = ("--profile", "quick")
ONE_GPU_EACH = "export CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_LOCAL_RANK"


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    def run(machine, ranks, *options, faults="", each_rank=""):
        folder = tmp_path_factory.mktemp("mpi") / "run"
        env = {"P2PSIM_MACHINE": str(machine), "P2PSIM_FAULTS": faults}
        done = mpirun(ranks, PROGRAM, "--out", folder, *options, env=env, each_rank=each_rank)
        assert "p2psim: rule" not in done.stderr
        return Run(done, folder)

    return run


def ends(row):
    return (row["src_host"], row["src"]), (row["dst_host"], row["dst"])


def pairs_of(run, **wanted):
    found = [ends(row) for row in run.rows(**wanted)]
    return [(a, b) for a, b in found if a != b and a[1][:3] == b[1][:3] == "gpu"]


def owners(run):
    return [int(gpu["rank"]) for gpu in run.table("devices") if gpu["state"] == "used"]


def test_a_rack_is_covered_in_seconds_and_its_slow_link_found(launch):
    run = launch("nvl72", 18, *QUICK, faults="slow-link:5-42:0.8")
    assert run.code == 1
    assert alarms(run) == [("slow-link", "node01:gpu1->node10:gpu2")]
    for test in ("copy_push", "copy_pull", "write", "read"):
        assert len(set(pairs_of(run, test=test, status="ok", path="nvswitch"))) == 5112
    assert float(run.facts["measure_seconds"]) < 10  # virtual time
    assert len(run.process.stdout.splitlines()) < 60
    checked = execute("check", run.folder)
    assert checked.returncode == 1
    assert checked.stdout.splitlines()[-1] == run.process.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("ranks", "each_rank", "expected_owners"),
    [(3, "", [0, 0, 0, 1, 1, 1, 2, 2]), (8, ONE_GPU_EACH, list(range(8)))],
)
def test_ranks_find_what_one_process_does(launch, simulate, ranks, each_rank, expected_owners):
    options = ("--samples", 2, "--scope", "peer")
    alone = simulate("hgx-h100", *options)
    run = launch("hgx-h100", ranks, *options, each_rank=each_rank)
    assert (run.code, alarms(run)) == (0, [])
    assert owners(run) == expected_owners
    assert run.process.stdout.count("PASS") == 1
    for ours, theirs in zip(run.table("results"), alone.table("results"), strict=True):
        assert [ours[k] for k in ("test", "src", "dst", "path")] == [
            theirs[k] for k in ("test", "src", "dst", "path")
        ]
        if ours["test"] != "copy_staged":
            assert float(ours["value"]) == pytest.approx(float(theirs["value"]), rel=0.15)


def test_direct_nvlinks_are_traced_to_gpus_that_cuda_hides(launch, simulate):
    run = launch("dgx1-v100", 8, "--tests=write", "--scope=peer", each_rank=ONE_GPU_EACH)
    alone = simulate("dgx1-v100", "--tests=write", "--scope=peer")
    assert run.code == 0
    paths = [[(k["path"], k["nvlinks"]) for k in each.table("links")] for each in (run, alone)]
    assert paths[0] == paths[1]


def test_missing_access_to_a_hidden_gpu_is_found_by_trying(launch):
    run = launch("bridged-a100", 4, "--tests=write", each_rank=ONE_GPU_EACH)
    assert (run.code, alarms(run)) == (0, [])
    assert len(pairs_of(run, status="ok", path="nvlink")) == 4
    assert all("cannot be mapped" in row["reason"] for row in run.rows(status="skipped"))


@pytest.mark.parametrize("machine", ["hgx-h100", "bridged-a100", "pcie-dual-socket"])
def test_ranks_that_are_walled_off_from_each_other_neither_pass_nor_fail(launch, machine):
    walls = f"{ONE_GPU_EACH} P2PSIM_CONTAINER=1"
    run = launch(machine, 2, "--tests=write", each_rank=walls)
    assert run.code == 3
    assert "let each rank see all GPUs of its node" in run.facts["stopped"]


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_a_refused_mapping_fails_whichever_ranks_own_the_pair(launch, ranks):
    options = ("--tests", "write", "--scope", "peer", "--devices", "0,1,2,3")
    run = launch("hgx-h100", ranks, *options, faults="refuse-peer:2-3")
    assert (run.code, run.findings[0]["subject"]) == (1, "gpu2->gpu3")
    assert len(run.rows(status="ok")) == 10


def test_ranks_keep_to_eight_peers(launch):
    run = launch("pcie-16", 4, "--tests=write,all_to_all", "--scope=peer", "--samples=1")
    assert run.code == 0
    assert len(pairs_of(run, test="write", status="ok")) == 240


def test_ranks_that_share_a_gpu_pass_with_local_rows(launch):
    run = launch("single-h100", 4)
    assert (run.code, alarms(run)) == (0, [])
    assert "of 1 GPU" in run.process.stdout
    for test in ("copy_push", "copy_pull", "write", "read"):
        assert len(set(pairs_of(run, test=test, status="ok", path="local"))) == 12
    assert all("take turns" in row["reason"] for row in run.rows(test="write_bidir"))
    keys = Counter((r["test"], *ends(r), r["executor"]) for r in run.table("results"))
    assert set(keys.values()) == {1}


def test_sharers_do_not_make_up_for_missing_gpus(launch):
    run = launch("hgx-h100", 3, "--tests=write", "--expect-gpus=9", "--devices=2,5")
    assert owners(run) == [0, 1, 2]
    assert (run.code, alarms(run)) == (1, [("gpu-count", "node")])


@pytest.mark.parametrize(
    ("fault", "code", "kind", "subject"),
    [
        ("corrupt:1-6", 4, "corrupt", "node00:gpu1->node01:gpu2"),
        ("corrupt:1-6:read", 4, "corrupt", "node00:gpu1->node01:gpu2"),
        ("hang:6-1", 1, "hang", "node01:gpu2->node00:gpu1"),
        ("fatal:6-1", 1, "transfer-error", "node01:gpu2->node00:gpu1"),
        ("link-errors:7", 1, "nvlink-errors", "node01:gpu3"),
        ("missing:7", 1, "gpu-lost", "node01:gpu3"),
    ],
)
def test_faults_on_another_node_are_named(launch, fault, code, kind, subject):
    run = launch("nvl72", 2, *QUICK, "--scope=peer", faults=fault)
    assert (run.code, alarms(run)[0]) == (code, (kind, subject))


@pytest.mark.parametrize(
    ("fault", "code", "kind", "reason"),
    [
        ("no-imex:2", 3, "fabric-unshared", "no IMEX channel on node02"),
        ("second-clique:2", 0, "several-cliques", "different NVLink cliques"),
    ],
)
@needs_cuda(12, 1)
def test_a_node_outside_the_fabric_is_measured_by_itself(launch, fault, code, kind, reason):
    run = launch("nvl72", 3, "--tests=write,all_to_all,multicast", faults=fault)
    assert (run.code, alarms(run)) == (code, [(kind, "node")])
    assert len(pairs_of(run, test="write", status="ok")) == 8 * 7 + 4 * 3
    assert [reason in row["reason"] for row in run.rows(status="skipped")] == [True] * 64
    assert len(run.rows(test="multicast", status="ok")) == 12
    totals = run.rows(test="all_to_all", src="all")
    assert [float(r["value"]) / float(r["expected"]) for r in totals] == [
        pytest.approx(1, abs=0.1)
    ] * 2


def test_a_node_without_imex_is_still_judged(launch):
    run = launch("nvl72", 2, *QUICK, faults="no-imex,slow-link:5-6:0.7")
    assert (run.code, alarms(run)[0]) == (1, ("slow-link", "node01:gpu1->node01:gpu2"))


def test_ordinary_nodes_have_no_rows_between_them(launch, tmp_path):
    machine = tmp_path / "two-nodes.txt"
    machine.write_text((ROOT / "sim/machines/bridged-a100.txt").read_text() + "nodes = 2\n")
    run = launch(machine, 4, "--tests=write,ring")
    assert (run.code, alarms(run)) == (0, [])
    assert {(a[0], b[0]) for a, b in pairs_of(run)} == {("node00",) * 2, ("node01",) * 2}


def test_a_soak_has_the_readings_of_every_rank(launch):
    run = launch("nvl72", 2, *QUICK, "--soak=1s", faults="throttle:6:0.5@1.8s")
    assert len({(row["host"], row["gpu"]) for row in run.table("health")}) == 8
    assert ("throttled", "node01:gpu2") in alarms(run)


def signalling_the_rest(folder):
    """As srun does when a rank is killed. mpirun would follow with SIGKILL after one real second,
    so it is not shown the death, and it may drop what is printed as a job ends."""
    return f"""
        cd "{folder}"
        "$@" 2>>errors &
        echo $! >>pids
        wait $!
        code=$?
        [ $code = 137 ] || exit $code
        kill $(cat pids)
        exec sleep 1000"""


@pytest.mark.parametrize("rank", [0, 2])
def test_a_killed_rank_is_named_and_the_figures_kept(launch, tmp_path, rank):
    launcher = signalling_the_rest(tmp_path)
    run = launch("nvl72", 3, *QUICK, faults=f"kill-rank:{rank}@1.2s", each_rank=launcher)
    assert run.code == 3
    assert run.facts["stopped"] == f"rank {rank} on node0{rank} died or stopped answering"
    assert run.facts["stopped"] in (tmp_path / "errors").read_text()
    assert run.facts["verdict"] == "incomplete"
    assert len(pairs_of(run, test="copy_push", status="ok")) == 132
    assert execute("check", run.folder).returncode == 3


def test_a_job_that_mpirun_ends_never_passes(launch):
    run = launch("nvl72", 3, *QUICK, faults="kill-rank:1@1.2s")
    assert run.code != 0
    assert run.rows(status="ok")
    assert execute("check", run.folder).returncode == 3


def test_a_hung_rank_is_named_and_the_job_ends(launch, tmp_path):
    """Both jobs mostly sleep until the watchdog fires, so they run side by side."""

    def hang(rank):
        printing = f'exec >>"{tmp_path}/printed{rank}"'
        return launch("nvl72", 3, *QUICK, faults=f"hang-rank:{rank}@1.2s", each_rank=printing)

    with ThreadPoolExecutor() as pool:
        runs = pool.map(hang, (0, 1))
    for rank, run in enumerate(runs):
        assert run.code == 3
        assert run.facts["stopped"].startswith(f"rank {rank} on node0{rank} is stuck")
        assert (tmp_path / f"printed{rank}").read_text().count("INCOMPLETE") == 1
        assert len(pairs_of(run, test="copy_push", status="ok")) == 132


@pytest.mark.parametrize("call", [5000, 5020, 5040, 5060])
def test_a_rank_whose_call_fails_is_named(launch, call):
    failing = f'[ "$OMPI_COMM_WORLD_RANK" = 1 ] && export P2PSIM_FAIL_CALL={call}'
    run = launch("nvl72", 2, *QUICK, each_rank=failing)
    assert (run.code, run.findings[0]["kind"], run.facts["cuda_error"]) == (1, "gpu-error", "999")
    assert run.facts["stopped"].startswith("rank 1 on node01: ")
    assert run.rows(status="ok")


def test_a_rank_without_a_gpu_does_not_pass(launch):
    blind = '[ "$OMPI_COMM_WORLD_RANK" = 0 ] && export CUDA_VISIBLE_DEVICES=9'
    run = launch("nvl72", 2, "--tests=write", each_rank=blind)
    assert run.code == 3
    assert {(kind, subject[:6]) for kind, subject in alarms(run)} == {("unavailable", "node00")}
    assert len(pairs_of(run, status="ok")) == 12


def test_suspects_are_measured_again_beside_a_rank_that_could_not_probe(launch):
    failing = '[ "$OMPI_COMM_WORLD_RANK" = 1 ] && export P2PSIM_FAIL_CALL=2'
    run = launch("nvl72", 2, *QUICK, faults="slow-link:1-2:0.7", each_rank=failing)
    assert "reading the properties" in run.table("devices")[-1]["reason"]
    assert (run.code, alarms(run)[0]) == (1, ("slow-link", "node00:gpu1->node00:gpu2"))


def test_a_node_that_has_not_joined_the_fabric_fails(launch):
    run = launch("nvl72", 2, "--tests=write", faults="no-fabric:1")
    kind, subject = alarms(run)[0]
    assert (run.code, kind, subject[:6]) == (1, "fabric-not-ready", "node01")
    assert len(pairs_of(run, status="ok")) == 12


def test_a_signal_to_one_rank_ends_all_in_order(launch):
    signalled = '[ "$OMPI_COMM_WORLD_RANK" = 1 ] && export P2PSIM_SIGNAL=TERM@1.1s'
    run = launch("nvl72", 2, *QUICK, each_rank=signalled)
    assert (run.code, run.facts["stopped"]) == (3, "interrupted")
    assert run.rows(status="ok")


def test_a_rank_that_is_slow_when_the_signal_comes_is_not_blamed(launch):
    """Rank 0 takes about two real seconds to start CUDA."""
    settings = """
        [ "$OMPI_COMM_WORLD_RANK" = 0 ] && export P2PSIM_PACE=4 || export P2PSIM_SIGNAL=TERM@0.1s"""
    run = launch("nvl72", 2, *QUICK, each_rank=settings)
    assert (run.code, run.facts["stopped"]) == (3, "interrupted")
    assert "MPI_ABORT" not in run.process.stderr


def test_hindering_settings_go_before_mpi_can_start_cuda(launch):
    settings = "export CUDA_LAUNCH_BLOCKING=1 CUDA_DEVICE_MAX_CONNECTIONS=1"
    run = launch("nvl72", 2, "--tests=write_bidir,duplex", "--samples=2", each_rank=settings)
    assert (run.code, alarms(run)) == (0, [])
    assert {row["status"] for row in run.table("results")} == {"ok"}


def test_an_mpi_without_threads_is_refused(launch, tmp_path):
    errors = tmp_path / "errors"
    run = launch("nvl72", 2, faults="no-mpi-threads", each_rank=f'exec 2>>"{errors}"')
    assert run.code == 3
    assert "lacks MPI_THREAD_SERIALIZED" in errors.read_text()
    assert not run.folder.exists()


def test_a_baseline_is_compared(launch):
    options = ("--tests=write", "--scope=peer")
    before = launch("nvl72", 2, *options)
    after = launch("nvl72", 2, *options, "--baseline", before.folder, faults="slow-all:0.93")
    assert after.code == 1
    assert any(kind.startswith("baseline-") for kind, _ in alarms(after))


@pytest.mark.parametrize(
    ("arguments", "code", "once"),
    [
        (["list"], 0, "all_to_all_kernel"),
        (["--version"], 0, "p2pbench "),
        (["--profile=slow"], 2, "--profile"),
        (["--devices=12"], 2, "there is no gpu12"),
        (["--limits=absent.csv"], 2, "absent.csv"),
    ],
)
def test_rank_0_speaks_and_every_rank_has_its_code(tmp_path, arguments, code, once):
    report = f'cd "{tmp_path}"; "$@"; echo $? >code$OMPI_COMM_WORLD_RANK; exit 0'
    done = mpirun(2, PROGRAM, *arguments, each_rank=report)
    assert (done.stdout + done.stderr).count(once) == 1
    assert [int(file.read_text()) for file in tmp_path.glob("code*")] == [code] * 2
    assert not list(tmp_path.glob("results/*"))
