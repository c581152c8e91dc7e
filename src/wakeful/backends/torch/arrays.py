"""Arrays on the device, with the functions of NumPy that features and decoding rules use."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class DeviceArrays:
    """None of these waits for the device, except `to_numpy`."""

    float32 = torch.float32
    add, clip, einsum = torch.add, torch.clip, staticmethod(torch.einsum)
    cos, sin, log, log10, sqrt = torch.cos, torch.sin, torch.log, torch.log10, torch.sqrt
    concat, stack, where = torch.concat, torch.stack, torch.where

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.float64 = torch.float32 if device.type == "mps" else torch.float64  # Metal has none

    def zeros(self, shape: int | tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def asarray(self, array: NDArray[Any] | Tensor, dtype: torch.dtype | None = None) -> Tensor:
        if not isinstance(array, Tensor):
            array = self.staged(array).to(self.device, non_blocking=self.device.type == "cuda")
        return array if dtype is None else array.to(dtype)

    def staged(self, array: NDArray[Any]) -> Tensor:
        """A copy in pinned memory, which the device reads when its earlier work is done."""
        dtype = getattr(torch, array.dtype.name)
        staged = torch.empty(array.shape, dtype=dtype, pin_memory=self.device.type == "cuda")
        np.copyto(staged.numpy(), array)
        return staged

    @staticmethod
    def to_numpy(array: Tensor) -> NDArray[Any]:
        return array.cpu().numpy()
