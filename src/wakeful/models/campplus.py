"""3D-Speaker's CAM++ (Apache 2.0 licence): filter banks to an embedding of the voice.

`front` has the convolutions over time and frequency, for a piece of one sound. A row is a frame,
and holds the channels of each frequency in turn. `back` is the rest, for several whole sounds.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import Dense, Ending, LineConv, Rectify
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Floats, Graph, Step, Value
from wakeful.models import mel
from wakeful.weights.folded import FoldedWeights

MEL_BINS = 80
WIDTH = 192
MIN_SOUND = mel.FRAME + 2 * mel.HOP  # samples: the least that gives two rows, and so a deviation
FRONT_REACH = 10  # a frame of the front's result depends on so many on each side

_VERSION = 1  # of the folded weights
_PLANES, _FRONT_BINS = 32, MEL_BINS // 8
_BOTTLENECK, _GROWTH = 128, 32
_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, and their dilation
_FIRST_TAPS, _FIRST_STRIDE = 5, 2
_SEGMENT_ROWS = 100


class CamPlusPlus:
    def __init__(self, checkpoint: Weights) -> None:
        self.weights = FoldedWeights(checkpoint, _VERSION)

    def front(self) -> Graph:
        graph = Builder("campplus-front", frames=300)
        neighbours = graph.ints("neighbours", "frames", 3)

        def conv(
            x: Value, name: str, norm: str, stride: int, size: int = 3, other: Value | None = None
        ) -> Value:
            planes = 1 if x.width == MEL_BINS else _PLANES
            bins, run = x.width // planes, size * planes
            stored = dense(f"head.{name}", _PLANES, planes, size, size, bias=False)
            filters = self.weights.by_tap(self.weights.with_batch_norm(stored, f"head.{norm}"))
            ending: Ending = "relu" if size > 1 else "none"
            op = LineConv(filters, ending, bins // stride, stride * run, bins, size // 2 * run)
            return graph.line_conv(x, op, neighbours if size > 1 else None, other)

        x = conv(graph.floats("banks", "frames", MEL_BINS), "conv1", "bn1", 1)
        for layer in ("layer1", "layer2"):
            for name, stride in ((f"{layer}.0", 2), (f"{layer}.1", 1)):
                inner = conv(x, f"{name}.conv1", f"{name}.bn1", stride)
                if stride > 1:
                    x = conv(x, f"{name}.shortcut.0", f"{name}.shortcut.1", stride, size=1)
                x = conv(inner, f"{name}.conv2", f"{name}.bn2", 1, other=x)
        graph.output("features", conv(x, "conv2", "bn2", 2))
        return graph.finish()

    def back(self) -> Graph:
        graph = Builder("campplus-back", frames=1000, rows=500, segments=6, sounds=3)
        x = graph.floats("features", "frames", _FRONT_BINS * _PLANES)
        x = graph.line_conv(x, self._first(), graph.ints("sources", "rows", _FIRST_TAPS))
        for block, (layers, dilation) in enumerate(_BLOCKS, 1):
            parts = [x]
            for layer in range(1, layers + 1):
                name = f"xvector.block{block}.tdnnd{layer}"
                parts.append(self._layer(graph, parts, name, dilation))
            x = self._rectified(graph, parts, f"xvector.transit{block}.nonlinear")
            halving = self._matrix(f"xvector.transit{block}.linear", x.width // 2, x)
            x = graph.line_conv(x, LineConv(halving))
        x = self._rectified(graph, [x], "xvector.out_nonlinear")
        x = graph.moments(x, graph.ints("sounds", "sounds", 2), with_deviations=True)
        last = self.weights.with_batch_norm(
            self._matrix("xvector.dense.linear", WIDTH, x),
            "xvector.dense.nonlinear.batchnorm",
            is_affine=False,
        )
        graph.output("embeddings", graph.line_conv(x, LineConv(last)))
        return graph.finish()

    def _first(self) -> LineConv:
        stored = dense(
            "xvector.tdnn.linear", _BOTTLENECK, _PLANES * _FRONT_BINS, _FIRST_TAPS, bias=False
        )
        normed = self.weights.with_batch_norm(stored, "xvector.tdnn.nonlinear.batchnorm")
        # The checkpoint has the frequencies of each channel in turn, and a line has them outermost.
        split = self.weights.reshaped(normed, _PLANES, _FRONT_BINS, _FIRST_TAPS)
        return LineConv(self.weights.by_tap(split), "relu", runs=_FRONT_BINS)

    def _layer(self, graph: Builder, parts: list[Value], name: str, dilation: int) -> Value:
        x = self._rectified(graph, parts, f"{name}.nonlinear1")
        narrowing = self._matrix(f"{name}.linear1", _BOTTLENECK, x)
        narrowing = self.weights.with_batch_norm(narrowing, f"{name}.nonlinear2.batchnorm")
        x = graph.line_conv(x, LineConv(narrowing, "relu"))

        # The mask comes from the mean of the whole sound plus the mean of the row's segment.
        of_sounds = graph.moments(x, graph.ints("sounds", "sounds", 2))
        of_segments = graph.moments(x, graph.ints("segments", "segments", 2))
        mask = graph.add(graph.take_rows(of_sounds, graph.ints("sound", "segments")), of_segments)
        first = self._matrix(f"{name}.cam_layer.linear1", _BOTTLENECK // 2, mask, bias=True)
        mask = graph.line_conv(mask, LineConv(first, "relu"))
        second = self._matrix(f"{name}.cam_layer.linear2", _GROWTH, mask, bias=True)
        mask = graph.line_conv(mask, LineConv(second))
        mask = graph.take_rows(mask, graph.ints("segment", "rows"))

        local = dense(f"{name}.cam_layer.linear_local", _GROWTH, _BOTTLENECK, 3, bias=False)
        neighbours = graph.ints(f"neighbours{dilation}", "rows", 3)
        return graph.line_conv(x, LineConv(self.weights.by_tap(local), "gate"), neighbours, mask)

    def _rectified(self, graph: Builder, parts: list[Value], name: str) -> Value:
        terms = self.weights.batch_norm(f"{name}.batchnorm", sum(part.width for part in parts))
        return graph.rectify(parts, Rectify(*terms, slope=0))

    def _matrix(self, name: str, outputs: int, x: Value, bias: bool = False) -> Dense:
        return self.weights.reshaped(dense(name, outputs, x.width, 1, bias=bias), x.width)


def filter_banks(power: Floats) -> Floats:
    """From the mel power of one whole sound."""
    logarithms: Floats = np.log(np.maximum(power, np.finfo(np.float32).eps))
    logarithms -= logarithms.mean(axis=0)
    return logarithms


def _taps(
    lengths: Sequence[int], taps: int, dilation: int = 1, stride: int = 1
) -> NDArray[np.int32]:
    """The rows that a padded convolution reads, in sounds that lie one after another."""
    offsets, first, every = (np.arange(taps) - taps // 2) * dilation, 0, []
    for length in lengths:
        near = np.arange(0, length, stride)[:, None] + offsets
        every.append(np.where((near >= 0) & (near < length), first + near, -1))
        first += length
    return np.concatenate(every, dtype=np.int32)


def front_step(banks: Floats) -> Step:
    return {"banks": banks, "neighbours": _taps([len(banks)], 3)}


def back_step(features: Sequence[Floats]) -> Step:
    frames = [len(sound) for sound in features]
    rows = [-(-count // _FIRST_STRIDE) for count in frames]
    ends = np.cumsum(rows)
    sounds = np.column_stack([ends - rows, ends])
    segments = np.array(
        [
            (start, min(start + _SEGMENT_ROWS, end), sound)
            for sound, (first, end) in enumerate(sounds)
            for start in range(first, end, _SEGMENT_ROWS)
        ]
    )
    return {
        "features": np.concatenate(features),
        "sources": _taps(frames, _FIRST_TAPS, stride=_FIRST_STRIDE),
        "sounds": sounds,
        "segments": segments[:, :2],
        "sound": segments[:, 2],
        "segment": np.arange(len(segments)).repeat(segments[:, 1] - segments[:, 0]),
        **{f"neighbours{dilation}": _taps(rows, 3, dilation) for dilation in (1, 2)},
    }
