"""The op table on builds that Python cannot load: sanitised, emulated, or for another processor."""

import platform
import shutil
import subprocess
import sys

import pytest

from support import boundary, op_table
from support.replay import NATIVE, VNNI_TIERS, X86_TIERS, Replay, build, compiled_as, unused_tiers
from wakeful import _native
from wakeful.backends.cpu.backend import CpuBackend

pytestmark = [pytest.mark.toolchain, pytest.mark.timeout(600)]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def sanitised(checks):
    flags = f"-O1 -g1 -fsanitize={checks} -fno-sanitize-recover=all"
    return ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_CXX_FLAGS={flags}"]


# Sanitizers of this age cannot cope with the widest address randomisation.
FIXED_ADDRESSES = ["setarch", platform.machine(), "-R"]
ARM = [
    "-DCMAKE_SYSTEM_NAME=Linux",
    "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    "-DCMAKE_EXE_LINKER_FLAGS=-static",
]
BUILDS = {
    "address": (sanitised("address,undefined"), FIXED_ADDRESSES, _native.tiers()),
    "thread": (sanitised("thread"), FIXED_ADDRESSES, _native.tiers()[-1:]),
    "arm": (ARM, ["qemu-aarch64", "-cpu", "max"], ["neon", "i8mm"]),
    "clang": (["-DCMAKE_CXX_COMPILER=clang++"], [], _native.tiers()[-1:]),
    "simde": (
        ["-DWAKEFUL_SIMDE=ON", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-O1"],
        [],
        ["avx_vnni", "avx512", *VNNI_TIERS],
    ),
}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    programs = {}

    def program(name):
        if name not in programs:
            options, _, tiers = BUILDS[name]
            quick = unused_tiers(tiers if name in ("address", "thread", "clang") else X86_TIERS)
            programs[name] = build(tmp_path_factory.mktemp(name), *options, quick)
        return programs[name]

    return program


@pytest.mark.parametrize(
    "name",
    [
        "address",
        "thread",
        pytest.param("clang", marks=pytest.mark.slow),
        pytest.param("arm", marks=on_x86),
        pytest.param("simde", marks=on_x86),
    ],
)
def test_the_op_table(name, built, monkeypatch):
    _, launcher, tiers = BUILDS[name]
    backends = [CpuBackend(precision, 1) for precision in op_table.PRECISIONS]
    replay = Replay([*launcher, built(name)])
    assert set(tiers) <= set(replay.tiers())
    monkeypatch.setattr(_native, "NativeProgram", replay.Program)
    for tier in tiers:
        for backend in backends:
            backend.tier = tier
            for case in op_table.names_for(backend.precision):
                op_table.check(case, backend)
    replay.close()


@on_x86
def test_emulated_winograd_and_amx_give_the_plain_tiles_bits(built, monkeypatch):
    backend, replay = CpuBackend("int8", 1), Replay([built("simde")])
    monkeypatch.setattr(_native, "NativeProgram", replay.Program)
    op_table.check_same_bits(backend, VNNI_TIERS)
    replay.close()


# Zig's driver has clang and each system's headers, and its own names for -march. It is never
# let link, for which it would first build that system's C++ library.
ZIG = """#!/bin/bash
exec {python} -m ziglang c++ -c -target {target} "${{@/-march=armv8.2-a/-mcpu=generic+v8_2a}}"
"""


@pytest.mark.parametrize(
    ("system", "processor", "target"),
    [("Darwin", "arm64", "aarch64-macos"), ("Windows", "ARM64", "aarch64-windows-gnu")],
)
def test_the_core_compiles_for_arm_laptops(system, processor, target, tmp_path):
    (compiler := tmp_path / "c++").write_text(ZIG.format(python=sys.executable, target=target))
    compiler.chmod(0o755)
    settings = {
        "SYSTEM_NAME": system,
        "SYSTEM_PROCESSOR": processor,
        "CXX_COMPILER": compiler,
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "BUILD_TYPE": "None",
        "CXX_FLAGS": "-O0 -g0 -fno-sanitize=all -Wno-nullability-completeness "
        "-Wno-unused-command-line-argument",
        **dict.fromkeys(["RANLIB", "INSTALL_NAME_TOOL", "RC_COMPILER"], shutil.which("true")),
        "CXX_COMPILER_LAUNCHER": "",
    }
    options = (f"-DCMAKE_{name}={value}" for name, value in settings.items())
    folder = build(tmp_path / "build", *options, target="wakeful_core").parent
    tiers = {path.name for path in folder.glob("CMakeFiles/tier_*.dir")}
    assert tiers == {"tier_portable.dir", "tier_neon.dir", "tier_i8mm.dir"}


DOT_ALONE = """
#include "kernels/vec/prelude.h"
#if BY_INTRINSIC
#undef WAKEFUL_DOT_IN_PLACE
#endif
namespace wakeful {
#include WAKEFUL_VECTORS
using Vector = decltype(Ints::v);
Vector alone(Vector sum, Vector weights, Vector row) { return dot({sum}, {weights}, {row}).v; }
}
"""


@on_x86
@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("vectors", "flags"),
    [("avx2", "-mfma -mavxvnni"), ("avx512", "-march=cascadelake")],
)
def test_vnni_assembly_is_the_intrinsics_instruction(compiler, vectors, flags, tmp_path):
    """SIMDe emulates the intrinsic, so this is what ties its results to the assembly."""

    def instructions(by_intrinsic):
        header = f'-DWAKEFUL_VECTORS="kernels/vec/{vectors}.h"'
        defines = [header, "-DWAKEFUL_VNNI=1", f"-DBY_INTRINSIC={by_intrinsic}"]
        command = [compiler, "-std=c++17", "-O2", "-c", f"-I{NATIVE}", *flags.split(), *defines]
        output = tmp_path / "dot.o"
        subprocess.run(
            [*command, "-xc++", "-", "-o", output], input=DOT_ALONE, text=True, check=True
        )
        listing = subprocess.check_output(["objdump", "-d", output], text=True)
        return [line for line in listing.splitlines() if "vpdpbusd" in line]

    assert len(by_assembly := instructions(0)) == 1
    assert by_assembly == instructions(1)


def test_damaged_calls_stay_in_bounds(built):
    replay = Replay([*FIXED_ADDRESSES, built("address")])
    refused, ran = boundary.refusals(replay.Program, _native.tiers()[-1], trials=100)
    replay.close()
    assert refused > 100
    assert ran > 100


@on_x86
@pytest.mark.parametrize(
    ("processor", "tiers"), [("cortex-a53", ["portable"]), ("cortex-a76", ["portable", "neon"])]
)
def test_an_older_arm_processor_gets_only_what_it_can_run(processor, tiers, built, monkeypatch):
    backend = CpuBackend("int8", 1)
    replay = Replay(["qemu-aarch64", "-cpu", processor, built("arm")])
    assert replay.tiers() == tiers
    monkeypatch.setattr(_native, "NativeProgram", replay.Program)
    backend.tier = tiers[-1]
    op_table.check("chain-5", backend)
    replay.close()


@pytest.mark.parametrize("name", ["thread", pytest.param("arm", marks=on_x86)])
def test_tiers_share_no_code(name, built):
    folder, tiers = built(name).parent, compiled_as(BUILDS[name][2])
    objects = [path for tier in tiers for path in folder.glob(f"*/tier_{tier}.dir/*/*.o")]
    assert len(objects) == len(tiers)
    for path in objects:
        symbols = subprocess.check_output(
            ["nm", "--defined-only", "--extern-only", "-C", path], text=True
        )
        shared = [
            line for line in symbols.splitlines() if "kKernels" not in line and "DW.ref" not in line
        ]
        assert shared == []
