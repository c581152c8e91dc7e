"""From samples to a FastConformer's encoded rows: the plans, and the compiled encoder."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, compress, pairwise

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats, Graph
from wakeful.models import conformer, mel
from wakeful.runtime.executable import Executable
from wakeful.runtime.timeline import Timeline, steps_timeline, timeline
from wakeful.speech import conformer_features as features
from wakeful.speech.recognizer import Planner
from wakeful.weights.folded import FoldedWeights

SAMPLES_PER_ROW = conformer.SUBSAMPLING * mel.HOP
ROW_SECONDS = SAMPLES_PER_ROW / SAMPLE_RATE
MAX_ROWS = 384  # of a window
# A device that takes turns with the CPU pays for a dispatch per product, however many rows it has.
ASSISTED_STEP_ROWS = 8 * MAX_ROWS


class ConformerPlans:
    def __init__(
        self,
        config: conformer.ConformerConfig,
        weights: FoldedWeights,
        prefix: str,
        encoder: Graph,
        planner: Planner,
    ) -> None:
        """`encoder` makes "encoded" from the subsampled rows of windows of up to `MAX_ROWS`."""
        self.config, self.weights = config, weights
        spectrogram, self.mel_weights = features.spectrogram(config.mel_bins)
        self.spectrogram = planner.for_encoding(spectrogram)
        self.subsampler = planner.for_small_steps(conformer.subsampler(config, weights, prefix))
        self.encoder = planner.for_encoding(encoder)
        if self.encoder.is_assisted:
            packed = replace(encoder, typical_rows={"rows": ASSISTED_STEP_ROWS})
            self.encoder = replace(self.encoder, graph=packed)
        self.in_order = [self.spectrogram, self.subsampler, self.encoder]

    def timeline(self, windows: int) -> Timeline:
        """For so many of the longest windows."""
        parts = MAX_ROWS / conformer.SUBSAMPLER_ROWS
        window = timeline(self.spectrogram) + timeline(self.subsampler) * parts
        steps = math.ceil(windows * MAX_ROWS / self.encoder.graph.typical_rows["rows"])
        return window * windows + steps_timeline(self.encoder, steps)


class ConformerEncoder:
    def __init__(self, plans: ConformerPlans, closing_frames: int = 0) -> None:
        """A model may have been trained with `closing_frames` of zeros after a window's own."""
        self._config, self._closing_frames = plans.config, closing_frames
        self.spectrogram = Executable(plans.spectrogram, plans.mel_weights)
        self.subsampler = Executable(plans.subsampler, plans.weights)
        self.encoder = Executable(plans.encoder, plans.weights)

    @property
    def stays_on_device(self) -> bool:
        """Whether one device takes many windows from their samples to their rows."""
        return all(p.takes_batches for p in (self.spectrogram, self.subsampler, self.encoder))

    def encode_all(self, windows: Sequence[Floats], scratch: Scratch) -> list[Floats]:
        """Each window's encoded rows, from one pass over the encoder's weights. More windows than a
        step holds on an assisted device make several steps, which overlap."""
        if self.stays_on_device:
            return list(map(self.encoder.arrays.to_numpy, self.encode_on_device(windows, scratch)))
        subsampled = [self._subsampled(samples, scratch) for samples in windows]
        if not any(map(len, subsampled)):
            return subsampled
        groups = _even_steps(subsampled) if self.encoder.overlaps_steps else [subsampled]
        steps = [
            conformer.encoder_input(self._config, np.concatenate(own), list(map(len, own)))
            for own in groups
        ]
        if self.encoder.overlaps_steps:
            outputs = self.encoder.run_chunks(steps, {}, scratch, {})
            encoded = np.concatenate([output["encoded"] for output in outputs])
        else:
            encoded = self.encoder.run(steps[0], {}, scratch)["encoded"]
        return _split(encoded, list(map(len, subsampled)))

    def encode_on_device(self, windows: Sequence[Floats], scratch: Scratch) -> list[Floats]:
        """The same, as the device's arrays, and without waiting for them."""
        xp = self.encoder.arrays
        lengths = [rows_of(own, self._closing_frames) for own in windows]
        if not any(lengths):
            return _split(xp.zeros((0, self._config.width), xp.float32), lengths)
        step = conformer.whole_subsampler_input(
            self._log_mels(compress(windows, lengths), scratch), xp
        )
        (subsampled,) = self.subsampler.run_batch([step], {}, scratch)
        step = conformer.encoder_input(self._config, subsampled["subsampled"], lengths)
        return _split(self.encoder.run_batch([step], {}, scratch)[0]["encoded"], lengths)

    def _log_mels(self, windows: Iterable[Floats], scratch: Scratch) -> list[Floats]:
        xp = self.spectrogram.arrays
        steps = [features.spectrogram_input(samples, xp) for samples in windows]
        outputs = self.spectrogram.run_batch(steps, {}, scratch)
        mels = [features.normalised_log(output["power"], xp) for output in outputs]
        if not self._closing_frames:
            return mels
        closing = xp.zeros((self._closing_frames, self._config.mel_bins), xp.float32)
        return [xp.concat([own, closing]) for own in mels]

    def _subsampled(self, samples: Floats, scratch: Scratch) -> Floats:
        parts = [np.zeros((0, self._config.width), np.float32)]
        if rows := rows_of(samples, self._closing_frames):
            (log_mel,) = self._log_mels([samples], scratch)
            for first in range(0, rows, conformer.SUBSAMPLER_ROWS):
                step = conformer.subsampler_input(
                    log_mel, first, min(rows, first + conformer.SUBSAMPLER_ROWS)
                )
                parts.append(self.subsampler.run(step, {}, scratch)["subsampled"])
        return np.concatenate(parts)


def _split(rows: Floats, lengths: list[int]) -> list[Floats]:
    return [rows[first:end] for first, end in pairwise(accumulate(lengths, initial=0))]


def _even_steps(windows: list[Floats]) -> list[list[Floats]]:
    """Windows in order, as few steps of about equal rows. Only equal steps overlap throughout."""
    total = sum(map(len, windows))
    share = total / -(-total // ASSISTED_STEP_ROWS)
    steps: list[list[Floats]] = [[]]
    for window in filter(len, windows):
        rows = sum(map(len, steps[-1]))
        if rows + len(window) > ASSISTED_STEP_ROWS or rows + len(window) / 2 > share:
            steps.append([])
        steps[-1].append(window)
    return steps


def rows_of(samples: Floats, closing_frames: int = 0) -> int:
    frames = len(samples) // mel.HOP
    return frames and -(-(frames + closing_frames) // conformer.SUBSAMPLING)
