"""What every engine is asked to do, and how that is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

RECORDING, CLIP, DECODING = "whole file", "clip", "decoding"
PROMPT_TOKENS = 128
_CLIP_REPEATS = 10  # in a run, since one alone would mostly show how the GPU wakes
_FIRST_TOKENS = 900  # fewer than any shape's vocabulary

Transcribe = Callable[[str], int]  # a path -> how many tokens of text it has, once that is a string
Generate = Callable[[list[int], int], list[int]]  # (prompt, count) -> greedy tokens


@dataclass(frozen=True)
class Setup:
    """What a worker is told."""

    engine: str
    device: str
    recording: str
    clip: str
    tokens: int
    peer_batches: list[int]


class Outcome(NamedTuple):
    seconds: float
    tokens: int


class Job(NamedTuple):
    task: str
    variant: str
    run: Callable[[], Outcome]


def _timed(work: Callable[[], int], repeats: int = 1) -> Outcome:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        tokens = work()
        times.append(time.perf_counter() - start)
    return Outcome(statistics.median(times), tokens)


def recording_job(setup: Setup, transcribe: Transcribe, variant: str = "") -> Job:
    return Job(RECORDING, variant, lambda: _timed(lambda: transcribe(setup.recording)))


def clip_job(setup: Setup, transcribe: Transcribe) -> Job:
    return Job(CLIP, "", lambda: _timed(lambda: transcribe(setup.clip), _CLIP_REPEATS))


def decoding_job(setup: Setup, generate: Generate) -> Job:
    """The time of a reply of one token is taken off, which leaves out the prefill even for an
    engine that gives its tokens several at a time."""
    firsts = cycle(range(_FIRST_TOKENS))  # so that no prompt is found in a cache

    def reply(count: int) -> Outcome:
        return _timed(lambda: len(generate([next(firsts), *range(1, PROMPT_TOKENS)], count)))

    def run() -> Outcome:
        whole, prefill = reply(setup.tokens + 1), reply(1)
        return Outcome(whole.seconds - prefill.seconds, whole.tokens - prefill.tokens)

    return Job(DECODING, "", run)
