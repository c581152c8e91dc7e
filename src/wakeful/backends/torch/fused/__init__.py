"""Our Triton kernels, each of which does the work of several of PyTorch's."""
