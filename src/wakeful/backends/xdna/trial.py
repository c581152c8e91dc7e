"""Checks the array's matmuls against the CPU's, on random operands."""

import numpy as np

from wakeful.backends.xdna.design import AieArray, ArrayJob
from wakeful.backends.xdna.matmul import BAND, Matmul
from wakeful.errors import DeviceError
from wakeful.formats.operands import TILE
from wakeful.graph.structure import Floats

MatmulShape = tuple[int, int, int]  # rows, depth, outputs
_LEVELS = 32  # every format holds integers up to this exactly, so any error is a fault
_EXACT_TOLERANCE = 1e-3  # the array's float addition is not IEEE's
_ROUNDED_TOLERANCE = 0.03  # bfp16 gives 1% if it rounds to nearest, and 1.5% if down


class Trial:
    """A matmul of random operands in device buffers. With `is_exact`, they are small integers."""

    def __init__(
        self, array: AieArray, matmul: Matmul, shape: MatmulShape, is_exact: bool = True
    ) -> None:
        self._matmul, self._rng, self._is_exact = matmul, np.random.default_rng(0), is_exact
        self._rows, self._depth, self._outputs = shape
        stream = matmul.stream(*shape)
        a, b, c = (block.bytes for block in stream.buffers)
        buffers = array.allocate(a), array.allocate(b), array.allocate(c, is_result=True)
        self.job = ArrayJob(stream, buffers)
        self._weights = self._random(self._outputs)
        buffers[1].bytes[:] = matmul.encode_weights(self._weights)
        buffers[1].changed()
        self.new_input()

    def _random(self, rows: int) -> Floats:
        if self._is_exact:
            return self._rng.integers(-_LEVELS, _LEVELS, (rows, self._depth)).astype(np.float32)
        return self._rng.standard_normal((rows, self._depth), np.float32)

    def new_input(self) -> None:
        self._input = self._random(self._rows)
        self._encoded = self._matmul.encode_input(self._input)
        self.write_input()

    def write_input(self) -> None:
        self.job.buffers[0].bytes[:] = self._encoded
        self.job.buffers[0].changed()

    def checked_error(self) -> float:
        """Return the result's relative error. Raises DeviceError if that is too much."""
        found = self._matmul.decode_result(self.job.buffers[-1].bytes, self._rows, self._outputs)
        expected = (self._input @ self._weights.T).astype(np.float64)
        with np.errstate(all="ignore"):
            error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
        tolerance = _EXACT_TOLERANCE if self._is_exact else _ROUNDED_TOLERANCE
        if not error <= (0 if self._matmul.format == "int8" else tolerance):
            raise DeviceError(f"{self.job.stream.name} is off by {error:.2g} of the CPU's result")
        return error


def verify(array: AieArray, matmul: Matmul) -> None:
    """Refuse a design that does not give the CPU's result. A second depth shows whether the cores
    follow their parameter."""
    for shape in ((2 * BAND, 3 * TILE, 2 * matmul.sweep), (BAND, TILE, TILE)):
        trial = Trial(array, matmul, shape)
        array.prepare(trial.job.stream)
        array.run([trial.job])
        trial.checked_error()
