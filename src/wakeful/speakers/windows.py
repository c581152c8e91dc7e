"""Runs both networks over a stream of samples, and keeps only what clustering and voting need."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models.campplus import WIDTH
from wakeful.models.segmentation import FIELD, FRAMES, HOP, WINDOW
from wakeful.speakers.networks import BATCH, SpeakerNetworks
from wakeful.speakers.pieces import Piece, cut_pieces, local_activity

STEP_FRAMES = FRAMES // 2  # so every frame is in two windows
FIRST_FRAME_SAMPLE = (FIELD - HOP) // 2  # a frame stands for the middle of the samples that it sees
CERTAIN = 255  # a probability of 1, as a byte
_STEP = STEP_FRAMES * HOP


@dataclass(frozen=True, slots=True)
class EmbeddedWindow:
    activity: NDArray[np.uint8]  # [frames, local speakers]
    pieces: tuple[Piece, ...]
    embeddings: Floats  # [pieces, WIDTH], each of length 1


class WindowEmbedder:
    """Windows and batches lie on a fixed grid, so the sizes of the blocks change no result."""

    def __init__(self, networks: SpeakerNetworks, scratch: Scratch) -> None:
        self._networks, self._scratch = networks, scratch
        self._buffer = np.empty(WINDOW + (BATCH - 1) * _STEP, np.float32)
        self._filled = 0
        self._windows: list[EmbeddedWindow] = []
        self.sample_count = 0

    def add(self, samples: Floats) -> None:
        self.sample_count += len(samples)
        while len(samples):
            taken, samples = np.split(samples, [len(self._buffer) - self._filled])
            self._buffer[self._filled :][: len(taken)] = taken
            self._filled += len(taken)
            if self._filled == len(self._buffer):
                self._embed(BATCH)
                self._filled = WINDOW - _STEP
                self._buffer[: self._filled] = self._buffer[-self._filled :]

    def finish(self) -> list[EmbeddedWindow]:
        """All the windows. The last is filled up with silence."""
        self._buffer[self._filled :] = 0
        self._embed(1 + max(0, -((WINDOW - self._filled) // _STEP)))
        return self._windows

    def _embed(self, count: int) -> None:
        windows = [self._buffer[index * _STEP :][:WINDOW] for index in range(count)]
        scores = self._networks.activity(windows, self._scratch)
        framed = (w[FIRST_FRAME_SAMPLE:][: FRAMES * HOP].reshape(FRAMES, HOP) for w in windows)
        cuts = [list(cut_pieces(*window)) for window in zip(scores, framed, strict=True)]
        sounds = [sound for cut in cuts for _, sound in cut]
        embeddings = np.empty((0, WIDTH), np.float32)
        if sounds:
            embeddings = unit_length(self._networks.embeddings(sounds, self._scratch))
        for own, cut in zip(scores, cuts, strict=True):
            activity = np.rint(local_activity(own).clip(0, 1) * CERTAIN).astype(np.uint8)
            pieces = tuple(piece for piece, _ in cut)
            self._windows.append(EmbeddedWindow(activity, pieces, embeddings[: len(cut)]))
            embeddings = embeddings[len(cut) :]


def unit_length(rows: Floats) -> Floats:
    lengths: Floats = np.linalg.norm(rows, axis=-1, keepdims=True)
    return np.asarray(rows / lengths.clip(min=np.finfo(np.float32).tiny))
