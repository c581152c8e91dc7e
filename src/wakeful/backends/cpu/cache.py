"""A KV cache in the layout that `native/kernels/kernels.h` describes."""

import mmap

import numpy as np
from numpy.typing import NDArray

from wakeful.errors import DeviceError
from wakeful.graph.ops import CacheSpec
from wakeful.graph.structure import Floats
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


def _unpaired(matrices: NDArray[np.int16]) -> NDArray[np.int16]:
    """`[..., 64, columns]`, from memory in which rows i and i + 32 are interleaved."""
    pairs = matrices.reshape(-1, 32, matrices.shape[-1], 2)
    return pairs.transpose(0, 3, 1, 2).reshape(matrices.shape)


class CpuCache:
    def __init__(self, spec: CacheSpec, slots: int, entry_bytes: int) -> None:
        self._spec = spec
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
        self._blocks = self.bytes.view(_block_type(spec, entry_bytes))[..., 0]

    def read(self, slot: int, layer: int, count: int) -> tuple[Floats, Floats, Floats]:
        blocks = self._blocks[slot, layer]
        keys, values = blocks["keys"], blocks["values"]
        if keys.dtype == np.int16:
            keys = _unpaired(keys.reshape(-1, 64, KEY_BLOCK)).reshape(keys.shape)
            values = _unpaired(values)
        keys = keys.swapaxes(2, 3) * blocks["key_scales"][..., None]
        values = values * blocks["value_scales"][..., None]

        def by_row(entries: Floats) -> Floats:
            by_head = entries.reshape(self._spec.heads, -1, entries.shape[-1])
            return by_head[:, :count, : self._spec.head_size].swapaxes(0, 1).reshape(count, -1)

        bias = blocks["key_bias"][0].ravel()[:count] * np.float32(np.log(2))
        return by_row(keys), by_row(values), bias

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
