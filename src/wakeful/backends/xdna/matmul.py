"""A matmul over the whole array, C = A B': one design per chip and format, and a stream per shape.

Each row of cores shares a stream of A's tiles and each column one of B's. A core keeps its tile of
C while the depth goes by. The number of steps in the depth is a parameter, and the cores need know
nothing else of the shape.

A (`[rows, depth]`) is tiles of 64 x 64, as `formats/operands.py` lays them out.
B (`[outputs, depth]`) is tiled alike, with each column of cores' tiles together. So the shims read
nothing but consecutive bytes. C (`[rows, outputs]`) is row-major. All three have padded sizes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna import limits
from wakeful.backends.xdna.chips import CORE_ROWS, MAX_REPEATS, MEMORY_ROW, SHIM_ROW, Chip
from wakeful.backends.xdna.design import (
    Acquire,
    Block,
    Bytes,
    Core,
    Design,
    Fifo,
    FinishGroup,
    Instruction,
    InstructionStream,
    Kernel,
    KernelCall,
    Link,
    Parameter,
    Release,
    Repeat,
    Tile,
    Transfer,
    WriteParameter,
    linear,
)
from wakeful.errors import DeviceError
from wakeful.formats import bf16, bfp16
from wakeful.formats.operands import GROUP, TILE, OperandLayout

BAND = len(CORE_ROWS) * TILE  # the rows of A that the array takes at once
MAX_ROWS = 3072
MAX_DEPTH = 1 << 16  # under which int8's sums cannot overflow
_STACK_BYTES = 0x2000  # there is room, and an overflow would spoil a tile silently
_SUM_TYPES: dict[str, type[np.generic]] = {"f32": np.float32, "int32": np.int32}
_EXACT_DEPTH = 1024  # so many products of int8 sum to at most 2^24, which a float holds


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


@dataclass(frozen=True)
class Matmul:
    chip: Chip
    format: str  # of A and B in memory: int8, bf16 or bfp16
    through_bfp16: bool = False  # the cores convert bf16, which is quicker and rounds as bfp16 does

    def __post_init__(self) -> None:
        if self.format not in self.chip.instructions:
            raise DeviceError(f"{self.chip.name} cannot multiply {self.format}")
        if self.through_bfp16 and (self.format != "bf16" or "bfp16" not in self.chip.instructions):
            raise DeviceError(f"{self.chip.name} cannot multiply {self.format} through bfp16")

    @property
    def sums(self) -> str:
        """The format in which a core keeps C. Writing it back in bf16 would lose accuracy."""
        return "int32" if self.format == "int8" else "f32"

    @property
    def instruction(self) -> tuple[int, int, int]:
        """The rows, depth and columns of the kernel's multiply instruction."""
        return self.chip.instructions["bfp16" if self.through_bfp16 else self.format]

    @property
    def sub_rows(self) -> int:
        return self.instruction[0]

    @property
    def sweep(self) -> int:
        """The outputs that the array makes at once."""
        return TILE * self.chip.columns

    @property
    def max_outputs(self) -> int:
        return MAX_REPEATS * self.sweep

    def padded(self, rows: int, depth: int, outputs: int) -> tuple[int, int, int]:
        """The sizes that the buffers have. Padding in the depth must be zeros."""
        return _round_up(rows, BAND), _round_up(depth, TILE), _round_up(outputs, self.sweep)

    @property
    def design(self) -> Design:
        return _design(self)

    def stream(self, rows: int, depth: int, outputs: int) -> InstructionStream:
        """The stream for A, B and C. Shapes that are padded alike get the same object."""
        for name, size, limit in (
            ("rows", rows, MAX_ROWS),
            ("depth", depth, MAX_DEPTH),
            ("outputs", outputs, self.max_outputs),
        ):
            if not 1 <= size <= limit:
                raise DeviceError(f"a matmul's {name} must be from 1 to {limit:,}, not {size:,}")
        return _stream(self, *self.padded(rows, depth, outputs))

    def encode_input(self, matrix: NDArray[Any]) -> Bytes:
        """A, as its buffer holds it."""
        return self._tiled(matrix, BAND, self.sub_rows).ravel()

    def encode_weights(self, matrix: NDArray[Any]) -> Bytes:
        """B, as its buffer holds it."""
        strips = self._tiled(matrix, self.sweep, self.instruction[2])
        return strips.reshape(-1, self.chip.columns, strips.shape[1]).swapaxes(0, 1).ravel()

    def decode_result(self, data: Bytes, rows: int, outputs: int) -> NDArray[Any]:
        """A view of C, without its padding."""
        height, _, width = self.padded(rows, TILE, outputs)
        sums = data[: Block(self.sums, height * width).bytes].view(_SUM_TYPES[self.sums])
        return sums.reshape(height, width)[:rows, :outputs]

    def _tiled(self, matrix: NDArray[Any], row_step: int, sub_rows: int) -> Bytes:
        """`[strips of 64 rows, bytes]`."""
        padded = np.pad(matrix, ((0, -len(matrix) % row_step), (0, 0)))
        layout = OperandLayout(self.format, matrix.shape[1], 1, sub_rows)
        return layout.encode(padded).reshape(len(padded) // TILE, -1)


def _operand(matmul: Matmul, count: int) -> Block:
    return Block(matmul.format, count // bfp16.BLOCK if matmul.format == "bfp16" else count)


def _values(matmul: Matmul, tiles: Bytes, sub_rows: int) -> NDArray[np.float32]:
    """`[strips, steps, bytes]` as the `[rows, depth]` that the multipliers see."""
    strips, steps, size = tiles.shape
    groups = tiles.view(f"V{size * GROUP // TILE**2}")
    groups = groups.reshape(strips, steps, TILE // sub_rows, TILE // GROUP, sub_rows)
    rows = np.ascontiguousarray(groups.transpose(0, 2, 4, 1, 3)).reshape(strips * TILE, -1)
    if matmul.format == "int8":
        return rows.view(np.int8).astype(np.float32)
    if matmul.format == "bfp16":
        return bfp16.decode(rows.view(np.uint8).reshape(len(rows), -1, bfp16.BLOCK_BYTES))
    values = bf16.decode(rows.view(np.uint16))
    return bfp16.rounded(values) if matmul.through_bfp16 else values


def kernels(matmul: Matmul) -> dict[str, Kernel]:
    r, _, t = matmul.instruction
    sum_type = _SUM_TYPES[matmul.sums]

    def multiply_all(a: Bytes, b: Bytes) -> Bytes:
        left: NDArray[Any]
        right: NDArray[Any]
        left, right = _values(matmul, a, r), _values(matmul, b, t)
        if matmul.format != "int8":  # in f32, BLAS rounds a row by its place, and a core does not
            left, right = left.astype(np.float64), right.astype(np.float64)
        sums: NDArray[Any] = np.zeros((len(left), len(right)), sum_type)
        for start in range(0, left.shape[1], _EXACT_DEPTH):
            part = slice(start, start + _EXACT_DEPTH)
            sums += (left[:, part] @ right[:, part].T).astype(sum_type, copy=False)
        sub_tiles = sums.reshape(len(a), TILE // r, r, len(b), TILE // t, t)
        return sub_tiles.transpose(0, 3, 1, 4, 2, 5).reshape(len(a), len(b), -1).view(np.uint8)

    def multiply(a: Bytes, b: Bytes, c: Bytes) -> None:
        total: NDArray[Any] = c.view(sum_type)
        total += multiply_all(a[None, None], b[None, None]).ravel().view(sum_type)

    def zero(c: Bytes) -> None:
        c.fill(0)

    constants: dict[str, int | str] = {"ROWS": TILE, "DEPTH": TILE, "COLUMNS": TILE}
    if matmul.format == "bfp16":  # the toolchain's own would round C to bfp16 after every step
        source = "multiply_bfp16.cc"
        return {
            "multiply": Kernel("multiply_bfp16", source, constants, multiply, multiply_all),
            "zero": Kernel("zero_f32", "zero_f32.cc", constants, zero),
        }
    constants |= {"INPUT": matmul.format, "OUTPUT": matmul.sums, "SHAPE": f"{matmul.instruction}"}
    constants["THROUGH_BFP16"] = int(matmul.through_bfp16)
    return {
        "multiply": Kernel("multiply", None, constants, multiply, multiply_all),
        "zero": Kernel("zero", None, constants, zero),
    }


def _core(tile: Tile, a: str, b: str, c: str) -> Core:
    step = Acquire(a), Acquire(b), KernelCall("multiply", (a, b, c)), Release(a), Release(b)
    # The first step is outside the loop: once its tiles have come, the parameter has been written.
    steps = Acquire(c), KernelCall("zero", (c,)), *step, Repeat(Parameter(0), step), Release(c)
    return Core(tile, steps, _STACK_BYTES)


@cache
def _design(matmul: Matmul) -> Design:
    chip, (r, _, t) = matmul.chip, matmul.instruction
    operand, sums = _operand(matmul, TILE**2), Block(matmul.sums, TILE**2)
    sums_depth = 1 if matmul.format == "bf16" else 2  # beside bf16, a core has room for one
    fifos: dict[str, Fifo] = {}
    links: list[Link] = []
    cores: list[Core] = []

    def feed(name: str, column: int, tiles: list[Tile]) -> None:
        memory = Tile(column, MEMORY_ROW)
        fifos[f"{name}_in"] = Fifo(operand, Tile(column, SHIM_ROW), (memory,))
        fifos[name] = Fifo(operand, memory, tuple(tiles))
        links.append(Link((f"{name}_in",), (name,)))

    for index, row in enumerate(CORE_ROWS):
        across = [Tile(column, row) for column in range(chip.columns)]
        feed(f"a{index}", index * chip.columns // len(CORE_ROWS), across)
    untile = (TILE // r, r * TILE), (r, t), (TILE // t, r * t), (t, 1)
    for column in range(chip.columns):
        memory, tiles = Tile(column, MEMORY_ROW), [Tile(column, row) for row in CORE_ROWS]
        feed(f"b{column}", column, tiles)
        parts = tuple(f"c{column}_{index}" for index in range(len(tiles)))
        for index, (tile, part) in enumerate(zip(tiles, parts, strict=True)):
            fifos[part] = Fifo(sums, tile, (memory,), depth=sums_depth)
            cores.append(_core(tile, f"a{index}", f"b{column}", part))
        joined = Block(matmul.sums, BAND * TILE)
        fifos[f"c{column}_out"] = Fifo(joined, memory, (Tile(column, SHIM_ROW),), untile)
        links.append(Link(parts, (f"c{column}_out",)))
    name = f"{chip.name}-{matmul.format}" + ("-through-bfp16" if matmul.through_bfp16 else "")
    design = Design(name, chip, fifos, tuple(links), kernels(matmul), tuple(cores))
    limits.check(design)
    return design


@cache
def _stream(matmul: Matmul, rows: int, depth: int, outputs: int) -> InstructionStream:
    """A task group is a band of rows. Two are in flight, so that the shims never stand idle."""
    design, bands, sweeps = matmul.design, rows // BAND, outputs // matmul.sweep
    strip = _operand(matmul, TILE * depth).count
    instructions: list[Instruction] = [
        WriteParameter(core.tile, 0, depth // TILE - 1) for core in design.cores
    ]
    for band in range(bands):
        for column in range(matmul.chip.columns):
            corner = band * BAND * outputs + column * TILE
            result = (1, 0), (sweeps, matmul.sweep), (BAND, outputs), (TILE, 1)
            weights = linear(sweeps * strip)
            instructions.append(Transfer(f"c{column}_out", 2, corner, result, band))
            instructions.append(
                Transfer(f"b{column}_in", 1, column * sweeps * strip, weights, band)
            )
        for index in range(len(CORE_ROWS)):
            start = (band * len(CORE_ROWS) + index) * strip
            instructions.append(Transfer(f"a{index}_in", 0, start, linear(strip, sweeps), band))
        if band:
            instructions.append(FinishGroup(band - 1))
    instructions.append(FinishGroup(bands - 1))
    buffers = (
        _operand(matmul, rows * depth),
        _operand(matmul, outputs * depth),
        Block(matmul.sums, rows * outputs),
    )
    name = f"{design.name}-{rows}x{depth}x{outputs}"
    stream = InstructionStream(name, design, buffers, tuple(instructions))
    limits.check_stream(stream)
    return stream
