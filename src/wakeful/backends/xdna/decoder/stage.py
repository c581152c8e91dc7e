"""Stages: pages that stay in a device buffer, and one dispatch over them for each order."""

from collections.abc import Callable, Sequence
from itertools import product
from threading import Lock

import numpy as np

from wakeful.backends.xdna.chips import CORE_ROWS, Chip
from wakeful.backends.xdna.decoder.design import ColumnWork, decoder_stream
from wakeful.backends.xdna.decoder.pages import ORDER, RESULT, Records
from wakeful.backends.xdna.design import (
    AieArray,
    ArrayJob,
    Bytes,
    DeviceBuffer,
    InstructionStream,
    uploaded,
)
from wakeful.errors import DeviceError

MAX_CHAIN = 24  # jobs, which bounds the buffers for orders and results

Stage = Callable[[Records], Records]  # from orders to `[orders, results]`


def deal(units: Records, columns: int) -> Records:
    """`[units, pages]` as `[columns, pages]`. The last unit is repeated to even the shares."""
    count = -(-len(units) // columns) * columns
    pages = units[np.minimum(np.arange(count), len(units) - 1)].reshape(columns, -1)
    pages["number"] = np.arange(pages.shape[1])
    return pages


def as_bytes(records: Records | Bytes) -> Bytes:
    return records.reshape(-1).view(np.uint8)


class Dispatcher:
    """Runs stages. They share the buffers for orders and results, so each job recurs unchanged."""

    def __init__(self, array: AieArray, chip: Chip) -> None:
        self._array, self.chip = array, chip
        self._orders: dict[int, DeviceBuffer] = {}  # by place in the chain
        self._results: dict[tuple[int, int], DeviceBuffer] = {}  # by that, and by size
        self._lock = Lock()

    def prepare(self, work: ColumnWork) -> None:
        self._array.prepare(decoder_stream(self.chip, work))

    def upload(self, pages: Records | Bytes) -> DeviceBuffer:
        return uploaded(self._array, as_bytes(pages))

    def stage(self, work: ColumnWork, pages: Bytes) -> Stage:
        self.prepare(work)
        buffer = self.upload(pages)
        return lambda orders: self.run(work, orders, [buffer])

    def run(self, work: ColumnWork, orders: Records, pages: Sequence[DeviceBuffer]) -> Records:
        """Each order against each buffer of pages: `[orders, results]`, by buffer and column."""
        stream = decoder_stream(self.chip, work)
        pairs = list(product(np.split(as_bytes(orders), len(orders)), pages))
        found = np.empty((len(pairs), self.chip.columns * work.results), RESULT)
        with self._lock:
            for start in range(0, len(pairs), MAX_CHAIN):
                chain = enumerate(pairs[start : start + MAX_CHAIN])
                jobs = [self._job(stream, place, *pair) for place, pair in chain]
                self._array.run(jobs)
                for at, job in enumerate(jobs, start):
                    by_core = job.buffers[-1].bytes.view(RESULT).reshape(-1, len(CORE_ROWS))
                    found[at] = by_core[:, work.program]
        last_pages = np.arange(1, work.results + 1) * work.pages_per_result - 1
        if (found["number"].reshape(-1, work.results) != last_pages).any():
            raise DeviceError(f"the cores lost their place among the pages of {stream.name}")
        return found.reshape(len(orders), -1)

    def _job(
        self, stream: InstructionStream, place: int, order: Bytes, pages: DeviceBuffer
    ) -> ArrayJob:
        size = stream.buffers[-1].bytes
        if place not in self._orders:
            self._orders[place] = self._array.allocate(ORDER.itemsize)
        if (place, size) not in self._results:
            self._results[place, size] = self._array.allocate(size, is_result=True)
        given = self._orders[place]
        given.bytes[:] = order
        given.changed()
        return ArrayJob(stream, (given, pages, self._results[place, size]))
