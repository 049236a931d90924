"""The importers of nccl-tests, bandwidthTest, simpleP2P and nvidia-smi's listings."""

import itertools
import re

import pytest
from conftest import alarms
from import_support import NCCL, NVB, PASTES, SAMPLE, SIMPLE, TOPO, figures, paste_into, sample

paste = pytest.fixture(paste_into)

BANDWIDTH, NVLINK, P2P = map(sample, ("bandwidth-test", "nvlink-status", "topo-p2p"))


def curve(run):
    return {(r["test"], int(r["bytes"])): float(r["value"]) for r in run.rows(status="ok")}


def access(run):
    return {(link["src"][3:] + link["dst"][3:]): link["access"] for link in run.table("links")}


def test_nccl_tests_give_bus_bandwidth_and_time_by_size(paste):
    run = paste(NCCL)
    assert curve(run)["nccl_all_reduce", 1 << 30] == 200
    assert curve(run)["nccl_all_reduce", 1024] == pytest.approx(0.1)
    assert run.rows(bytes="1024")[0]["op_ns"] == "10240"
    assert (run.facts["host"], len(run.table("devices"))) == ("node07", 2)


def test_a_collective_far_too_slow_for_its_gpus_does_not_pass(paste):
    assert (
        paste(nccl_table("sum -1", 1.75, ranks=8).replace("100.00 175.00", "1.00 1.75")).code != 0
    )


def nccl_table(columns, factor, wrong=("0", "0"), ranks=4):
    """Without the program's name, as older versions print it. `columns` follow the type."""
    last = "#wrong" if columns.endswith("-1") else "error"
    text = "".join(
        f"#   Rank {r} Pid 7 on a device {r} [0x1{r}] A100-SXM4-40GB\n" for r in range(ranks)
    )
    halves = " ".join(f"10737 100.00 {100 * factor:.2f} {cell}" for cell in wrong)
    text += f"# size count type time algbw busbw {last}\n"
    return f"{text}1073741824 268435456 float {columns} {halves}\n# Out of bounds values : 0 OK\n"


@pytest.mark.parametrize(
    ("text", "test"),
    [
        (nccl_table("sum -1", 1.5), "nccl_all_reduce"),
        (nccl_table("sum", 1.5, ("2e-07", "2e-07")), "nccl_all_reduce"),
        (nccl_table("sum -1", 0.75), "nccl_reduce_scatter"),
        (nccl_table("sum -1", 0.5, ranks=2), "nccl_reduce_scatter"),
        (nccl_table("none -1", 0.75), "nccl_all_gather"),
        (nccl_table("", 0.75, ("0e+00", "0e+00")), "nccl_all_gather"),
        (nccl_table("none -1", 0.75, ("0", "N/A")), "nccl_all_to_all"),
        (
            "$ ./alltoall_perf -c 0\n" + nccl_table("none -1", 0.75, ("N/A", "N/A")),
            "nccl_all_to_all",
        ),
        (nccl_table("none -1", 0.75, ("N/A", "N/A")), None),
        (nccl_table("none -1", 0.99, ("0", "N/A"), ranks=0), "nccl_all_to_all"),
        (nccl_table("", 0.75, ("N/A", "N/A")), None),
        (nccl_table("sum 0", 1, ranks=2), None),
        ("$ ./sendrecv_perf\n" + nccl_table("sum -1", 1, ranks=2), None),
        (nccl_table("sum -1", 1, ("0", "N/A"), ranks=2), None),
    ],
)
def test_a_table_without_its_programs_name_is_told_by_its_columns(paste, text, test):
    run = paste(text)
    assert [row["test"] for row in run.rows(status="ok")] == ([test] if test else [])
    assert ("left out" in run.process.stderr) == (test is None)


def test_several_programs_of_nccl_tests_in_one_text(paste):
    run = paste(nccl_table("sum -1", 1.5) + nccl_table("none -1", 0.75))
    assert curve(run) == {("nccl_all_reduce", 1 << 30): 150, ("nccl_all_gather", 1 << 30): 75}


def test_a_wrong_count_is_corrupt_even_if_the_summary_is_cut_off(paste):
    assert paste(nccl_table("sum -1", 1.5, ("0", "4.2e+06")).split("# Out")[0]).code == 4


def test_nccls_own_messages_may_break_a_line(paste):
    broken = NCCL.replace("-1    10.24", "-1node07:1:1 [0] NCCL INFO Launch mode Parallel\n 10.24")
    assert broken != NCCL and curve(paste(broken)) == curve(paste(NCCL))


def test_ranks_on_several_hosts(paste):
    run = paste(NCCL.replace("node07 device  1", "node08 device  0"))
    assert [(d["host"], d["gpu"]) for d in run.table("devices")] == [
        ("node07", "gpu0"),
        ("node08", "gpu0"),
    ]


def test_a_job_of_more_ranks_than_can_be_listed_keeps_its_results(paste):
    ranks = "".join(f"# Rank {r} on n{r // 8} device {r % 8} [0x10] A100\n" for r in range(512))
    run = paste(ranks + nccl_table("sum -1", 2, ranks=0))
    assert [(row["ranks"], row["value"]) for row in run.rows()] == [("512", "200")]


def test_bandwidth_test_measures_the_gpu_that_it_names(paste):
    run = paste(BANDWIDTH)
    assert figures(run) == {
        ("copy_pull", "numa0", "gpu1"): 24.7,
        ("copy_push", "gpu1", "numa0"): 26.1,
    }
    assert [d["state"] for d in run.table("devices")] == ["excluded", "used"]
    assert (run.code, alarms(run)) == (0, [])


def test_bandwidth_tests_other_forms(paste):
    old = BANDWIDTH.replace("GB/s", "MB/s").replace("24.7", "23556.0").replace("PINNED", "PAGEABLE")
    assert figures(paste(old))["copy_pageable", "numa0", "gpu1"] == pytest.approx(24.7, abs=0.001)
    line = "bandwidthTest-D2H-Pinned, Bandwidth = {} GB/s, Time = 0.1 s, Size = {} bytes\n"
    swept = paste(" Shmoo Mode\n" + line.format(0.4, 1000) + line.format(25.1, 68000000))
    assert curve(swept) == {("copy_push", 1000): 0.4, ("copy_push", 68000000): 25.1}
    summed = paste(BANDWIDTH.replace("1 Device(s)", "3 Device(s)"))
    assert not summed.rows() and "sums over several GPUs" in summed.process.stderr


def test_simple_p2p_gives_access_and_a_rate_in_decimal_units(paste):
    run = paste(SIMPLE)
    rates = figures(run)
    assert (
        rates["copy_push", "gpu0", "gpu1"]
        == rates["copy_push", "gpu1", "gpu0"]
        == pytest.approx(257.698, abs=0.001)
    )
    assert (access(run)["01"], access(run)["02"], run.code) == ("yes", "no", 0)


def test_simple_p2p_names_the_pair_whose_data_was_wrong(paste):
    run = paste(SIMPLE.replace("Test passed", "Test failed!"))
    assert run.code == 4 and re.fullmatch("gpu[01]->gpu[01]", alarms(run)[0][1])


def test_of_repeated_runs_the_slowest_counts(paste):
    rates = figures(paste(SIMPLE.replace("240.00", "1.00") + SIMPLE))
    assert rates["copy_push", "gpu0", "gpu1"] == pytest.approx(1.074, abs=0.001)


def board(down=(), gpus=8):
    return "".join(
        f"GPU {gpu}: NVIDIA H100 80GB HBM3 (UUID: GPU-{gpu})\n"
        + "".join(
            f"\t Link {n}: {'<inactive>' if (gpu, n) in down else '26.562 GB/s'}\n"
            for n in range(18)
        )
        for gpu in range(gpus)
    )


def test_nvlink_status_names_the_links_that_are_down(paste):
    run = paste(board({(5, 3), (5, 11)}))
    assert (run.code, alarms(run)[0]) == (1, ("nvlink-down", "gpu5"))
    assert [n["link"] for n in run.table("nvlinks") if n["state_before"] == "down"] == ["3", "11"]


def test_a_cut_listing_is_no_gpu_that_lacks_links(paste):
    lines = board(gpus=2).splitlines(keepends=True)
    assert {paste("".join(lines[:count])).code for count in range(1, len(lines) + 1)} == {3}


@pytest.mark.parametrize("gpus", [1, 8])
def test_a_shortened_listing_fails_only_on_a_link_that_it_shows_inactive(paste, gpus):
    def shortened(down):
        return re.sub(r"(\t Link ([2-9]|1[0-6]):.*\n)+", " ...\n", board(down, gpus)) + "$ \n"

    assert "nvlink-down" not in dict(alarms(paste(shortened(()))))
    assert alarms(paste(shortened({(0, 1)})))[0] == ("nvlink-down", "gpu0")


H100_HOST_RATES = (
    BANDWIDTH.replace("A100 80GB PCIe", "H100 80GB HBM3")
    .replace("24.7", "54.7")
    .replace("26.1", "55.1")
)


@pytest.mark.parametrize("gpu", [0, 3, 7])
def test_a_gpu_that_lists_no_links_beside_others_does_not_pass(paste, gpu):
    names = "".join(re.findall(r"GPU \d.*\n", board()))
    assert paste(names + board(gpus=1) + H100_HOST_RATES).code == 0
    assert paste(re.sub(rf"(GPU-{gpu}\)\n)(\t.*\n)+", r"\1", board()) + H100_HOST_RATES).code == 3


def test_a_gpu_cut_off_from_its_switch_fails_although_no_tool_names_it(paste):
    lines = [" ".join(f"GPU{i}" for i in range(8))]
    for a in range(8):
        cells = ("X" if a == b else "SYS" if 3 in (a, b) else "NV18" for b in range(8))
        lines.append(f"GPU{a} {' '.join(cells)}")
    run = paste("\n".join(lines) + "\n" + H100_HOST_RATES)
    assert (run.code, alarms(run)[0]) == (1, ("nvlink-down", "gpu3"))


@pytest.mark.parametrize(
    "text",
    [
        H100_HOST_RATES.replace("54.7", "0.0"),
        NCCL.replace("5422.39  198.02  198.02", "542239    1.98    1.98") + TOPO,
        NCCL.replace("79.1", "79.1 FAILED") + TOPO,
        NCCL.replace("node07 device  1", "node08 device  0") + BANDWIDTH,
    ],
    ids=["zero", "in-place", "its-own-floor", "between-nodes"],
)
def test_what_is_wrong_or_unjudged_does_not_pass_beside_healthy_rates(paste, text):
    assert paste(NCCL + TOPO + SIMPLE).code == 0
    run = paste(text)
    assert run.code in (1, 3) or "nccl-slow" in dict(alarms(run))


def test_a_listing_that_does_not_fit_the_figures_cannot_hide_a_lost_link(paste):
    assert paste(board() + NVB).code == 0
    assert paste(board({(5, 3)}) + NVB).code == 3


@pytest.mark.parametrize(("command", "denied"), [("", "no"), ("r", "no"), ("n", ""), ("a", "")])
def test_the_p2p_matrix_denies_access_only_for_reads_and_writes(paste, command, denied):
    run = paste(f"$ nvidia-smi topo -p2p {command}\n" * bool(command) + P2P)
    assert (access(run)["01"], access(run)["20"]) == ("yes", denied)
    assert ("chipset" in run.table("links")[1]["reason"]) == bool(denied)


def test_all_tools_in_one_text_in_any_order(paste):
    texts = [NCCL, BANDWIDTH, SIMPLE, NVLINK, P2P, TOPO]
    first = paste("".join(texts))
    assert first.code == 0 and first.facts["import_tool"] == "nccl-tests, bandwidthTest, simpleP2P"
    assert first.rows(src="gpu0", dst="gpu1")[0]["path"] == "nvlink"
    for order in itertools.islice(itertools.permutations(texts), 1, None, 37):
        run = paste("".join(order))
        for table in ("results", "devices", "links", "findings"):
            assert run.table(table) == first.table(table)
    both = paste("".join([*texts, NVB, SAMPLE]))
    assert both.code == 0 and figures(both)["copy_push", "gpu0", "gpu1"] == 274.1


@pytest.mark.parametrize("how", PASTES)
def test_pasted_text_reads_the_same(paste, how):
    text = NCCL + BANDWIDTH + SIMPLE + NVLINK + P2P
    clean, run = paste(text), paste(PASTES[how](text))
    for table in ("results", "devices", "links", "nvlinks", "findings"):
        assert run.table(table) == clean.table(table)
