"""Values that are not computed until they are read, so that their reader's kernel can do it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from wakeful.backends.torch.fused import rows


@dataclass
class Sum:
    """A product and its residual. The norm that follows adds them."""

    residual: Tensor
    addend: Tensor

    def __len__(self) -> int:
        return len(self.addend)

    @cached_property
    def tensor(self) -> Tensor:
        return self.residual.float() + self.addend


@dataclass
class Normed:
    """A product of one row normalises it on the way. Any other wants it in fewer bits."""

    source: Tensor | Sum
    norm: rows.Norm

    def __len__(self) -> int:
        return len(self.source)

    @cached_property
    def tensor(self) -> Tensor:
        return self.in_type(torch.float32)

    def in_type(self, dtype: torch.dtype) -> Tensor:
        source = self.source
        if isinstance(source, Sum) and "tensor" not in vars(source):
            normed, source.tensor = rows.add_and_norm(
                source.residual, source.addend, self.norm, dtype
            )
            return normed
        return rows.add_and_norm(tensor_of(source), None, self.norm, dtype)[0]


@dataclass
class Rotated:
    """Queries or keys before RoPE, which attention and the cache's writer apply as they read."""

    x: Tensor
    rope_table: Tensor
    rotate: Callable[[], Tensor]

    def __len__(self) -> int:
        return len(self.x)

    @property
    def tensor(self) -> Tensor:
        return self.rotate()


Lazy = Tensor | Sum | Normed | Rotated


def tensor_of(value: Lazy) -> Tensor:
    return value if isinstance(value, Tensor) else value.tensor


def unrotated(value: Lazy) -> tuple[Tensor, Tensor | None]:
    """The value, or what gives it once it has been rotated by the table."""
    return (value.x, value.rope_table) if isinstance(value, Rotated) else (tensor_of(value), None)
