"""A window's samples as the encoder's inputs, whole or with its padding pooled.

Whisper needs its full window: given less, it misses the end and loops. But the padding is all
alike, so a few of its positions can stand for the rest, each with the logarithm of the number it
stands for added to its attention score. The cost then follows the length of the speech.
"""

from dataclasses import dataclass, replace

import numpy as np

from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.structure import Floats, Step
from wakeful.models import mel
from wakeful.models.whisper import WhisperConfig

SAMPLES_PER_POSITION = 2 * mel.HOP
# Positions after the sound that it still reaches, through the spectrum's frame and the stem.
_REACH_POSITIONS = 3
_MAX_WORD_POSITIONS = 40
_MAX_BRIEF_POSITIONS = 310  # about 6 s; on longer speech a coarser pooling costs accuracy


@dataclass(frozen=True)
class Pooling:
    margin: int  # padding positions that are kept as they are
    stride: int  # after those, one in this many is kept
    brief: "Pooling | None" = None  # takes its place for a short clip
    merges: bool = False  # whether the encoder also merges neighbouring rows that are alike
    retries_merged: bool = False  # whether the beam for hard speech does as well on merged rows


# By width, encoder layers and decoder layers. Other sizes have not been validated.
_POOLINGS: dict[tuple[int, ...], Pooling] = {
    (384, 4, 4): Pooling(64, 6, retries_merged=True),
    (512, 6, 6): Pooling(32, 13, brief=Pooling(24, 26)),
    (768, 12, 12): Pooling(32, 13),
    (1280, 32, 4): Pooling(32, 7),  # with a stride of 13 it takes Chinese clips for English
}
# The share of the rows that is merged away after so many layers, the last of them included.
_MERGES: dict[tuple[int, ...], dict[int, float]] = {
    (384, 4, 4): {0: 0.1, 2: 0.15, 4: 0.25},
    (512, 6, 6): {0: 0.1, 2: 0.12, 4: 0.12, 6: 0.2},
    (1280, 32, 4): {18: 0.12, 24: 0.15, 32: 0.0},  # it skips lines if earlier layers are merged
}
# Beyond this share of a whole window's rows, the saving is not worth a possible second run.
_MAX_POOLED_SHARE = 0.92


def _size(config: WhisperConfig) -> tuple[int, ...]:
    size = config.d_model, config.encoder_layers, config.decoder_layers
    return size if config.max_source_positions == 1500 else ()


def validated_pooling(config: WhisperConfig) -> Pooling | None:
    return _POOLINGS.get(_size(config))


def validated_merges(config: WhisperConfig) -> dict[int, float] | None:
    return _MERGES.get(_size(config))


@dataclass(frozen=True)
class RowLayout:
    """Which positions the encoder's rows are."""

    positions: int  # of a whole window
    sounding: int  # positions that the samples reach
    kept: int  # the first rows are the first positions; the rest are pooled
    stride: int = 1
    is_filled: bool = False  # whether the padding is faint noise, and not silence
    merges: bool = False
    lowering: float = 1  # divides the sound's frequencies

    def for_text(self) -> "RowLayout":
        """A clip of one word is transcribed better before faint noise than before dead silence."""
        return replace(self, is_filled=self.sounding <= _MAX_WORD_POSITIONS)

    @classmethod
    def of(cls, samples: int, positions: int, pooling: Pooling | None) -> "RowLayout":
        sounding = min(positions, -(-samples // SAMPLES_PER_POSITION) + _REACH_POSITIONS)
        if not pooling:
            return cls(positions, sounding, positions)
        own = pooling.brief if pooling.brief and sounding <= _MAX_BRIEF_POSITIONS else pooling
        pooled = cls(positions, sounding, sounding + own.margin, own.stride, merges=pooling.merges)
        if pooled.kept < positions and pooled.rows < _MAX_POOLED_SHARE * positions:
            return pooled
        return cls(positions, sounding, positions, merges=pooling.merges)

    @property
    def has_shortcut(self) -> bool:
        return self.pooled or self.merges

    @property
    def pooled(self) -> bool:
        return self.kept < self.positions

    @property
    def rows(self) -> int:
        return self.kept + -(-(self.positions - self.kept) // self.stride)

    @property
    def stem_rows(self) -> int:
        """The stem gives one row for all the padding, and another at the window's end."""
        return min(self.positions, self.sounding + 2)

    def encoder_rows(self) -> Step:
        starts = np.concatenate(
            [np.arange(self.kept), np.arange(self.kept, self.positions, self.stride)]
        )
        counts = np.diff(starts, append=self.positions)
        positions = starts + counts // 2
        sources = np.minimum(positions, self.sounding)
        sources[positions == self.positions - 1] = self.stem_rows - 1
        return {"positions": positions, "sources": sources, "key_bias": np.log(counts)}


def spectrogram_input(samples: Floats, layout: RowLayout) -> Step:
    """Silence fills the window out, and both ends are mirrored by half a frame."""
    edge = mel.FRAME // 2
    padded = np.zeros(layout.stem_rows * SAMPLES_PER_POSITION + 2 * edge, np.float32)
    padded[edge : edge + len(samples)] = samples
    for end in (padded, padded[::-1]):
        end[:edge] = end[2 * edge : edge : -1]
    return {"samples": padded[: -mel.HOP].reshape(-1, mel.CHUNK)}


def log_mel(power: Floats, xp: ArrayLibrary = np) -> Floats:
    """Decibels, within 80 of the loudest, on Whisper's scale. Overwrites `power`."""
    logs: Floats = xp.log10(xp.clip(power, 1e-10, None, out=power), out=power)
    xp.clip(logs, logs.max() - 8, None, out=logs)
    logs += 4
    logs /= 4
    return logs
