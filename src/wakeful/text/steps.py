"""Builds the input arrays of a step from runs of tokens, and splits its outputs among them."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.selection import Query, query_inputs
from wakeful.graph.structure import Arrays, Floats
from wakeful.models.language.decoder import LanguageModelSpec, rope_table
from wakeful.text.embedded import Embedded
from wakeful.text.prefix_cache import snapshot_lengths

HIDDEN = -1  # as a number of candidates: the hidden row is wanted, and no token


class TokenSpan(NamedTuple):
    slot: int
    start: int  # the first token's position
    tokens: Sequence[int]
    scored_rows: int  # how many of the last tokens need logits for the token after them
    candidates: int = 0  # how many of the best tokens are scored; 0 stands for all
    history: Floats | None = None  # the convolution state before the first token
    banned: Sequence[NDArray[np.int32]] = ()  # sorted ids per scored row; only with candidates


class Scores(NamedTuple):
    """Some tokens' logits, best first and up to a constant; or, with no ids, every token's.

    Where the hidden row was asked for, `logits` is that row.
    """

    ids: NDArray[np.int32] | None
    logits: Floats


def carried(model: LanguageModelSpec) -> dict[str, str]:
    """Each input of convolution state, and the previous chunk's output that feeds it."""
    return {f"history.{layer}": f"kept.{layer}" for layer in range(model.history[0])}


def inputs(model: LanguageModelSpec, spans: Sequence[TokenSpan]) -> Arrays:
    rows: list[tuple[int, int, int]] = []
    wanted: list[int] = []
    counts: list[int] = []  # of candidates, per wanted row
    queries, size = [], model.vocabulary
    for span in spans:
        rows += [
            (max(token, -1), at, span.slot) for at, token in enumerate(span.tokens, span.start)
        ]
        wanted += range(len(rows) - span.scored_rows, len(rows))
        counts += [span.candidates] * span.scored_rows
        if span.candidates > 0:
            queries += _queries(span, size)
    tokens, positions, slots = np.array(rows, np.int32).T
    return {
        "tokens": tokens,
        "positions": positions,
        "slots": slots,
        "key_counts": positions + 1,
        "rope_table": rope_table(positions, model.frequencies),
        "wanted": np.array(wanted, np.int32),
        "picked": np.array([at for at, n in enumerate(counts) if n > 0], np.int32),
        "scored": np.array([at for at, n in enumerate(counts) if not n], np.int32),
        **query_inputs(queries),
        **(_convolution_inputs(model, spans) if model.history[0] else {}),
        **(_embedding_inputs(model, spans, counts) if model.takes_embeddings else {}),
    }


def advance_greedily(
    xp: ArrayLibrary, step: Mapping[str, Any], outputs: Mapping[str, Any]
) -> dict[str, Any]:
    """Feeds each row its best token. The step also holds RoPE's "frequencies" for each row."""
    positions = step["positions"] + 1
    return {
        "tokens": xp.clip(outputs["ids"][:, :1], 0, None),
        "positions": positions,
        "key_counts": positions + 1,
        "rope_table": rope_table(positions[:, 0], step["frequencies"], xp),
    }


def _embedding_inputs(
    model: LanguageModelSpec, spans: Sequence[TokenSpan], counts: list[int]
) -> Arrays:
    tokens = [token for span in spans for token in span.tokens]
    embeddings = np.zeros((len(tokens), model.width), np.float32)
    for at, token in enumerate(tokens):
        if isinstance(token, Embedded):
            embeddings[at] = token.row
    shown = [at for at, count in enumerate(counts) if count == HIDDEN]
    return {"embeddings": embeddings, "shown": np.array(shown, np.int32)}


def _queries(span: TokenSpan, size: int) -> list[Query]:
    bounds = 0, size, size, size
    if not span.banned:
        return [Query(bounds, span.candidates)] * span.scored_rows
    # Cap top-k at the number of allowed tokens; otherwise the 4-bit screen can prune nothing.
    return [Query(bounds, min(span.candidates, size - len(own)), own) for own in span.banned]


def _convolution_inputs(model: LanguageModelSpec, spans: Sequence[TokenSpan]) -> Arrays:
    depth, earlier, kept = model.history[1], [], []
    firsts = accumulate((len(span.tokens) for span in spans), initial=depth * len(spans))
    for number, (span, first) in enumerate(zip(spans, firsts, strict=False)):
        count = len(span.tokens)
        sources = np.append(number * depth + np.arange(depth), first + np.arange(count))
        # Row n holds the sources that are the state after n of the tokens.
        states = sources[np.arange(count + 1)[:, None] + np.arange(depth)]
        earlier.append(states[:-1])
        kept.append(states[np.subtract(snapshot_lengths(span.start, count), span.start)].ravel())
    empty = np.zeros(model.history, np.float32)
    history = np.concatenate([empty if s.history is None else s.history for s in spans], axis=1)
    indices = {"earlier": np.concatenate(earlier), "kept": np.concatenate(kept)}
    return indices | dict(zip(carried(model), history, strict=True))


def scores(spans: Sequence[TokenSpan], outputs: Mapping[str, NDArray[Any]]) -> list[list[Scores]]:
    picked = zip(outputs["ids"], outputs["logprobs"], strict=True)
    scored, shown = iter(outputs["logits"]), iter(outputs.get("hidden", ()))

    def one(candidates: int) -> Scores:
        if candidates <= 0:
            return Scores(None, next(shown if candidates == HIDDEN else scored))
        ids, logprobs = next(picked)
        count = np.count_nonzero(ids[:candidates] >= 0) or 1  # none only if they overflowed
        return Scores(ids[:count], logprobs[:count])

    return [[one(span.candidates) for _ in range(span.scored_rows)] for span in spans]


def snapshots(
    model: LanguageModelSpec, spans: Sequence[TokenSpan], outputs: Mapping[str, NDArray[Any]]
) -> list[dict[int, Floats]]:
    """For each span, the convolution states to keep, by the number of tokens before each."""
    if not model.history[0]:
        return [{} for _ in spans]
    kept = [outputs[name].reshape(-1, *model.history[1:]) for name in carried(model).values()]
    states = iter(np.stack(kept, axis=1))
    lengths = (snapshot_lengths(span.start, len(span.tokens)) for span in spans)
    return [{length: next(states).copy() for length in own} for own in lengths]
