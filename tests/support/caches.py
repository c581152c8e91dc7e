"""Reads each back end's KV cache back as floats, which only tests need to do."""

import numpy as np

from wakeful.backends.cpu.cache import KEY_BLOCK


def read_cache(cache, spec, slot, layer, count):
    """The first keys `[count, width]`, values `[count, width]` and key biases `[count]`."""
    # By name, since importing a class would need its back end's extra.
    return _READERS[type(cache).__name__](cache, spec, slot, layer, count)


def _reference(cache, _, slot, layer, count):
    return tuple(array[slot, layer, :count] for array in (cache.keys, cache.values, cache.biases))


def _unpaired(matrices):
    """`[..., 64, columns]`, from memory in which rows i and i + 32 are interleaved."""
    pairs = matrices.reshape(-1, 32, matrices.shape[-1], 2)
    return pairs.transpose(0, 3, 1, 2).reshape(matrices.shape)


def _cpu(cache, spec, slot, layer, count):
    blocks = cache.bytes.view(cache.block_type)[slot, layer, ..., 0]
    keys, values = blocks["keys"], blocks["values"]
    if keys.dtype == np.int16:
        keys = _unpaired(keys.reshape(-1, 64, KEY_BLOCK)).reshape(keys.shape)
        values = _unpaired(values)
    keys = keys.swapaxes(2, 3) * blocks["key_scales"][..., None]
    values = values * blocks["value_scales"][..., None]

    def by_row(entries):
        by_head = entries.reshape(spec.heads, -1, entries.shape[-1])
        return by_head[:, :count, : spec.head_size].swapaxes(0, 1).reshape(count, -1)

    bias = blocks["key_bias"][0].ravel()[:count] * np.float32(np.log(2))
    return by_row(keys), by_row(values), bias


def _onnx(cache, _, slot, layer, count):
    keys = cache.keys[slot, layer, ..., :count].transpose(2, 0, 1).reshape(count, -1)
    values = cache.values[slot, layer, :, :count].swapaxes(0, 1).reshape(count, -1)
    return keys, values, cache.biases[slot, layer, :count]


def _torch(cache, _, slot, layer, count):
    held = cache.keys, cache.values
    entries = (array[layer, slot, :, :count].transpose(0, 1).flatten(1) for array in held)
    return tuple(t.float().cpu().numpy() for t in (*entries, cache.biases[layer, slot, :count]))


def _paged(cache, spec, slot, layer, count):
    shape = count, spec.heads, cache.layout.size
    keys, values = np.zeros((2, *shape), np.float32)
    biases = np.zeros(shape[:2], np.float32)
    for _, here, _, fields in cache.entries(slot, layer, np.arange(count)):
        k, v, key_scales, value_scales, biases[here] = (field[at] for field, at in fields)
        keys[here] = k * key_scales[:, None]
        values[here] = v.reshape(k.shape) * value_scales[:, None]
    back = cache.layout.rotation.T
    return (keys @ back).reshape(count, -1), (values @ back).reshape(count, -1), biases[:, 0]


_READERS = {
    "ReferenceCache": _reference,
    "CpuCache": _cpu,
    "OnnxCache": _onnx,
    "TorchCache": _torch,
    "PagedCache": _paged,
}
