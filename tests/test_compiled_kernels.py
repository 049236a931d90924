"""What the kernels compile to, on each architecture of the build. No GPU is needed.

A load that a cache may answer, or an atomic with GPU scope, gives the right data on one GPU and a
wrong figure between two. Only the machine code shows it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, needs_cuda

NVCC = next(
    re.search(r'CMAKE_CUDA_COMPILER "(.+?)"', path.read_text())[1]
    for path in BUILD.glob("CMakeFiles/*/CMakeCUDACompiler.cmake")
)
# The wheels' tools cannot read what CUDA 12 makes.
WHEELS = Path(sys.prefix).glob("lib/python*/site-packages/nvidia/cu13/bin")
FOLDERS = [Path(NVCC).parent, *([] if needs_cuda(13, 0).args[0] else WHEELS), os.environ["PATH"]]
TOOLS = os.pathsep.join(map(str, FOLDERS))
pytestmark = [
    pytest.mark.skipif(not shutil.which("cuobjdump", path=TOOLS), reason="needs cuobjdump"),
    pytest.mark.xdist_group("compiled"),
]

# For each kernel: the first architecture that has its code, and pairs of patterns. Some instruction
# must match the first, and each that does must match the second.
SYSTEM = r".*STRONG\.SYS"
PAST_L1 = r".*STRONG\.(GPU|SYS)"
WIDE_LOAD, WIDE_STORE = r"LDG\S*\.128", r"STG\S*\.128"
PACKETS = {WIDE_LOAD: SYSTEM, WIDE_STORE: SYSTEM, "LDG": r"(?!.*CONSTANT)"}
# A release, and an acquire, which empties L1.
BARRIER = {"MEMBAR": r".*SYS", r"(LDG|STG)\.E\.STRONG": SYSTEM, "CCTL": r".*IVALL"}
KERNELS = {
    "hold": (70, {"LDG": SYSTEM, "STG": SYSTEM, "MEMBAR": r".*SYS"}),
    "store": (70, {WIDE_STORE: PAST_L1}),
    "load": (70, {WIDE_LOAD: PAST_L1}),
    "load_and_store": (70, {WIDE_LOAD: SYSTEM, WIDE_STORE: PAST_L1}),
    "add_atomically": (70, {"RED|ATOM": SYSTEM}),
    "load_next": (70, {"LDG": SYSTEM}),
    "add_one": (70, {r"ATOM\S*\.64": SYSTEM}),
    "pingpong": (70, {"LDG": SYSTEM, r"STG\S*\.64\.STRONG": SYSTEM}),
    "bulk_read": (90, {r"UBLKCP": r".*\.S\.G", "FENCE": r".*ASYNC"}),
    "bulk_write": (90, {r"UBLKCP": r".*\.G\.S", "FENCE": r".*ASYNC"}),
    "bulk_load_next": (90, {r"UBLKCP": r".*\.S\.G"}),
    "multicast_store": (90, {"STG": r".*128\.STRONG\.SYS"}),
    "multicast_reduce": (90, {"LDGMC": SYSTEM}),
    "store_terms": (70, {}),
    "compare_sums": (70, {"LDG": PAST_L1}),
    "one_shot": (70, PACKETS),
    "two_shot": (70, PACKETS),
    "direct": (70, {**BARRIER, WIDE_LOAD: PAST_L1}),
    "in_switch": (90, {**BARRIER, "LDGMC": SYSTEM, WIDE_STORE: SYSTEM}),
}
NEEDS_MULTIMEM = {"multicast_store", "multicast_reduce", "in_switch"}
WITHOUT_ATOMICS = {"one_shot", "two_shot", "direct", "in_switch", "hold"}  # for PCIe
MAY_FENCE = {"hold", "direct", "in_switch"}


def disassemble(path):
    """Yields the architecture, the name and the instructions of each kernel."""
    command = [shutil.which("cuobjdump", path=TOOLS), "--dump-sass", path]
    text = subprocess.check_output(command, text=True, env={**os.environ, "PATH": TOOLS})
    for section in text.split("code for sm_")[1:]:
        architecture = int(re.match(r"\d+", section)[0])
        for function in section.split("Function : ")[1:]:
            symbol = function.split()[0]
            names = [name for name in KERNELS if re.search(rf"\D{len(name)}{name}", symbol)]
            instructions = re.findall(r"\*/\s+(?:@\S+ )?([A-Z][\w.]*)", function)
            yield architecture, names[0] if names else symbol, instructions


def faults_of(architecture, name, instructions):
    since, rules = KERNELS.get(name, (70, {}))
    if architecture < since or (name in NEEDS_MULTIMEM and needs_cuda(12, 1).args[0]):
        return
    for kind, form in rules.items():
        found = [text for text in instructions if re.match(kind, text)]
        if not found:
            yield f"has no {kind}"
        yield from (f"has {text}" for text in found if not re.match(form, text))
    for text in instructions:
        if text.startswith("CALL.ABS"):
            yield "calls the driver"
        elif re.match("ATOM|RED", text) and name in WITHOUT_ATOMICS:
            yield f"has {text}"
        elif re.match(r"MEMBAR\S*(GPU|SYS)", text) and name not in MAY_FENCE:
            yield f"has the barrier {text}"


def faults_in(kernels):
    return sorted({f"sm_{k[0]} {k[1]} {fault}" for k in kernels for fault in faults_of(*k)})


def test_scope_caching_fences_and_calls_on_each_architecture():
    kernels = list(disassemble(BUILD / "kernels/libp2p_kernels.a"))
    if not kernels:
        pytest.skip("this build has PTX alone")
    assert {name for _, name, _ in kernels} >= set(KERNELS)
    assert faults_in(kernels) == []


def test_no_kernel_is_launched_past_the_preload_list():
    for source in (ROOT / "kernels").glob("*.cu"):
        assert "<<<" not in source.read_text(), source


PLANTED = {
    "latency.cu": (
        90,
        [("ld.volatile.global.u64", "ld.global.ca.u64"), ("atom.sys", "atom.gpu")],
        ["load_next has LDG", "pingpong has LDG", "add_one has ATOM"],
    ),
    "bandwidth.cu": (
        80,
        [("red.sys", "red.gpu"), ("__ldcg(", "__ldca("), ("ld.volatile", "ld")],
        ["add_atomically has RED", "load has LDG", "load_and_store has LDG"],
    ),
    "multicast.cu": (
        90,
        [("index, floats);", 'index, floats);\nasm volatile("fence.proxy.alias;");')],
        ["multicast_store has the barrier"],
    ),
    "bulk.cu": (
        120,
        [('DESTINATION "shared::cta"', 'DESTINATION "shared::cluster"')],
        ["bulk_read calls the driver"],
    ),
}


@needs_cuda(12, 8)
@pytest.mark.parametrize("source", PLANTED)
def test_planted_bugs_are_found(source, tmp_path):
    architecture, changes, expected = PLANTED[source]
    shutil.copytree(ROOT / "kernels", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("*.cu*"):
        for old, new in changes:
            path.write_text(path.read_text().replace(old, new))
    command = [NVCC, "-std=c++17", f"-arch=sm_{architecture}", "--cubin", source, "-o", "cubin"]
    subprocess.run(command, cwd=tmp_path, check=True)
    faults = faults_in(disassemble(tmp_path / "cubin"))
    for start in expected:
        assert any(fault.startswith(f"sm_{architecture} {start}") for fault in faults), faults
