"""The GPU's own health and its network ports, from the simulator's NVML and sysfs to a finding."""

import re
import shutil

import pytest
from conftest import ROOT, Run, alarms, execute
from mpi_support import mpirun, needs_open_mpi

QUICK = ("--tests", "copy_push", "--samples", "3")
LATE = "@1.5s"  # after the first readings, and before the last
SOAK = ("--tests", "copy_push", "--soak", "6s")


def evidence(run, kind):
    return " | ".join(f["evidence"] for f in run.findings if f["kind"] == kind)


def unchecked(run):
    return set(re.split(r"(?: \| )?could not check |, ", evidence(run, "unchecked"))) - {""}


def check(folder):
    return execute("check", folder)


@pytest.mark.parametrize(
    ("machine", "fault", "code", "kind", "subject", "words"),
    [
        ("hgx-h100", "ecc:2", 1, "ecc-errors", "gpu2", "since the driver was loaded"),
        ("hgx-h100", f"ecc:2{LATE}", 1, "ecc-errors", "gpu2", "during the run"),
        ("hgx-h100", "remap-failed:1", 1, "row-remap", "gpu1", "remap has failed"),
        ("hgx-h100", f"remap-pending:1{LATE}", 1, "row-remap", "gpu1", "row remap is pending"),
        ("dgx1-v100", "remap-failed:1", 1, "row-remap", "gpu1", "64 pages are retired"),
        ("dgx1-v100", "remap-pending:1", 1, "row-remap", "gpu1", "page retirement is pending"),
        ("hgx-h100", "needs-reset:3", 1, "needs-reset", "gpu3", "asks for a reset"),
        ("no-p2p", f"needs-reset:3{LATE}", 1, "needs-reset", "gpu3", "after the run"),
        (
            "hgx-h100",
            "xid:2:13,xid:2:48",
            1,
            "xid",
            "gpu2",
            "Xid 48 (double-bit ECC error); Xid 13",
        ),
        ("hgx-h100", f"xid:5:74,xid:5:74{LATE}", 1, "xid", "gpu5", "(NVLink error), 2 times"),
        ("hgx-h100", "xid:2:92", 0, "xid", "gpu2", "single-bit"),
        ("hgx-b200", "xid:2:149", 0, "xid", "gpu2", "NVLink 5"),
        ("hgx-h100", "xid:2:9999", 0, "xid", "gpu2", "catalog"),
        ("hgx-h100", "fabric-degraded:4", 1, "fabric-degraded", "gpu4", "degraded bandwidth"),
        ("hgx-b200", f"fabric-degraded:4{LATE}", 1, "fabric-degraded", "gpu4", "after the run"),
        ("hgx-h100", "fabric-dropped:2", 1, "fabric-degraded", "gpu2", "out of the NVLink fabric"),
        ("hgx-h100", f"fabric-dropped:2{LATE}", 1, "fabric-degraded", "gpu2", "left the NVLink"),
        ("l40s", "small-bar1:1", 0, "small-bar1", "gpu1", "256 MiB, but 64 GiB"),
        ("single-h100", "small-bar1:0", 0, "small-bar1", "gpu0", "256 MiB"),
        ("h100-nvl", "small-bar1:0,small-bar1:1", 0, "small-bar1", "node", "on every GPU"),
        ("hgx-h100", "old-link-errors:2", 0, "nvlink-earlier-errors", "gpu2", "link 17 to the"),
        ("hgx-b200", "old-link-errors:2", 0, "nvlink-earlier-errors", "gpu2", "45 symbol errors"),
        ("dgx1-v100", "link-errors:0", 1, "nvlink-errors", "gpu0", "link 5 to gpu4"),
        ("hgx-h100", "link-errors:2", 1, "nvlink-errors", "gpu2", "replays rose"),
        ("hgx-b200", "link-errors:1", 1, "nvlink-errors", "gpu1", "symbol errors rose"),
        ("hgx-h100", "link-rate:2:1:0.1", 1, "nvlink-rate", "gpu2", "NVLink 0 runs at 2.66 GB/s"),
        ("hgx-b200", "link-rate:2:18:0.5", 1, "nvlink-rate", "gpu2", "NVLinks 0-17 run at 26.56"),
        ("h100-nvl", "link-rate:0:12:0.5,link-rate:1:12:0.5", 1, "nvlink-rate", "node", "product"),
        ("hgx-b300", "link-ber:2", 1, "nvlink-errors", "gpu2", "bit error rate is 3e-10"),
        ("ib-cluster", "nic-down:0:3", 1, "port-down", "node00:mlx5_3", "of gpu3 is down"),
        ("ib-cluster", f"nic-down:0:3{LATE}", 1, "port-down", "node00:mlx5_3", "during the run"),
        ("ib-cluster", "nic-unlisted:0:0", 1, "port-down", "gpu0", "7 of the node's 8"),
        ("ib-cluster", "nic-rate:0:1:0.5", 1, "port-slow", "node00:mlx5_1", "200 Gb/s"),
        ("ib-cluster", "nic-width:0:7:8", 1, "port-slow", "node00:mlx5_7", "PCIe 5 x8"),
        ("ib-cluster", "nic-errors:0:5", 0, "port-errors", "node00:mlx5_5", "link errors"),
    ],
)
def test_a_fault_is_found_named_and_saved(simulate, machine, fault, code, kind, subject, words):
    run = simulate(machine, *QUICK, "--soak", "2s", faults=fault)
    assert (run.code, alarms(run)) == (code, [(kind, subject)])
    assert words in evidence(run, kind)
    assert check(run.folder).stdout.splitlines()[-1] == run.facts["summary"]


@pytest.mark.parametrize("fault", ["xid:2:13", "xid:2:31", f"ecc-corrected:2{LATE}"])
def test_what_is_not_the_hardwares_fault_is_only_noted(simulate, fault):
    run = simulate("hgx-h100", *QUICK, "--soak", "2s", faults=fault)
    assert (run.code, alarms(run)) == (0, [])
    assert [f["subject"] for f in run.findings if f["kind"] in ("xid", "ecc-errors")] == ["gpu2"]


@pytest.mark.parametrize(
    ("machine", "fault", "subject", "links"),
    [
        ("hgx-h100", "links-down:2:2@3s", "gpu2", "NVLinks 0, 1 of gpu2"),
        ("h200-nvl", "links-down:1:8@3s", "gpu1", "NVLinks 0-7 of gpu1"),
        ("h100-nvl", "links-down:1:1@3s", "gpu0->gpu1", "NVLink 0 of gpu0"),
    ],
)
def test_a_link_that_drops_is_named_once_and_first(simulate, machine, fault, subject, links):
    run = simulate(machine, *SOAK, faults=fault)
    assert (run.code, alarms(run)[0]) == (1, ("nvlink-dropped", subject))
    assert [kind for kind, _ in alarms(run)].count("nvlink-dropped") == 1
    assert links in evidence(run, "nvlink-dropped")


def test_each_link_has_its_state_rate_and_far_end(simulate):
    run = simulate("h100-nvl", *QUICK)
    links = [link for link in run.table("nvlinks") if link["gpu"] == "gpu0"]
    assert [link["state_after"] for link in links] == ["up"] * 12 + ["down"] * 6
    ends = [(link["remote"], link["remote_pci"], link["remote_link"]) for link in links[:12]]
    assert ends == [("gpu", run.table("devices")[1]["pci"], str(n)) for n in range(12)]
    assert {link["gbs"] for link in links[:12]} == {"26.562"}


@pytest.mark.parametrize(
    ("machine", "faults", "driver", "gaps"),
    [
        ("hgx-h100", "", 580, set()),
        ("hgx-b200", "", 580, set()),
        ("hgx-a100", "", 580, set()),
        ("dgx1-v100", "", 580, {"ACS"}),
        ("no-p2p", "", 580, set()),
        ("hgx-h100", "ecc-off:1", 580, {"ECC errors (ECC is off)"}),
        ("hgx-h100", "", 550, {"the recovery action"}),
        ("hgx-h100", "", 525, {"the recovery action", "fabric health", "module ids"}),
    ],
)
def test_what_a_driver_lacks_is_listed_but_not_what_a_product_lacks(
    simulate, machine, faults, driver, gaps
):
    run = simulate(machine, "--profile", "quick", faults=faults, env={"P2PSIM_DRIVER": str(driver)})
    assert (run.code, alarms(run), unchecked(run) - {"ACS"}) == (0, [], gaps - {"ACS"})


HEALTH_EVIDENCE = {
    "ECC errors",
    "row remapping",
    "the recovery action",
    "Xid events",
    "BAR1",
    "serial numbers",
    "the VBIOS",
}


def test_without_nvml_everything_is_listed(simulate):
    run = simulate("hgx-b200", *QUICK, faults="no-nvml")
    assert (run.code, alarms(run)) == (0, [])
    assert unchecked(run) > HEALTH_EVIDENCE | {"NVLink bit error rates", "the state of each NVLink"}


def test_a_run_of_version_0_1_0_opens_with_the_new_evidence_unchecked():
    done = check(ROOT / "tests/data/format-1")
    assert done.returncode != 2 and "damaged" not in done.stdout
    listed = " ".join(
        execute("check", ROOT / "tests/data/format-1", "--format", "json").stdout.split()
    )
    assert [
        name for name in HEALTH_EVIDENCE | {"the kernel", "the BIOS"} if name not in listed
    ] == []


def test_an_old_driver_shows_a_needed_reset_by_refusing_queries(simulate):
    run = simulate("hgx-a100", *QUICK, faults="needs-reset:1", env={"P2PSIM_DRIVER": "535"})
    assert (run.code, alarms(run)) == (1, [("needs-reset", "gpu1")])


def test_only_the_user_or_the_scheduler_can_leave_a_sick_gpu_out(simulate):
    assert simulate("islands", *QUICK, "--devices", "3-5", faults="ecc:0").code == 0
    assert (
        simulate("islands", *QUICK, faults="ecc:0", env={"CUDA_VISIBLE_DEVICES": "3,4"}).code == 0
    )
    run = simulate("islands", *QUICK, "--filter", "p2p", faults="ecc:0")
    assert (run.code, alarms(run)[0]) == (1, ("ecc-errors", "gpu0"))
    assert [gpu["filtered"] for gpu in run.table("devices")] == ["yes"] * 3 + ["no"] * 3


def test_a_container_with_one_gpu_still_fails_on_the_fabrics_health(simulate):
    pod = {"P2PSIM_CONTAINER": "1", "CUDA_VISIBLE_DEVICES": "3"}
    run = simulate("hgx-h100", *QUICK, faults="fabric-degraded:3", env=pod)
    assert (run.code, alarms(run)) == (1, [("fabric-degraded", "gpu0")])


def test_ports_that_are_unused_by_design_are_no_fault(simulate):
    healthy = simulate("ib-cluster", *QUICK)
    served = [(port["port"], port["gpu"]) for port in healthy.table("ports")]
    assert served == [(f"mlx5_{n}", f"gpu{n}" if n < 8 else "") for n in range(10)]
    half = simulate("ib-cluster", *QUICK, faults=",".join(f"nic-down:0:{n}" for n in (1, 3, 5, 7)))
    others = simulate("ib-cluster", *QUICK, "--devices", "0,1", faults="nic-down:0:5")
    assert [(run.code, alarms(run)) for run in (healthy, half, others)] == [(0, [])] * 3
    assert "4 of its 8" in evidence(half, "port-down")
    most = simulate("ib-cluster", *QUICK, faults=",".join(f"nic-down:0:{n}" for n in range(7)))
    assert (most.code, alarms(most)) == (0, [("port-down", "node")])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("context-error:1:214", "ecc"),
        ("context-error:1:220", "nvlink"),
        ("context-error:1:999", "unknown-error"),
        ("context-error:1:46", "unavailable"),
        ("context-error:1:46,busy:1", "busy"),
        ("exclusive:1", "busy"),
        ("oom:1:0", "busy"),
        ("no-kernel-image:1", "no-kernel-image"),
    ],
)
def test_a_gpu_that_refuses_to_start_has_its_cause_recorded(simulate, fault, cause):
    run = simulate("l40s", *QUICK, faults=fault)
    assert [gpu["start_error"] for gpu in run.table("devices")] == ["", cause, "", ""]
    assert run.code == (3 if cause in ("busy", "no-kernel-image") else 1)
    assert run.rows(src="gpu0", dst="gpu2", status="ok")


def test_a_gpu_held_by_an_unseen_container_is_busy(simulate):
    run = simulate("l40s", *QUICK, faults="exclusive:1", env={"P2PSIM_CONTAINER": "1"})
    assert (run.code, run.table("devices")[1]["start_error"]) == (3, "busy")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no-driver", "no-driver"),
        ("no-fabric", "fabric"),
        ("init-error:803", "driver-mismatch"),
        ("init-error:999", "unknown-error"),
        ("init-error:999,no-nvml", "other"),
    ],
)
def test_a_host_on_which_cuda_cannot_start_has_its_cause_recorded(simulate, fault, cause):
    assert simulate("hgx-h100", faults=fault).table("hosts")[0]["start_error"] == cause


@pytest.mark.parametrize(
    "pod", [{"P2PSIM_CONTAINER": "1", "P2PSIM_CPUS": "0-7"}, {"P2PSIM_MEMS": "0"}]
)
@pytest.mark.parametrize("machine", ["hgx-h100", "nvl72"])
def test_a_pod_pinned_to_one_socket_measures_every_host_link(simulate, machine, pod):
    run = simulate(machine, "--profile", "quick", env=pod)
    assert (run.code, run.table("hosts")[0]["numa_nodes"]) == (0, "0")
    measured = {row["dst"] for row in run.rows(src="numa0", status="ok")}
    assert measured >= {gpu["gpu"] for gpu in run.table("devices")}


def test_the_clock_is_read_under_load(simulate):
    run = simulate("h100-nvl", *SOAK, faults="clocks:0.8@3s")
    gpu = run.table("devices")[0]
    assert int(gpu["sm_mhz_low"]) == pytest.approx(0.8 * int(gpu["sm_mhz_high"]), abs=1)


def test_a_pod_can_give_its_nodes_name(simulate):
    run = simulate("gh200", *QUICK, env={"P2PBENCH_HOST": "gpu-node-17"})
    assert (run.facts["host"], run.table("hosts")[0]["host"]) == ("gpu-node-17", "gpu-node-17")


def damaged_copies(run, tmp_path):
    """The folder without each file in turn, and with each cut to its header and by one line."""
    for file in sorted(run.folder.glob("*.csv")):
        lines = file.read_text().splitlines(keepends=True)
        for kept in {0, 1, len(lines) - 1}:
            copy = shutil.copytree(run.folder, tmp_path / f"{file.stem}-{kept}")
            (copy / file.name).unlink()
            if kept:
                (copy / file.name).write_text("".join(lines[:kept]))
            yield copy


@pytest.mark.parametrize("fault", ["xid:1:48", "flaky:0-1:0.3:0.4", f"links-down:0:1{LATE}"])
def test_no_lost_file_or_line_lets_a_failed_run_pass(simulate, tmp_path, fault):
    run = simulate("h100-nvl", "--tests", "copy_push", "--soak", "2s", faults=fault)
    assert run.code == 1
    assert [
        copy.name for copy in damaged_copies(run, tmp_path) if check(copy).returncode == 0
    ] == []


def test_a_clean_pass_may_lose_its_samples_but_one_with_a_warning_may_not(simulate):
    codes = []
    for fault in ("", "old-link-errors:0"):
        run = simulate("h100-nvl", *QUICK, faults=fault)
        (run.folder / "samples.csv").unlink()
        (run.folder / "findings.csv").unlink()
        codes.append(check(run.folder).returncode)
    assert codes == [0, 3]


@needs_open_mpi("p2pbench-mpi-sim")
@pytest.mark.parametrize(
    ("faults", "first"),
    [
        ("no-fabric:1", ("fabric-not-ready", "node01")),
        ("init-error:802:1,no-nvml", ("fabric-not-ready", "node01:gpu0")),
        (f"xid:11:48{LATE}", ("xid", "node01:gpu3")),
        ("nic-errors:1:2", ("port-errors", "node01:mlx5_2")),
        (",".join(f"nic-down:1:{gpu}" for gpu in range(8)), ("port-down", "node01")),
    ],
)
def test_another_nodes_health_reaches_the_verdict(tmp_path, faults, first):
    env = {"P2PSIM_MACHINE": "ib-cluster", "P2PSIM_FAULTS": faults}
    options = (*QUICK, "--scope", "local", "--soak", "2s", "--out", tmp_path / "run")
    run = Run(mpirun(2, "p2pbench-mpi-sim", *options, env=env), tmp_path / "run")
    assert [alarm for alarm in alarms(run) if alarm[0] == first[0]] == alarms(run)[:1] == [first]
