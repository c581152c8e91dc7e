"""A KV cache in the layout that `native/kernels/kernels.h` describes."""

import mmap

import numpy as np

from wakeful.errors import DeviceError
from wakeful.graph.ops import CacheSpec
from wakeful.system import pages

KEY_BLOCK = 64


def _block_type(spec: CacheSpec, entry_bytes: int) -> np.dtype[np.void]:
    size = -(-spec.head_size // 64) * 64
    entry = {1: np.int8, 2: np.int16, 4: np.float32}[entry_bytes]
    return np.dtype(
        [
            ("keys", entry, (size, KEY_BLOCK)),
            ("values", entry, (KEY_BLOCK, size)),
            ("key_scales", np.float32, KEY_BLOCK),
            ("value_scales", np.float32, KEY_BLOCK),
            ("key_bias", np.float32, KEY_BLOCK),
        ]
    )


def slot_shape(spec: CacheSpec, entry_bytes: int) -> tuple[int, int, int, int]:
    """Layers, heads, blocks and bytes."""
    blocks = -(-spec.capacity // KEY_BLOCK)
    return spec.layers, spec.heads, blocks, _block_type(spec, entry_bytes).itemsize


class CpuCache:
    def __init__(self, spec: CacheSpec, slots: int, entry_bytes: int) -> None:
        shape = (slots, *slot_shape(spec, entry_bytes))
        total = int(np.prod(shape))
        try:
            # Mapped in small pages, so that only the blocks in use take memory.
            self._memory = pages.private_pages(total)
        except OSError as error:
            raise DeviceError(
                f"there is no memory for a cache of {total >> 20} MB; lower the batch size"
            ) from error
        self.bytes = np.frombuffer(self._memory, np.uint8).reshape(shape)
        self.block_type = _block_type(spec, entry_bytes)

    def copy_slot(self, source: int, target: int, count: int) -> None:
        blocks = -(-count // KEY_BLOCK)
        self.bytes[target, :, :, :blocks] = self.bytes[source, :, :, :blocks]

    def shrink(self, slot: int, count: int) -> None:
        slot_bytes, _, head_bytes, block_bytes, _ = self.bytes.strides
        kept = -(-count // KEY_BLOCK) * block_bytes
        for head in range(slot * slot_bytes, (slot + 1) * slot_bytes, head_bytes):
            # Whole pages only: the others hold entries that are kept.
            start = head + kept + -(head + kept) % mmap.PAGESIZE
            end = head + head_bytes - (head + head_bytes) % mmap.PAGESIZE
            pages.advise(self._memory, "MADV_DONTNEED", start, end - start)
