"""The array's cost model, against measurements that others published and that did not set it."""

from math import ceil, prod
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pytest

from wakeful.backends.measured import host_rates
from wakeful.backends.xdna.chips import CHIPS, NPU2
from wakeful.backends.xdna.cost import array_seconds, product_cost
from wakeful.backends.xdna.matmul import Matmul

MANUAL = Path(__file__).parents[2] / "docs" / "xdna.md"
EMULATED = "bf16 through bfp16"


class Published(NamedTuple):
    source: str
    chip: str
    kernel: str
    shape: tuple[int, int, int]  # rows, depth and outputs
    block: tuple[int, int]  # of C, that their array makes at once
    result_bytes: int
    operations_per_second: float

    @property
    def seconds(self):
        return 2 * prod(self.shape) / self.operations_per_second

    def modelled_seconds(self, chip):
        """From the start to the end of the wait, as they timed it."""
        (rows, depth, outputs), (height, width) = self.shape, self.block
        read = depth * (rows * ceil(outputs / width) + outputs * ceil(rows / height))
        moved = read * (1 if self.kernel == "int8" else 2) + rows * outputs * self.result_bytes
        return chip.dispatch_seconds + array_seconds(chip, self.kernel, 2 * prod(self.shape), moved)


PUBLISHED = [
    Published("OpenFlowLM", "npu2", EMULATED, (4096, 3072, 3072), (256, 256), 4, 4.07e12),
    Published("OpenFlowLM", "npu2", EMULATED, (4096, 3072, 9216), (256, 384), 4, 5.93e12),
    Published("OpenFlowLM", "npu2", "int8", (4096, 3072, 3072), (256, 512), 2, 9.33e12),
    Published("OpenFlowLM", "npu2", "bf16", (4096, 3072, 3072), (256, 256), 4, 2.54e12),
    Published("MLIR-AIR", "npu2", EMULATED, (2048, 2048, 2048), (512, 256), 4, 6.367e12),
    Published("MLIR-AIR", "npu2", EMULATED, (512, 512, 512), (256, 512), 4, 1.791e12),
    Published("MLIR-AIR", "npu2", EMULATED, (256, 960, 2560), (256, 512), 2, 2.838e12),
    Published("MLIR-AIR", "npu2", "decoder", (1, 2048, 2048), (1, 2048), 2, 25.5e9),
    Published("amd/IRON", "npu2", "int8", (1024, 512, 1024), (256, 512), 4, 3.2e12),
    Published("whisper-xdna", "npu1", "bf16", (512, 512, 512), (256, 128), 4, 1.005e12),
    Published("whisper-xdna", "npu1", "bf16", (1536, 1280, 1280), (256, 128), 4, 1.409e12),
    Published("ignite-xdna", "npu1", "bf16", (2048, 4096, 4096), (256, 256), 4, 2.641e12),
    Published("ignite-xdna", "npu1", "int8", (4096, 2048, 2048), (256, 128), 4, 2.387e12),
]


def error(result, chip):
    return result.modelled_seconds(chip) / result.seconds - 1


def test_the_median_error_is_under_a_quarter():
    assert median(abs(error(result, CHIPS[result.chip])) for result in PUBLISHED) < 0.25


@pytest.mark.parametrize("result", PUBLISHED)
def test_no_published_result_is_slower_than_the_pessimistic_figure(result):
    assert error(result, CHIPS[result.chip].pessimistic()) > 0


def test_the_manual_states_each_error():
    rows = [
        f"| {result.source} | {result.chip} | {result.kernel} "
        f"| {' x '.join(map(str, result.shape))} | {result.seconds * 1e3:.2f} "
        f"| {error(result, CHIPS[result.chip]):+.0%} "
        f"| {error(result, CHIPS[result.chip].pessimistic()):+.0%} |"
        for result in PUBLISHED
    ]
    table = "\n".join(rows)
    assert table in MANUAL.read_text("utf-8"), f"it should hold:\n{table}"


def test_a_product_pays_for_its_padding_and_for_every_byte_that_its_stream_moves():
    matmul = Matmul(NPU2, "bf16", through_bfp16=True)
    cost = product_cost(matmul, 257, 65, 513)
    assert cost == product_cost(matmul, 512, 128, 1024)
    assert cost.operations == 2 * 512 * 128 * 1024
    a, b, c = 2 * 512 * 128, 2 * 1024 * 128, 4 * 512 * 1024
    assert cost.bytes_moved == 2 * a + 2 * b + c  # two sweeps read A, and two bands B
    assert cost.overhead_seconds > NPU2.dispatch_seconds
    assert cost.seconds == pytest.approx(
        cost.overhead_seconds + cost.bytes_moved / NPU2.bytes_per_second
    )


def test_a_worker_that_copies_pays_for_the_input_and_the_result():
    shared, copied = (product_cost(Matmul(NPU2, "int8"), 256, 64, 512, n) for n in (0, 1))
    copying = (256 * 64 + 4 * 256 * 512) / host_rates().copied_bytes_per_second
    assert copied.seconds - shared.seconds == pytest.approx(copying)
