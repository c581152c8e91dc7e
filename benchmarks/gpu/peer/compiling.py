"""torch.compile, CUDA graphs, and the loop that replays a step."""

from collections.abc import Callable, Iterable

import torch
from torch._dynamo.utils import counters
from transformers.cache_utils import Cache, StaticLayer

Work = Callable[[], object]  # it reads and writes only tensors that stay where they are

_STEPS_PER_LOOK = 4
_MOST_SHAPES = 64

_failed_captures: set[str] = set()


def setbacks() -> list[str]:
    """What has kept the compiled form from its best."""
    breaks = [str(reason).splitlines()[0] for reason in counters["graph_break"]]
    return [
        *(f"compiled with a graph break: {reason}" for reason in breaks),
        *(f"ran WITHOUT a CUDA graph: {reason}" for reason in _failed_captures),
    ]


def compiled(function: Callable) -> Callable:
    torch._dynamo.config.recompile_limit = _MOST_SHAPES
    return torch.compile(function, dynamic=False)


def compile_each(modules: Iterable[torch.nn.Module]) -> None:
    """Layers that are alike share their code, so a deep encoder compiles as soon as one layer."""
    for module in modules:
        module.forward = compiled(module.forward)


def graphed(work: Work, device: torch.device) -> Work:
    """Runs the work, which compiles it, and gives its replay."""
    work()
    if device.type != "cuda":
        return work
    torch.cuda.synchronize()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    try:
        with torch.cuda.stream(stream):
            work()  # libraries make their workspaces on a stream's first use
            with torch.cuda.graph(graph, stream=stream):
                work()
    except RuntimeError as error:
        _failed_captures.add(str(error).splitlines()[0])
        return work
    finally:
        torch.cuda.synchronize()
    return graph.replay


def step_until(step: Work, is_done: torch.Tensor, most: int) -> int:
    """Returns the number of steps. It seldom looks, since that waits for the GPU."""
    for count in range(1, most + 1):
        step()
        if count % _STEPS_PER_LOOK == 0 and all(is_done.tolist()):
            break
    return count


def static_cache(layers: int, length: int) -> Cache:
    return Cache(layers=[StaticLayer(length) for _ in range(layers)])


def causal_mask(positions: torch.Tensor, length: int) -> torch.Tensor:
    """Over a static cache. transformers may read from the GPU to make its own."""
    return (torch.arange(length, device=positions.device) <= positions[:, None])[None, None]
