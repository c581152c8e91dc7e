"""The prefix cache: slots of the KV cache, each with the tokens that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wakeful.graph.protocols import State
from wakeful.graph.structure import Floats

# A convolution's state cannot be rewound, so it is kept at every 32nd position for prompts that
# share a prefix, and at each of the latest positions for drafts.
SNAPSHOT_EVERY = 32
RECENT_SNAPSHOTS = 8


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    differing = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differing[0]) if len(differing) else length


@dataclass(eq=False)
class Slot:
    index: int
    # The convolution state `[layers, rows, channels]` after so many tokens. None if there is none.
    snapshots: dict[int, Floats] | None
    tokens: list[int] = field(default_factory=list)
    prompt_length: int = 0  # of the last request that it served

    def extend(self, tokens: Sequence[int], snapshots: dict[int, Floats]) -> None:
        if self.snapshots is not None:
            self.snapshots |= snapshots
        self.tokens += map(int, tokens)  # `int` drops the row that an `Embedded` carries
        self.rewind(len(self.tokens))

    def resumable(self, length: int) -> int:
        """The greatest length, up to this one, from which decoding can resume."""
        return length if self.snapshots is None else max(n for n in self.snapshots if n <= length)

    def rewind(self, length: int) -> None:
        length = self.resumable(length)
        del self.tokens[length:]
        if self.snapshots is not None:
            self.snapshots = {n: s for n, s in self.snapshots.items() if _is_kept(n, length)}


def snapshot_lengths(start: int, count: int) -> list[int]:
    """The lengths at which to keep the state, when `count` more tokens are fed."""
    return [n for n in range(start + 1, start + count + 1) if _is_kept(n, start + count)]


def _is_kept(position: int, length: int) -> bool:
    is_recent = position > length - RECENT_SNAPSHOTS
    return position <= length and (position % SNAPSHOT_EVERY == 0 or is_recent)


class PrefixCache:
    def __init__(self, count: int, state: State, history: tuple[int, int, int]) -> None:
        self._state = state
        start = {0: np.zeros(history, np.float32)}
        self._slots = [Slot(index, dict(start) if history[0] else None) for index in range(count)]
        self.idle = list(self._slots)  # the least recently used first

    def acquire(self, tokens: Sequence[int], reusable: int) -> Slot:
        """An idle slot that holds as many as it can of the first `reusable` tokens."""
        matches = {slot: min(reusable, shared_length(slot.tokens, tokens)) for slot in self._slots}
        lengths = {slot: slot.resumable(length) for slot, length in matches.items()}
        # A slot is overwritten only by a request that repeats or continues its own. Any other
        # takes a copy, so that conversations with one system prompt do not evict each other.
        continued = [s for s in self.idle if s.tokens and matches[s] >= s.prompt_length - 1 > 0]
        target = max(continued, key=lengths.__getitem__, default=self.idle[0])
        source = max([target, *self._slots], key=lengths.__getitem__)
        length = lengths[source]
        if source is not target:
            target.rewind(0)
            for buffer in self._state.values():
                buffer.copy_slot(source.index, target.index, length)
            if source.snapshots is not None:
                target.snapshots = dict(source.snapshots)
            target.tokens = source.tokens[:length]
        target.rewind(length)
        target.prompt_length = len(tokens)
        self.idle.remove(target)
        return target

    def release(self, slot: Slot) -> None:
        self.idle.append(slot)
