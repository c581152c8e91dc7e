"""pyannote's segmentation-3.0 (MIT licence): which of three speakers talk in each frame of 10 s.

`front` is SincNet, for one window. `back` is the LSTMs and the classifier, for several.
"""

from functools import cache

import numpy as np

from wakeful.formats import exact
from wakeful.graph.builder import Builder, dense
from wakeful.graph.ops import Dense, LineConv, Rectify, Tensor
from wakeful.graph.protocols import Weights
from wakeful.graph.structure import Arrays, Floats, Graph, Step
from wakeful.weights.folded import FoldedWeights

WINDOW = 160_000
FRAMES, HOP, FIELD = 589, 270, 991  # frame i hears FIELD samples from i * HOP
CLASSES = ((), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2))  # the speakers of each

_VERSION = 1  # of the folded weights
_POOL, _TAPS = 3, 5
_BANDS, _SINC_TAPS, _SINC_STRIDE = 40, 251, 10
_LOWEST_HZ, _NARROWEST_HZ, _NYQUIST_HZ = 50, 50, 8000
_ROW = _POOL * _SINC_STRIDE  # samples in a row of the input
# For each of SincNet's layers, the rows that it makes, and its stride and reach in rows.
_LAYERS = ((5325, 1, 10), (1773, _POOL, _TAPS + _POOL - 1), (FRAMES, _POOL, _TAPS + _POOL - 1))
_CHANNELS, _HIDDEN, _LSTM_LAYERS = 60, 128, 4
_SLOPE, _EPSILON = 0.01, 1e-5


class Segmentation:
    def __init__(self, checkpoint: Weights) -> None:
        self.weights = FoldedWeights(checkpoint, _VERSION)
        self._gain, self._offset = (
            checkpoint.read(Tensor(f"sincnet.wav_norm1d.{part}", (1,))).item()
            for part in ("weight", "bias")
        )

    def front(self) -> Graph:
        rows = {f"layer{index}": count for index, (count, _, _) in enumerate(_LAYERS)}
        graph = Builder("segmentation-front", exact=False, samples=WINDOW // _ROW, **rows)
        x = graph.floats("samples", "samples", _ROW)
        for index, (_, _, reach) in enumerate(_LAYERS):
            if index == 0:
                sincs = self.weights.add("sincs", (2 * _BANDS, _SINC_TAPS), self._sincs)
                op = LineConv(Dense(sincs), "largest magnitude", _POOL, _SINC_STRIDE)
            else:
                taps = dense(f"sincnet.conv1d.{index}", _CHANNELS, x.width, _TAPS)
                op = LineConv(self.weights.by_tap(taps), "largest", _POOL, x.width)
            x = graph.line_conv(x, op, graph.ints(f"sources{index}", f"layer{index}", reach))
            x = graph.instance_norm(x, f"sincnet.norm1d.{index}", _SLOPE, _EPSILON)
        graph.output("features", x)
        return graph.finish()

    def back(self) -> Graph:
        graph = Builder("segmentation-back", frames=6 * FRAMES)
        x, windows = graph.floats("features", "frames", _CHANNELS), graph.ints("windows", "frames")
        for layer in range(_LSTM_LAYERS):
            names = f"{layer}", f"{layer}_reverse"
            both = (self.weights.lstm_gates("lstm", name, x.width, _HIDDEN) for name in names)
            x = graph.bi_lstm(x, windows, *both)
        ones = self.weights.add("ones", (_HIDDEN,), lambda: np.ones(_HIDDEN))
        zeros = self.weights.add("zeros", (_HIDDEN,), lambda: np.zeros(_HIDDEN))
        for layer in range(2):
            x = graph.line_conv(x, LineConv(dense(f"linear.{layer}", _HIDDEN, x.width)))
            x = graph.rectify([x], Rectify(ones, zeros, _SLOPE))
        classifier = LineConv(dense("classifier", len(CLASSES), _HIDDEN))
        graph.output("logits", graph.line_conv(x, classifier))
        return graph.finish()

    def front_step(self, window: Floats) -> Step:
        samples = np.zeros(-(-WINDOW // _ROW) * _ROW, np.float32)
        centred = np.subtract(window, window.mean(), out=samples[:WINDOW])
        centred *= self._gain / np.sqrt(np.square(centred).mean() + _EPSILON)
        centred += self._offset
        return {"samples": samples.reshape(-1, _ROW), **_sources()}

    @staticmethod
    def back_step(features: list[Floats]) -> Step:
        windows = np.arange(len(features), dtype=np.int32).repeat(FRAMES)
        return {"features": np.concatenate(features), "windows": windows}

    def _sincs(self) -> Floats:
        """Band-pass filters from the learned edges: an even one for each band, then an odd one."""

        def read(name: str, *shape: int) -> Floats:
            return self.weights.read(Tensor(f"sincnet.conv1d.0.filterbank.{name}", shape))

        half = _SINC_TAPS // 2
        low = _LOWEST_HZ + np.abs(read("low_hz_", _BANDS, 1))
        high = np.minimum(low + _NARROWEST_HZ + np.abs(read("band_hz_", _BANDS, 1)), _NYQUIST_HZ)
        radians = read("n_", 1, half)  # for each hertz, at the taps before the middle
        at_low, at_high = (np.exp(1j * (edge * radians).astype(float)) for edge in (low, high))
        gains = read("window_", half) / (radians * (high - low))
        even = exact.constants((at_high - at_low).imag) * gains
        odd = exact.constants((at_low - at_high).real) * gains
        middle = np.ones((_BANDS, 1))
        return np.block([[even, middle, even[:, ::-1]], [odd, 0 * middle, -odd[:, ::-1]]])


@cache
def _sources() -> Arrays:
    return {
        f"sources{index}": np.add.outer(np.arange(rows) * stride, np.arange(reach)).astype(np.int32)
        for index, (rows, stride, reach) in enumerate(_LAYERS)
    }
