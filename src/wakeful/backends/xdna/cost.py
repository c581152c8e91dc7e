"""The modelled time of work on the array, from published measurements of each chip."""

from dataclasses import replace
from math import prod

from wakeful.backends.measured import host_rates
from wakeful.backends.xdna import matmul as streams
from wakeful.backends.xdna.chips import CORE_ROWS, Chip
from wakeful.backends.xdna.decoder.stage import StageWork
from wakeful.backends.xdna.old_design import ELEMENT_BYTES, Design, length
from wakeful.backends.xdna.old_matmul import Matmul
from wakeful.graph.cost import Cost

# Assumed: the host encodes the inputs, copies both ways and adds the parts, on one thread.
_HOST_BYTES_PER_SECOND = 2e9


def array_seconds(chip: Chip, kernel: str, operations: float, moved_bytes: float) -> float:
    """The arithmetic or the transfers, whichever is longer: a core works while its tiles arrive."""
    return max(operations / chip.operations_per_second[kernel], moved_bytes / chip.bytes_per_second)


def chain_cost(
    chip: Chip,
    kernel: str,
    *,
    runs: int,
    operations: float,
    moved_bytes: float,
    written_bytes: float,
    result_bytes: float,
) -> Cost:
    """The cost of one `AieArray.run`. The sizes are of all its runs together, with their padding.

    The worker flushes what the CPU has written, and the results, from the CPU's caches.
    """
    host = host_rates()
    written_rate, result_rate = host.flushed_bytes_per_second
    overhead = host.task_seconds + host.round_trip_seconds
    overhead += written_bytes / written_rate + result_bytes / result_rate
    overhead += chip.dispatch_seconds + (runs - 1) * chip.chained_seconds
    seconds = overhead + array_seconds(chip, kernel, operations, moved_bytes)
    return Cost(operations, moved_bytes, 1, seconds, overhead_seconds=overhead)


def product_cost(matmul: streams.Matmul, rows: int, depth: int, outputs: int) -> Cost:
    """The cost of one stream of a matmul, whose weights are on the device."""
    stream = matmul.stream(rows, depth, outputs)
    return chain_cost(
        matmul.chip,
        "bf16 through bfp16" if matmul.through_bfp16 else matmul.format,
        runs=1,
        operations=2.0 * prod(matmul.padded(rows, depth, outputs)),
        moved_bytes=stream.moved_bytes,
        written_bytes=stream.buffers[0].bytes,
        result_bytes=stream.buffers[-1].bytes,
    )


def _cost(
    design: Design, dispatches: int, runs: int, host_bytes: float, computing: float = 0
) -> tuple[float, float]:
    """The bytes that the DMA patterns move, and the seconds."""
    chip = design.chip
    moved = runs * sum(
        length(transfer.walk) * ELEMENT_BYTES[design.buffers[transfer.buffer].element]
        for transfer in design.transfers
    )
    array = max(computing, moved / chip.bytes_per_second)
    starting = dispatches * chip.dispatch_seconds + (runs - dispatches) * chip.chained_seconds
    return moved, array + starting + host_bytes / _HOST_BYTES_PER_SECOND


def matmul_cost(matmul: Matmul, rows: int, depth: int, outputs: int) -> Cost:
    """The cost of a matmul of any size. Its operations include the padding."""
    design = matmul.design
    dispatches, parts = -(-rows // matmul.rows), -(-depth // matmul.depth)
    runs = dispatches * parts * -(-outputs // matmul.columns)
    operations = 2.0 * runs * matmul.rows * matmul.depth * matmul.columns
    host = dispatches * parts * design.buffers[0].bytes + runs * design.buffers[2].bytes
    computing = operations / matmul.chip.operations_per_second[matmul.format]
    moved, seconds = _cost(design, dispatches, runs, host, computing)
    return Cost(operations, moved, dispatches, seconds)


def stage_cost(chip: Chip, work: StageWork) -> Cost:
    """The cost of a decoder's stage, which works on one row of cores while the others wait."""
    cost = chain_cost(
        chip,
        "int8",
        runs=work.dispatches,
        operations=work.operations * len(CORE_ROWS),
        moved_bytes=work.moved_bytes,
        written_bytes=work.written_bytes,
        result_bytes=work.result_bytes,
    )
    return replace(cost, operations=work.operations)
