"""One step for a batch of windows: a pass of the encoder, or the decoding of them all."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet.network import Guide, ParakeetNetwork
from wakeful.runtime.executable import MAX_OVERLAPPED_STEPS
from wakeful.speech.conformer_encoder import ASSISTED_STEP_ROWS, MAX_ROWS, rows_of
from wakeful.speech.recognizer import T

# Short windows share a pass over the weights. Beyond this, sharing saves nothing and takes memory.
_MAX_PACKED_ROWS = MAX_ROWS
_ENCODING_SHARE = 0.95  # of a window's time
_MAX_OVERLAPPED_ROWS = MAX_OVERLAPPED_STEPS * ASSISTED_STEP_ROWS


@dataclass(frozen=True, eq=False)
class Encode:
    """Answered with the encoded rows."""

    samples: Floats


@dataclass(frozen=True, eq=False)
class Decode:
    """Answered with the emissions."""

    encoded: Floats
    bias: Floats
    guides: Sequence[Guide] = ()


Passes: TypeAlias = Generator[Encode | Decode, Any, T]
"""A window's `Work`, as Parakeet's passes."""


class ParakeetSession:
    """A lane is only a number: a window's work holds its own rows."""

    def __init__(self, network: ParakeetNetwork, lanes: int) -> None:
        self._network, self.scratch = network, Scratch()
        self.lanes, self.width = range(lanes), 1

    def share_done(self, lane: int, need: Encode | Decode) -> float:
        return _ENCODING_SHARE if isinstance(need, Decode) else 0.0

    def step(self, waiting: Mapping[int, Encode | Decode]) -> dict[int, Any]:
        """Encoding goes first, so that as many windows as possible are decoded together."""
        packed: dict[int, Floats] = {}
        rows = 0
        room = _MAX_OVERLAPPED_ROWS if self._network.encoder.overlaps_steps else _MAX_PACKED_ROWS
        for lane, need in waiting.items():
            if isinstance(need, Encode) and rows + rows_of(need.samples) <= room:
                packed[lane] = need.samples
                rows += rows_of(need.samples)
        if packed:
            encoded = self._network.encode_all(list(packed.values()), self.scratch)
            return dict(zip(packed, encoded, strict=True))
        needs = {lane: need for lane, need in waiting.items() if isinstance(need, Decode)}
        bias = next(iter(needs.values())).bias
        alike = {lane: need for lane, need in needs.items() if need.bias is bias}
        windows = [need.encoded for need in alike.values()]
        guides = [need.guides for need in alike.values()]
        return dict(
            zip(alike, self._network.decode_all(windows, guides, bias, self.scratch), strict=True)
        )
