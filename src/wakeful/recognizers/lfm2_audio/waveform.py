"""Turns frames into samples as they come. How the frames are grouped changes no sample."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch, Weights
from wakeful.graph.structure import Floats
from wakeful.models.language.decoder import rope_table
from wakeful.models.lfm2_audio.config import CODES
from wakeful.models.lfm2_audio.detokenizer import (
    CODEBOOKS,
    FFT_SIZE,
    HOP,
    ROWS_PER_FRAME,
    WINDOW,
    Detokenizer,
)
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import Plan

_OVERLAP = FFT_SIZE - HOP  # half of it is cut from each end of the audio
_MAX_LOG_MAGNITUDE = 20  # far beyond full scale; it keeps the samples finite


class WaveformNetwork:
    def __init__(self, plan: Plan, model: Detokenizer, weights: Weights) -> None:
        self.model, self.program = model, Executable(plan, weights)
        self.window = weights.read(WINDOW)


class InverseStft:
    def __init__(self, window: Floats) -> None:
        self._window = window
        self._overlap = np.zeros(
            (2, _OVERLAP)
        )  # unfinished sums: of samples, and of window squared
        self._to_cut = _OVERLAP // 2

    def add(self, spectra: Floats) -> Floats:
        """Overlap-add the spectra, and return the samples that no later spectrum can change."""
        logs, phases = np.hsplit(spectra.astype(np.float64), 2)
        pieces = np.fft.irfft(np.exp(np.minimum(logs, _MAX_LOG_MAGNITUDE) + 1j * phases))
        sums = np.pad(self._overlap, ((0, 0), (0, HOP * len(pieces))))
        for at, piece in enumerate(pieces):
            sums[:, HOP * at : HOP * at + FFT_SIZE] += piece * self._window, self._window**2
        whole, self._overlap = np.hsplit(sums, [HOP * len(pieces)])
        return self._samples(whole)

    def flush(self) -> Floats:
        return self._samples(self._overlap[:, : _OVERLAP // 2])

    def _samples(self, sums: NDArray[np.float64]) -> Floats:
        samples, squares = sums[:, self._to_cut :]
        self._to_cut = max(0, self._to_cut - sums.shape[1])
        return np.asarray(samples / squares, np.float32)


class WaveformStream:
    def __init__(self, network: WaveformNetwork, scratch: Scratch) -> None:
        self._model, self._program, self._scratch = network.model, network.program, scratch
        self._inverse, self._rows = InverseStft(network.window), 0
        self._depth = self._model.blocks.taps - 1
        lengths = {"history": self._depth, "past": 0}
        self._carried = {
            value.name: np.zeros((lengths[value.axis], value.width), np.float32)
            for value in self._program.graph.inputs
            if value.axis in lengths
        }

    def add(self, frames: Sequence[NDArray[np.int32]]) -> Floats:
        """A frame with the end-of-audio code in any codebook gives no samples."""
        codes = np.array([own for own in frames if CODES not in own], np.int32)
        if not len(codes):
            return np.zeros(0, np.float32)
        rows, taps = np.arange(ROWS_PER_FRAME * len(codes)), np.arange(self._depth)
        step = self._carried | {
            "codes": (codes + CODES * np.arange(CODEBOOKS)).ravel(),
            "sources": np.arange(codes.size).reshape(codes.shape).repeat(ROWS_PER_FRAME, axis=0),
            "rope_table": rope_table(self._rows + rows, self._model.frequencies),
            "earlier": rows[:, None] + taps,
            "kept": len(rows) + taps,
        }
        outputs = self._program.run(step, {}, self._scratch)
        self._rows += len(rows)
        for layer in range(self._model.blocks.convolutions):
            self._carried[f"history.{layer}"] = outputs[f"kept.{layer}"]
        for layer in range(self._model.blocks.attention_layers):
            entries = np.vstack([self._carried[f"past.{layer}"], outputs[f"entries.{layer}"]])
            self._carried[f"past.{layer}"] = entries[-self._model.window :]
        return self._inverse.add(outputs["spectra"])

    def flush(self) -> Floats:
        return self._inverse.flush()
