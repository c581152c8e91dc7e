class TensorAccessPattern:
    def __init__(self, tensor_dims, offset, sizes, strides):
        assert len(sizes) == len(strides) <= 4
        assert 0 <= offset < tensor_dims[0]
        assert all(type(number) is int for number in (*tensor_dims, offset, *sizes, *strides))
        self.offset, self.walk = offset, tuple(zip(sizes, strides, strict=True))
