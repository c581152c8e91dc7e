"""The two generations of the array of cores in AMD's NPU.

A column is a shim (the tile whose DMA reaches main memory), a memory tile and four cores.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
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
    # Others' measurements on chips, for the cost model. docs/xdna.md names their sources.
    operations_per_second: Mapping[str, float]  # by kernel
    bytes_per_second: float
    dispatch_seconds: float
    chained_seconds: float
    switch_seconds: float
    overlap_speed: float  # of the array and of the CPU, while both work
    low_power_speed: float  # in a lower power mode than that of the measurements
    slow_dispatch_seconds: float

    def pessimistic(self) -> "Chip":
        """In the lower power mode, with the slowest dispatch and nothing gained by overlapping."""
        rates = self.operations_per_second
        return replace(
            self,
            operations_per_second={name: rates[name] * self.low_power_speed for name in rates},
            bytes_per_second=self.bytes_per_second * self.low_power_speed,
            dispatch_seconds=self.slow_dispatch_seconds,
            overlap_speed=0.5,
        )


NPU1 = Chip(
    name="npu1",
    marks=("npu1", "Phoenix"),
    columns=4,
    instructions={"int8": (4, 8, 8), "bf16": (4, 8, 4)},
    operations_per_second={"int8": 4.61e12, "bf16": 2.48e12, "decoder": 0.386e12},
    bytes_per_second=27e9,
    dispatch_seconds=170e-6,
    chained_seconds=36e-6,
    switch_seconds=1.4e-3,
    overlap_speed=0.64,
    low_power_speed=1.03 / 1.8,
    slow_dispatch_seconds=617e-6,
)
NPU2 = Chip(
    name="npu2",
    marks=("npu4", "npu5", "npu6", "Strix", "Krackan", "Gorgon Point"),
    columns=8,
    instructions={"int8": (8, 8, 8), "bf16": (4, 8, 8), "bfp16": (8, 8, 8)},
    operations_per_second={
        "int8": 7.8e12,
        "bf16": 1.6e12,
        "bf16 through bfp16": 4.8e12,
        "bfp16": 10.2e12,
        "decoder": 1.3e12,
    },
    bytes_per_second=36e9,
    dispatch_seconds=116e-6,
    chained_seconds=36e-6,  # npu1's: only an empty run's is published
    switch_seconds=2.67e-3,
    overlap_speed=0.64,  # npu1's
    low_power_speed=8.74 / 13.24,
    slow_dispatch_seconds=660e-6,
)
CHIPS = {chip.name: chip for chip in (NPU1, NPU2)}
