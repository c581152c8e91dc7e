"""A KV cache in the host's memory, laid out as the graphs take it."""

import numpy as np

from wakeful.graph.ops import CacheSpec
from wakeful.graph.structure import Floats


class OnnxCache:
    def __init__(self, spec: CacheSpec, slots: int) -> None:
        lead = slots, spec.layers, spec.heads
        self.keys = np.zeros((*lead, spec.head_size, spec.capacity), np.float32)
        self.values = np.zeros((*lead, spec.capacity, spec.head_size), np.float32)
        self.biases = np.zeros((slots, spec.layers, spec.capacity), np.float32)

    def read(self, slot: int, layer: int, count: int) -> tuple[Floats, Floats, Floats]:
        keys = self.keys[slot, layer, ..., :count].transpose(2, 0, 1).reshape(count, -1)
        values = self.values[slot, layer, :, :count].swapaxes(0, 1).reshape(count, -1)
        return keys, values, self.biases[slot, layer, :count]

    def copy_slot(self, source: int, target: int, count: int) -> None:
        self.keys[target, ..., :count] = self.keys[source, ..., :count]
        self.values[target, :, :, :count] = self.values[source, :, :, :count]
        self.biases[target, :, :count] = self.biases[source, :, :count]
