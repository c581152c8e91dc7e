"""The modelled time of work on the array, from published measurements of each chip."""

from math import prod

from wakeful.backends.measured import host_rates
from wakeful.backends.xdna.chips import Chip
from wakeful.backends.xdna.design import InstructionStream
from wakeful.backends.xdna.matmul import Matmul
from wakeful.graph.cost import Cost, total


def array_seconds(chip: Chip, kernel: str, operations: float, moved_bytes: float) -> float:
    """The arithmetic or the transfers, whichever is longer: a core works while its tiles arrive."""
    return max(operations / chip.operations_per_second[kernel], moved_bytes / chip.bytes_per_second)


def chain_cost(
    stream: InstructionStream, kernel: str, operations: float, runs: int = 1, copies: int = 0
) -> Cost:
    """The cost of one `AieArray.run` that has `runs` jobs of a stream, and `operations` in all.

    The worker flushes what the CPU has written, and the results, from the CPU's caches. Where
    the driver cannot share them with the CPU, it also makes `copies` of them.
    """
    host, chip, moved_bytes = host_rates(), stream.design.chip, runs * stream.moved_bytes
    written_bytes, result_bytes = runs * stream.buffers[0].bytes, runs * stream.buffers[-1].bytes
    written_rate, result_rate = host.flushed_bytes_per_second
    overhead = host.round_trip_seconds + written_bytes / written_rate + result_bytes / result_rate
    overhead += copies * (written_bytes + result_bytes) / host.copied_bytes_per_second
    overhead += chip.dispatch_seconds + (runs - 1) * chip.chained_seconds
    seconds = overhead + array_seconds(chip, kernel, operations, moved_bytes)
    return Cost(operations, moved_bytes, 1, seconds, overhead_seconds=overhead)


def product_cost(matmul: Matmul, rows: int, depth: int, outputs: int, copies: int = 0) -> Cost:
    """The cost of one stream of a matmul, whose weights are on the device."""
    kernel = "bf16 through bfp16" if matmul.through_bfp16 else matmul.format
    operations = 2.0 * prod(matmul.padded(rows, depth, outputs))
    return chain_cost(matmul.stream(rows, depth, outputs), kernel, operations, copies=copies)


def with_python(cost: Cost) -> Cost:
    """A dispatch as part of a graph, with the scheduling and the Python around it."""
    seconds = host_rates().task_seconds
    return total([cost, Cost(seconds=seconds, overhead_seconds=seconds)])
