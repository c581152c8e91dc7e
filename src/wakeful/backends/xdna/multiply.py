"""One matmul on the array. The CPU writes its operand and reads its result in place."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.design import AieArray, ArrayJob, Bytes, DeviceBuffer, uploaded
from wakeful.backends.xdna.matmul import Matmul
from wakeful.formats.operands import TILE

_SUM_BYTES = 4


class _Workspace(NamedTuple):
    operand: DeviceBuffer
    sums: DeviceBuffer


class _Operand(np.ndarray[Any, np.dtype[np.uint8]]):
    """The CPU's view of a workspace's operand."""

    workspace: _Workspace
    rows: int  # without the padding


class Workspaces:
    """The buffers of one format's products in flight. Each pair serves every shape, so that a
    step keeps to the same few and the array's jobs repeat."""

    def __init__(self, array: AieArray, matmul: Matmul) -> None:
        self.array, self.matmul = array, matmul
        self._free: list[_Workspace] = []
        self._row_bytes = self._outputs = 0

    def fit(self, row_bytes: int, outputs: int) -> None:
        """Make those that are lent from now on wide enough for a product."""
        self._row_bytes = max(self._row_bytes, row_bytes)
        self._outputs = max(self._outputs, outputs)

    def lend(self, row_bytes: int, rows: int) -> Bytes:
        """Memory for the CPU to write an operand in."""
        height, _, width = self.matmul.padded(max(rows, 1), TILE, self._outputs)
        sizes = height * self._row_bytes, height * width * _SUM_BYTES
        try:
            workspace = self._free.pop()
        except IndexError:
            workspace = self._allocate(*sizes)
        held = [len(buffer.bytes) for buffer in workspace]
        if held[0] < sizes[0] or held[1] < sizes[1]:
            workspace = self._allocate(*map(max, held, sizes))
        operand = workspace.operand.bytes[: height * row_bytes].reshape(height, -1).view(_Operand)
        operand.workspace, operand.rows = workspace, rows
        return operand

    def take_back_after(self, sums: NDArray[Any], workspace: _Workspace) -> None:
        """Lend it again once nothing holds its sums. One whose step failed is never taken back."""
        weakref.finalize(sums, self._free.append, workspace)

    def _allocate(self, operand: int, sums: int) -> _Workspace:
        return _Workspace(self.array.allocate(operand), self.array.allocate(sums, is_result=True))


class Multiplier:
    """operand -> its product with one matrix, in one dispatch. The matrix is uploaded once."""

    def __init__(self, workspaces: Workspaces, weights: Bytes, depth: int, outputs: int) -> None:
        self._workspaces, self._depth = workspaces, depth
        self._outputs = workspaces.matmul.padded(1, depth, outputs)[2]
        self._weights = uploaded(workspaces.array, weights)

    def __call__(self, operand: Bytes) -> NDArray[np.float32]:
        """A view of the sums, with their columns of padding. Int32's are viewed as floats too."""
        assert isinstance(operand, _Operand)
        array, matmul = self._workspaces.array, self._workspaces.matmul
        workspace, rows = operand.workspace, operand.rows
        if rows:
            stream = matmul.stream(rows, self._depth, self._outputs)
            array.prepare(stream)
            workspace.operand.changed(0, operand.nbytes)
            array.run([ArrayJob(stream, (workspace.operand, self._weights, workspace.sums))])
        sums = workspace.sums.bytes[: rows * self._outputs * _SUM_BYTES]
        result = sums.view(np.float32).reshape(rows, self._outputs)
        self._workspaces.take_back_after(result, workspace)
        return result
