"""After python/iron/kernel.py and python/iron/kernels/linalg.py."""

import re
from pathlib import Path

import numpy as np

from aie.iron.controlflow import blocks
from aie.iron.dataflow import ELEMENTS, block_of
from aie.utils import get_current_device
from wakeful.backends.xdna import design

_MAC_DIMS = {
    "npu1": {("int8", "int32"): (4, 8, 8), ("bf16", "f32"): (4, 8, 4)},
    "npu2": {("int8", "int32"): (8, 8, 8), ("bf16", "f32"): (4, 8, 8)},
}


class Kernel:
    """`recipe` is all that the object file would be built from."""

    def __init__(self, name, arg_types, recipe):
        self.name, self.types, self.recipe = name, list(map(block_of, arg_types)), recipe
        self.is_resolved = False

    def __call__(self, *arguments):
        if not self.is_resolved:
            raise ValueError("a kernel must be among a worker's arguments to be called")
        memrefs = [getattr(argument, "op", argument) for argument in arguments]
        if [memref.block for memref in memrefs] != self.types:
            raise ValueError(f"{self.name} expects {self.types}")
        blocks[-1].append(design.KernelCall(self.name, tuple(memref.name for memref in memrefs)))


def ExternalFunction(
    name,
    object_file_name=None,
    source_file=None,
    source_string=None,
    arg_types=None,
    include_dirs=None,
    compile_flags=None,
):
    parameters = re.search(rf'extern "C" void {name}\((.*?)\)', Path(source_file).read_text(), re.S)
    assert len(parameters[1].split(",")) == len(arg_types)
    defines = dict(flag[2:].split("=") for flag in compile_flags or () if flag.startswith("-D"))
    role = {"multiply_bfp16": "multiply", "zero_f32": "zero"}.get(name, name)
    return Kernel(role, arg_types, (Path(source_file).name, defines))


def mm(
    dim_m=64,
    dim_k=64,
    dim_n=64,
    input_dtype=np.int16,
    output_dtype=np.int16,
    vectorized=True,
    b_col_maj=False,
    c_col_maj=False,
    use_chess=False,
    emulate_bf16_mmul_with_bfp16=False,
):
    assert vectorized and b_col_maj and not c_col_maj and not use_chess, "this is not simulated"
    chip = get_current_device().name if get_current_device() else "npu1"
    formats = ELEMENTS[input_dtype.__name__], ELEMENTS[output_dtype.__name__]
    is_emulated = emulate_bf16_mmul_with_bfp16 and (chip, formats[0]) == ("npu2", "bf16")
    a = np.ndarray[(dim_m * dim_k,), np.dtype[input_dtype]]
    b = np.ndarray[(dim_k * dim_n,), np.dtype[input_dtype]]
    c = np.ndarray[(dim_m * dim_n,), np.dtype[output_dtype]]
    sizes = {"ROWS": dim_m, "DEPTH": dim_k, "COLUMNS": dim_n}
    recipe = "mm.cc", sizes | {"INPUT": formats[0], "THROUGH_BFP16": is_emulated}
    made = Kernel("multiply", [a, b, c], recipe)
    made.zero = Kernel("zero", [c], recipe)
    made.mac_dims = (8, 8, 8) if is_emulated else _MAC_DIMS[chip][formats]
    return made
