"""After python/iron: buffer.py, worker.py, program.py and runtime/runtime.py."""

from types import SimpleNamespace
from typing import get_origin

import numpy as np

from aie.iron import kernels
from aie.iron.controlflow import blocks
from aie.iron.dataflow import (
    Memref,
    ObjectFifo,
    ObjectFifoHandle,
    RuntimeData,
    TaskGroup,
    active_sequence,
    block_of,
    sequences,
)
from aie.iron.kernels import ExternalFunction, Kernel
from aie.utils import get_current_device, set_current_device
from aie.utils.compile import stream_from
from wakeful.backends.xdna import design

__all__ = [
    "ExternalFunction",
    "ObjectFifo",
    "TaskGroup",
    "get_current_device",
    "kernels",
    "set_current_device",
    "stream_from",
]


def _flatten(arguments):
    for argument in arguments:
        yield from _flatten(argument) if isinstance(argument, list) else [argument]


class Buffer:
    def __init__(self, type=None, initial_value=None, name=None, tile=None, use_write_rtp=False):
        assert initial_value is None and tile is None
        self.name, self.block, self.is_rtp = name, block_of(type), use_write_rtp
        self.tile, self.op = None, None

    def _check(self, index):
        if self.op is None:
            raise AttributeError("a buffer cannot be indexed before it has been resolved")
        assert self.is_rtp and self.block.element == "int32" and 0 <= index < self.block.count

    def __getitem__(self, index):
        self._check(index)
        return design.Parameter(index)

    def __setitem__(self, index, value):
        self._check(index)
        active_sequence().instructions.append(design.WriteParameter(self.tile, index, value))


class Worker:
    def __init__(self, core_fn, fn_args=None, tile=None, while_true=True, stack_size=None):
        assert while_true, "the core would serve one run only"
        self.function, self.arguments, self.tile = core_fn, fn_args, tile
        self.stack_size = stack_size or 1024
        self.buffers = [given for given in _flatten(fn_args) if isinstance(given, Buffer)]
        for argument in _flatten(fn_args):
            if isinstance(argument, ObjectFifo):
                raise ValueError("a worker takes a FIFO's handle, and not the FIFO")
            if isinstance(argument, ObjectFifoHandle):
                argument.attach(tile)
        for buffer in self.buffers:
            if buffer.tile:
                raise ValueError(f"{buffer.name} is shared across workers")
            buffer.tile = tile

    def resolve(self):
        for buffer in self.buffers:
            buffer.op = Memref(design.MEMORY, buffer.block)
        for argument in _flatten(self.arguments):
            if isinstance(argument, Kernel):
                argument.is_resolved = True
        blocks.append([])
        self.function(*self.arguments)
        memory = next((buffer.block for buffer in self.buffers if not buffer.is_rtp), None)
        return design.Core(self.tile, tuple(blocks.pop()), self.stack_size, memory)


class Runtime:
    def __init__(self, seq_fn, fn_args=None):
        self.function, self.arguments = seq_fn, fn_args
        for argument in _flatten(fn_args):
            if isinstance(argument, ObjectFifoHandle):
                argument.attach(argument.shim)

    def resolve(self):
        """Each type becomes a buffer of the sequence, and the rest pass through."""
        buffers, given = [], []
        for argument in self.arguments:
            if get_origin(argument) is np.ndarray:
                given.append(RuntimeData(len(buffers)))
                buffers.append(block_of(argument))
            else:
                given.append(argument)
        sequences.append(SimpleNamespace(instructions=[], groups=0, open=set()))
        self.function(*given)
        sequence = sequences.pop()
        if sequence.open:
            raise RuntimeError("a task group was not closed")
        return tuple(buffers), tuple(sequence.instructions)


class Program:
    def __init__(self, device, rt, workers=None):
        if device is None:
            raise ValueError("a program requires a device")
        self._device, self._runtime, self._workers = device, rt, workers

    def resolve_program(self):
        """The cores' functions run now, and the sequence after them."""
        given = list(_flatten(part.arguments for part in (self._runtime, *self._workers)))
        fifos = {end.fifo for end in given if isinstance(end, ObjectFifoHandle)}
        fifos = sorted(fifos, key=lambda fifo: fifo.name)
        symbols = [part.name for part in (*fifos, *given) if isinstance(part, ObjectFifo | Buffer)]
        if len(set(symbols)) != len(symbols):
            raise RuntimeError("the module failed verification: a symbol is defined twice")
        resolved = {fifo.name: fifo.resolve() for fifo in fifos}
        ends = [end for fifo in fifos for end in (fifo.producer, *fifo.consumers)]
        if any(end.tile.column >= self._device.cols for end in ends):
            raise RuntimeError("the module failed verification: a tile is outside the device")
        configuration = {
            "chip": self._device.name,
            "fifos": resolved,
            "links": tuple(dict.fromkeys(end.link for end in ends if end.link)),
            "cores": tuple(worker.resolve() for worker in self._workers),
            "recipes": {part.name: part.recipe for part in given if isinstance(part, Kernel)},
        }
        return configuration, self._runtime.resolve()
