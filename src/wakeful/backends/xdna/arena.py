"""The memory that Wakeful shares with the NPU's worker, and through it with the NPU."""

import mmap
import os
import weakref
from collections import deque

import numpy as np

from wakeful.backends.xdna.design import Bytes, DeviceBuffer
from wakeful.errors import DeviceMemoryError


class SharedBuffer(DeviceBuffer):
    """A buffer in the arena, which the worker knows by its offset."""

    def __init__(self, offset: int, data: Bytes) -> None:
        super().__init__(data)
        self.offset = offset


class Arena:
    """One sparse file, so that hundreds of buffers need one descriptor. The caller locks.

    A buffer starts on a page, as the driver demands, and so shares no cache line with another.
    """

    def __init__(self, capacity: int) -> None:
        self.descriptor = os.memfd_create("wakeful-xdna")
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, capacity)  # only the pages that are used take memory
        self._writable = mmap.mmap(self.descriptor, capacity)
        # For results. A line that the CPU wrote would later be flushed over what the NPU wrote.
        self._read_only = mmap.mmap(self.descriptor, capacity, access=mmap.ACCESS_READ)
        self._sizes: dict[int, int] = {}  # by offset, in whole pages
        self._collected: deque[int] = deque()  # the garbage collector adds to it, with no lock

    @property
    def used_bytes(self) -> int:
        return sum(self._sizes.values())

    def allocate(self, size: int, is_result: bool) -> SharedBuffer:
        """Return a buffer of zeros, in the first gap that is large enough."""
        rounded, offset = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE, 0
        for start in sorted(self._sizes):
            if start - offset >= rounded:
                break
            offset = start + self._sizes[start]
        if offset + rounded > len(self._writable):
            raise DeviceMemoryError(f"there is no memory for another {size >> 20} MB on the NPU")
        self._sizes[offset] = rounded
        mapping = self._read_only if is_result else self._writable
        data = np.frombuffer(mapping, np.uint8, size, offset)
        weakref.finalize(data, self._collected.append, offset)  # every view of it keeps it alive
        return SharedBuffer(offset, data)

    def take_collected(self) -> list[int]:
        """Remove and return the offsets of the buffers that nothing refers to any more."""
        return [self._collected.popleft() for _ in range(len(self._collected))]

    def free(self, offset: int) -> None:
        """Give a buffer's pages back to the system. The driver must have let go of them."""
        self._writable.madvise(mmap.MADV_REMOVE, offset, self._sizes.pop(offset))
