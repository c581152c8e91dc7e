"""What a precision consists of on the CPU: the number format of each op and cache."""

import os
from dataclasses import dataclass, field, fields
from enum import IntEnum
from math import prod

from wakeful.errors import OptionError
from wakeful.graph import ops
from wakeful.graph.cost import weight_count


def is_shallow(op: ops.Op) -> bool:
    """Whether the op is a convolution that stays in f32. It is a small part of any model, and its
    few inputs leave the rotation little to average over."""
    return isinstance(op, ops.Conv1d) and prod(op.dense.weight.shape[1:]) < 512


class Format(IntEnum):
    """As in `native/ops/matrix.h`, but for the last, which only `LineConv` has."""

    F32 = 0
    INT8 = 1
    INT4 = 2
    INT7 = 3
    INT16 = 4

    @property
    def bytes(self) -> float:
        return (4, 1, 4.125 / 8, 1, 2)[self]


@dataclass(frozen=True)
class Techniques:
    layers: Format = Format.INT8
    # An NPU's format, to which both sides of an f32 matmul are rounded to show its accuracy.
    narrowing: str | None = None
    integer_attention: bool = True
    int8_cross_cache: bool = True
    int8_self_cache: bool = True
    vocabulary_screen: bool = True
    # For the graphs that take them. The name of a file of packed weights does not depend on it.
    int7_layers: bool = field(default=True, repr=False)

    @classmethod
    def of(cls, precision: str) -> "Techniques":
        """A precision's techniques, less those that WAKEFUL_DISABLE turns off for measuring."""
        switches = [each.name for each in fields(cls) if each.type is bool]
        if precision in ("f32", "bf16", "bfp16"):
            narrowing = None if precision == "f32" else precision
            return cls(Format.F32, narrowing, **dict.fromkeys(switches, False))
        disabled = os.environ.get("WAKEFUL_DISABLE", "").replace(",", " ").split()
        if unknown := set(disabled) - set(switches):
            raise OptionError(
                f"WAKEFUL_DISABLE names {min(unknown)!r}; choose from: {', '.join(switches)}"
            )
        return cls(Format[precision.upper()], None, **dict.fromkeys(disabled, False))

    def entry_bytes(self, cache: ops.CacheSpec) -> int:
        quantized = self.int8_cross_cache if cache.name == "cross" else self.int8_self_cache
        return cache.least_bits // 8 if quantized else 4

    def format(self, op: ops.Op) -> Format:
        """The number format of the op's matmuls."""
        at_most_int8 = min(self.layers, Format.INT8)
        match op:
            case ops.Linear() | ops.GatedLinear():
                is_int7 = self.layers is Format.INT8 and self.int7_layers
                return Format.INT7 if is_int7 else self.layers
            case ops.TopTokens() | ops.Logits() | ops.Transducer() | ops.BiLstm():
                return at_most_int8
            case ops.LineConv() if self.layers is not Format.F32:
                return Format.INT16
            case ops.Attention() | ops.RelativeAttention() if self.integer_attention:
                return Format.INT8
            case ops.Conv1d() if not is_shallow(op):
                return at_most_int8
        return Format.F32

    def screened(self, op: ops.TopTokens) -> int:
        """How many tokens have a 4-bit screen: whole strips of 64."""
        return op.screenable // 64 * 64 if self.vocabulary_screen else 0

    def bytes_read(self, op: ops.Op) -> float:
        """The weights that a step of one row must read."""
        saved = 0.0
        if isinstance(op, ops.TopTokens):
            saved = self.screened(op) * op.table.shape[1] * (1 - Format.INT4.bytes)
        return weight_count(op) * self.format(op).bytes - saved


EXACT = Techniques.of("f32")
