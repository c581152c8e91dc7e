"""A design in IRON, the Python interface of MLIR-AIE 1.4.1, and from there an xclbin.

This runs in a process of its own: python -m wakeful.backends.xdna.iron NAME FOLDER.
"""

import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from wakeful.backends.xdna.catalogue import design_named
from wakeful.backends.xdna.chips import SHIM_ROW
from wakeful.backends.xdna.old_design import (
    KERNELS,
    MEMORY,
    Acquire,
    Block,
    Core,
    Design,
    KernelCall,
    Release,
    Repeat,
    Step,
    Tile,
)
from wakeful.errors import DeviceError

XCLBIN, INSTRUCTIONS = "design.xclbin", "instructions.bin"
_TYPES = {"int8": np.int8, "int32": np.int32, "bf16": ml_dtypes.bfloat16, "f32": np.float32}


def _element_type(element: str) -> Any:
    return _TYPES.get(element) or import_module("aie.dialects.aiex").v8bfp16ebs8


def _type(block: Block) -> Any:
    element = np.dtype.__class_getitem__(_element_type(block.element))
    return np.ndarray.__class_getitem__(((block.count,), element))


def _flat(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield from _flat(step.steps) if isinstance(step, Repeat) else [step]


class _Generator:
    def __init__(self, design: Design) -> None:
        self._design, self._iron = design, import_module("aie.iron")
        self._fifos: dict[str, Any] = {}
        self._kernels: dict[str, Any] = {}

    def _tile(self, tile: Tile) -> Any:
        return import_module("aie.iron.device").Tile(tile.column, tile.row)

    def module(self) -> Any:
        self._make_fifos()
        self._make_kernels()
        workers = [self._worker(core) for core in self._design.cores]
        program = self._iron.Program(
            self._iron.get_current_device(), self._runtime(), workers=workers
        )
        return program.resolve_program()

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

    def _make_kernels(self) -> None:
        design = self._design
        calls = {
            s.kernel: s for c in design.cores for s in _flat(c.steps) if isinstance(s, KernelCall)
        }
        blocks = {name: fifo.object for name, fifo in design.fifos.items()}
        if memory := design.cores[0].memory:
            blocks[MEMORY] = memory
        stock: Any = None
        for name, kernel in design.kernels.items():
            constants = kernel.constants
            if kernel.source:
                self._kernels[name] = self._iron.ExternalFunction(
                    kernel.symbol,
                    source_file=str(KERNELS / kernel.source),
                    arg_types=[_type(blocks[fifo]) for fifo in calls[name].fifos],
                    compile_flags=[f"-D{key}={value}" for key, value in constants.items()],
                )
                continue
            stock = stock or self._iron.kernels.mm(
                dim_m=constants["ROWS"],
                dim_k=constants["DEPTH"],
                dim_n=constants["COLUMNS"],
                input_dtype=_element_type(str(constants["INPUT"])),
                output_dtype=_element_type(str(constants["OUTPUT"])),
                b_col_maj=True,
            )
            if f"{tuple(stock.mac_dims)}" != constants["SHAPE"]:
                raise DeviceError(f"the toolchain's kernel takes sub-tiles of {stock.mac_dims}")
            self._kernels[name] = stock.zero if kernel.symbol == "zero" else stock

    def _worker(self, core: Core) -> Any:
        names = list(dict.fromkeys(s.fifo for s in _flat(core.steps) if isinstance(s, Acquire)))
        is_output = [self._design.fifos[name].producer == core.tile for name in names]
        fifos = [self._fifos[name] for name in names]
        ends = [f.prod() if out else f.cons() for f, out in zip(fifos, is_output, strict=True)]
        loop = import_module("aie.iron.controlflow").range_

        def emit(steps: Sequence[Step], given: dict[str, Any], held: dict[str, Any]) -> None:
            for step in steps:
                if isinstance(step, Acquire):
                    held[step.fifo] = given[step.fifo].acquire(1)
                elif isinstance(step, Release):
                    given[step.fifo].release(1)
                elif isinstance(step, KernelCall):
                    given[step.kernel](*(held[name] for name in step.fifos))
                else:
                    # The compiler mishandles a loop of one trip (mlir-aie issue 1547).
                    for _ in loop(step.times) if step.times > 1 else range(step.times):
                        emit(step.steps, given, held)

        given = dict(zip(names, ends, strict=True)) | self._kernels
        if core.memory:
            name = f"memory{core.tile.column}_{core.tile.row}"
            given[MEMORY] = self._iron.Buffer(_type(core.memory), name=name)

        def body(*arguments: Any) -> None:
            named = dict(zip(given, arguments, strict=True))
            emit(core.steps, named, {MEMORY: named.get(MEMORY)})

        arguments = list(given.values())
        return self._iron.Worker(
            body, arguments, tile=self._tile(core.tile), stack_size=core.stack_bytes
        )

    def _runtime(self) -> Any:
        design, pattern = self._design, import_module("aie.helpers.taplib").TensorAccessPattern
        ends = {}
        for name in dict.fromkeys(transfer.fifo for transfer in design.transfers):
            fifo, made = design.fifos[name], self._fifos[name]
            is_input = fifo.producer.row == SHIM_ROW
            shim = self._tile(fifo.producer if is_input else fifo.consumers[0])
            ends[name] = made.prod(tile=shim) if is_input else made.cons(tile=shim)

        def sequence(*arguments: Any) -> None:
            *buffers, handles = arguments
            given, group = dict(zip(ends, handles, strict=True)), self._iron.TaskGroup()
            for name, buffer, offset, walk in design.transfers:
                sizes, strides = map(list, zip(*walk, strict=True))
                tap = pattern((design.buffers[buffer].count,), offset, sizes, strides)
                if design.fifos[name].producer.row == SHIM_ROW:
                    given[name].fill(buffers[buffer], tap=tap, group=group)
                else:
                    given[name].drain(buffers[buffer], tap=tap, wait=True, group=group)
            group.finish()

        return self._iron.Runtime(sequence, [*map(_type, design.buffers), list(ends.values())])


def compile_design(design: Design, folder: Path) -> None:
    iron = import_module("aie.iron")
    iron.set_current_device(
        import_module("aie.iron.device").from_name(design.chip.name, n_cols=None)
    )

    def generate(a: Any, b: Any, c: Any) -> Any:
        return _Generator(design).module()

    generate.__annotations__ = {"a": iron.In, "b": iron.In, "c": iron.Out}
    compiled = iron.jit(aiecc_flags=["--alloc-scheme=basic-sequential"])(generate).specialize()
    compiled.compile(xclbin_path=folder / XCLBIN, inst_path=folder / INSTRUCTIONS)


if __name__ == "__main__":
    compile_design(design_named(sys.argv[1]), Path(sys.argv[2]))
