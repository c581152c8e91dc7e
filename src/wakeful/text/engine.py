"""A loaded language model, and one step of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch
from wakeful.graph.selection import Query, query_inputs
from wakeful.graph.structure import Floats
from wakeful.models.language.decoder import Description
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.text.sequences import PrefixCache, Slot


@dataclass(slots=True)
class Feed:
    """Tokens that go on from where a slot ends."""

    slot: Slot
    tokens: Sequence[int]
    answered: int  # how many of the last tokens are to have what follows them scored
    candidates: int  # how many of the best tokens are scored; 0 stands for all


class Scores(NamedTuple):
    """Of some tokens, best first and up to a constant; or, with no ids, every token's logit."""

    ids: NDArray[np.int32] | None
    logits: Floats


class Engine:
    """Owns its caches, so one thread at a time may step it."""

    def __init__(self, model: Description, program: Executable, slots: int) -> None:
        self.model, self.program, self.scratch = model, program, Scratch()
        self._state = {s.name: allocate_cache(s, slots, [program]) for s in model.graph.caches}
        self.prefixes = PrefixCache(slots, self._state, model.history)

    def step(self, feeds: Sequence[Feed]) -> list[list[Scores]]:
        """Run the feeds as the rows of one step, and extend their slots."""
        outputs = self.program.run(self._inputs(feeds), self._state, self.scratch)
        picked = zip(outputs["ids"], outputs["logprobs"], strict=True)
        scored, snapshots = iter(outputs["logits"]), iter(self._snapshots(outputs))

        def scores(candidates: int) -> Scores:
            if not candidates:
                return Scores(None, next(scored))
            ids, logprobs = next(picked)
            return Scores(ids[:candidates], logprobs[:candidates])

        for feed in feeds:
            lengths = feed.slot.wants_snapshots(len(feed.tokens)) if self.model.history[0] else []
            feed.slot.extend(feed.tokens, {length: next(snapshots).copy() for length in lengths})
        return [[scores(feed.candidates) for _ in range(feed.answered)] for feed in feeds]

    def _inputs(self, feeds: Sequence[Feed]) -> dict[str, NDArray[Any]]:
        rows: list[tuple[int, int, int]] = []
        wanted: list[int] = []
        counts: list[int] = []  # of candidates, per wanted row
        for feed in feeds:
            numbered = enumerate(feed.tokens, len(feed.slot.tokens))
            rows += [(token, position, feed.slot.index) for position, token in numbered]
            wanted += range(len(rows) - feed.answered, len(rows))
            counts += [feed.candidates] * feed.answered
        tokens, positions, slots = np.array(rows, np.int32).T
        angles = positions.astype(np.float32)[:, None] * self.model.frequencies
        size = self.model.vocabulary
        return {
            "tokens": tokens,
            "positions": positions,
            "slots": slots,
            "key_counts": positions + 1,
            "turns": np.concatenate([np.cos(angles), np.sin(angles)], axis=1),
            "wanted": np.array(wanted, np.int32),
            "picked": np.array([at for at, n in enumerate(counts) if n], np.int32),
            "scored": np.array([at for at, n in enumerate(counts) if not n], np.int32),
            **query_inputs([Query((0, size, size, size), n) for n in counts if n]),
            **self._convolution_inputs(feeds),
        }

    def _convolution_inputs(self, feeds: Sequence[Feed]) -> dict[str, NDArray[Any]]:
        layers, depth, _ = self.model.history
        if not layers:
            return {}
        histories, earlier, kept = [], [], []
        firsts = accumulate((len(feed.tokens) for feed in feeds), initial=depth * len(feeds))
        for number, (feed, first) in enumerate(zip(feeds, firsts, strict=False)):
            slot, count = feed.slot, len(feed.tokens)
            assert slot.snapshots is not None
            histories.append(slot.snapshots[len(slot.tokens)])
            sources = np.append(number * depth + np.arange(depth), first + np.arange(count))
            # Row n holds the sources that are the state after n of the tokens.
            states = sources[np.arange(count + 1)[:, None] + np.arange(depth)]
            earlier.append(states[:-1])
            kept.append(states[np.subtract(slot.wants_snapshots(count), len(slot.tokens))].ravel())
        history = np.concatenate(histories, axis=1)
        inputs = {"earlier": np.concatenate(earlier), "kept": np.concatenate(kept)}
        return inputs | {f"history.{layer}": history[layer] for layer in range(layers)}

    def _snapshots(self, outputs: dict[str, NDArray[Any]]) -> list[Floats]:
        layers, depth, width = self.model.history
        kept = [outputs[f"kept.{layer}"].reshape(-1, depth, width) for layer in range(layers)]
        return list(np.stack(kept, axis=1)) if layers else []
