"""A stream and its design in IRON, the Python interface of MLIR-AIE 1.4.1, and from there compiled.

This runs in a process of its own: python -m wakeful.backends.xdna.iron FOLDER OUTPUT. The folder
holds the pickled stream, and OUTPUT is the name of the xclbin or of the instructions.
"""

import pickle
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from wakeful.backends.xdna.chips import SHIM_ROW
from wakeful.backends.xdna.design import (
    KERNELS,
    MEMORY,
    Acquire,
    Block,
    Core,
    FinishGroup,
    InstructionStream,
    Kernel,
    KernelCall,
    Parameter,
    Release,
    Step,
    Tile,
    WriteParameter,
    flattened,
)
from wakeful.errors import DeviceError

STREAM, XCLBIN, INSTRUCTIONS = "stream.pickle", "design.xclbin", "instructions.bin"
_PARAMETERS = "parameters"
# The other lowering of FIFOs unrolls loops, and crashes on one whose length is a parameter.
_COMPILER_FLAGS = "--alloc-scheme=basic-sequential", "--dynamic-objFifos"
_TYPES = {"int8": np.int8, "int32": np.int32, "f32": np.float32}


def _element_type(element: str) -> Any:
    if element == "bf16":
        return import_module("ml_dtypes").bfloat16
    return _TYPES.get(element) or import_module("aie.dialects.aiex").v8bfp16ebs8


def _type(block: Block) -> Any:
    element = np.dtype.__class_getitem__(_element_type(block.element))
    return np.ndarray.__class_getitem__(((block.count,), element))


class _Generator:
    """All but the runtime sequence comes from the design alone, so that the compiler gives every
    stream the same channels and addresses as the xclbin has."""

    def __init__(self, stream: InstructionStream) -> None:
        self._stream, self._design, self._iron = stream, stream.design, import_module("aie.iron")
        self._fifos: dict[str, Any] = {}
        self._kernels: dict[str, Any] = {}
        self._parameters: dict[Tile, Any] = {}

    def _tile(self, tile: Tile) -> Any:
        return import_module("aie.iron.device").Tile(tile.column, tile.row)

    def module(self, device: Any) -> Any:
        self._make_fifos()
        workers = [self._worker(core) for core in self._design.cores]
        return self._iron.Program(device, self._runtime(), workers=workers).resolve_program()

    def _make_fifos(self) -> None:
        """IRON makes a link's far side from its near side, which is the one that touches a shim."""
        fifos = self._design.fifos

        def make(name: str) -> Any:
            fifo = fifos[name]
            self._fifos[name] = self._iron.ObjectFifo(
                _type(fifo.object),
                name=name,
                depth=fifo.depth,
                dims_to_stream=list(fifo.walk) or None,
            )
            return self._fifos[name]

        for sources, targets in self._design.links:
            is_inward = fifos[sources[0]].producer.row == SHIM_ROW
            (near,), far = (sources, targets) if is_inward else (targets, sources)
            parts = [fifos[name] for name in far]
            options = {
                "tile": self._tile(fifos[targets[0]].producer),
                "depths": [part.depth for part in parts],
                "obj_types": [_type(part.object) for part in parts],
                "names": list(far),
            }
            offsets = [sum(part.object.count for part in parts[:at]) for at in range(len(parts))]
            if is_inward:  # IRON's own `forward` is a split into one
                walks = [list(part.walk) for part in parts]
                made = make(near).cons().split(offsets, dims_to_stream=walks, **options)
            else:
                made = make(near).prod().join(offsets, **options)
            self._fifos |= zip(far, made, strict=True)

    def _make_kernel(self, kernel: Kernel, blocks: Sequence[Block]) -> Any:
        constants = kernel.constants
        if kernel.source:
            defines = [f"-D{key}={value}" for key, value in constants.items()]
            return self._iron.ExternalFunction(
                kernel.symbol,
                source_file=str(KERNELS / kernel.source),
                arg_types=[_type(block) for block in blocks],
                compile_flags=[*defines, *kernel.flags],
            )
        stock = self._iron.kernels.mm(  # the same arguments give the same object
            dim_m=constants["ROWS"],
            dim_k=constants["DEPTH"],
            dim_n=constants["COLUMNS"],
            input_dtype=_element_type(str(constants["INPUT"])),
            output_dtype=_element_type(str(constants["OUTPUT"])),
            b_col_maj=True,
            emulate_bf16_mmul_with_bfp16=bool(constants.get("THROUGH_BFP16")),
        )
        if f"{tuple(stock.mac_dims)}" != constants["SHAPE"]:
            raise DeviceError(f"the toolchain's kernel takes sub-tiles of {stock.mac_dims}")
        return stock.zero if kernel.symbol == "zero" else stock

    def _arguments(self, core: Core) -> dict[str, Any]:
        """A core's ends of FIFOs, its kernels and its buffers."""
        design, place = self._design, f"{core.tile.column}_{core.tile.row}"
        given: dict[str, Any] = {}
        blocks = {name: fifo.object for name, fifo in design.fifos.items()}
        if core.memory:
            blocks[MEMORY] = core.memory
            given[MEMORY] = self._iron.Buffer(_type(core.memory), name=f"{MEMORY}{place}")
        if core.parameters:
            given[_PARAMETERS] = self._parameters[core.tile] = self._iron.Buffer(
                _type(Block("int32", core.parameters)),
                name=f"{_PARAMETERS}{place}",
                use_write_rtp=True,
            )
        for step in flattened(core.steps):
            if isinstance(step, Acquire) and step.fifo not in given:
                fifo = self._fifos[step.fifo]
                is_output = design.fifos[step.fifo].producer == core.tile
                given[step.fifo] = fifo.prod() if is_output else fifo.cons()
            elif isinstance(step, KernelCall):
                if step.kernel not in self._kernels:
                    types = [blocks[name] for name in step.fifos]
                    self._kernels[step.kernel] = self._make_kernel(
                        design.kernels[step.kernel], types
                    )
                given[step.kernel] = self._kernels[step.kernel]
        return given

    def _worker(self, core: Core) -> Any:
        loop = import_module("aie.iron.controlflow").range_

        def emit(steps: Sequence[Step], given: dict[str, Any], held: dict[str, Any]) -> None:
            for step in steps:
                if isinstance(step, Acquire):
                    held[step.fifo] = given[step.fifo].acquire(1)
                elif isinstance(step, Release):
                    given[step.fifo].release(1)
                elif isinstance(step, KernelCall):
                    given[step.kernel](*(held[name] for name in step.fifos))
                elif isinstance(step.times, Parameter):
                    for _ in loop(given[_PARAMETERS][step.times.slot]):
                        emit(step.steps, given, held)
                else:
                    # The compiler mishandles a constant loop of one trip (mlir-aie issue 1547).
                    for _ in loop(step.times) if step.times > 1 else range(step.times):
                        emit(step.steps, given, held)

        given = self._arguments(core)

        def body(*arguments: Any) -> None:
            named = dict(zip(given, arguments, strict=True))
            emit(core.steps, named, {MEMORY: named.get(MEMORY)})

        return self._iron.Worker(
            body, list(given.values()), tile=self._tile(core.tile), stack_size=core.stack_bytes
        )

    def _runtime(self) -> Any:
        stream, design = self._stream, self._design
        pattern = import_module("aie.helpers.taplib").TensorAccessPattern
        ends = {}
        for name, made in self._fifos.items():
            if design.shim(name).row == SHIM_ROW:
                end = made.prod if design.is_input(name) else made.cons
                ends[name] = end(tile=self._tile(design.shim(name)))

        def sequence(*arguments: Any) -> None:
            *buffers, handles = arguments
            given = dict(zip(ends, handles, strict=True))
            groups: dict[int, Any] = {}
            for step in stream.instructions:
                if isinstance(step, WriteParameter):
                    self._parameters[step.tile][step.slot] = step.value
                    continue
                if isinstance(step, FinishGroup):
                    groups.pop(step.group).finish()
                    continue
                if step.group not in groups:
                    groups[step.group] = self._iron.TaskGroup()
                sizes, strides = map(list, zip(*step.walk, strict=True))
                tap = pattern((stream.buffers[step.buffer].count,), step.offset, sizes, strides)
                end, buffer, group = given[step.fifo], buffers[step.buffer], groups[step.group]
                if design.is_input(step.fifo):
                    end.fill(buffer, tap=tap, group=group)
                else:
                    end.drain(buffer, tap=tap, wait=True, group=group)

        return self._iron.Runtime(sequence, [*map(_type, stream.buffers), list(ends.values())])


def compile_stream(stream: InstructionStream, folder: Path, output: str) -> None:
    device = import_module("aie.iron.device").from_name(stream.design.chip.name, n_cols=None)
    import_module("aie.iron").set_current_device(device)
    # Given the device, it compiles the kernels first. Instructions need no kernel, and no core.
    wanted = {
        XCLBIN: {"xclbin_path": folder / XCLBIN, "device": device},
        INSTRUCTIONS: {"insts_path": folder / INSTRUCTIONS},
    }
    import_module("aie.utils.compile").compile_mlir_module(
        _Generator(stream).module(device),
        work_dir=folder,
        options=list(_COMPILER_FLAGS),
        **wanted[output],
    )


if __name__ == "__main__":
    work = Path(sys.argv[1])
    compile_stream(pickle.loads((work / STREAM).read_bytes()), work, sys.argv[2])
