"""The two generations of the array. A column is a shim, a memory tile and four cores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

SHIM_ROW, MEMORY_ROW, CORE_ROWS = 0, 1, range(2, 6)
WORD = 4  # a DMA moves whole words of this many bytes


class TileLimits(NamedTuple):
    memory: int  # bytes
    channels: int  # in each direction
    descriptors: int
    dimensions: int
    size: int  # of one dimension
    stride: int  # words
    transfer: int  # words


SHIM = TileLimits(0, 2, 16, 4, 1023, 1 << 20, (1 << 32) - 1)
MEMORY_TILE = TileLimits(512 << 10, 6, 48, 4, 1023, 1 << 17, (1 << 17) - 1)
CORE = TileLimits(64 << 10, 2, 16, 3, 255, 1 << 13, (1 << 14) - 1)
MAX_REPEATS = 64  # a shim's outermost dimension, and the only one whose stride may be 0
MAX_QUEUED_TRANSFERS = 4  # transfers on one channel of a shim


@dataclass(frozen=True, eq=False)
class Chip:
    name: str
    marks: tuple[str, ...]  # one of which is in the name that XRT gives the device
    columns: int
    # Per format: the rows, depth and columns of one multiply instruction in the kernel.
    instructions: Mapping[str, tuple[int, int, int]]
    # Published measurements, for the cost model. docs/xdna.md names their sources.
    operations_per_second: Mapping[str, float]
    bytes_per_second: float
    dispatch_seconds: float
    chained_seconds: float
    switch_seconds: float


NPU1 = Chip(
    name="npu1",
    marks=("npu1", "Phoenix"),
    columns=4,
    instructions={"int8": (4, 8, 8), "bf16": (4, 8, 4)},
    operations_per_second={"int8": 2.0e12, "bf16": 1.6e12},
    bytes_per_second=27e9,
    dispatch_seconds=110e-6,
    chained_seconds=28e-6,
    switch_seconds=1.4e-3,
)
NPU2 = Chip(
    name="npu2",
    marks=("npu4", "npu5", "npu6", "Strix", "Krackan", "Gorgon Point"),
    columns=8,
    instructions={"int8": (8, 8, 8), "bf16": (4, 8, 8), "bfp16": (8, 8, 8)},
    # No stock int8 figure is published. It has bfp16's multipliers, and so is given that one's.
    operations_per_second={"int8": 10.2e12, "bf16": 1.6e12, "bfp16": 10.2e12},
    bytes_per_second=52e9,
    dispatch_seconds=52e-6,
    chained_seconds=12.7e-6,
    switch_seconds=2.7e-3,
)
CHIPS = {chip.name: chip for chip in (NPU1, NPU2)}
