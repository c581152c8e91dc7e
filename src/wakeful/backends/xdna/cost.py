"""The modelled time of a product on the array, from published measurements of each chip."""

from typing import NamedTuple

from wakeful.backends.xdna.design import ELEMENT_BYTES, length
from wakeful.backends.xdna.product import Product

# Assumed: the host encodes A, copies both ways and adds C's parts, in NumPy on one thread.
_HOST_BYTES_PER_SECOND = 2e9


class Cost(NamedTuple):
    operations: float  # with the padding
    bytes_moved: float  # between memory and the array
    dispatches: int
    runs: int
    seconds: float


def cost(product: Product, rows: int, depth: int, outputs: int) -> Cost:
    chip, design = product.chip, product.design
    dispatches, parts = -(-rows // product.rows), -(-depth // product.depth)
    runs = dispatches * parts * -(-outputs // product.columns)
    operations = 2.0 * runs * product.rows * product.depth * product.columns
    moved = runs * sum(
        length(transfer.walk) * ELEMENT_BYTES[design.buffers[transfer.buffer].element]
        for transfer in design.transfers
    )
    array = max(
        operations / chip.operations_per_second[product.format], moved / chip.bytes_per_second
    )
    host = dispatches * parts * design.buffers[0].bytes + runs * design.buffers[2].bytes
    starting = dispatches * chip.dispatch_seconds + (runs - dispatches) * chip.chained_seconds
    seconds = array + starting + host / _HOST_BYTES_PER_SECOND
    return Cost(operations, moved, dispatches, runs, seconds)
