"""What `p2pbench run` measures and verifies, on simulated machines."""

import itertools
import re
from collections import Counter

import pytest
from conftest import QUIET
from run_support import (
    COPIES,
    EXECUTORS,
    PAIR_TESTS,
    ends,
    gpus,
    pairs,
    passed,
    peer_rows,
    value,
)


@pytest.fixture(scope="module")
def switched(simulate):
    return passed(simulate("hgx-h100", *PAIR_TESTS, env=QUIET))


@pytest.fixture(scope="module")
def islands(simulate):
    return passed(simulate("islands", "--scope", "peer", "--samples", 1))


# Pairs


@pytest.mark.parametrize("test", EXECUTORS)
def test_every_ordered_pair_is_measured_once(switched, test):
    rows = peer_rows(switched, test=test)
    assert Counter((*ends(row), row["executor"]) for row in rows) == Counter(
        (src, dst, {"src": src, "dst": dst}[side])
        for src, dst in pairs(range(8))
        for side in EXECUTORS[test].split()
    )
    path = "staged" if test == "copy_staged" else "nvswitch"
    assert {(row["status"], row["path"]) for row in rows} == {("ok", path)}


def test_a_staged_copy_really_goes_through_the_host(switched):
    host = value(switched, test="copy_push", src="gpu0", dst="numa0")
    assert all(float(row["value"]) < host for row in switched.rows(test="copy_staged"))


def test_a_lone_copy_is_direct_even_if_that_needs_access_both_ways(simulate):
    settings = {"P2PSIM_READINGS": "mutual-access"}
    run = passed(simulate("hgx-h100", "--transfers", "gpu0->gpu1", env=settings))
    assert value(run, src="gpu0", path="nvswitch") > 350


def test_host_and_local_rows_exist_where_they_have_a_meaning(switched):
    def tests(src, dst):
        rows = switched.rows(src=src, dst=dst)
        assert {row["executor"] for row in rows} == {"gpu5"}
        return {row["test"] for row in rows}

    stores = {"copy_push", "write", "tma_write", "atomic_rate", "atomic_latency"}
    loads = {"read", "tma_read", "read_latency"}
    both = {"copy_bidir", "duplex", "copy_latency"}
    assert tests("gpu5", "numa1") == stores | both
    assert tests("numa1", "gpu5") == loads | both | {"copy_pull", "loaded_latency"}
    assert tests("gpu5", "gpu5") == stores | loads | {"copy_latency", "pingpong"}


def test_src_to_dst_is_the_way_the_data_moves(simulate):
    tests = "copy_push,copy_pull,copy_bidir,write,read,write_bidir,read_bidir,tma_read,tma_write"
    options = ("--tests", tests, "--scope", "peer", "--devices", "0,1,2")
    run = simulate("hgx-h100", *options, faults="slow-link:2-1:0.4", env=QUIET)
    slow = [(row["test"], *ends(row)) for row in run.rows() if float(row["value"]) < 200]
    assert sorted(slow) == sorted((test, "gpu2", "gpu1") for test in tests.split(","))
    assert run.code == 1
    assert {row["rechecked"] for row in run.rows(src="gpu2", dst="gpu1")} == {"yes"}


def test_pairs_without_access_get_staged_copies_and_skipped_kernels(islands):
    direct = pairs([1, 2]) | pairs([3, 4, 5])
    rows = [row for row in peer_rows(islands) if ends(row) not in direct]
    assert {ends(row) for row in rows} == pairs(range(6)) - direct
    for row in rows:
        if row["test"] in COPIES:
            assert (row["status"], row["path"]) == ("ok", "staged")
        else:
            assert (row["status"], row["value"], row["pending"]) == ("skipped", "", "no")
            assert row["reason"].startswith("no peer access")
    assert {ends(row) for row in peer_rows(islands, path="pcie")} == direct
    assert {ends(row) for row in peer_rows(islands, test="all_to_all_kernel")} == direct


def test_a_machine_without_peer_access_passes_on_its_staged_copies(simulate):
    run = passed(simulate("no-p2p", "--scope", "peer"))
    assert Counter((r["test"], r["path"]) for r in run.rows(status="ok")) == {
        (test, "staged"): 12 for test in COPIES
    }


def test_access_one_way_allows_the_kernels_of_that_gpu_alone(simulate):
    options = ("--profile", "full", "--devices", "0,1", "--samples", 1)
    run = simulate("hgx-h100", *options, faults="no-peer:1-0")
    assert run.facts["complete"] == "yes", run.process.stderr
    measured = peer_rows(run, status="ok", series="")
    kernels = [row for row in measured if not row["test"].startswith("copy")]
    assert {(row["executor"], row["path"]) for row in kernels} == {("gpu0", "nvswitch")}
    assert {"write", "read", "duplex"} <= {row["test"] for row in kernels}
    assert {row["path"] for row in measured if row["test"] in COPIES} == {"staged"}


def test_atomics_and_bulk_copies_follow_the_capabilities(simulate, switched):
    options = ("--tests", "atomic_rate,tma_read", "--samples", 1)
    mesh = passed(simulate("dgx1-v100", *options))
    assert {(r["path"], r["status"], r["reason"]) for r in peer_rows(mesh, test="atomic_rate")} == {
        ("nvlink", "ok", ""),
        ("pcie", "skipped", "no native atomics between these GPUs"),
    }
    assert {row["reason"] for row in mesh.rows(test="tma_read")} == {"needs sm_90 or later"}
    to_host = {"test": "atomic_rate", "src": "gpu0", "dst": "numa0"}
    assert switched.rows(**to_host)[0]["reason"] == "no native atomics on host memory"
    assert value(simulate("gh200", *options), **to_host, path="c2c") > 0


def test_latencies_have_a_distribution_and_a_working_set(switched):
    for row in switched.rows(unit="ns", status="ok"):
        assert float(row["p99"]) >= 0.99 * float(row["median"])
        assert int(row["working_set"]) >= int(row["bytes"]) > 0
    pair = {"src": "gpu0", "dst": "gpu1"}
    idle = value(switched, test="read_latency", **pair)
    assert value(switched, test="loaded_latency", **pair) > 2 * idle
    assert idle / 2 < value(switched, test="pingpong", **pair) < idle


# Choosing GPUs and memory


@pytest.mark.parametrize(
    ("options", "used"),
    [
        ("--filter p2p", [3, 4, 5]),
        ("--filter unified --exclude 3,4", [1, 2]),
        ("--devices 5,0", [0, 5]),
        ("--devices 0,1,2 --exclude 1", [0, 2]),
    ],
)
def test_only_the_chosen_gpus_are_measured(simulate, options, used):
    run = passed(simulate("islands", "--tests", "copy_push", *options.split()))
    assert {ends(row) for row in peer_rows(run)} == pairs(used)
    assert {row["executor"] for row in run.rows()} == set(gpus(used))
    assert [n for n, gpu in enumerate(run.table("devices")) if not gpu["reason"]] == used


def test_a_gpu_may_be_named_by_uuid_or_pci_address(simulate, islands):
    devices = islands.table("devices")
    chosen = f"{devices[1]['uuid']},{devices[4]['pci'].upper()}"
    run = passed(simulate("islands", "--tests", "copy_push", "--devices", chosen))
    assert {ends(row) for row in peer_rows(run)} == pairs([1, 4])


def test_host_memory_is_near_unless_all_nodes_are_asked_for(simulate):
    options = ("--tests", "read_latency", "--scope", "host")
    near = {(f"numa{n // 4}", f"gpu{n}") for n in range(8)}
    assert {ends(row) for row in simulate("hgx-h100", *options).rows()} == near
    rows = passed(simulate("hgx-h100", *options, "--numa", "all", env=QUIET)).rows()
    assert {ends(row) for row in rows} == set(itertools.product(["numa0", "numa1"], gpus(range(8))))
    slowest_near = max(float(row["value"]) for row in rows if ends(row) in near)
    assert all(float(row["value"]) > slowest_near + 100 for row in rows if ends(row) not in near)


def test_pageable_memory_is_not_pinned(simulate):
    run = passed(simulate("single-h100", "--tests", "copy_push,copy_pageable", "--scope", "host"))
    rows = run.rows(test="copy_pageable")
    assert {ends(row) for row in rows} == {("gpu0", "numa0"), ("numa0", "gpu0")}
    assert all(float(row["value"]) < 0.6 * value(run, test="copy_push") for row in rows)


@pytest.mark.parametrize(("machine", "test"), [("bridged-a100", "bisection"), ("no-p2p", "fan_in")])
def test_a_pattern_without_transfers_says_why(simulate, machine, test):
    run = passed(simulate(machine, "--tests", f"copy_push,{test}"))
    (row,) = run.rows(test=test)
    assert (row["status"], ends(row)) == ("skipped", ("all", "all"))
    assert "no peer access" in row["reason"]
    assert row["reason"] in run.process.stdout


def test_a_failure_is_explained_on_stderr_when_stdout_is_data(simulate):
    run = simulate("gh200", "--profile", "quick", "--format", "csv", "--expect-gpus", 2)
    assert run.process.stderr.splitlines()[-1] == f"p2pbench: {run.facts['summary']}"


# Verification


@pytest.mark.parametrize(
    ("fault", "link", "spared"),
    [
        ("corrupt:2-1", ("gpu2", "gpu1"), {"copy_staged"}),
        ("corrupt:host-1", ("numa0", "gpu1"), set()),
    ],
)
def test_wrong_data_marks_its_rows_and_the_run_goes_on(simulate, fault, link, spared):
    run = simulate("hgx-h100", *PAIR_TESTS, "--devices", "0,1,2", faults=fault)
    assert (run.code, run.facts["complete"]) == (4, "yes")
    corrupt = run.rows(status="corrupt")
    on_link = run.rows(src=link[0], dst=link[1])
    assert {row["test"] for row in on_link if row not in corrupt} == spared
    # Only a ping-pong sends data the other way too.
    assert {row["test"] for row in corrupt if row not in on_link} <= {"pingpong"}
    for row in corrupt:
        found = re.match(r"(\d+) words? w\w+ wrong, the first at offset (\d+)", row["reason"])
        assert int(found[1]) > 0
        assert int(found[2]) < int(row["working_set"])
        assert (row["value"], row["remark"]) == ("", "")


@pytest.mark.parametrize(
    ("fault", "test", "link"),
    [
        ("0-1", "copy_push", ("gpu0", "gpu1")),
        ("0-1", "write", ("gpu0", "gpu1")),
        ("host-1", "copy_pull", ("numa0", "gpu1")),
        ("1-host", "write", ("gpu1", "numa0")),
    ],
)
@pytest.mark.parametrize("onset", ["", "@1s"])
def test_data_that_never_arrives_is_found(simulate, fault, test, link, onset):
    options = ("--tests", test, "--devices", "0,1", "--samples", 40)
    run = simulate("hgx-h100", *options, faults=f"drop:{fault}{onset}")
    assert run.code == 4
    assert link in map(ends, run.rows(status="corrupt"))


def test_wrong_loads_alone_are_found(simulate):
    run = simulate("hgx-h100", "--profile", "quick", "--devices", "0,1", faults="corrupt:0-1:read")
    assert [(r["test"], *ends(r)) for r in run.rows(status="corrupt")] == [("read", "gpu0", "gpu1")]


def test_wrong_data_in_host_memory_is_found(simulate):
    run = simulate("gh200", "--profile", "quick", faults="corrupt:0-host")
    assert {row["status"] for row in run.rows(dst="numa0")} == {"corrupt"}


def test_data_that_goes_wrong_after_the_first_sample_is_found(simulate):
    options = ("--tests", "write", "--devices", "0,1", "--scope", "peer", "--samples", 20)
    run = simulate("hgx-h100", *options, faults="corrupt:0-1@1s")
    assert [ends(row) for row in run.rows(status="corrupt")] == [("gpu0", "gpu1")]
    assert any(ends(sample) == ("gpu0", "gpu1") for sample in run.table("samples"))
