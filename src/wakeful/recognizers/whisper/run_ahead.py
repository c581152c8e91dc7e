"""Greedy decoding on a device that runs many steps between copies to the host."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.structure import Arrays
from wakeful.recognizers.whisper.rules import TimestampState, best_of_rows, bounds_after
from wakeful.recognizers.whisper.tokens import WhisperTokens

STEPS = 16


def state_inputs(states: Sequence[TimestampState]) -> Arrays:
    last_timestamps, least_ends = np.array(states, np.int32).T[:, :, None]
    return {"last_timestamps": last_timestamps, "least_ends": least_ends}


@dataclass(frozen=True, eq=False)
class GreedyAdvance:
    """Feeds each row its best token. A row that has ended goes on, at little cost, unread."""

    tokens: WhisperTokens
    positions: int  # that the cache holds

    def __call__(
        self, xp: ArrayLibrary, step: Mapping[str, Any], outputs: Mapping[str, Any]
    ) -> dict[str, Any]:
        tokens = self.tokens
        token = best_of_rows(xp, outputs, tokens.end)[0][:, None]
        last_timestamps = xp.where(token >= tokens.first_timestamp, token, step["last_timestamps"])
        state = TimestampState(last_timestamps, step["least_ends"])
        bounds = bounds_after(xp.where, tokens, step["tokens"], token, state)
        positions = xp.clip(step["key_counts"], None, self.positions - 1)
        return {
            "tokens": token,
            "positions": positions,
            "key_counts": positions + 1,
            "window_rows": xp.where(token == tokens.end, 1, step["window_rows"]),
            "requests": xp.concat([*bounds, step["requests"][:, len(bounds) :]], axis=1),
            "last_timestamps": last_timestamps,
        }
