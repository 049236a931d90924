"""The installed product, used from outside the checkout. Each way of installing it is tried."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT, execute, read_csv
from mpi_support import mpirun, needs_open_mpi

EXAMPLE = ROOT / "examples/library"

# The packages are built once, so one process should run all of these.
pytestmark = pytest.mark.xdist_group("install")


def call(*command, code=0, cwd=None, **settings):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in settings.items()}},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def cached(name):
    return re.search(f"^{name}:[A-Z]+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def package(generator, folder):
    call(cached("CMAKE_CPACK_COMMAND"), "-G", generator, "-B", folder, cwd=BUILD)


@pytest.fixture(scope="module")
def from_tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    package("TGZ", folder / "made")
    (tarball,) = (folder / "made").glob("*.tar.gz")
    (folder / "moved").mkdir()
    call("tar", "xf", tarball, "--strip-components=1", "-C", folder / "moved")
    shutil.rmtree(folder / "made")
    return folder / "moved"


@pytest.fixture(scope="module")
def from_deb(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    folder = tmp_path_factory.mktemp("deb")
    package("DEB", folder / "made")
    (deb,) = (folder / "made").glob("p2pbench_*.deb")
    needs = call("dpkg-deb", "--field", deb, "Depends").stdout
    assert "libhwloc" in needs
    assert not re.search("cuda|nvidia|mpi", needs)
    call("dpkg-deb", "--extract", deb, folder / "root")
    return folder / "root/usr"


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """Built with none of the optional libraries, after which the source and the build are gone."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("git")
    cmake, source, build = cached("CMAKE_COMMAND"), folder / "source", folder / "source/build"
    call("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), source)
    options = [
        f"-DCUDAToolkit_ROOT={cached('CUDAToolkit_BIN_DIR')}/..",
        "-DCMAKE_CUDA_ARCHITECTURES=90",
        "-DCMAKE_BUILD_TYPE=None",  # unoptimised, which is quicker to build
        "-DP2P_WERROR=ON",
        "-DNVML_INCLUDE_DIR=OFF",
        "-DJANSSON_LIBRARY=OFF",
        "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON",
    ]
    call(cmake, "-S", source, "-B", build, *options)
    call(cmake, "--build", build, "--parallel", 2)
    call(cmake, "--install", build, "--prefix", folder / "prefix")
    shutil.rmtree(source)
    return folder / "prefix"


def assert_plots(programs, run):
    with_matplotlib = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    call(programs / "p2pbench-plot", run.name, cwd=run.parent, PATH=with_matplotlib)
    assert (run / "plots/report.html").exists()


@pytest.mark.parametrize("way", ["from_tarball", "from_deb", "from_git"])
def test_an_installation_measures_judges_and_plots(request, way, tmp_path):
    programs = request.getfixturevalue(way) / "bin"
    settings = {"cwd": tmp_path, "P2PSIM_MACHINE": "bridged-a100"}
    options = ["--tests", "write", "--scope", "peer", "--out", "run"]
    call(programs / "p2pbench-sim", *options, code=4, P2PSIM_FAULTS="corrupt:2-3", **settings)
    assert "gpu2->gpu3" in call(programs / "p2pbench", "check", "run", code=4, **settings).stdout
    call(programs / "p2pbench-sim", "--profile", "quick", **settings)
    assert len(list((tmp_path / "results").iterdir())) == 1
    assert_plots(programs, tmp_path / "run")


@pytest.mark.parametrize("way", ["from_tarball", "from_git"])
@pytest.mark.parametrize(("faults", "status"), [("", "ok"), ("no-nccl", "skipped")])
def test_an_installation_works_with_and_without_nccl(request, way, faults, status, tmp_path):
    programs = request.getfixturevalue(way) / "bin"
    assert "nccl" not in call("readelf", "-d", programs / "p2pbench").stdout
    options = ["--tests", "write,nccl_all_reduce", "--size", "64MiB", "--out", tmp_path]
    call(programs / "p2pbench-sim", *options, P2PSIM_MACHINE="hgx-a100", P2PSIM_FAULTS=faults)
    (row,) = (row for row in read_csv(tmp_path / "results.csv") if row["test"] != "write")
    assert row["status"] == status
    assert ("LD_LIBRARY_PATH" in row["reason"]) == (status == "skipped")
    call(programs / "p2pbench", "check", tmp_path)
    assert_plots(programs, tmp_path)


@needs_open_mpi("p2pbench-mpi-sim")
def test_an_installation_measures_across_ranks(from_tarball, from_git, tmp_path):
    programs = from_tarball / "bin"
    options = ["--profile", "quick", "--out", tmp_path]
    done = mpirun(2, programs / "p2pbench-mpi-sim", *options, env={"P2PSIM_MACHINE": "h100-nvl"})
    assert done.returncode == 0, done.stdout + done.stderr
    assert not list((from_git / "bin").glob("*mpi*"))
    call(from_git / "bin/p2pbench", "check", tmp_path)
    assert_plots(programs, tmp_path)


def test_a_build_without_jansson_writes_json_and_says_that_it_cannot_read_it(from_git):
    program = from_git / "bin/p2pbench"
    assert json.loads(call(program, "list", "--format", "json").stdout)["tests"]
    log = ROOT / "tests/data/import/nvbandwidth.json"
    assert "Jansson" in call(program, "import", log, code=2).stderr


def test_a_simulator_without_nvml_guesses_no_path_and_finds_no_fault(from_git, tmp_path):
    options = ["--profile", "quick", "--out", tmp_path]
    call(from_git / "bin/p2pbench-sim", *options, P2PSIM_MACHINE="dgx1-v100")
    paths = {row["path"] for row in read_csv(tmp_path / "links.csv")}
    assert "unknown" in paths
    assert paths <= {"unknown", "local", "staged"}


def test_no_installed_text_holds_a_path_of_the_build(from_tarball):
    call("grep", "-rlIF", "-e", f"{ROOT}/", "-e", "/usr/local/lib", from_tarball, code=1)


def test_the_library_exports_its_header_and_needs_no_cuda_to_load(from_tarball):
    (library,) = from_tarball.glob("lib*/**/libp2pbench.so")
    header = re.sub(r"/\*.*?\*/", "", (from_tarball / "include/p2pbench.h").read_text(), flags=re.S)
    exported = call("nm", "-D", "--defined-only", library).stdout.split()[2::3]
    assert sorted(exported) == sorted(re.findall(r"(p2p_\w+)\(", header))
    assert not re.search("libcuda|libnvidia|libmpi", call("readelf", "-d", library).stdout)


def test_programs_for_release_0_1_still_find_the_library(from_tarball):
    (library,) = from_tarball.glob("lib*/**/libp2pbench.so")
    assert "[libp2pbench.so.0.1]" in call("readelf", "-d", library).stdout
    # So test_the_example_builds_with_cmake asks for that release.
    assert "find_package(p2pbench 0.1 " in (EXAMPLE / "CMakeLists.txt").read_text()


def assert_example_runs(program, **settings):
    """With every GPU hidden, so that the outcome is the same on any machine."""
    done = call(program, code=1, CUDA_VISIBLE_DEVICES="", **settings)
    assert re.match("no (NVIDIA driver|GPU)", done.stderr)


@pytest.mark.parametrize("compiler", [("cc", "-std=c11"), ("c++", "-std=c++11", "-x", "c++")])
def test_the_example_builds_with_pkg_config(from_tarball, compiler, tmp_path):
    (description,) = from_tarball.glob("lib*/**/p2pbench.pc")
    flags = call("pkg-config", "--cflags", "--libs", "p2pbench", PKG_CONFIG_PATH=description.parent)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    call(*compiler, *strict, EXAMPLE / "pair.c", *flags.stdout.split(), "-o", tmp_path / "pair")
    assert_example_runs(tmp_path / "pair", LD_LIBRARY_PATH=description.parent.parent)


def test_the_example_builds_with_cmake(from_tarball, tmp_path):
    cmake = cached("CMAKE_COMMAND")
    call(cmake, "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={from_tarball}")
    call(cmake, "--build", tmp_path)
    assert_example_runs(tmp_path / "pair")


@pytest.mark.parametrize(
    ("machine", "line"),
    [("islands", r"gpu3->gpu4: [0-9.]+ GB/s"), ("single-h100", r"gpu0->gpu0: .*\(local\)")],
)
def test_the_example_measures_a_simulated_machine(machine, line):
    done = execute(program="tests/example-sim", env={"P2PSIM_MACHINE": machine})
    assert re.match(line, done.stdout), done.stderr


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_the_man_page_has_each_option_and_command_of_the_program(from_tarball):
    page = call("man", "--warnings", "-l", from_tarball / "share/man/man1/p2pbench.1", LC_ALL="C")
    described = page.stdout.split("\nOPTIONS\n")[1].split("\nEXIT STATUS\n")[0]
    assert page.stderr == ""
    assert options_in(described) == options_in(execute("--usage").stdout)
    for command in complete(from_tarball, ""):
        assert re.search(f"^ +{command}\\b", page.stdout.split("\nCOMMANDS\n")[1], re.M)


def complete(prefix, *words):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _p2pbench "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}" """
    completion = prefix / "share/bash-completion/completions/p2pbench"
    return call("bash", "-c", script, completion, prefix / "bin/p2pbench", *words).stdout.split()


def test_completion_offers_each_command_and_its_own_options(from_tarball):
    listed = execute("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = complete(from_tarball, "")
    assert commands == re.findall(r"^  (\w+)", listed, re.M)
    offered = {option for name in commands for option in complete(from_tarball, name, "--")}
    assert offered | {"--usage"} == options_in(execute("--usage").stdout)
    assert complete(from_tarball, "list", "--") == ["--help", "--version", "--format"]
    assert complete(from_tarball, "--out", "") == []  # which leaves it to file names


@pytest.mark.parametrize(
    "option", ["--profile", "--scope", "--numa", "--filter", "--format", "--tests"]
)
def test_completion_offers_values_that_the_program_accepts(from_tarball, option):
    values = complete(from_tarball, option, "")
    assert len(values) >= 2
    for value in values:  # options are parsed in order, and --version ends the program
        assert execute(option, value, "--version").returncode == 0, value


def test_completion_continues_a_list(from_tarball):
    assert complete(from_tarball, "--tests", "=", "read,pingp") == ["read,pingpong"]
