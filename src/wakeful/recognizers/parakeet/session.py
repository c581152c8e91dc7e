"""One step for a batch of windows: a pass of the encoder, or the decoding of them all."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from wakeful.defaults import WINDOWS_ENCODED_TOGETHER
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet.network import Emission, Guide, ParakeetNetwork
from wakeful.runtime.executable import MAX_OVERLAPPED_STEPS
from wakeful.runtime.memory import BatchLimit
from wakeful.speech.conformer_encoder import ASSISTED_STEP_ROWS, MAX_ROWS, rows_of
from wakeful.speech.recognizer import T

# Short windows share a pass over the weights. Beyond this, sharing saves nothing and takes memory.
_MAX_PACKED_ROWS = MAX_ROWS
_ENCODING_SHARE = 0.95  # of a window's time
_MAX_OVERLAPPED_ROWS = MAX_OVERLAPPED_STEPS * ASSISTED_STEP_ROWS


@dataclass(frozen=True, eq=False)
class Encode:
    """Answered with the encoded rows, which only the session can read."""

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
        self._encoding = BatchLimit(lanes, "windows encoded together")
        self._decoding = BatchLimit(lanes, "windows decoded together")

    def share_done(self, lane: int, need: Encode | Decode) -> float:
        return _ENCODING_SHARE if isinstance(need, Decode) else 0.0

    def step(self, waiting: Mapping[int, Encode | Decode]) -> dict[int, Any]:
        """Encoding goes first, so that as many windows as possible are decoded together."""
        packed: dict[int, Floats] = {}
        rows, room = 0, self._rows_per_step
        for lane, need in waiting.items():
            if isinstance(need, Encode) and rows + rows_of(need.samples) <= room:
                packed[lane] = need.samples
                rows += rows_of(need.samples)
        if packed:
            encoded = self._encoding.run(partial(self._encode, list(packed.values())), len(packed))
            return dict(zip(packed, encoded, strict=False))
        needs = {lane: need for lane, need in waiting.items() if isinstance(need, Decode)}
        bias = next(iter(needs.values())).bias
        alike = {lane: need for lane, need in needs.items() if need.bias is bias}
        decoded = self._decoding.run(partial(self._decode, list(alike.values())), len(alike))
        return dict(zip(alike, decoded, strict=False))

    @property
    def _rows_per_step(self) -> int:
        if self._network.stays_on_device:
            return WINDOWS_ENCODED_TOGETHER * MAX_ROWS
        return _MAX_OVERLAPPED_ROWS if self._network.encoder.overlaps_steps else _MAX_PACKED_ROWS

    def _encode(self, windows: list[Floats], count: int) -> list[Floats]:
        network = self._network
        if network.stays_on_device and network.decoder.devices == network.encoder.devices:
            return network.encode_on_device(windows[:count], self.scratch)
        return network.encode_all(windows[:count], self.scratch)

    def _decode(self, needs: list[Decode], count: int) -> list[list[Emission]]:
        windows, guides = [n.encoded for n in needs[:count]], [n.guides for n in needs[:count]]
        return self._network.decode_all(windows, guides, needs[0].bias, self.scratch)
