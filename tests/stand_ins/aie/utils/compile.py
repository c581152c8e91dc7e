"""After python/utils/compile/utils.py and tools/aiecc.

STAND_IN_PROGRAM gives the bytes of each core's code, static data and stack frames, in that order.
"""

import os
import pickle
import struct
from functools import cache
from pathlib import Path

from wakeful.backends.xdna import design, matmul
from wakeful.backends.xdna.chips import CHIPS
from wakeful.backends.xdna.host_build import host_function

_PROGBITS, _STRTAB = 1, 3
_WRITE, _ALLOC, _EXECINSTR = 1, 2, 4


def _uleb128(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _uleb128(number >> 7)


def _elf(code, static, frames):
    """The sections of the linker script in lib/Targets/AIETargetLdScript.cpp."""
    names = b"\0.text\0.data\0.stack_sizes\0.shstrtab\0"
    sections = [
        (b".text", _PROGBITS, _ALLOC | _EXECINSTR, bytes(code)),
        (b".data", _PROGBITS, _ALLOC | _WRITE, bytes(static)),
        (b".stack_sizes", _PROGBITS, 0, b"".join(bytes(4) + _uleb128(size) for size in frames)),
        (b".shstrtab", _STRTAB, 0, names),
    ]
    body, table = b"", bytes(40)
    for name, kind, flags, data in sections:
        table += struct.pack("<6I16x", names.index(name), kind, flags, 0, 52 + len(body), len(data))
        body += data
    fields = 2, 264, 1, 0, 0, 52 + len(body), 0, 52, 0, 0, 40, len(sections) + 1, len(sections)
    return struct.pack("<16s2H5I6H", b"\x7fELF\1\1\1", *fields) + body + table


def compile_mlir_module(
    mlir_module,
    insts_path=None,
    pdi_path=None,
    xclbin_path=None,
    elf_path=None,
    full_elf_path=None,
    verbose=False,
    work_dir=None,
    options=None,
    use_chess=False,
    device=None,
):
    configuration, sequence = mlir_module
    if insts_path:
        Path(insts_path).write_bytes(pickle.dumps(sequence))
    if not xclbin_path:
        return
    if not (work_dir and device):
        raise RuntimeError("[aiecc] Compilation failed: the kernels' objects were not built")
    code, static, *frames = map(int, os.environ.get("STAND_IN_PROGRAM", "4096 0 64").split())
    if "+-fstack-size-section" not in os.environ.get("CCC_OVERRIDE_OPTIONS", ""):
        frames = []
    for core in configuration["cores"]:
        folder = Path(work_dir, f"elfs_main_core_{core.tile.column}_{core.tile.row}")
        folder.mkdir()
        (folder / f"{folder.name}.elf").write_bytes(_elf(code, static, frames))
    Path(xclbin_path).write_bytes(pickle.dumps(configuration))


def _kernel(chip, name, source, defines):
    if name not in ("multiply", "zero"):
        return design.Kernel(name, source, defines, host_function(name, source, defines))
    format, is_emulated = defines.get("INPUT", "bfp16"), defines.get("THROUGH_BFP16", False)
    tile = tuple(int(defines[side]) for side in ("ROWS", "DEPTH", "COLUMNS"))
    assert tile == (matmul.TILE,) * 3
    return matmul.kernels(matmul.Matmul(chip, format, is_emulated))[name]


@cache
def _design(xclbin):
    built = pickle.loads(xclbin)
    chip = CHIPS[built["chip"]]
    kernels = {name: _kernel(chip, name, *recipe) for name, recipe in built["recipes"].items()}
    return design.Design("recorded", chip, built["fifos"], built["links"], kernels, built["cores"])


@cache
def stream_from(xclbin, instructions):
    """What the simulator needs, from nothing but the bytes of the two files."""
    return design.InstructionStream("recorded", _design(xclbin), *pickle.loads(instructions))
