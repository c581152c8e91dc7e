"""What each of our Triton kernels is worth, beside PyTorch's functions, plain and compiled.

Each case is a part of a real model's step. Its time is the device's, in a replayed CUDA graph.
"""

import argparse
import time
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from benchmarks import command_line
from wakeful.backends.torch.backend import TorchBackend
from wakeful.backends.torch.fused.kernels import FusedKernels
from wakeful.backends.torch.kernels import Kernels
from wakeful.backends.torch.run import Run
from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense
from wakeful.graph.selection import Query, query_inputs
from wakeful.graph.structure import Arrays, Floats, Graph
from wakeful.weights.checkpoint import ArrayWeights

_REPEATS, _SLOTS = 10, 128
_WINDOWS, _WINDOW_ROWS = 16, 375

Case = tuple[Graph, Arrays]
Work = Callable[[], object]


@cache
def _pool() -> Floats:
    return np.random.default_rng(0).standard_normal(1 << 20, np.float32)


def _random(*shape: int) -> Floats:
    return np.resize(_pool(), shape)


def feed_forward_of_a_token() -> Case:
    """Four of Qwen1.5-1.8B's blocks, so that their weights come from memory."""
    graph = Builder("case")
    x = graph.floats("x", "rows", 2048)
    for layer in range(4):
        gate, up = (dense(f"{layer}.{name}", 5504, 2048, bias=False) for name in ("gate", "up"))
        hidden = graph.gated_linear(graph.rms_norm(x, f"{layer}.norm", 1e-6), gate, up)
        x = graph.linear(hidden, dense(f"{layer}.down", 2048, 5504, bias=False), residual=x)
    graph.output("y", x)
    return graph.finish(), {"x": _random(1, 2048)}


def attention_of_a_token() -> Case:
    """Qwen's, with RoPE and the writing of its key, after 255 others."""
    spec, graph = ops.CacheSpec("self", 1, 16, 128, 512), Builder("case")
    q, k, v = (graph.floats(name, "rows", spec.width) for name in "qkv")
    table, slots = graph.floats("rope_table", "rows", 128), graph.ints("slots", "rows")
    graph.cache_write(spec, 0, graph.rope(k, table), v, slots, graph.ints("positions", "rows"))
    asked = graph.rope(q, table), slots, graph.ints("counts", "rows")
    graph.output("y", graph.cached_attention(spec, 0, *asked))
    step = {name: _random(1, spec.width) for name in "qkv"} | {"rope_table": _random(1, 128)}
    return graph.finish(), step | {"slots": [0], "positions": [255], "counts": [256]}


def cross_attention(rows: int = _SLOTS) -> Case:
    """Base's for 128 windows, with the peaks of two alignment heads."""
    spec, graph = ops.CacheSpec("cross", 1, 8, 64, 1500), Builder("case")
    asked = graph.floats("q", "rows", 512), graph.ints("slots", "rows"), graph.ints("n", "rows")
    graph.output("y", graph.cached_attention(spec, 0, *asked))
    graph.peaks("peaks", graph.attention_weights(spec, 0, (1, 5), *asked), 2)
    return graph.finish(), {"q": _random(rows, 512), "slots": range(rows), "n": [1400] * rows}


def encoder_attention() -> Case:
    """Turbo's, for one window whose padding is pooled."""
    graph = Builder("case")
    parts = (dense(name, 1280, 1280) for name in "qkv")
    q, k, v = graph.multi_linear(graph.floats("x", "rows", 1280), *parts)
    graph.output("y", graph.attention(q, k, v, 20, graph.floats("bias", "rows")))
    return graph.finish(), {"x": _random(1376, 1280), "bias": _random(1376, 1)}


def relative_attention() -> Case:
    """Parakeet's, for 16 windows."""
    graph, rows = Builder("case"), _WINDOWS * _WINDOW_ROWS
    parts = (dense(name, 1024, 1024) for name in "qkv")
    q, k, v = graph.multi_linear(graph.floats("x", "rows", 1024), *parts)
    op = ops.RelativeAttention(ops.Tensor("table", (767, 1024)), ops.Tensor("bias", (767, 8)))
    graph.output("y", graph.relative_attention(q, k, v, graph.ints("windows", "rows"), op))
    return graph.finish(), {"x": _random(rows, 1024), "windows": np.arange(rows) // _WINDOW_ROWS}


def convolution_block() -> Case:
    """Parakeet's, for 16 windows, with the norms before and after it."""
    graph, rows = Builder("case"), _WINDOWS * _WINDOW_ROWS
    x, gate, up = graph.floats("x", "rows", 1024), dense("g", 1024, 1024), dense("u", 1024, 1024)
    gated = graph.gated_linear(graph.layer_norm(x, "before"), gate, up, sigmoid=True)
    taps = graph.ints("near", "rows", 9), dense("taps", 1024, 1, 9)
    x = graph.linear(graph.depthwise_conv(gated, *taps, "silu"), dense("o", 1024, 1024), residual=x)
    graph.output("y", graph.layer_norm(x, "after"))
    near = np.clip(np.arange(rows)[:, None] + np.arange(-4, 5), -1, rows - 1)
    return graph.finish(), {"x": _random(rows, 1024), "near": near}


def best_tokens() -> Case:
    """Base's, for 128 windows, with its product."""
    graph = Builder("case")
    graph.top_tokens(graph.floats("x", "rows", 512), ops.Tensor("table", (51865, 512)), 17, 0)
    query = Query((0, 50258, 50364, 51865), banned=np.arange(0, 900, 10, dtype=np.int32))
    return graph.finish(), {"x": _random(_SLOTS, 512), **query_inputs([query] * _SLOTS)}


CASES: dict[str, Callable[[], Case]] = {
    make.__name__: make
    for make in (
        feed_forward_of_a_token,
        attention_of_a_token,
        cross_attention,
        encoder_attention,
        relative_attention,
        convolution_block,
        best_tokens,
    )
}


def work_of(case: Case, backend: TorchBackend) -> Work:
    """It has run once."""
    graph, step = case
    arrays = {t.name: _random(*t.shape) / np.float32(t.shape[-1] ** 0.5) for t in graph.tensors}
    program = backend.compile(graph, ArrayWeights("random", arrays))
    state = {spec.name: backend.allocate(spec, _SLOTS) for spec in graph.caches}
    for held in state.values():
        held.keys.normal_(), held.values.normal_()
    shape, inputs = program._shaper.fixed(program._given(step, state), pads=bool(state))
    tensors = {name: program.arrays.asarray(array) for name, array in inputs.items()}
    run = Run(program.arrays, shape, tensors, state)
    program._compute(run)
    return lambda: list(program._compute(run).values())


def microseconds(work: Work) -> float:
    graph, times = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for _ in range(_REPEATS):
            work()
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record(), graph.replay(), end.record(), end.synchronize()
        times.append(1e3 * start.elapsed_time(end) / _REPEATS)
    return float(np.median(times))


def ways(case: Case, device: str) -> dict[str, tuple[Work, float]]:
    """Each way's work, and the seconds that its first run took beyond the plain way's."""
    backend, plain = TorchBackend(device, None), TorchBackend(device, None)
    backend._kernels, plain._kernels = FusedKernels(backend.device), Kernels()
    traced = make_fx(work_of(case, plain))()
    traced.graph.eliminate_dead_code()
    traced.recompile()

    def first_run(start: Callable[[], Work]) -> tuple[Work, float]:
        began = time.perf_counter()
        (work := start())()
        return work, time.perf_counter() - began

    return {
        "PyTorch": first_run(lambda: traced),
        "torch.compile": first_run(lambda: torch.compile(traced, dynamic=False)),
        "Triton": first_run(lambda: work_of(case, backend)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu.kernels", description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--device", default="gpu")
    options = parser.parse_args()
    print(f"Measured on {torch.cuda.get_device_name()}, with PyTorch {torch.__version__}.")
    for name in options.cases:
        found = ways(CASES[name](), options.device).items()
        times = (
            f"{way} {microseconds(work):.1f} us (ready in {s:.1f} s)" for way, (work, s) in found
        )
        print(f"{name}: {', '.join(times)}", flush=True)


if __name__ == "__main__":
    command_line.run(main)
