"""Word times and probabilities, from where the alignment heads look."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.selection import Query
from wakeful.graph.structure import Floats
from wakeful.recognizers.whisper.features import SAMPLES_PER_POSITION
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.session import DecoderInput, Lane, Steps
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.speech.languages import UNSPACED
from wakeful.speech.results import Word
from wakeful.speech.vad import runs
from wakeful.speech.windows import Window

_MEDIAN_REACH = 3
_MIN_PAUSE_FRAMES = 3
_TAIL_FRAMES = 8  # for which a word may still sound once attention has left it
# Attention turns to a word just before it starts: by this median, against a forced alignment.
_LEAD_SECONDS = 0.06


def split_words(
    tokens: WhisperTokens, text: Sequence[int], language: str, options: WhisperOptions
) -> list[range]:
    """The indices of each word's tokens. No character is split, and punctuation joins a word."""
    words: list[range] = []
    start, before = 0, ""
    for end in range(1, len(text) + 1):
        following = tokens.to_bytes(text[end : end + 1])
        if following and following[0] & 0xC0 == 0x80:  # the character goes on in the next token
            continue
        piece = tokens.decode(text[start:end])
        spaced = piece[:1].isspace()
        joins = (
            not piece.strip()
            or not before.strip(options.prepend_punctuations + " ")
            or (not spaced and _continues(before, piece, language, options))
        )
        if words and joins:
            words[-1], before = range(words[-1].start, end), before + piece
        else:
            words, before = [*words, range(start, end)], piece
        start = end
    return words


def _continues(before: str, piece: str, language: str, options: WhisperOptions) -> bool:
    if not any(map(str.isalnum, piece)):
        trails = not piece.strip(options.append_punctuations)
        return (
            trails
            or (
                language not in UNSPACED
                and piece not in options.prepend_punctuations
                and piece not in WhisperOptions.append_punctuations
            )
            or piece in "-'"
        )
    return language not in UNSPACED or (
        before[-1].isascii() and before[-1].isalnum() and piece[0].isascii()
    )


def _running_median(x: Floats) -> Floats:
    """A median filter on the last axis, by a sorting network: quicker than sorting each run."""
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(_MEDIAN_REACH, _MEDIAN_REACH)], mode="edge")
    taps = [padded[..., at : at + x.shape[-1]] for at in range(2 * _MEDIAN_REACH + 1)]
    for sweep in range(len(taps)):
        for at in range(sweep % 2, len(taps) - 1, 2):
            taps[at : at + 2] = (
                np.minimum(taps[at], taps[at + 1]),
                np.maximum(taps[at], taps[at + 1]),
            )
    return taps[_MEDIAN_REACH]


def warp(affinity: Floats) -> NDArray[np.intp]:
    """Dynamic time warping: the first column of each row, on the best monotonic path."""
    rows, columns = affinity.shape
    sums = affinity.cumsum(axis=1, dtype=np.float64)
    gains = affinity - sums  # of entering a row at each column, once the path so far is added
    totals = np.full((rows, 1 + columns), -np.inf)  # of the best path to a cell, after a margin
    arriving = np.where(np.arange(columns) == 0, 0.0, -np.inf)
    for gain, summed, total in zip(gains, sums, totals, strict=True):
        gain += arriving
        total[1:] = np.maximum.accumulate(gain) + summed
        arriving = np.maximum(total[1:], total[:-1])
    starts, column = np.zeros(rows, np.intp), columns - 1
    for row in reversed(range(rows)):
        starts[row] = column = column - int(gains[row, column::-1].argmax())
        column -= int(row > 0 and totals[row - 1, column] >= totals[row - 1, column + 1])
    return starts


def token_starts(attention: Floats, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """The index in `rows` at which each token starts, from attention `[tokens, heads, rows]`.

    A merged row is in `rows` once for each position that it stands for.
    """
    attention = attention[..., : rows[-1] + 1]
    is_used = np.bincount(rows).astype(bool).astype(np.float32)
    affinity = np.zeros(attention.shape[::2], np.float32)
    for head in attention.swapaxes(0, 1):
        head = head / (np.vecdot(head, is_used)[:, None] + 1e-20)
        head -= head.mean(axis=0)
        affinity += head / (np.sqrt(np.square(head).mean(axis=0)) + 1e-20)
    return warp(_running_median(affinity.take(rows, axis=1)))


def on_voice(window: Window, word: str, start: float, end: float) -> tuple[float, float]:
    """Draw a word's times in to its longest run of voice: the warp gives it the pauses too.

    A pause goes to the punctuation before it, or else to the word after it. So if a bare word's
    times hold a pause, the voice that they begin in is likely the tail of the word before.
    """
    first, last = window.frame_at(start), window.frame_at(end)
    voiced_runs = runs(window.voiced[first:last], _MIN_PAUSE_FRAMES - 1)
    if not voiced_runs:
        return start, end
    tail = _TAIL_FRAMES if word[-1:].isalnum() else 0
    begin, stop = max(voiced_runs, key=lambda run: run[1] - (run[0] or tail))
    return (
        window.time_of(first + begin) if begin else start,
        window.time_of(first + stop) if first + stop < last else end,
    )


def time_words(
    lane: Lane,
    window: Window,
    gaps: Sequence[Window],
    pieces: Sequence[Sequence[int]],
    logprobs: Sequence[float],
    language: str,
    options: WhisperOptions,
) -> Steps[list[tuple[Word, ...]]]:
    """Each piece's words. The pieces, in order, are all that the window says outside `gaps`.

    `logprobs` are their tokens', from decoding. Respelled text has none, and is scored here.
    """
    network = lane.session.network
    tokens = network.tokens
    opening = tokens.opening(language, options.task, timestamps=False)
    text = [token for piece in pieces for token in piece]
    first = len(opening) - 1
    asked = [
        (first + index, Query((0, tokens.end, tokens.size, tokens.size), probe=token))
        for index, token in enumerate(text[:1] if logprobs else text)  # a step needs one query
    ]
    aligned = range(first, first + len(text) + 1)
    (output,) = yield [DecoderInput(lane, 0, 0, [*opening, *text], asked, aligned, is_timed=True)]
    positions = -(-len(window.samples) // SAMPLES_PER_POSITION)
    clock = window.start + np.arange(positions) * SECONDS_PER_TIMESTAMP
    covered = np.ones(positions, bool)
    for gap in gaps:
        covered &= (clock < gap.start) | (clock >= gap.end)
    columns = np.flatnonzero(covered) if covered.any() else np.arange(positions)
    assert output.attention is not None
    turns = clock[columns[token_starts(output.attention, lane.rows_at(columns))]]
    # Each token has a position of its own before the end, so no word starts where the sound stops.
    latest = window.end - SECONDS_PER_TIMESTAMP * np.arange(len(text), -1, -1)
    times = np.minimum(turns + _LEAD_SECONDS, np.maximum(latest, window.start)).tolist()
    logprobs = logprobs or [answer.probed for answer in output.answers]
    probabilities = [math.exp(min(0.0, logprob)) for logprob in logprobs]

    written = "en" if options.task == "translate" else language
    found = []
    for begin, end in pairwise(np.cumsum([0, *map(len, pieces)]).tolist()):
        words = []
        for word in split_words(tokens, text[begin:end], written, options):
            at, stop = begin + word.start, begin + word.stop
            spelled = tokens.decode(text[at:stop])
            start, finish = on_voice(window, spelled, times[at], times[stop])
            probability = sum(probabilities[at:stop]) / len(word)
            words.append(Word(spelled, round(start, 3), round(finish, 3), probability))
        found.append(tuple(words))
    return found
