"""What each technique gives: Wakeful on the start of the benchmark recording, with one off."""

import argparse
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from statistics import median
from typing import Any
from unittest import mock

import wakeful
from benchmarks import command_line, corpus, report
from benchmarks.audio import read_pcm16
from wakeful.recognizers.whisper.session import DecoderInput, DecoderOutput, Lane, WhisperSession

CACHED_STEP = WhisperSession.decode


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
    "everything on": {},
    "f32 throughout": {"arguments": {"precision": "f32"}},
    "no self-attention cache": {"patch": lambda _: without_self_cache()},
    "no cross-attention cache": {"patch": without_cross_cache},
    "f32 self-attention cache": {"disable": "int8_self_cache"},
    "f32 cross-attention cache": {"disable": "int8_cross_cache"},
    "f32 attention in the encoder": {"disable": "integer_attention"},
    "no vocabulary screen": {"disable": "vocabulary_screen"},
    "no batching": {"arguments": {"batch_size": 1}},
    "no merged rows": {"options": {"merged_rows": False}},
    "no merged rows or pooled padding": {"options": {"pooled_padding": False}},
    "tiny as a draft model": {"arguments": {"draft_model": "tiny"}},
}


def timer(model: str, threads: int, variant: dict[str, Any]) -> Callable[[Any], float]:
    with mock.patch.dict(os.environ, WAKEFUL_DISABLE=variant.get("disable", "")):
        transcriber = wakeful.Transcriber(model, threads=threads, **variant.get("arguments", {}))
    patch = variant["patch"](transcriber) if "patch" in variant else nullcontext()

    def seconds(audio: Any) -> float:
        with patch:
            start = time.perf_counter()
            transcriber.transcribe(audio, "en", **variant.get("options", {}))
            return time.perf_counter() - start

    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.techniques", description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--runs", type=command_line.at_least(1), default=3)
    parser.add_argument("--seconds", type=command_line.at_least(1), default=110)
    options = parser.parse_args()

    pcm = read_pcm16(corpus.benchmark_recording().path)[: options.seconds * 16_000]
    inputs = [pcm.astype("float32") / 32768, corpus.short_clips()[0].path]
    timers = {name: timer(options.model, options.threads, v) for name, v in VARIANTS.items()}
    baseline, rows = timers.pop("everything on"), []
    baseline(inputs[1])
    for name, seconds in timers.items():
        seconds(inputs[1])
        # Each run has its own baseline just before it, in case the machine's speed drifts.
        pairs = [[(baseline(x), seconds(x)) for _ in range(options.runs)] for x in inputs]
        rows.append([name, *(f"{median(off / on for on, off in runs):.2f}" for runs in pairs)])
    print(report.markdown_table(["Time, with everything on as 1", "Recording", "Short clip"], rows))


if __name__ == "__main__":
    command_line.run(main)
