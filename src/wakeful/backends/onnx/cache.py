"""A KV cache in the host's memory, laid out as the graphs take it."""

import numpy as np

from wakeful.graph.ops import CacheSpec


class OnnxCache:
    def __init__(self, spec: CacheSpec, slots: int) -> None:
        lead = slots, spec.layers, spec.heads
        self.keys = np.zeros((*lead, spec.head_size, spec.capacity), np.float32)
        self.values = np.zeros((*lead, spec.capacity, spec.head_size), np.float32)
        self.biases = np.zeros((slots, spec.layers, spec.capacity), np.float32)

    def copy_slot(self, source: int, target: int, count: int) -> None:
        self.keys[target, ..., :count] = self.keys[source, ..., :count]
        self.values[target, :, :, :count] = self.values[source, :, :, :count]
        self.biases[target, :, :count] = self.biases[source, :, :count]
