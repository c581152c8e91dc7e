"""Finds a model's static scales, and the matmuls that can do without a shadow."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Arrays, Floats, Graph
from wakeful.models.language.decoder import LanguageModelSpec
from wakeful.runtime import shadow
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.text import steps
from wakeful.weights.calibration import Scale

Compiler = Callable[[Graph], Executable]
Passages = NDArray[np.int64]  # [passages, tokens]

OUTLIER_SHARE = 0.002  # of a matmul's input values
# The frequent channels are the fewest that hold this share of the outliers, up to a limit.
_FREQUENT_OUTLIERS, _MAX_FREQUENT_SHARE = 0.8, 0.03


@dataclass(frozen=True)
class Calibration:
    scales: dict[str, Scale]
    # From the unrewritten graph, on passages that the scales were not taken from.
    full_divergence: float  # with every shadow
    divergence: float


def run_passage(program: Executable, model: LanguageModelSpec, tokens: NDArray[np.int64]) -> Arrays:
    state = {spec.name: allocate_cache(spec, 1, [program]) for spec in model.graph.caches}
    span = steps.TokenSpan(slot=0, start=0, tokens=tokens.tolist(), scored_rows=len(tokens))
    return program.run(steps.inputs(model, [span]), state, Scratch())


def product_inputs(
    model: LanguageModelSpec, compile: Compiler
) -> Callable[[NDArray[np.int64]], dict[str, Floats]]:
    """A function from a passage to what each matmul is given."""
    taps = {name: n.inputs[0] for name, n in shadow.products(model.graph).items() if n.inputs[0]}
    program = compile(replace(model.graph, outputs=(*model.graph.outputs, *taps.values())))

    def run(tokens: NDArray[np.int64]) -> dict[str, Floats]:
        outputs = run_passage(program, model, tokens)
        return {name: outputs[value.name] for name, value in taps.items()}

    return run


def profile(model: LanguageModelSpec, compile: Compiler, passages: Passages) -> dict[str, Scale]:
    clips: dict[str, list[float]] = {}
    peaks: dict[str, float] = {}
    counts: dict[str, NDArray[np.int64]] = {}
    for inputs in map(product_inputs(model, compile), passages):
        for name, x in inputs.items():
            sizes = np.abs(x)
            clip = max(float(np.quantile(sizes, 1 - OUTLIER_SHARE)), 1e-12)
            clips.setdefault(name, []).append(clip)
            peaks[name] = max(peaks.get(name, clip), clip, float(sizes.max()))
            counts[name] = counts.get(name, 0) + (sizes > clip).sum(axis=0)
    return {n: Scale(float(np.mean(clips[n])), peaks[n], _frequent(counts[n])) for n in clips}


def _frequent(counts: NDArray[np.int64]) -> tuple[int, ...]:
    order = np.argsort(-counts, kind="stable")
    needed = 1 + np.searchsorted(counts[order].cumsum(), _FREQUENT_OUTLIERS * counts.sum())
    return tuple(order[: min(int(needed), int(_MAX_FREQUENT_SHARE * len(counts)))].tolist())


def pruned(scales: Mapping[str, Scale], count: int) -> dict[str, Scale]:
    """The scales, with no shadow for the `count` matmuls whose outliers matter least."""
    dropped = sorted(scales, key=lambda name: scales[name].importance)[:count]
    return {name: replace(scale, shadowed=name not in dropped) for name, scale in scales.items()}


def log_probabilities(program: Executable, model: LanguageModelSpec, passages: Passages) -> Floats:
    logits = np.concatenate([run_passage(program, model, p)["logits"] for p in passages])
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def calibrate(
    model: LanguageModelSpec, compile: Compiler, passages: Passages, budget: float
) -> Calibration:
    """Find the scales, and drop shadows while that adds at most `budget` nats of KL divergence."""
    held_out = np.arange(len(passages)) % 3 == 1
    held_out[6:] = False
    scales = profile(model, compile, passages[~held_out])
    trials = passages[held_out]
    exact = log_probabilities(compile(model.graph), model, trials)
    probabilities = np.exp(exact)

    @cache
    def divergence(count: int) -> float:
        program = compile(shadow.rewrite(model.graph, pruned(scales, count)))
        found = log_probabilities(program, model, trials)
        return float(np.vecdot(probabilities, exact - found).mean())

    counts = range(1, len(scales) + 1)
    count = bisect_left(counts, True, key=lambda n: divergence(n) > divergence(0) + budget)
    return Calibration(pruned(scales, count), divergence(0), divergence(count))
