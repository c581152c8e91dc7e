# The former interface, until its last user has moved to matmul.py.
"""The design of a matmul over the whole array: C = A B', for one fixed block.

Each row of cores shares a stream of A's tiles and each column one of B's. A core keeps its tile of
C while the depth goes by. Any larger matmul is cut into such blocks by `multiply.py`, so a model
needs one xclbin and one instruction stream, and never waits for the array to be switched.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna import old_limits as limits
from wakeful.backends.xdna.chips import CORE_ROWS, MEMORY_ROW, SHIM_ROW, Chip
from wakeful.backends.xdna.old_design import (
    Acquire,
    Block,
    Bytes,
    Core,
    Design,
    Fifo,
    Kernel,
    KernelCall,
    Link,
    Release,
    Repeat,
    Tile,
    Transfer,
    Walk,
)
from wakeful.formats import bf16, bfp16

_STACK_BYTES = 0xD00
_SUM_TYPES = {"f32": np.float32, "int32": np.int32}
_PASSES = 2  # of the four rows of cores, down A
# The widths of the common models. Another is padded to the next, and a greater one is split.
DEPTHS = (128, 384, 512, 576, 768, 1024, 1280, 1536, 2048)


@dataclass(frozen=True)
class Matmul:
    chip: Chip
    format: str
    depth: int
    tile: tuple[int, int, int]  # a core's rows, depth and columns

    @classmethod
    def for_width(cls, chip: Chip, format: str, width: int) -> "Matmul":
        depth = next((depth for depth in DEPTHS if depth >= width), DEPTHS[-1])
        if format == "int8":  # a block of 256 rows, which is a chunk of a prompt
            return cls(chip, format, depth, (32, 64, 32))
        return cls(chip, format, depth, (64, 64, 32))

    @property
    def sums(self) -> str:
        """The format in which a core keeps C. Writing it back in bf16 would lose accuracy."""
        return "int32" if self.format == "int8" else "f32"

    @property
    def rows(self) -> int:
        return _PASSES * len(CORE_ROWS) * self.tile[0]

    @property
    def columns(self) -> int:
        sweep = self.tile[2] * self.chip.columns
        return -(-self.depth // sweep) * sweep

    def encode(self, matrix: NDArray[np.generic], tile_rows: int) -> Bytes:
        """A block of A or of B, as its buffer holds it."""
        if self.format == "int8":
            return matrix.astype(np.int8).view(np.uint8).ravel()
        floats = np.asarray(matrix, np.float32)
        if self.format == "bf16":
            return bf16.encode(floats).view(np.uint8).ravel()
        return bfp16.shuffle(bfp16.encode(floats), tile_rows, self.tile[1]).ravel()

    def decode(self, data: Bytes) -> NDArray[Any]:
        return data.view(_SUM_TYPES[self.sums]).reshape(self.rows, self.columns)

    @cached_property
    def design(self) -> Design:
        return _design(self)


def _values(data: Bytes, element: str) -> NDArray[np.float32]:
    if element == "bfp16":
        return bfp16.decode(data.reshape(1, -1, bfp16.BLOCK_BYTES))
    if element == "bf16":
        return bf16.decode(data.view(np.uint16))
    return data.view(np.int8).astype(np.float32)


def kernels(
    format: str, sums: str, tile: tuple[int, int, int], shape: tuple[int, int, int]
) -> dict[str, Kernel]:
    """Each operand comes as sub-tiles of the multiply instruction's `shape`, in row-major order."""
    (m, k, n), (r, s, t) = tile, shape

    def untiled(data: Bytes, rows: int, height: int) -> NDArray[np.float32]:
        parts = _values(data, format).reshape(rows // height, k // s, height, s)
        return parts.swapaxes(1, 2).reshape(rows, k)

    def multiply(a: Bytes, b: Bytes, c: Bytes) -> None:
        # A tile's int8 sums are below 2^24, and so exact in floats.
        tile_sums = untiled(a, m, r) @ untiled(b, n, t).T
        tile_sums = tile_sums.reshape(m // r, r, n // t, t).swapaxes(1, 2).ravel()
        total = c.view(_SUM_TYPES[sums])
        total += tile_sums.astype(total.dtype)

    constants: dict[str, int | str] = {"ROWS": m, "DEPTH": k, "COLUMNS": n}
    if format == "bfp16":  # the toolchain's own would round C to bfp16 after every tile
        return {
            "multiply": Kernel("multiply_bfp16", "multiply_bfp16.cc", constants, multiply),
            "zero": Kernel("zero_f32", "zero_f32.cc", constants, lambda c: c.fill(0)),
        }
    constants |= {"INPUT": format, "OUTPUT": sums, "SHAPE": f"{shape}"}
    return {
        "multiply": Kernel("multiply", None, constants, multiply),
        "zero": Kernel("zero", None, constants, lambda c: c.fill(0)),
    }


@cache
def _design(matmul: Matmul) -> Design:
    chip, format, width = matmul.chip, matmul.format, matmul.columns
    (m, k, n), (r, s, t) = matmul.tile, chip.instructions[format]
    steps, sweeps = matmul.depth // k, width // (n * chip.columns)
    if format == "bfp16":  # the elements are blocks, which the host has already put in order
        k //= bfp16.BLOCK
    depth = steps * k
    fifos: dict[str, Fifo] = {}
    links: list[Link] = []

    def feed(name: str, column: int, rows: int, height: int, cores: list[Tile]) -> None:
        shim, memory = Tile(column, SHIM_ROW), Tile(column, MEMORY_ROW)
        tile = Block(format, rows * k)
        walk: Walk = ((rows // height, height * k), (k // s, s), (height, k), (s, 1))
        fifos[f"{name}_in"] = Fifo(tile, shim, (memory,))
        fifos[name] = Fifo(tile, memory, tuple(cores), () if format == "bfp16" else walk)
        links.append(Link((f"{name}_in",), (name,)))

    for index, row in enumerate(CORE_ROWS):
        across = [Tile(column, row) for column in range(chip.columns)]
        feed(f"a{index}", index * chip.columns // len(CORE_ROWS), m, r, across)
    cores, transfers, height = [], [], len(CORE_ROWS) * m
    for column in range(chip.columns):
        memory, b, out = Tile(column, MEMORY_ROW), f"b{column}", f"c{column}_out"
        feed(b, column, n, t, [Tile(column, row) for row in CORE_ROWS])
        for index, row in enumerate(CORE_ROWS):
            a, c = f"a{index}", f"c{column}_{index}"
            fifos[c] = Fifo(Block(matmul.sums, m * n), Tile(column, row), (memory,))
            step = Acquire(a), Acquire(b), KernelCall("multiply", (a, b, c)), Release(a), Release(b)
            tile = Acquire(c), KernelCall("zero", (c,)), Repeat(steps, step), Release(c)
            cores.append(Core(Tile(column, row), (Repeat(_PASSES * sweeps, tile),), _STACK_BYTES))
        untile = (m // r, r * n), (r, t), (n // t, r * t), (t, 1)
        joined = Block(matmul.sums, height * n)
        fifos[out] = Fifo(joined, memory, (Tile(column, SHIM_ROW),), untile)
        links.append(Link(tuple(f"c{column}_{index}" for index in range(len(CORE_ROWS))), (out,)))

        sweep = n * chip.columns
        result = (_PASSES, height * width), (sweeps, sweep), (height, width), (n, 1)
        transfers.append(Transfer(out, 2, column * n, result))
        for first in range(0, matmul.rows, height):
            if column < len(CORE_ROWS):
                walk = (sweeps, 0), (steps, k), (m, depth), (k, 1)
                transfers.append(Transfer(f"a{column}_in", 0, (first + column * m) * depth, walk))
            walk = (sweeps, sweep * depth), (steps, k), (n, depth), (k, 1)
            transfers.append(Transfer(f"{b}_in", 1, column * n * depth, walk))
    design = Design(
        name=f"{chip.name}-{format}-{matmul.rows}x{matmul.depth}x{width}",
        chip=chip,
        buffers=(
            Block(format, matmul.rows * depth),
            Block(format, width * depth),
            Block(matmul.sums, matmul.rows * width),
        ),
        fifos=fifos,
        links=tuple(links),
        kernels=kernels(format, matmul.sums, matmul.tile, (r, s, t)),
        cores=tuple(cores),
        transfers=tuple(transfers),
    )
    limits.check(design)
    return design
