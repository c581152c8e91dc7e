"""A mel spectrogram, up to the logarithm, as two matmuls."""

import numpy as np
from numpy.typing import NDArray

from wakeful.formats import exact
from wakeful.graph.builder import Builder, dense
from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.structure import Floats, Graph
from wakeful.weights.checkpoint import ArrayWeights

FRAME = 400
HOP = 160
CHUNK = 80  # samples per input row: it divides both the frame and the hop
_NYQUIST_HZ = 8000
_KALDI_FFT_SIZE, _KALDI_EMPHASIS, _KALDI_LOWEST_HZ = 512, 0.97, 20


def _edges(count: int) -> NDArray[np.float64]:
    """In hertz, on Slaney's scale, which is linear to 1 kHz and then logarithmic."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_NYQUIST_HZ / 1000) / log_step, count + 2)
    hertz = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))
    return np.asarray(hertz, np.float64)


def lowered(power: Floats, factor: float, xp: ArrayLibrary = np) -> Floats:
    """Mel power `[frames, bins]` with every frequency divided by `factor`. Times are kept."""
    centres = _edges(power.shape[1])[1:-1]
    weights = [np.interp(centres * factor, centres, row, right=0) for row in np.eye(len(centres))]
    mixing: Floats = xp.asarray(np.array(weights, np.float32))
    return power @ mixing


def _filters(count: int, bins: int) -> NDArray[np.float64]:
    """Triangles of equal area."""
    edges = _edges(count)
    low, centre, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hertz = np.linspace(0, _NYQUIST_HZ, bins)
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low))


def _waves(fft_size: int) -> NDArray[np.complex128]:
    """The Fourier basis, as `[bins, FRAME]`."""
    turn = np.exp(2j * np.pi * np.arange(fft_size) / fft_size)
    return turn[np.arange(fft_size // 2 + 1)[:, None] * np.arange(FRAME) % fft_size]


def _network(
    identity: str, waves: NDArray[np.complex128], filters: NDArray[np.float64]
) -> tuple[Graph, ArrayWeights]:
    taps, (mel_bins, bins) = FRAME // CHUNK, filters.shape
    basis = np.concatenate([waves.real, waves.imag]).reshape(-1, taps, CHUNK).swapaxes(1, 2)
    arrays = {"fourier.weight": basis, "filters.weight": filters}
    arrays = {name: exact.constants(array) for name, array in arrays.items()}

    graph = Builder("mel", exact=True, chunks=6003, frames=3000)
    fourier = dense("fourier", 2 * bins, CHUNK, taps, bias=False)
    x = graph.conv1d(graph.floats("samples", "chunks", CHUNK), fourier, "frames", HOP // CHUNK)
    power = graph.magnitude(x, squared=True)
    graph.output("power", graph.linear(power, dense("filters", mel_bins, bins, bias=False)))
    return graph.finish(), ArrayWeights(identity, arrays)


def spectrogram(
    mel_bins: int, fft_size: int = FRAME, symmetric: bool = False
) -> tuple[Graph, ArrayWeights]:
    """Samples `[n, CHUNK]` to mel power `[frames, mel_bins]`. The caller pads the ends."""
    waves = _waves(fft_size)
    hann = np.hanning(FRAME) if symmetric else (1 - waves[1].real) / 2
    identity = f"mel {mel_bins}" + (f" of {fft_size}" if fft_size != FRAME else "")
    return _network(identity, waves * hann, _filters(mel_bins, len(waves)))


def kaldi_spectrogram(mel_bins: int) -> tuple[Graph, ArrayWeights]:
    """The same with Kaldi's defaults, and no dither. Kaldi takes each frame's mean away and
    emphasises it before the window. Both steps are linear, so they are part of the basis."""
    windowed = _waves(_KALDI_FFT_SIZE) * np.hanning(FRAME) ** 0.85  # which is 0 at each end
    waves = windowed - _KALDI_EMPHASIS * np.roll(windowed, -1, axis=1)
    mels = np.log1p(np.linspace(0, _NYQUIST_HZ, len(waves)) / 700)
    centres, width = np.linspace(
        np.log1p(_KALDI_LOWEST_HZ / 700), mels[-1], mel_bins + 2, retstep=True
    )
    filters = np.maximum(1 - np.abs(mels - centres[1:-1, None]) / width, 0)
    return _network(f"Kaldi's mel {mel_bins}", waves - waves.mean(axis=1, keepdims=True), filters)
