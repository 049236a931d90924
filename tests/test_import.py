"""`p2pbench import`, on invented samples and on published reports."""

import json
import re

import pytest
from conftest import FIELD, read_csv
from import_support import DATA, JSON, NVB, PASTES, SAMPLE, TOPO, figures, paste_into

paste = pytest.fixture(paste_into)


def path(run, test, src, dst):
    (row,) = run.rows(test=test, src=src, dst=dst)
    return row["path"]


def square(name, title, up, down):
    """An nvbandwidth test on two GPUs; `up` is the cell of row 0 and column 1."""
    running = f"Running {name}.\n" if name else ""
    return (
        f"{running}memcpy CE GPU(row) <-> GPU(column) {title} bandwidth (GB/s)\n"
        f"   0 1\n0 N/A {up:.2f}\n1 {down:.2f} N/A\n\n"
    )


def both_ways(run, test):
    found = figures(run)
    return found[test, "gpu0", "gpu1"], found[test, "gpu1", "gpu0"]


def test_nvbandwidth_directions(paste):
    run = paste(NVB)
    found = figures(run)
    assert both_ways(run, "copy_push") == (274.1, 275)
    assert both_ways(run, "copy_pull") == (271, 270.1)
    assert both_ways(run, "copy_bidir") == (261, 260.1)
    assert both_ways(run, "read_latency") == (801, 800.1)
    assert found["copy_pull", "numa0", "gpu1"] == 25.2
    assert found["copy_push", "gpu1", "numa0"] == 26.2
    assert found["copy_push", "gpu2", "gpu2"] == 781.3
    assert found["fan_in", "all", "gpu1"] == 275.2
    (pull,) = run.rows(test="copy_pull", src="gpu0", dst="gpu1")
    assert (pull["executor"], pull["src_host"], pull["source"]) == ("gpu1", "node07", "imported")
    assert run.rows(test="copy_push", src="gpu0", dst="gpu2")[0]["status"] == "skipped"
    assert (run.facts["complete"], run.facts["import_tool"]) == ("yes", "nvbandwidth")
    assert "all_to_one_read_ce" in run.process.stderr


def test_json_gives_the_same_run_as_text(paste):
    text = paste(NVB)
    for document in JSON, json.dumps(json.loads(JSON)):
        run = paste(document)
        assert run.table("results") == text.table("results")
        assert run.table("devices") == text.table("devices")


def test_cuda_sample_figures(paste):
    run = paste(SAMPLE)
    assert both_ways(run, "copy_push") == (274.02, 274.1)
    assert both_ways(run, "copy_pull") == (270.1, 270.02)
    assert both_ways(run, "copy_staged") == (21.02, 21.1)
    assert both_ways(run, "copy_bidir") == (258.01, 258.05)
    assert both_ways(run, "copy_latency") == (2220, 2300)
    assert figures(run)["copy_push", "gpu0", "gpu0"] == 755
    assert path(run, "copy_push", "gpu0", "gpu2") == "staged"
    assert path(run, "copy_push", "gpu0", "gpu1") == "unknown"


def test_a_pasted_command_line_tells_method_and_size(paste):
    run = paste("$ ./p2pBandwidthLatencyTest --sm_copy --numElems=1000\n" + SAMPLE)
    assert both_ways(run, "write") == (274.02, 274.1)
    assert run.rows(test="copy_push", src="gpu0", dst="gpu2")[0]["bytes"] == "4000"
    assert paste("$ nvbandwidth -b 4\n" + NVB).facts["size"] == str(4 << 20)


@pytest.mark.parametrize(
    ("case", "test", "parts", "wanted"),
    [
        ("write_ce", "copy_bidir", {"": (10, 20)}, (10, 20)),
        ("read_ce", "copy_bidir", {"": (10, 20)}, (20, 10)),
        ("write_sm", "write_bidir", {"": (10, 20)}, (5, 10)),
        ("read_sm", "read_bidir", {"Read1": (10, 20), "Read2": (21, 11)}, (20, 10)),
        ("write_sm", "write_bidir", {"Write1": (10, 10), "Write2": (20, 20)}, (20, 10)),
        ("write_ce", "copy_bidir", {"Total": (30, 30)}, (15, 15)),
    ],
    ids=["v0.2-write", "v0.2-read", "v0.2-sum", "v0.8", "v0.10-mirrored", "total-only"],
)
def test_two_way_layouts(paste, case, test, parts, wanted):
    text = f"Running device_to_device_bidirectional_memcpy_{case}.\n"
    text += "".join(square("", title, *cells) for title, cells in parts.items())
    assert both_ways(paste(text), test) == wanted


def test_multinode_ranks_become_hosts(paste):
    text = "".join(
        f"Process {rank} ({host}): device 0: NVIDIA GB200 (00000008:01:00)\n"
        for rank, host in enumerate("ab")
    )
    name = "multinode_device_to_device_bidirectional_memcpy_write_ce"
    run = paste(text + square(name, "Read1", 700, 760))
    assert [(r["src_host"], r["value"]) for r in run.rows()] == [("a", "700"), ("b", "760")]


def test_latency_between_gpus_is_refused_before_it_was_fixed(paste):
    run = paste(NVB.replace("v0.8", "v0.7"))
    assert not run.rows(test="read_latency")
    assert "timed the host's memory" in run.process.stderr


@pytest.mark.parametrize("how", PASTES)
@pytest.mark.parametrize("text", [NVB, JSON, SAMPLE], ids=["text", "json", "sample"])
def test_pasted_text_reads_the_same(paste, text, how):
    clean, run = paste(TOPO + text), paste(PASTES[how](TOPO + text))
    assert figures(run) == figures(clean)
    assert run.table("links")[0]["path"] == clean.table("links")[0]["path"] == "nvlink"
    assert run.process.stderr == clean.process.stderr


def test_a_matrix_without_its_running_line_is_named_by_its_sum(paste):
    assert figures(paste(re.sub("Running.*\n", "", NVB))) == figures(paste(NVB))


def test_a_matrix_cut_short_is_said_and_keeps_its_whole_rows(paste):
    run = paste(SAMPLE[: SAMPLE.index("21.64") + 1])
    assert figures(run)["copy_push", "gpu1", "gpu0"] == 274.1
    assert ("copy_push", "gpu1", "gpu2") not in figures(run)
    assert "5 of its 9 cells" in run.process.stderr


def test_a_row_that_lacks_a_cell_is_not_shifted(paste):
    run = paste(NVB.replace(" 0       N/A    274.10", " 0    274.10"))
    assert ("copy_push", "gpu0", "gpu1") not in figures(run)
    assert figures(run)["copy_push", "gpu1", "gpu0"] == 275
    assert "not a row of 3 figures" in run.process.stderr


def test_the_table_of_nvidia_smi_is_no_matrix(paste):
    processes = "".join(
        f"|  {gpu}   N/A  N/A   2814   G   /usr/bin/Xorg   4MiB |\n" for gpu in range(3)
    )
    assert paste(processes + NVB).process.stderr == paste(NVB).process.stderr


def test_topology_from_a_file(paste):
    run = paste(NVB, "--topo", DATA / "topo.txt")
    assert path(run, "copy_push", "gpu0", "gpu1") == "nvlink"
    assert ("copy_pull", "numa1", "gpu2") in figures(run)
    assert run.code == 0


def test_topology_follows_pci_order(paste):
    run = paste(TOPO + NVB.replace(":17:", ":ff:"))
    assert [d["numa_node"] for d in run.table("devices")] == ["1", "0", "0"]


def test_a_switch_is_told_from_direct_links(paste):
    run = paste(TOPO.replace("SYS", "NV12") + SAMPLE)
    assert path(run, "copy_push", "gpu0", "gpu1") == "nvswitch"
    assert path(run, "copy_push", "gpu0", "gpu2") == "staged"


def test_a_topology_of_other_gpus_is_left_out(paste):
    run = paste(TOPO + square("device_to_device_memcpy_write_ce", "", 20, 21))
    assert path(run, "copy_push", "gpu0", "gpu1") == "unknown"
    assert "topo -m is left out" in run.process.stderr


def test_the_tools_own_failures_never_pass(paste):
    start = NVB[: NVB.index("memcpy CE GPU(row) <- ")]
    assert paste(start + " Invalid value when checking the pattern at 0x7f00\n").code == 4
    assert paste(start + "[CUDA_ERROR_OUT_OF_MEMORY] out of memory in expression f\n").code == 3
    run = paste("Cuda failure p2pBandwidthLatencyTest.cu:610: 'system not yet initialized'\n")
    assert (run.facts["start_error"], run.code) == ("fabric", 1)


def test_waived_peer_tests_mean_no_peer_access(paste):
    run = paste(NVB[: NVB.index("Running device_to_device")] + "Waived: \n")
    assert {link["access"] for link in run.table("links") if link["src"] != link["dst"]} == {"no"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no figures"),
        ("total 0\nKilled\n", "no figures"),
        (NVB + NVB.replace("25.10", "12.10"), "one run at a time"),
        (NVB + NVB.replace("A100", "H100"), "one run at a time"),
        (NVB.encode("utf-16-le").decode(), "UTF-16"),
        ("Device 256: NVIDIA H100\n", "limit of 256 GPUs"),
        ("P2P Connectivity Matrix\n" * 257, "limit of 256 matrices"),
        (" " * (16 * 2**20 + 1), "limit of 16 MiB"),
    ],
    ids=["empty", "other", "twice", "two-nodes", "utf-16", "gpus", "matrices", "bytes"],
)
def test_refusals_name_the_cause_and_leave_nothing(paste, text, cause):
    run = paste(text)
    assert run.code == 2
    assert cause in run.process.stderr
    assert not run.folder.exists()


# A published matrix: its test, the ends of the cell at (row, column), and the factor on it.
def forward(row, column):
    return f"gpu{row}", f"gpu{column}"


def backward(row, column):
    return forward(column, row)


PUBLISHED = {
    "p2p_off_unidir_bw": ("copy_staged", forward, 1),
    "p2p_on_unidir_bw": ("copy_push", forward, 1),
    "p2p_on_unidir_read_bw": ("copy_pull", backward, 1),
    "p2p_on_bidir_bw": ("copy_bidir", forward, 0.5),
    "p2p_on_latency": ("copy_latency", forward, 1000),
    "device_to_device_memcpy_read_ce": ("copy_pull", backward, 1),
    "device_to_device_memcpy_write_ce": ("copy_push", forward, 1),
    "device_to_device_memcpy_read_sm": ("read", backward, 1),
    "device_to_device_memcpy_write_sm": ("write", forward, 1),
    "host_to_device_memcpy_ce": ("copy_pull", lambda _, c: ("numa0", f"gpu{c}"), 1),
    "device_to_host_memcpy_ce": ("copy_push", lambda _, c: (f"gpu{c}", "numa0"), 1),
    "host_to_device_memcpy_sm": ("read", lambda _, c: ("numa0", f"gpu{c}"), 1),
    "device_to_host_memcpy_sm": ("write", lambda _, c: (f"gpu{c}", "numa0"), 1),
    "host_to_device_bidirectional_memcpy_ce": ("copy_bidir", lambda _, c: ("numa0", f"gpu{c}"), 1),
    "device_to_host_bidirectional_memcpy_ce": ("copy_bidir", lambda _, c: (f"gpu{c}", "numa0"), 1),
}


def published_figures(case, variant, text):
    wanted = {}
    for cell in read_csv(case / "matrices.csv"):
        name, _, its_variant = cell["matrix"].partition("@")
        printed = "P2P=" in text if name.startswith("p2p_") else name in text
        if name not in PUBLISHED or its_variant != variant or not printed:
            continue
        test, ends, factor = PUBLISHED[name]
        src, dst = ends(cell["row"], cell["col"])
        if src != dst or test == "copy_latency":
            wanted[test, src, dst] = float(cell["value"]) * factor
        elif test == "copy_push":
            wanted[test, src, dst] = float(cell["value"]) / 2
    return wanted


@pytest.mark.skipif(not FIELD.is_dir(), reason="the published reports are not here")
def test_every_figure_of_the_published_reports(paste):
    reports = [(file, file.parent, "") for file in FIELD.glob("*/output.txt")]
    for log in FIELD.glob("*/logs/*.txt"):
        reports.append((log, log.parent.parent, "" if log.stem == "run01" else log.stem))
    assert len(reports) >= 17
    for file, case, variant in reports:
        text = file.read_text()
        assert figures(paste(text)) == pytest.approx(published_figures(case, variant, text)), file


SMALL = "NOTE: You have chosen a buffer size that is smaller than the default buffer size.\n"


@pytest.mark.parametrize(
    ("start", "gbs", "code"),
    [("", 120, 1), (SMALL, 120, 0), ("$ nvbandwidth -b 512\n" + SMALL, 120, 1), (SMALL, 5, 1)],
)
def test_a_small_buffer_of_unknown_size_excuses_what_it_can_explain(paste, start, gbs, code):
    devices = "".join(f"Device {i}: NVIDIA H800\n" for i in range(2))
    topo = " GPU0 GPU1\nGPU0 X NV8\nGPU1 NV8 X\n"
    matrix = square("device_to_device_memcpy_write_ce", "", gbs, gbs)
    run = paste(topo + start + devices + matrix)
    assert (run.code, run.findings[0]["kind"]) == (code, "slow-link")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


MARKUPS = {
    "bold": lambda text: re.sub(r"\b27\d\.\d\d", r"**\g<0>**", text),
    "remark": lambda text: re.sub(r"(?m)^ +1 .*(\.\d\d|N/A) *$", r"\g<0> <-- gpu1, 2 runs", text),
    "fenced": lambda text: f"```{text.strip()}```",
    "escaped": lambda text: text.replace("_", "\\_"),
    "tight-quote": each_line(lambda line: ">" + line.lstrip()),
    "spelt-out-cr": each_line(lambda line: line + "^M"),
    "tput": each_line(lambda line: f"\033[32m{line}\033(B\033[m"),
    "ansible": each_line(lambda line: f'    "{line.expandtabs()}",'),
}


@pytest.mark.parametrize("how", MARKUPS)
@pytest.mark.parametrize("text", [NVB, SAMPLE], ids=["text", "sample"])
def test_markup_and_remarks_lose_no_figure(paste, text, how):
    marked = MARKUPS[how](text)
    assert marked != text or how == "escaped"
    assert figures(paste(marked)) == figures(paste(text))


def test_wrapped_lines_are_refused_rather_than_read_as_fewer_gpus(paste):
    run = paste(
        "Running host_to_device_memcpy_ce.\nmemcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n"
        "      0     1\n    2\n0 55.10 55.20\n 3.40\n"
    )
    assert run.code == 2
    assert "line 4: the lines of host_to_device_memcpy_ce are wrapped" in run.process.stderr


@pytest.mark.parametrize("message", ["0:", "0: a warning", "GPU 0 is warm"])
def test_a_message_between_a_title_and_its_header_is_passed_over(paste, message):
    assert figures(paste(NVB.replace("(GB/s)\n", f"(GB/s)\n{message}\n"))) == figures(paste(NVB))
