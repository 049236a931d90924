"""Rules of the verdict on hand-made runs: hardware and states that no simulated machine has."""

import pytest
from conftest import execute
from verdict_support import (
    CORRUPT,
    FAULT,
    INCOMPLETE,
    PASS,
    check,
    figure,
    pairs,
    write_csv,
    write_run,
)

H100 = "NVIDIA H100 80GB HBM3"
GEN5 = {"pcie_gen": 5, "pcie_width": 16, "pcie_max_gen": 5, "pcie_max_width": 16}


@pytest.fixture
def judge(tmp_path):
    def run(gpus, figures, links=None, options=(), **facts):
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        return check(
            write_run(folder, gpus, figures, links, **{"source": "hardware", **facts}), *options
        )

    return run


def switched(count, gbs, name=H100, nvlinks=18):
    """The GPUs, figures and links of a node with NVSwitch."""
    gpus = [
        {"name": name, "nvlinks_active": nvlinks, "nvlinks_to_switch": nvlinks, "nvlink_version": 4}
        for _ in range(count)
    ]
    links = {p: {"path": "nvswitch", "access": "yes", "nvlinks": nvlinks} for p in pairs(count)}
    figures = [figure("copy_push", *p, gbs, path="nvswitch", bytes=2**29) for p in pairs(count)]
    return gpus, figures, links


def host_copies(to_gpu, to_host, gpu=0):
    return [
        figure("copy_pull", "numa0", gpu, to_gpu, path="pcie"),
        figure("copy_push", gpu, "numa0", to_host, path="pcie"),
    ]


def test_an_h100_card_with_twelve_links_by_design_passes(judge):
    name = "NVIDIA H100 NVL"
    links = {pair: {"path": "nvlink", "access": "yes", "nvlinks": 12} for pair in pairs(2)}
    gpus = [{"name": name, "nvlinks_active": 12, "nvlinks_total": 18}] * 2
    figures = [figure("copy_push", *pair, 256.6, path="nvlink") for pair in pairs(2)]
    assert judge(gpus, figures, links).alarms == []
    assert judge([{"name": name}] * 2, figures, source="imported").alarms == []


def test_links_that_every_gpu_lacks_do_not_lower_the_target(judge):
    verdict = judge(*switched(8, 397 * 14 / 18, nvlinks=14))
    assert verdict.faults == [("nvlink-down", "node")]
    assert verdict.document["results"][0]["expected"] == pytest.approx(395, abs=2)


def test_one_lost_link_is_found_from_the_figures_alone(judge):
    figures = [figure("copy_push", *p, 397 * (17 / 18 if 3 in p else 1)) for p in pairs(8)]
    assert judge([{"name": H100}] * 8, figures).faults == [("slow-gpu", "gpu3")]


@pytest.mark.parametrize("nvlinks", ["", 0])
@pytest.mark.parametrize(("to_gpu", "to_host"), [(55, 55), (44, 50), (31, 33)])
def test_a_lone_sxm_card_in_a_noisy_virtual_machine_passes(judge, nvlinks, to_gpu, to_host):
    gpu = {"name": H100, "virtualized": "yes", "nvlinks_active": nvlinks, **GEN5}
    two_way = [figure("copy_bidir", "numa0", 0, 20), figure("copy_bidir", 0, "numa0", 27)]
    verdict = judge([gpu], host_copies(to_gpu, to_host) + two_way)
    assert (verdict.code, verdict.alarms) == (PASS, [])


def test_part_of_a_mesh_in_a_virtual_machine_passes(judge):
    wiring = {(0, 1): 1, (0, 2): 1, (0, 3): 2, (1, 2): 2, (1, 3): 1, (2, 3): 2}
    count = {pair: wiring[min(pair), max(pair)] for pair in pairs(4)}
    gpus = [{"name": "Tesla V100-SXM2-16GB", "nvlinks_active": n} for n in (4, 4, 5, 5)]
    links = {pair: {"path": "nvlink", "nvlinks": n} for pair, n in count.items()}
    figures = [figure("copy_push", *pair, 24.2 * n) for pair, n in count.items()]
    assert judge(gpus, figures, links).alarms == []


@pytest.mark.parametrize("name", [H100, "NVIDIA H20", "NVIDIA Z900"])
def test_every_nvlink_product_gets_the_full_floor(judge, name):
    assert judge(*switched(4, 370, name=name)).alarms == []
    assert judge(*switched(4, 310, name=name)).faults == [("slow-node", "node")]


def test_cards_in_narrow_slots_by_design_only_warn(judge):
    gpu = {
        "name": "Tesla T4",
        "pcie_gen": 3,
        "pcie_width": 8,
        "pcie_max_gen": 3,
        "pcie_max_width": 16,
    }
    verdict = judge([gpu] * 2, host_copies(6.3, 6.6) + host_copies(6.3, 6.6, gpu=1))
    assert (verdict.code, verdict.alarms) == (PASS, [("pcie-link", "node")])


def test_a_link_that_was_read_while_idle_is_no_fault(judge):
    assert judge([{"name": H100, **GEN5, "pcie_gen": 1}], host_copies(55, 55)).alarms == []


@pytest.mark.parametrize(("gbs", "code", "alarms"), [(26, PASS, 0), (14.2, PASS, 1), (6, FAULT, 1)])
def test_an_import_may_come_from_a_cloud_host_with_a_narrow_link(judge, gbs, code, alarms):
    verdict = judge([{"name": H100}], host_copies(gbs, gbs), source="imported")
    assert (verdict.code, len(verdict.alarms)) == (code, alarms)


def test_an_uplink_that_trained_down_is_one_finding(judge):
    hop = {"name": H100, **GEN5, "hop_width": 16, "hop_max_gen": 5, "hop_max_width": 16}
    gpus = [
        {**hop, "hop_pci": f"0000:{i // 2}0:00.0", "hop_gen": 3 if i > 1 else 5} for i in range(4)
    ]
    figures = [row for i in range(4) for row in host_copies(*[13 if i > 1 else 55] * 2, gpu=i)]
    verdict = judge(gpus, figures)
    assert verdict.alarms == [("pcie-uplink", "gpu2")]
    assert "gpu3 is behind it too" in verdict.findings[0]["evidence"]


@pytest.mark.parametrize(
    ("state", "code"),
    [
        ({"other_processes": 0, "utilization": 0}, FAULT),
        ({"other_processes": 1, "utilization": 0}, FAULT),
        ({"other_processes": 1}, INCOMPLETE),
        ({"other_processes": 0, "utilization": 90}, INCOMPLETE),
    ],
)
def test_slow_figures_of_a_busy_gpu_do_not_fail(judge, state, code):
    assert judge([{"name": H100, **GEN5, **state}], host_copies(10, 10)).code == code


@pytest.mark.parametrize(
    "state", [{"other_processes": 1}, {"other_processes": 0, "utilization": 90}]
)
def test_an_idle_process_or_the_last_jobs_load_does_not_spoil_good_figures(judge, state):
    assert judge([{"name": H100, **GEN5, **state}], host_copies(55, 55)).code == PASS


@pytest.mark.parametrize(
    ("counter", "climb", "code"),
    [("nvlink_errors", 1, FAULT), ("pcie_replays", 80, PASS), ("pcie_replays", 81, FAULT)],
)
def test_counters_are_judged_by_their_climb(judge, counter, climb, code):
    gpu = {"name": H100, f"{counter}_before": 5000, f"{counter}_after": 5000 + climb}
    assert judge([gpu], host_copies(55, 55)).code == code


@pytest.mark.parametrize(
    ("change", "code", "kind"),
    [
        ({"status": "corrupt"}, CORRUPT, "corrupt"),
        ({"status": "timeout"}, FAULT, "hang"),
        ({"status": "failed"}, FAULT, "transfer-error"),
        ({"status": "invalid"}, INCOMPLETE, "invalid"),
        ({"status": "skipped", "pending": "yes"}, INCOMPLETE, "not-measured"),
        ({"status": "skipped"}, INCOMPLETE, "not-measured"),
    ],
)
@pytest.mark.parametrize("source", ["hardware", "split"])
def test_a_row_without_a_figure_never_passes(judge, change, code, kind, source):
    gpus, figures, links = switched(4, 395)
    figures[5].update(value="", **change)
    verdict = judge(gpus, figures, links, source=source)
    assert (verdict.code, verdict.findings[0]["kind"]) == (code, kind)


@pytest.mark.parametrize(
    ("low_before", "low_after", "low_elsewhere", "code"),
    [(2, 3, 0, FAULT), (10, 0, 0, PASS), (0, 1, 0, PASS), (2, 3, 4, PASS)],
)
def test_a_flaky_link_needs_low_samples_that_stand_out_and_recur(
    tmp_path, low_before, low_after, low_elsewhere, code
):
    gpus, figures, links = switched(4, 395)
    samples = []
    for number, row in enumerate(figures, 1):
        row["row"] = number
        lows = (low_before, low_after) if number == 1 else (0, low_elsewhere)
        for superseded, low in zip(("yes", "no"), lows, strict=True):
            where = {key: row[key] for key in ("row", "test", "src", "dst")}
            values = [200] * low + [395] * (10 - low)
            samples += [
                {**where, "seconds": 1, "value": v, "superseded": superseded} for v in values
            ]
    run = write_run(tmp_path / "run", gpus, figures, links, source="hardware")
    write_csv(run / "samples.csv", samples)
    assert check(run).code == code


@pytest.mark.parametrize(
    ("source", "remark", "code"),
    [
        ("split", "no-overlap", PASS),
        ("split", "", INCOMPLETE),
        ("hardware", "no-overlap", INCOMPLETE),
    ],
)
def test_only_a_split_gpu_may_fail_to_overlap(judge, source, remark, code):
    gpus, figures, links = switched(4, 395)
    figures.append({**figures[0], "test": "ring", "value": "", "status": "invalid"})
    figures[-1]["remark"] = remark
    assert judge(gpus, figures, links, source=source).code == code


def test_a_split_gpu_is_not_judged_on_speed(judge):
    verdict = judge(*switched(4, 3), source="split")
    assert (verdict.code, verdict.findings) == (PASS, [])


def test_hidden_and_excluded_gpus_are_normal_unless_more_are_expected(judge):
    gpus, figures, _ = switched(2, 395)
    gpus += [{"name": H100, "state": "excluded"}, {"name": H100, "state": "hidden"}]
    assert judge(gpus, figures, options=["--expect-gpus", 3]).alarms == []
    assert judge(gpus, figures, options=["--expect-gpus", 4]).faults == [("gpu-count", "node")]


@pytest.mark.parametrize(
    ("severity", "kind", "code"),
    [
        ("fail", "baseline-regression", FAULT),
        ("warn", "baseline-incomparable", INCOMPLETE),
        ("warn", "baseline-noisy", PASS),
    ],
)
def test_baseline_findings_are_kept_and_the_judges_own_are_not(tmp_path, severity, kind, code):
    run = write_run(tmp_path / "run", *switched(4, 395), source="hardware")
    saved = [("fail", "slow-gpu"), (severity, kind)]
    write_csv(
        run / "findings.csv", [{"severity": s, "kind": k, "subject": "gpu1"} for s, k in saved]
    )
    verdict = check(run)
    assert (verdict.code, verdict.alarms) == (code, [(kind, "gpu1")])


@pytest.mark.parametrize(
    ("limit", "alarms"),
    [
        ({"scope": "peer", "min": 390}, [("limit", "gpu1->gpu2")]),
        ({"min": 300, "max": 350}, []),
        ({"test": "copy_push", "min": 400}, [("limit", "node")]),
        ({"test": "copy_push", "src": "gpu0", "min": 390}, []),
        ({"test": "read", "min": 390}, [("limit-unused", "node")]),
    ],
)
def test_limits(judge, tmp_path, limit, alarms):
    gpus, figures, links = switched(4, 395)
    figures[4]["value"] = 389
    write_csv(tmp_path / "limits.csv", [limit])
    assert judge(gpus, figures, links, ["--limits", tmp_path / "limits.csv"]).alarms == alarms


def test_sweeps_come_to_a_half_peak_size_and_a_saturating_sm_count(judge):
    def sized(size):  # 2 us to start, then 50 GB/s: half of the peak at 100 kB
        return figure("copy_push", 0, "numa0", size / (2000 + size / 50), series="size", bytes=size)

    def limited(sms):
        return figure("write_by_sms", 0, "numa0", min(50, 7 * sms), series="sms", sms=sms)

    figures = [sized(4**i) for i in range(1, 16)] + [limited(2**i) for i in range(7)]
    verdict = judge([{"name": H100, **GEN5}], figures)
    assert verdict.alarms == []
    assert [c["knee"] for c in verdict.document["curves"]] == [pytest.approx(1e5, rel=1e-3), 8]
    cut_short = judge([{"name": H100, **GEN5}], figures[:7])
    assert cut_short.document["curves"][0]["knee"] is None


def test_the_summary_is_one_line_that_a_shell_leaves_alone(judge):
    gpus, figures, links = switched(2, 395)
    figures[0].update(value="", status="failed", reason='one\ntwo "$(three)" `four` | ' + "x" * 150)
    summary = judge(gpus, figures, links).summary
    assert not set(summary) & set('\n"$`|')
    assert "gpu0->gpu1" in summary


def staged_pair(name, gbs, generation, distance="NODE"):
    link = {**GEN5, "pcie_gen": generation, "pcie_max_gen": generation}
    links = {p: {"path": "staged", "access": "no", "distance": distance} for p in pairs(2)}
    figures = [figure("copy_push", *p, gbs, path="staged") for p in pairs(2)]
    return [{"name": name, **link}] * 2, figures, links


@pytest.mark.parametrize(
    ("name", "gbs", "generation", "distance"),
    [
        ("NVIDIA GeForce RTX 2080 Ti", 5.7, 3, "PIX"),
        ("NVIDIA GeForce RTX 3090", 5.9, 3, "NODE"),
        ("NVIDIA GeForce RTX 3090", 10, 4, "NODE"),
        ("Unheard-of GPU", 10, 4, "NODE"),
        ("NVIDIA A100 80GB PCIe", 7.8, 4, "PXB"),
        ("NVIDIA A100 80GB PCIe", 7.8, 4, ""),
    ],
)
def test_staging_that_is_slow_by_design_passes_until_it_halves(
    judge, name, gbs, generation, distance
):
    assert judge(*staged_pair(name, gbs, generation, distance)).alarms == []
    assert judge(*staged_pair(name, gbs / 2, generation, distance)).code == FAULT


@pytest.mark.parametrize("other", ["NVIDIA GeForce RTX 4090", "NVIDIA GeForce RTX 5090"])
def test_one_staged_direction_at_half_speed_fails_at_an_unknown_distance(judge, other):
    gpus, figures, links = staged_pair("NVIDIA GeForce RTX 4090", 21, 4, "")
    gpus[1] = {**gpus[1], "name": other}
    figures[1]["value"] = 11.5
    assert judge(gpus, figures, links).faults == [("slow-link", "gpu1->gpu0")]


def test_a_card_that_stages_quickly_is_held_to_that(judge):
    assert judge(*staged_pair("NVIDIA GeForce RTX 4090", 10, 4)).code == FAULT


@pytest.mark.parametrize(("share", "code"), [(0.57, PASS), (0.45, FAULT)])
def test_staged_neighbours_may_be_slower_where_the_topology_is_unknown(judge, share, code):
    links = {pair: {"path": "staged", "access": "no"} for pair in pairs(4)}
    figures = [
        figure("copy_push", a, b, 22 * (share if a // 2 == b // 2 else 1), path="staged")
        for a, b in pairs(4)
    ]
    gpus = [{"name": "NVIDIA GeForce RTX 4090"}] * 4
    assert judge(gpus, figures, links, source="imported").code == code


@pytest.mark.parametrize(
    ("name", "count", "gbs"), [("NVIDIA A100-SXM-80GB", 8, 274), ("NVIDIA H100 PCIe", 2, 257)]
)
def test_an_import_of_a_known_product_fails_at_half_speed(judge, name, count, gbs):
    for share, code in [(1, PASS), (0.5, FAULT)]:
        figures = [figure("copy_push", *pair, gbs * share) for pair in pairs(count)]
        assert judge([{"name": name}] * count, figures, source="imported").code == code


@pytest.mark.parametrize(
    ("name", "gbs", "faults"),
    [("NVIDIA A100-SXM4-80GB", 274, [("slow-gpu", "gpu3")]), (H100, 393, [])],
)
def test_the_cuda_sample_is_allowed_more_spread_on_faster_links(judge, name, gbs, faults):
    figures = [figure("copy_push", *p, gbs * (0.925 if 3 in p else 1)) for p in pairs(8)]
    facts = {"source": "imported", "import_tool": "p2pBandwidthLatencyTest"}
    assert judge([{"name": name}] * 8, figures, **facts).faults == faults


def test_all_pairs_within_sockets_are_one_fault(judge):
    near = {(a, b): a // 2 == b // 2 for a, b in pairs(4)}
    links = {
        pair: {"path": "pcie", "access": "yes", "distance": "NODE" if near[pair] else "SYS"}
        for pair in near
    }
    figures = [figure("copy_push", *pair, 18 if near[pair] else 36, path="pcie") for pair in near]
    gpus = [{"name": "NVIDIA RTX PRO 6000", **GEN5}] * 4
    assert judge(gpus, figures, links).faults == [("slow-node", "node")]


@pytest.mark.parametrize(("gbs", "code"), [(1050, PASS), (800, FAULT)])
def test_a_copy_engine_may_be_far_slower_than_the_memory(judge, gbs, code):
    gpus = [{"name": "NVIDIA H20-3e", "memory_gbs": 4800}]
    assert judge(gpus, [figure("copy_push", 0, 0, gbs, path="local")]).code == code


@pytest.mark.parametrize(
    ("tool", "code"), [("p2pBandwidthLatencyTest", PASS), ("nvbandwidth", FAULT)]
)
def test_one_low_cell_on_the_cuda_samples_diagonal_only_warns(judge, tool, code):
    figures = [figure("copy_push", gpu, gpu, 76 if gpu == 1 else 177) for gpu in range(4)]
    figures += host_copies(12, 12)
    gpus = [{"name": "GeForce RTX 2080 Ti"}] * 4
    verdict = judge(gpus, figures, source="imported", import_tool=tool)
    assert (verdict.code, verdict.alarms) == (code, [("slow-memory", "gpu1")])


@pytest.mark.parametrize(
    ("state", "code", "kind"),
    [({"other_processes": 1}, INCOMPLETE, "busy"), ({"throttle": 0x20}, FAULT, "throttled")],
)
def test_a_gpu_that_is_a_link_short_in_every_pair_is_not_excused_silently(judge, state, code, kind):
    figures = [figure("copy_push", *p, 397 * (17 / 18 if 3 in p else 1)) for p in pairs(8)]
    verdict = judge([{"name": H100, **(state if i == 3 else {})} for i in range(8)], figures)
    assert (verdict.code, verdict.alarms) == (code, [(kind, "gpu3")])


@pytest.mark.parametrize("state", [{"other_processes": 1}, {"throttle": 0x20}])
def test_a_gpu_with_good_figures_does_not_excuse_another(judge, state):
    gpus = [{"name": H100, **GEN5, **state}, {"name": H100, **GEN5}]
    figures = [figure("all_host", "numa0", 0, 50), figure("all_host", "numa0", 1, 2)]
    assert judge(gpus, figures).faults == [("slow-host-link", "gpu1")]


@pytest.mark.parametrize(
    ("root", "gbs", "alarms"),
    [
        ("0000:10:01.0", 55, []),
        ("0000:10:01.0", 20, [("busy", "gpu1")]),
        ("0000:20:01.0", 20, [("slow-host-link", "gpu0")]),
    ],
)
def test_another_job_on_the_same_uplink_is_no_fault(judge, root, gbs, alarms):
    ours = {"name": H100, **GEN5, "pci_root": "0000:10:01.0"}
    theirs = {"name": H100, "state": "hidden", "other_processes": 1, "utilization": 99}
    assert judge([ours, {**theirs, "pci_root": root}], host_copies(gbs, gbs)).alarms == alarms


def test_an_import_that_ends_in_an_error_is_still_judged_on_its_figures(judge):
    facts = {"source": "imported", "complete": "no", "stopped": "the imported tool failed"}
    figures = [{**row, "samples": 1} for row in host_copies(5, 5)]
    assert judge([{"name": H100}], figures, **facts).faults == [("slow-host-link", "gpu0")]


@pytest.mark.parametrize(
    ("name", "nvlinks", "generation", "gbs"),
    [("NVIDIA A100 80GB PCIe", 12, 4, 21.6), ("Tesla V100-SXM2-32GB", 6, 3, 9.9)],
)
def test_a_container_may_hide_the_gpus_that_its_own_are_linked_to(
    judge, name, nvlinks, generation, gbs
):
    gpus, figures, links = staged_pair(name, gbs, generation, "SYS")
    gpus = [{**gpu, "nvlinks_active": nvlinks, "virtualized": "no"} for gpu in gpus]
    links = {pair: {**link, "nvlinks": 0} for pair, link in links.items()}
    assert judge(gpus, figures, links).alarms == []


def test_a_card_whose_bridge_partner_runs_mig_has_no_links_by_design(judge):
    gpus = [{"name": "NVIDIA A100 80GB PCIe", "nvlinks_active": n} for n in (0, 0, 12, 12)]
    assert judge(gpus, host_copies(25, 25)).faults == [("nvlink-down", "gpu0->gpu1")]
    gpus[1].update(mig="yes", state="hidden")
    assert judge(gpus, host_copies(25, 25)).faults == []


def with_detours(name, share):
    """Eight GPUs on NVLink. Staged copies are at `share` for gpu5, and lower for neighbours."""
    figures = [figure("copy_push", *pair, 274) for pair in pairs(8)]
    for a, b in pairs(8):
        gbs = (12 if a // 2 == b // 2 else 20) * (share if 5 in (a, b) else 1)
        figures.append(figure("copy_staged", a, b, gbs, path="staged"))
    return [{"name": name}] * 8, figures


@pytest.mark.parametrize(
    ("name", "share", "code", "alarms"),
    [
        ("NVIDIA A100-SXM4-80GB", 1, PASS, 0),
        ("NVIDIA A100-SXM4-80GB", 0.65, PASS, 1),
        ("NVIDIA A100-SXM4-80GB", 0.5, FAULT, 1),
        ("Unheard-of GPU", 0.65, INCOMPLETE, 0),
        ("Unheard-of GPU", 0.5, INCOMPLETE, 1),
        ("Unheard-of GPU", 0.2, FAULT, 1),
    ],
)
def test_staged_copies_show_the_host_link_of_a_gpu_on_nvlink(judge, name, share, code, alarms):
    verdict = judge(*with_detours(name, share), source="imported")
    assert (verdict.code, verdict.doubts) == (code, [("slow-host-link", "gpu5")] * alarms)


def test_staged_copies_alone_can_fail(judge):
    figures = [figure("copy_staged", *pair, 0.2, path="staged") for pair in pairs(4)]
    assert judge([{"name": ""}] * 4, figures).faults == [("slow-host-link", "node")]


@pytest.mark.parametrize(("share", "faults"), [(1, []), (0.5, [("slow-gpu", "gpu6")])])
def test_a_slow_gpu_stands_out_from_tiers_of_unknown_wiring(judge, share, faults):
    def gbs(a, b):
        return (26 if a // 4 == b // 4 else 18) * (share if 6 in (a, b) else 1)

    figures = [figure("copy_push", *pair, gbs(*pair)) for pair in pairs(8)]
    assert judge([{"name": ""}] * 8, figures, source="imported").doubts == faults


@pytest.mark.parametrize(("gbs", "alarms"), [(13, []), (6.3, [("slow-host-link", "gpu0")])])
def test_a_card_at_a_quarter_of_its_own_link_is_worth_a_warning(judge, gbs, alarms):
    verdict = judge([{"name": "NVIDIA L40S"}], host_copies(gbs, gbs), source="imported")
    assert (verdict.code, verdict.alarms) == (PASS, alarms)


@pytest.mark.parametrize(("gbs", "code", "alarms"), [(16, PASS, 0), (13, PASS, 1), (11, FAULT, 1)])
def test_peer_access_is_held_to_the_staged_copy(judge, gbs, code, alarms):
    figures = [figure("copy_push", *pair, gbs) for pair in pairs(2)]
    figures += [figure("copy_staged", *pair, 22, path="staged") for pair in pairs(2)]
    verdict = judge([{"name": "NVIDIA L40S"}] * 2, figures, source="imported")
    assert (verdict.code, len(verdict.alarms)) == (code, alarms)


def test_the_odd_card_among_unknown_bridged_ones_passes(judge):
    figures = [
        figure("copy_push", a, b, 52 if a // 2 == b // 2 else 26 if a // 4 == b // 4 else 18)
        for a, b in pairs(7)
    ]
    assert judge([{"name": ""}] * 7, figures, source="imported").doubts == []


@pytest.mark.parametrize("lowest", [370, 180])
def test_a_low_two_way_sample_earns_a_second_look_but_no_finding(tmp_path, lowest):
    gpus, figures, links = switched(4, 395)
    figures += [{**row, "test": "copy_bidir", "value": 375} for row in figures]
    samples = []
    for number, row in enumerate(figures, 1):
        row["row"] = number
        where = {key: row[key] for key in ("row", "test", "src", "dst")}
        values = [row["value"]] * 4 + [lowest if number == len(figures) else row["value"]]
        samples += [{**where, "seconds": 1, "value": value} for value in values]
    run = write_run(tmp_path / "run", gpus, figures, links, source="hardware")
    write_csv(run / "samples.csv", samples)
    assert check(run).alarms == []
    assert ("!" in execute("check", run).stdout) == (lowest == 180)


@pytest.mark.parametrize(("earlier", "code"), [(395, PASS), (350, FAULT)])
def test_two_hiccups_in_a_short_recheck_are_no_fault(tmp_path, earlier, code):
    gpus, figures, links = switched(4, 395)
    for number, row in enumerate(figures, 1):
        row.update(row=number, median=395, samples=3, rechecked="no")
    figures[0].update(median=350, rechecked="yes")
    where = {key: figures[0][key] for key in ("row", "test", "src", "dst")}
    values = [(395, "yes"), (earlier, "yes"), (345, "yes"), (345, "no"), (350, "no"), (395, "no")]
    run = write_run(tmp_path / "run", gpus, figures, links, source="hardware")
    write_csv(
        run / "samples.csv",
        [{**where, "seconds": 1, "value": value, "superseded": old} for value, old in values],
    )
    assert check(run).code == code
