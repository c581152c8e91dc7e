"""From samples to a FastConformer's encoded rows: the plans, and the compiled encoder."""

import math
from collections.abc import Sequence
from dataclasses import replace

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

    def _subsampled(self, samples: Floats, scratch: Scratch) -> Floats:
        parts = [np.zeros((0, self._config.width), np.float32)]
        if len(samples) >= mel.HOP:
            power = self.spectrogram.run(features.spectrogram_input(samples), {}, scratch)["power"]
            log_mel = np.pad(features.normalised_log(power), ((0, self._closing_frames), (0, 0)))
            rows = -(-len(log_mel) // conformer.SUBSAMPLING)
            for first in range(0, rows, conformer.SUBSAMPLER_ROWS):
                step = conformer.subsampler_input(
                    log_mel, first, min(rows, first + conformer.SUBSAMPLER_ROWS)
                )
                parts.append(self.subsampler.run(step, {}, scratch)["subsampled"])
        return np.concatenate(parts)

    def encode_all(self, windows: Sequence[Floats], scratch: Scratch) -> list[Floats]:
        """Each window's encoded rows, from one pass over the encoder's weights. More windows than a
        step holds on an assisted device make several steps, which overlap."""
        subsampled = [self._subsampled(samples, scratch) for samples in windows]
        if not any(map(len, subsampled)):
            return subsampled
        config = self._config
        if self.encoder.overlaps_steps:
            steps = [conformer.encoder_input(config, own) for own in _even_steps(subsampled)]
            outputs = self.encoder.run_chunks(steps, {}, scratch, {})
            encoded = np.concatenate([output["encoded"] for output in outputs])
        else:
            step = conformer.encoder_input(config, subsampled)
            encoded = self.encoder.run(step, {}, scratch)["encoded"]
        return np.split(encoded, np.cumsum([len(rows) for rows in subsampled[:-1]], dtype=int))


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


def rows_of(samples: Floats) -> int:
    return -(-(len(samples) // mel.HOP) // conformer.SUBSAMPLING)
