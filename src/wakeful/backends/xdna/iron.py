"""A design in IRON, the Python interface of MLIR-AIE 1.4.1, and from there an xclbin.

This runs in a process of its own: python -m wakeful.backends.xdna.iron CHIP FORMAT DEPTH FOLDER.
"""

import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from wakeful.backends.xdna.chips import CHIPS, SHIM_ROW
from wakeful.backends.xdna.design import (
    Acquire,
    Block,
    Call,
    Core,
    Design,
    Release,
    Repeat,
    Step,
    Tile,
)
from wakeful.backends.xdna.product import Product
from wakeful.errors import DeviceError

KERNELS = Path(__file__).with_name("kernels")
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

        for sources, target in self._design.links:
            fifo, parts = fifos[target], [fifos[name] for name in sources]
            if parts[0].producer.row == SHIM_ROW:
                self._fifos[target] = (
                    make(*sources)
                    .cons()
                    .forward(
                        tile=self._tile(fifo.producer),
                        obj_type=_type(fifo.object),
                        depth=fifo.depth,
                        name=target,
                        dims_to_stream=list(fifo.walk) or None,
                    )
                )
                continue
            joined = (
                make(target)
                .prod()
                .join(
                    [sum(part.object.count for part in parts[:at]) for at in range(len(parts))],
                    tile=self._tile(fifo.producer),
                    depths=[part.depth for part in parts],
                    obj_types=[_type(part.object) for part in parts],
                    names=list(sources),
                )
            )
            self._fifos |= zip(sources, joined, strict=True)

    def _make_kernels(self) -> None:
        design = self._design
        calls = {s.kernel: s for c in design.cores for s in _flat(c.steps) if isinstance(s, Call)}
        stock: Any = None
        for name, kernel in design.kernels.items():
            constants = kernel.constants
            if kernel.source:
                self._kernels[name] = self._iron.ExternalFunction(
                    kernel.symbol,
                    source_file=str(KERNELS / kernel.source),
                    arg_types=[_type(design.fifos[fifo].object) for fifo in calls[name].fifos],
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
                elif isinstance(step, Call):
                    given[step.kernel](*(held[name] for name in step.fifos))
                else:
                    # The compiler mishandles a loop of one trip (mlir-aie issue 1547).
                    for _ in loop(step.times) if step.times > 1 else range(step.times):
                        emit(step.steps, given, held)

        def body(*arguments: Any) -> None:
            emit(core.steps, dict(zip([*names, *self._kernels], arguments, strict=True)), {})

        arguments = [*ends, *self._kernels.values()]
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
    chip, format, depth, folder = sys.argv[1:]
    compile_design(Product.for_width(CHIPS[chip], format, int(depth)).design, Path(folder))
