"""The operations of lib/ops that move data in a shape of their own."""

import pytest

QUIET = {"P2PSIM_NOISE": "0"}


@pytest.mark.parametrize("machine", ["hgx-h100", "pcie-dual-socket", "no-p2p"])
def test_copy_2d_counts_only_its_rows(simulate, machine):
    run = simulate(machine, "--tests=copy_2d,copy_push,copy_pull", "--devices=0,1", env=QUIET)
    assert run.code == 0
    rows = run.rows(test="copy_2d")
    assert len(rows) == 8
    for row in rows:
        plain = "copy_pull" if row["src"].startswith("numa") else "copy_push"
        (contiguous,) = run.rows(test=plain, src=row["src"], dst=row["dst"])
        assert (row["status"], row["path"], row["expected"]) == ("ok", contiguous["path"], "")
        assert 2 * int(row["bytes"]) == int(row["working_set"])
        assert float(row["value"]) == pytest.approx(float(contiguous["value"]), rel=0.05)


@pytest.mark.parametrize("size", [1, 4095, 4096, 4097, 1000001])
def test_copy_2d_moves_the_chosen_size_to_the_byte(simulate, size):
    run = simulate("hgx-h100", "--tests=copy_2d", "--devices=0,1", f"--size={size}", "--samples=1")
    assert {(row["bytes"], row["status"]) for row in run.table("results")} == {(str(size), "ok")}


@pytest.mark.parametrize(
    ("fault", "spoilt"), [("0-1", ("gpu0", "gpu1")), ("1-host", ("gpu1", "numa0"))]
)
def test_copy_2d_is_verified(simulate, fault, spoilt):
    run = simulate("hgx-h100", "--tests=copy_2d", "--devices=0,1", faults=f"corrupt:{fault}")
    assert run.code == 4
    assert spoilt in {(row["src"], row["dst"]) for row in run.rows(status="corrupt")}


def test_the_tma_tests_match_their_counterparts(simulate):
    pairs = {
        "tma_read_bidir": "read_bidir",
        "tma_write_bidir": "write_bidir",
        "tma_latency": "read_latency",
    }
    run = simulate("hgx-h100", f"--tests={','.join([*pairs, *pairs.values()])}", "--devices=0,1")
    assert run.code == 0
    for tma, plain in pairs.items():
        shapes = [
            [
                (r["src"], r["dst"], r["executor"], r["unit"], r["status"])
                for r in run.rows(test=test)
            ]
            for test in (tma, plain)
        ]
        assert shapes[0] == shapes[1] != []


def test_what_was_not_compiled_is_skipped_with_the_remedy(simulate):
    tests = "--tests=write,tma_write,tma_read,tma_latency,multicast"
    run = simulate("hgx-h100", tests, "--devices=0,1", env={"P2PSIM_BUILT_FOR": "80"})
    assert run.code == 0
    for row in run.table("results"):
        assert row["status"] == ("ok" if row["test"] == "write" else "skipped")
        assert row["test"] == "write" or "-DCMAKE_CUDA_ARCHITECTURES=90" in row["reason"]


def test_a_profile_leaves_out_a_copy_2d_whose_gaps_do_not_fit(simulate):
    run = simulate("no-p2p", "--profile=full", "--size=7GiB", "--samples=1", "--scope=local")
    assert run.code == 0
    assert {row["status"] for row in run.rows(test="copy_2d")} == {"skipped"}
    assert "buffers_shrunk" not in run.facts
