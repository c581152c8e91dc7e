"""Work over fixed buffers. On CUDA and ROCm it is captured once, and then replayed."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wakeful.backends.torch.arrays import DeviceArrays
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Arrays

_MAX_SHAPES = 128
_ALIGNMENT = 4  # words. Triton compiles a kernel again for an address that is not aligned
_capturing = threading.Lock()  # a process may capture only one graph at a time

Tensors = dict[str, Tensor]
Inputs = Mapping[str, Any]  # on the device, or arrays of int32 or float32 on the host
Compute = Callable[[Tensors], Tensors]  # it may overwrite its inputs, for its next launch


class Capturer:
    """Captures the graphs that run on one stream. They take turns, and so share working memory.

    A graph holds the address of cuBLAS's workspace, which PyTorch frees when it compiles a model or
    drops any graph. So our stream does no work outside a capture: its workspace then lies in our
    pool, which is never given back.
    """

    def __init__(self, device: torch.device) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # PyTorch hands out the same few streams to everyone, but seldom those of this priority.
        self._stream = torch.cuda.Stream(device, priority=-1)
        self._keeps_the_pool = self.captured(lambda: torch.zeros(1, device=device))

    def captured(self, work: Callable[[], object]) -> Callable[[], None]:
        """`work` must have run once on this thread, so that its libraries are set up."""
        graph = torch.cuda.CUDAGraph()
        capture = torch.cuda.graph(
            graph, self._pool, self._stream, capture_error_mode="thread_local"
        )
        with _capturing, capture:
            work()
        return graph.replay


_capturers: dict[torch.cuda.Stream, Capturer] = {}


class _Words:
    """Named arrays of 32 bits in one row of words, so that one copy moves them all."""

    def __init__(self, arrays: Mapping[str, Any], alignment: int = 1) -> None:
        self._places, self.words = {}, 0
        for name, array in arrays.items():
            count = int(np.prod(array.shape))
            kind = str(array.dtype).removeprefix("torch.")
            self._places[name] = slice(self.words, self.words + count), tuple(array.shape), kind
            self.words += count + -count % alignment

    def views(self, words: Any) -> dict[str, Any]:
        """Of a tensor or an array, whose last axis is the row."""
        library = torch if isinstance(words, Tensor) else np
        return {
            name: words.view(getattr(library, kind))[..., at].reshape(*words.shape[:-1], *shape)
            for name, (at, shape, kind) in self._places.items()
        }


class Replay:
    """Work of one shape. Its inputs from the host cross in one copy, and its outputs in another."""

    def __init__(
        self, arrays: DeviceArrays, example: Inputs, compute: Compute, capturer: Capturer | None
    ) -> None:
        self._arrays = arrays
        self._resident = {n: torch.empty_like(a) for n, a in example.items() if torch.is_tensor(a)}
        sent = _Words({n: a for n, a in example.items() if n not in self._resident}, _ALIGNMENT)
        self._host_words = np.zeros(sent.words, np.int32)
        self._words = arrays.zeros(sent.words, torch.int32)
        self._host_views = sent.views(self._host_words)
        self.inputs: Tensors = sent.views(self._words) | self._resident
        self.load(example)  # running a step twice only writes the same entries again
        self._returned = _Words(compute(self.inputs))
        self._results = results = arrays.zeros(self._returned.words, torch.int32)
        inputs = self.inputs

        def work() -> None:
            outputs = compute(inputs).values()
            torch.cat([tensor.reshape(-1).view(torch.int32) for tensor in outputs], out=results)

        self.launch = capturer.captured(work) if capturer else work

    def load(self, inputs: Inputs) -> None:
        for name, view in self._host_views.items():
            view[...] = inputs[name]
        self._words.copy_(self._arrays.staged(self._host_words), non_blocking=self._words.is_cuda)
        for name, tensor in self._resident.items():
            tensor.copy_(inputs[name])

    def outputs(self) -> Tensors:
        """Launch it. The outputs stay on the device."""
        self.launch()
        return self._returned.views(self._results.clone())

    def fetched(self, launches: int = 1) -> Arrays:
        """The outputs of so many launches in a row, stacked on the host."""
        words = self._results.new_empty((launches, len(self._results)))
        for row in words:
            self.launch()
            row.copy_(self._results)
        return self._returned.views(self._arrays.to_numpy(words))


def loaded_replay(
    scratch: Scratch, arrays: DeviceArrays, key: Hashable, inputs: Inputs, compute: Compute
) -> Replay:
    """A scratch keeps the `Replay` of each of its most recently used keys."""
    replays: OrderedDict[Hashable, Replay] = scratch.memory.setdefault("torch", OrderedDict())
    capturer = _capturer(arrays.device) if arrays.device.type == "cuda" else None
    if (key := (key, capturer)) not in replays:
        replays[key] = Replay(arrays, inputs, compute, capturer)
    replays.move_to_end(key)
    if len(replays) > _MAX_SHAPES:
        replays.popitem(last=False)
    replays[key].load(inputs)
    return replays[key]


def _capturer(device: torch.device) -> Capturer:
    if (stream := torch.cuda.current_stream(device)) not in _capturers:
        _capturers.setdefault(stream, Capturer(device))
    return _capturers[stream]
