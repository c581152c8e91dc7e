"""A segment as one native program."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful import _native
from wakeful.backends.cpu.cache import CpuCache
from wakeful.backends.cpu.lowering import NativeOp
from wakeful.backends.cpu.packing import Pack
from wakeful.errors import DeviceError
from wakeful.graph.ops import CacheSpec
from wakeful.graph.protocols import Scratch, State
from wakeful.graph.structure import Graph, Packed, Step, Value
from wakeful.weights.packed import Group, release_pages

# Reading one row of an embedding table maps 64 KB of it, so such tables are unmapped this often.
_ROWS_BETWEEN_RELEASES = 32


class ValueKind(IntEnum):
    """As in `native/ops/op.h`."""

    INTERNAL = 0
    FLOAT_INPUT = 1
    INT_INPUT = 2
    FLOAT_OUTPUT = 3
    INT_OUTPUT = 4
    CACHE = 5


class CpuProgram:
    def __init__(
        self,
        segment: Graph,
        lowered: Sequence[Sequence[NativeOp]],
        packed: Mapping[Pack, Group],
        tier: str,
        pool: _native.Pool,
    ) -> None:
        self._segment, self._pool = segment, pool
        self._first_ops = np.cumsum([0, *map(len, lowered[:-1])])  # per node
        native_ops = [op for node in lowered for op in node]
        sparse = {p: op.outputs[0].axis for op in native_ops for p in op.packs if p.is_sparse}
        self._sparse_tables = [packed[pack] for pack in sparse]
        self._sparse_axes, self._sparse_rows = set(sparse.values()), 0
        kinds: dict[Value | CacheSpec, ValueKind] = {}
        kinds |= {
            v: ValueKind.INT_INPUT if v.integer else ValueKind.FLOAT_INPUT for v in segment.inputs
        }
        kinds |= {
            v: ValueKind.INT_OUTPUT if v.integer else ValueKind.FLOAT_OUTPUT
            for v in segment.outputs
        }
        kinds |= {v: ValueKind.CACHE for v in segment.outputs if isinstance(v, Packed)}
        kinds |= dict.fromkeys(segment.caches, ValueKind.CACHE)
        kinds |= {v: ValueKind.INTERNAL for op in native_ops for v in op.outputs if v not in kinds}
        self._axes = list(dict.fromkeys(v.axis for v in kinds if isinstance(v, Value)))
        values = [
            (kind, self._axes.index(v.axis), v.width) if isinstance(v, Value) else (kind, 0, 1)
            for v, kind in kinds.items()
        ]
        self._reads = [(v.name, v.dtype) for v in segment.inputs]
        ids = {None: -1} | {value: index for index, value in enumerate(kinds)}
        nodes = [
            (
                op.name,
                [ids[value] for value in op.inputs],
                [ids[value] for value in op.outputs],
                [float(attribute) for attribute in op.attributes],
                [array for pack in op.packs for array in packed[pack]],
            )
            for op in native_ops
        ]
        try:
            self._program = _native.NativeProgram(tier, values, nodes)
        except ValueError as error:
            raise DeviceError(f"the CPU cannot run {segment.name}: {error}") from error

    def run(self, step: Step, state: State, scratch: Scratch) -> dict[str, NDArray[Any]]:
        segment = self._segment
        if (memory := scratch.memory.get("cpu")) is None:
            memory = scratch.memory["cpu"] = _native.NativeScratch()
        rows = segment.rows(step)
        read = [np.ascontiguousarray(step[name], dtype) for name, dtype in self._reads]
        outputs = {v.name: v.empty(rows[v.axis]) for v in segment.outputs}
        written: list[NDArray[Any]] = list(outputs.values())
        for spec in segment.caches:
            cache = state[spec.name]
            assert isinstance(cache, CpuCache)
            written.append(cache.bytes)
        if scratch.pause:
            scratch.pause()
        try:
            counts = [rows[axis] for axis in self._axes]
            self._program.run(self._pool, memory, counts, read, written, scratch.pause)
        except ValueError as error:
            raise DeviceError(f"the CPU refused a step of {segment.name}: {error}") from error
        self._sparse_rows += sum(rows[axis] for axis in self._sparse_axes)
        if self._sparse_rows >= _ROWS_BETWEEN_RELEASES:
            self._sparse_rows = 0
            release_pages(self._sparse_tables)
        if scratch.observer:
            seconds = np.add.reduceat(memory.seconds(), self._first_ops).tolist()
            scratch.observer(segment, step, seconds)
        return outputs
