"""After python/helpers/taplib/tap.py and utils.py."""

from math import prod


class TensorAccessPattern:
    def __init__(self, tensor_dims, offset, sizes, strides):
        if not sizes or len(sizes) != len(strides):
            raise ValueError("there must be as many strides as sizes, and at least one")
        if min(sizes) < 1 or min(strides) < 0:
            raise ValueError("a size is under 1, or a stride is negative")
        if not 0 <= offset < prod(tensor_dims):
            raise ValueError("the offset is outside the tensor")
        self.offset, self.sizes, self.strides = offset, list(sizes), list(strides)
        for index, size in enumerate(sizes[:-1]):
            if size != 1:
                break
            self.strides[index] = 0
