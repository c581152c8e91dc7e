"""PyTorch's fused attention, and which of its kernels may serve a call."""

import threading

import torch
from torch import Tensor
from torch.nn import functional

_choosing = threading.Lock()  # the choice of kernels is the whole process's


def fused_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """Without cuDNN's kernels, since it stops for up to a second to plan each new shape."""
    is_grouped = q.shape[1] != k.shape[1]
    if not q.is_cuda:
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=is_grouped)
    with _choosing:
        was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
        torch.backends.cuda.enable_cudnn_sdp(False)
        try:
            return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=is_grouped)
        finally:
            torch.backends.cuda.enable_cudnn_sdp(was_enabled)
