"""A GPU beside transformers on that GPU, and our CPU kernels on 1 to 16 threads.

Token counts are fixed, so the work does not depend on the weights. These are random unless the
model is already on this machine, and no network is needed.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import wakeful
from benchmarks import command_line
from benchmarks.shapes import random_checkpoint
from wakeful.api.loader import Loader
from wakeful.graph.selection import Query
from wakeful.loading import Placement
from wakeful.recognizers import registry
from wakeful.recognizers.whisper.session import DecoderInput
from wakeful.weights.hub import locate

_HUB_NAMES = registry.short_names() | {"qwen1.5-1.8b": "Qwen/Qwen1.5-1.8B"}
_WINDOWS, _PROMPT = 8, 128

Work = Callable[[], object]  # it ends with a result on the host, and so with the device idle


def checkpoint(name: str) -> tuple[Path, str]:
    try:
        return locate(name, _HUB_NAMES), "real weights"
    except wakeful.ModelError:
        return random_checkpoint(name), "random weights"


def sounds() -> list[np.ndarray]:
    return list(np.random.default_rng(0).normal(0, 0.1, (_WINDOWS, 480_000)).astype(np.float32))


def our_whisper(folder: Path, tokens: int, device: str, threads: int | None = None) -> Work:
    model = Loader().speech(folder, Placement(device, threads=threads), batch_size=_WINDOWS)
    session = model.new_session(1)
    lanes, windows = session.lanes, sounds()
    engine = session.network
    query = Query((0, engine.tokens.end, engine.tokens.size, engine.tokens.size))

    def work() -> None:
        for lane, samples in zip(lanes, windows, strict=True):
            lane.hold(samples.copy(), engine.layout(samples, None))
        last = [engine.tokens.start] * len(lanes)
        for at in range(tokens):
            feeds = [
                DecoderInput(lane, 0, at, [t], [(0, query)], [0])
                for lane, t in zip(lanes, last, strict=True)
            ]
            last = [reply.answers[0].best(0)[0].token for reply in session.decode(feeds)]

    return work


def our_decoding(folder: Path, tokens: int, device: str, threads: int | None = None) -> Work:
    language_model = wakeful.LanguageModel(folder, device, threads=threads, context_length=1024)
    starts = iter(range(900))  # a new first token each time, so that nothing is cached
    return lambda: list(
        language_model.generate([next(starts), *range(1, _PROMPT)], tokens, ignore_eos=True)
    )


def peer(folder: Path, tokens: int, device: str, is_speech: bool, **more: object) -> Work:
    import torch
    import transformers

    where = torch.accelerator.current_accelerator() if device == "gpu" else torch.device(device[6:])
    kind = (
        transformers.WhisperForConditionalGeneration
        if is_speech
        else transformers.AutoModelForCausalLM
    )
    model = kind.from_pretrained(
        folder, dtype=torch.float32 if where.type == "cpu" else torch.float16
    ).to(where)
    model.generation_config = transformers.GenerationConfig(
        max_new_tokens=tokens, decoder_start_token_id=50258, pad_token_id=0, **more
    )
    windows, prompt = sounds(), torch.arange(_PROMPT, device=where)[None]

    def work() -> None:
        given = prompt
        if is_speech:
            extract = transformers.WhisperFeatureExtractor(model.config.num_mel_bins)
            features = extract(
                windows, sampling_rate=16_000, return_tensors="pt", device=str(where)
            )
            given = features.input_features.to(where, model.dtype)
        made = transformers.GenerationMixin.generate(model, given).cpu()
        assert made.shape[1] == tokens + (1 if is_speech else _PROMPT)

    return work


def timed(works: dict[str, Work], runs: int) -> dict[str, float]:
    """Medians of runs in turn, after two to warm up."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(runs + 2):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[2:]) for name, seconds in times.items()}


def compare(name: str, options: argparse.Namespace) -> None:
    (folder, weights), is_speech = checkpoint(name), "qwen" not in name
    ours, tokens, device = (
        our_whisper if is_speech else our_decoding,
        options.tokens,
        options.device,
    )
    works = {f"Wakeful on {device}": ours(folder, tokens, device)}
    works["transformers"] = peer(folder, tokens, device, is_speech)
    if device != "torch:cpu":  # on a GPU, a static cache makes transformers compile its step
        try:
            (compiled := peer(folder, tokens, device, is_speech, cache_implementation="static"))()
            works["transformers, compiled"] = compiled
        except Exception as error:
            print(f"transformers could not compile {name}: {str(error)[:200]}")
    seconds = timed(works, options.runs)
    best_peer = min(taken for engine, taken in seconds.items() if "transformers" in engine)
    del works
    for threads in (n for n in options.threads if n <= os.cpu_count()):
        seconds |= timed(
            {f"Wakeful on the CPU, threads: {threads}": ours(folder, tokens, "cpu", threads)}, 1
        )
    job = f"{_WINDOWS} whole windows" if is_speech else f"a prompt of {_PROMPT}"
    amount, unit = (30 * _WINDOWS, "times real time") if is_speech else (tokens, "tokens a second")
    print(f"\n{name}, {weights}: {job}, then {tokens} tokens. Measured.")
    for engine, taken in seconds.items():
        print(
            f"  {engine:<34}{amount / taken:>9.1f} {unit}, {best_peer / taken:.2f}x the best peer"
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("models", nargs="*", default=["base", "large-v3-turbo", "qwen1.5-1.8b"])
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2, 4, 8, 16])
    parser.add_argument("--tokens", type=command_line.at_least(1), default=100)
    parser.add_argument("--runs", type=command_line.at_least(1), default=5)
    options = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    for name in options.models:
        compare(name, options)


if __name__ == "__main__":
    command_line.run(main)
