"""run_all.sh in a scratch checkout, with stand-ins for the tools and programs that it calls."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from conftest import ROOT

# Writes one row into the folder given with --out, as the last option of that name.
PROGRAM = """
for argument; do
    [ "$previous" = --out ] && out=$argument
    case $argument in --out=*) out=${argument#*=} ;; esac
    previous=$argument
done
printf '%s\\n' "$@" >"$SCRATCH/arguments"
if [ -z "$MEASURES_NOTHING" ]; then
    mkdir -p "$out" && printf 'test\\nwrite\\n' >"$out/results.csv"
    echo "figures $P2PSIM_MACHINE"
fi
if [ -n "$WAITS" ]; then
    trap 'exit 3' INT TERM
    echo waiting
    while kill -0 $PPID; do sleep 0.05; done
fi
exit "${CODE:-0}"
"""

# Like a real build, it leaves alone a program that another script may be running.
CMAKE = """
case $1 in
--version) echo cmake version 3.25.1 ;;
-S) [ ! -e "$SCRATCH/no-hwloc" ] && echo "NVML_INCLUDE_DIR:PATH=$NVML" >"$4/CMakeCache.txt" ;;
--build) [ -z "$BUILD_FAILS" ] && { [ -e "$2/$4" ] || cp "$SCRATCH/bin/program" "$2/$4"; } ;;
esac
"""

PLOT = """
import os, sys
print("drawing", sys.argv[1])
sys.exit(int(os.environ.get("PLOT_CODE", "0")))
"""

TOOLS = {
    "program": PROGRAM,
    "cmake": CMAKE,
    "python3": f'[ "$1" = -m ] && exit 1; exec {sys.executable} "$@"',
    "cc": '[ ! -e "$SCRATCH/no-hwloc" ]',
    "nvcc": "",
    "id": 'echo "${USER_ID:-0}"',
    "sudo": "exit 1",
    "apt-get": 'case "$*" in *install*) rm "$SCRATCH/no-hwloc" ;; esac',
}


class Checkout:
    def __init__(self, scratch):
        self.scratch = scratch
        self.root = scratch / "a checkout"
        for folder in ("scripts", "sim/machines"):
            shutil.copytree(ROOT / folder, self.root / folder)
        shutil.copy(ROOT / "run_all.sh", self.root)
        (self.root / "plots").mkdir()
        (self.root / "plots/plot.py").write_text(PLOT)
        (scratch / "bin").mkdir()
        for name, body in TOOLS.items():
            tool = scratch / "bin" / name
            tool.write_text(f'#!/bin/sh\necho {name} "$*" >>"$SCRATCH/calls"\n{body}\n')
            tool.chmod(0o755)

    def start(self, *arguments, **settings):
        return subprocess.Popen(
            [self.root / "run_all.sh", *arguments],
            cwd=self.scratch,
            env={"PATH": f"{self.scratch}/bin:/usr/bin:/bin", "SCRATCH": self.scratch, **settings},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A job that was started in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def run(self, *arguments, **settings):
        process = self.start(*arguments, **settings)
        out, errors = process.communicate(timeout=60)
        return process.returncode, out, errors

    def lines(self, name):
        return (self.scratch / name).read_text().splitlines()

    @property
    def runs(self):
        return sorted((self.root / "results").glob("*"))


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_options_pass_through_and_only_results_reach_standard_output(checkout):
    code, out, errors = checkout.run("--devices", "0, 1", "--simulate", "islands", "--serial")
    (folder,) = checkout.runs
    assert (code, out) == (0, "figures islands\n")
    assert checkout.lines("arguments") == [
        "run",
        "--out",
        str(folder),
        "--devices",
        "0, 1",
        "--serial",
    ]
    assert f"drawing {folder}" in errors


def test_runs_in_the_same_second_get_their_own_folders(checkout):
    processes = [checkout.start() for _ in range(3)]
    for process in processes:
        process.communicate(timeout=60)
    assert len(checkout.runs) == 3


@pytest.mark.parametrize("option", [("--out", "my run"), ("--out=my run",)])
def test_the_users_folder_is_relative_to_where_they_stand(checkout, option):
    _, _, errors = checkout.run(*option)
    assert f"drawing {checkout.scratch}/my run" in errors
    assert checkout.runs == []


def test_a_parent_folder_gets_a_run_of_its_own(checkout):
    _, _, errors = checkout.run("--out-parent", "fleet")
    (folder,) = (checkout.scratch / "fleet").iterdir()
    assert f"drawing {folder}" in errors
    assert checkout.run("--out-parent", "fleet", "--out", "run")[0] == 2


@pytest.mark.parametrize("code", [0, 1, 3, 4])
def test_a_failed_plot_keeps_the_measurements_exit_code(checkout, code):
    returned, _, errors = checkout.run(CODE=str(code), PLOT_CODE="2")
    assert returned == code
    assert "no plots were drawn" in errors


def test_an_earlier_run_in_the_folder_is_not_drawn_again(checkout):
    checkout.run("--out", "taken")
    code, _, errors = checkout.run("--out", "taken", CODE="2", MEASURES_NOTHING="1")
    assert code == 2
    assert "drawing" not in errors


def test_without_a_gpu_it_points_to_the_simulator_but_does_not_start_it(checkout):
    code, _, errors = checkout.run(CODE="3", MEASURES_NOTHING="1")
    assert code == 3
    assert "--simulate hgx-h100" in errors
    assert not any("p2pbench-sim" in call for call in checkout.lines("calls"))
    assert checkout.runs == []


def test_a_real_run_installs_nothing_optional(checkout):
    code, _, errors = checkout.run(NVML="NVML_INCLUDE_DIR-NOTFOUND")
    assert code == 0
    assert "nvml.h" not in errors
    assert not any(call.startswith(("apt-get", "python3 -m")) for call in checkout.lines("calls"))


def test_a_simulation_goes_on_if_nvml_cannot_be_fetched(checkout):
    code, out, errors = checkout.run("--simulate", "islands", NVML="NVML_INCLUDE_DIR-NOTFOUND")
    assert (code, out) == (0, "figures islands\n")
    assert "without nvml.h" in errors


def test_root_installs_what_is_missing_and_says_so(checkout):
    (checkout.scratch / "no-hwloc").touch()
    code, _, errors = checkout.run()
    assert code == 0
    assert "installing libhwloc-dev" in errors


@pytest.mark.parametrize("settings", [{"USER_ID": "1000"}, {"P2P_NO_INSTALL": "1"}])
def test_others_are_given_the_one_command(checkout, settings):
    (checkout.scratch / "no-hwloc").touch()
    code, _, errors = checkout.run(**settings)
    assert code == 3
    assert errors.endswith("sudo apt-get install -y libhwloc-dev\n")
    assert not any(call.startswith("apt-get") for call in checkout.lines("calls"))


def test_a_failed_build_is_not_a_faulty_node(checkout):
    code, _, errors = checkout.run(BUILD_FAILS="1")
    assert code == 3
    assert "build.log" in errors


@pytest.mark.parametrize("arguments", [("--simulate",), ("--simulate", "--serial")])
def test_simulate_needs_a_machine(checkout, arguments):
    code, _, errors = checkout.run(*arguments)
    assert code == 2
    assert "hgx-h100" in errors


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)]
)
def test_a_signal_reaches_the_program_and_its_exit_code_is_kept(checkout, send, number):
    process = checkout.start(WAITS="1")
    while process.stdout.readline() not in ("waiting\n", ""):
        pass
    send(process.pid, number)
    process.communicate(timeout=60)
    assert process.returncode == 3


@pytest.mark.xdist_group("install")  # like CPack, it writes in the build folder
def test_the_real_programs_measure_and_plot(tmp_path):
    process = subprocess.run(
        [ROOT / "run_all.sh", "--simulate", "islands", "--profile", "quick", "--out", "run"],
        cwd=tmp_path,
        env={**os.environ, "P2P_NO_INSTALL": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "run/plots/report.html").exists()
