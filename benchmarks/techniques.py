"""What each speed technique gives: the time with it off, as a multiple of the time with it on.

Runs with and without a technique take turns, so that a drift in the machine's speed cancels out.
"""

import argparse
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from statistics import quantiles
from typing import Any
from unittest import mock

import wakeful
from benchmarks import command_line, corpus, report
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.workspace import progress
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.session import DecoderInput, DecoderOutput, Lane, WhisperSession

CACHED_STEP = WhisperSession.decode
_MIN_PAIRS = 3
_QUESTION = "Write a long story about a lighthouse keeper."
_REPLY_TOKENS = 96
_TWO_LANGUAGES: dict[str, Any] = {"language": None, "languages": ["en", "de"]}


def without_self_cache() -> Any:
    """Every step computes each sequence's keys and values again from its first token."""
    histories: dict[tuple[Lane, int], list[int]] = {}

    def whole(feed: DecoderInput) -> DecoderInput:
        key, start = (feed.lane, feed.sequence), feed.start
        histories[key] = [*histories.get(key, [])[:start], *feed.tokens]
        queries = [(start + index, query) for index, query in feed.queries]
        aligned = [start + index for index in feed.aligned]
        return replace(feed, start=0, tokens=histories[key], queries=queries, aligned=aligned)

    def step(session: WhisperSession, feeds: list[DecoderInput]) -> list[DecoderOutput]:
        return CACHED_STEP(session, [whole(feed) for feed in feeds])

    return mock.patch.object(WhisperSession, "decode", step)


def without_cross_cache(transcriber: wakeful.Transcriber) -> Any:
    """Every step projects each window's keys and values again from the encoder's output."""
    program, fills = transcriber._model.recognizer.cross_keys, {}
    fill = program.run

    def remember(*call: Any) -> Any:
        fills[int(call[0]["slots"][0])] = call
        return fill(*call)

    def step(session: WhisperSession, feeds: list[DecoderInput]) -> list[DecoderOutput]:
        for index in {feed.lane.index for feed in feeds}:
            fill(*fills[index])
        return CACHED_STEP(session, feeds)

    program.run = remember
    return mock.patch.object(WhisperSession, "decode", step)


# The techniques disabled, the constructor's arguments, the options, and a patch.
VARIANTS: dict[str, dict[str, Any]] = {
    "the same again, to show the noise": {},
    "f32 throughout": {"arguments": {"precision": "f32"}},
    "no self-attention cache": {"patch": lambda _: without_self_cache()},
    "no cross-attention cache": {"patch": without_cross_cache},
    "f32 self-attention cache": {"disable": "int8_self_cache"},
    "f32 cross-attention cache": {"disable": "int8_cross_cache"},
    "f32 attention in the encoder": {"disable": "integer_attention"},
    "no vocabulary screen": {"disable": "vocabulary_screen"},
    "no early stopping": {
        "patch": lambda _: mock.patch.object(Rules, "is_complete", lambda *_: False)
    },
    "no batching": {"arguments": {"batch_size": 1}},
    "no merged rows": {"options": {"merged_rows": False}},
    "no merged rows or pooled padding": {"options": {"pooled_padding": False}},
    "the language detected": {"options": {"language": None}},
    "the language detected, no merged rows": {"options": {"language": None, "merged_rows": False}},
    "two languages": {"options": _TWO_LANGUAGES},
    "two languages, no merged rows": {"options": _TWO_LANGUAGES | {"merged_rows": False}},
    "word times": {"options": {"word_timestamps": True}},
}
# Those that a language model uses too. Its quantised self-attention cache is int16.
CHAT_VARIANTS = (
    "the same again, to show the noise",
    "f32 self-attention cache",
    "no vocabulary screen",
)


def speech_timer(model: str, threads: int, variant: dict[str, Any]) -> Callable[[Any], float]:
    with mock.patch.dict(os.environ, WAKEFUL_DISABLE=variant.get("disable", "")):
        transcriber = wakeful.Transcriber(model, threads=threads, **variant.get("arguments", {}))
    patch = variant["patch"](transcriber) if "patch" in variant else nullcontext()

    def seconds(audio: Any) -> float:
        with patch:
            start = time.perf_counter()
            transcriber.transcribe(audio, **{"language": "en"} | variant.get("options", {}))
            return time.perf_counter() - start

    return seconds


def chat_timer(model: str, threads: int, variant: dict[str, Any]) -> Callable[[Any], float]:
    with mock.patch.dict(os.environ, WAKEFUL_DISABLE=variant.get("disable", "")):
        llm = wakeful.LanguageModel(model, threads=threads)

    def seconds_per_piece(question: str) -> float:
        times = [time.perf_counter() for _ in llm.chat(question, _REPLY_TOKENS, temperature=0)]
        return (times[-1] - times[0]) / (len(times) - 1)

    return seconds_per_piece


def compare(plain: Callable, changed: Callable, given: Any, budget_seconds: float) -> str:
    """The median of the pairs' ratios, with their quartiles and their number."""
    ratios, end = [], time.perf_counter() + budget_seconds
    while len(ratios) < _MIN_PAIRS or time.perf_counter() < end:
        order = (plain, changed) if len(ratios) % 2 else (changed, plain)
        seconds = {timer: timer(given) for timer in order}
        ratios.append(seconds[changed] / seconds[plain])
    low, middle, high = quantiles(ratios, method="inclusive")
    return f"{middle:.2f} ({low:.2f}-{high:.2f}, {len(ratios)})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.techniques", description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--drafted", nargs="*", default=["base", "small"], help="each by tiny")
    parser.add_argument("--only", default="", help="the techniques whose rows have this text")
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--seconds", type=command_line.at_least(1), default=80, help="of audio")
    parser.add_argument("--budget", type=float, default=6, help="seconds for each recording's cell")
    options = parser.parse_args()

    recording = read_samples(corpus.benchmark_recording().path)[: options.seconds * SAMPLE_RATE]
    clip, rows = read_samples(corpus.short_clips()[0].path), []
    cases = [(name, options.model, variant) for name, variant in VARIANTS.items()]
    drafted = {"arguments": {"draft_model": "tiny"}}
    cases += [(f"tiny as a draft model for {model}", model, drafted) for model in options.drafted]
    for name, model, variant in (case for case in cases if options.only in case[0]):
        timers = [speech_timer(model, options.threads, own) for own in ({}, variant)]
        for timer in timers:
            timer(clip)
        speech = partial(compare, *timers)
        rows.append([name, speech(recording, options.budget), speech(clip, options.budget / 4), ""])
        if name in CHAT_VARIANTS:
            timers = [chat_timer(options.llm, options.threads, own) for own in ({}, variant)]
            rows[-1][-1] = compare(*timers, _QUESTION, options.budget)
        progress("  ".join(rows[-1]))
    header = ["Time, with everything on as 1", "Recording", "Short clip", "A reply's token"]
    print(report.markdown_table(header, rows), end="\n\n")
    print("Each cell has the median of the pairs of runs, its quartiles and the number of pairs.")


if __name__ == "__main__":
    command_line.run(main)
