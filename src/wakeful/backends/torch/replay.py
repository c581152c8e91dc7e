"""A decode step over fixed buffers. On CUDA and ROCm it is captured once, and then replayed."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from math import prod

import numpy as np
import torch
from torch import Tensor

from wakeful.graph.structure import Arrays

_MAX_SHAPES = 128
_capturing = threading.Lock()  # a process may capture only one graph at a time

Compute = Callable[[dict[str, Tensor]], dict[str, Tensor]]


class Capturer:
    """Captures the graphs that run on one stream. They take turns, and so share working memory.

    A graph holds the address of cuBLAS's workspace, which PyTorch frees when it compiles a model or
    drops any graph. So our stream does no work outside a capture: its workspace then lies in our
    pool, which is never given back.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._pool = device, torch.cuda.graph_pool_handle()
        # PyTorch hands out the same few streams to everyone, but seldom those of this priority.
        self._stream = torch.cuda.Stream(device, priority=-1)
        self._keeps_the_pool = self.captured(lambda: torch.zeros(1, device=device))

    def captured(self, work: Callable[[], object]) -> Callable[[], None]:
        """`work` must have run once, so that its libraries are set up."""
        graph = torch.cuda.CUDAGraph()
        capture = torch.cuda.graph(
            graph, self._pool, self._stream, capture_error_mode="thread_local"
        )
        with _capturing, torch.cuda.device(self._device), capture:
            work()
        return graph.replay


_capturers: dict[torch.cuda.Stream, Capturer] = {}


class Replay:
    """A step of one shape. All its inputs cross in one copy, and all its outputs in another."""

    def __init__(
        self, device: torch.device, example: Arrays, compute: Compute, capturer: Capturer | None
    ) -> None:
        self._compute, self._device = compute, device
        self._layout = {name: (a.shape, a.dtype.kind == "f") for name, a in example.items()}
        count = sum(array.size for array in example.values())
        self._staged = torch.zeros(count, dtype=torch.int32, pin_memory=device.type == "cuda")
        self._words = torch.zeros_like(self._staged, device=device)
        self._send(example)  # running a step twice only writes the same entries again
        outputs = compute(self._inputs())
        self._like = {name: (t.shape, t.is_floating_point()) for name, t in outputs.items()}
        count = sum(shape.numel() for shape, _ in self._like.values())
        self._results = torch.zeros(count, dtype=torch.int32, device=device)
        self._launch = capturer.captured(self.work) if capturer else self.work

    def _inputs(self) -> dict[str, Tensor]:
        """Integers are widened together, or each use as an index would start a kernel for that."""
        floats, integers = self._words.view(torch.float32), self._words.long()
        found, start = {}, 0
        for name, (shape, is_float) in self._layout.items():
            found[name] = (floats if is_float else integers)[start:][: prod(shape)].view(shape)
            start += prod(shape)
        return found

    def work(self) -> None:
        outputs = self._compute(self._inputs()).values()
        torch.cat([tensor.reshape(-1).view(torch.int32) for tensor in outputs], out=self._results)

    def _send(self, arrays: Arrays) -> None:
        words = [array.reshape(-1).view(np.int32) for array in arrays.values()]
        np.concatenate(words, out=self._staged.numpy())
        self._words.copy_(self._staged, non_blocking=self._device.type == "cuda")

    def run(self, arrays: Arrays) -> Arrays:
        self._send(arrays)
        self._launch()
        rest, found = self._results.to("cpu", copy=True).numpy(), {}
        for name, (shape, is_float) in self._like.items():
            own, rest = rest[: shape.numel()], rest[shape.numel() :]
            found[name] = own.view(np.float32 if is_float else np.int32).reshape(shape)
        return found


class Replays:
    """The most recently used `Replay` of each shape, for one `Scratch`."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._by_shape = OrderedDict[Hashable, Replay]()

    def run(self, key: Hashable, arrays: Arrays, compute: Compute) -> Arrays:
        capturer = self._capturer() if self._device.type == "cuda" else None
        if (key := (key, capturer)) not in self._by_shape:
            self._by_shape[key] = Replay(self._device, arrays, compute, capturer)
        self._by_shape.move_to_end(key)
        if len(self._by_shape) > _MAX_SHAPES:
            self._by_shape.popitem(last=False)
        return self._by_shape[key].run(arrays)

    def _capturer(self) -> Capturer:
        if (stream := torch.cuda.current_stream(self._device)) not in _capturers:
            _capturers.setdefault(stream, Capturer(self._device))
        return _capturers[stream]
