"""A Parakeet checkpoint's graphs: where they would run, and then compiled."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wakeful import defaults
from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Arrays, Floats
from wakeful.models import conformer, mel, parakeet
from wakeful.recognizers.parakeet import features
from wakeful.runtime.executable import Executable
from wakeful.runtime.timeline import steps_timeline, timeline
from wakeful.speech.recognizer import Forecast, Planner
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.folded import FoldedWeights

SAMPLES_PER_ROW = conformer.SUBSAMPLING * mel.HOP
ROW_SECONDS = SAMPLES_PER_ROW / SAMPLE_RATE
MAX_ROWS = 384  # of a window
# A device that takes turns with the CPU pays for a dispatch per product, however many rows it has.
ASSISTED_STEP_ROWS = 8 * MAX_ROWS


class Emission(NamedTuple):
    token: int
    row: int
    duration: int  # in rows
    logprob: float


class Guide(NamedTuple):
    """A token that gets a bonus between two rows, once the guides before it are taken or past."""

    first_row: int
    end_row: int
    token: int
    bonus: float


class ParakeetPlans:
    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        source = str(checkpoint.folder / "config.json")
        self.config = config = parakeet.ParakeetConfig.from_json(checkpoint.config, source)
        features.check_settings(checkpoint, config.encoder.mel_bins)
        self.weights = weights = FoldedWeights(checkpoint, parakeet.FOLDING_VERSION)
        spectrogram, self.mel_weights = features.spectrogram(config.encoder.mel_bins)
        decoder = parakeet.decoder(config, weights, MAX_ROWS)
        self.spectrogram = planner.for_encoding(spectrogram)
        self.subsampler = planner.for_small_steps(
            conformer.subsampler(config.encoder, weights, "encoder")
        )
        encoder = parakeet.encoder(config, weights, MAX_ROWS)
        self.encoder = planner.for_encoding(encoder)
        if self.encoder.is_assisted:
            packed = replace(encoder, typical_rows={"rows": ASSISTED_STEP_ROWS})
            self.encoder = replace(self.encoder, graph=packed)
        self.decoder = planner.with_decoder_for(decoder).for_decoding(decoder)

    def forecast(self) -> Forecast:
        """For a full batch of the longest windows."""
        windows, parts = defaults.BATCH_SIZE, MAX_ROWS / conformer.SUBSAMPLER_ROWS
        window = timeline(self.spectrogram) + timeline(self.subsampler) * parts
        steps = math.ceil(windows * MAX_ROWS / self.encoder.graph.typical_rows["rows"])
        batch = (window + timeline(self.decoder)) * windows + steps_timeline(self.encoder, steps)
        plans = [self.spectrogram, self.subsampler, self.encoder, self.decoder]
        return plans, batch.figures("times real time", windows * MAX_ROWS * ROW_SECONDS)


class ParakeetNetwork:
    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        plans = ParakeetPlans(checkpoint, planner)
        self.config = plans.config
        self.spectrogram = Executable(plans.spectrogram, plans.mel_weights)
        self.subsampler = Executable(plans.subsampler, plans.weights)
        self.encoder = Executable(plans.encoder, plans.weights)
        self.decoder = Executable(plans.decoder, plans.weights)

    def _subsampled(self, samples: Floats, scratch: Scratch) -> Floats:
        parts = [np.zeros((0, self.config.encoder.width), np.float32)]
        if rows := rows_of(samples):
            power = self.spectrogram.run(features.spectrogram_input(samples), {}, scratch)["power"]
            log_mel = features.normalised_log(power)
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
        config = self.config.encoder
        if self.encoder.overlaps_steps:
            steps = [conformer.encoder_input(config, own) for own in _even_steps(subsampled)]
            outputs = self.encoder.run_chunks(steps, {}, scratch, {})
            encoded = np.concatenate([output["encoded"] for output in outputs])
        else:
            step = conformer.encoder_input(config, subsampled)
            encoded = self.encoder.run(step, {}, scratch)["encoded"]
        return np.split(encoded, np.cumsum([len(rows) for rows in subsampled[:-1]], dtype=int))

    def decode_all(
        self,
        windows: Sequence[Floats],
        guides: Sequence[Sequence[Guide]],
        bias: Floats,
        scratch: Scratch,
    ) -> list[list[Emission]]:
        """Each window's tokens, from its encoded rows. `bias` is added to every token's score."""
        lengths = list(map(len, windows))
        firsts = np.cumsum([0, *lengths]).tolist()
        numbers = np.repeat(np.arange(len(windows)), lengths)
        found: list[list[Emission]] = [[] for _ in windows]
        if not len(numbers):
            return found
        spans = [
            (first + guide.first_row, first + min(guide.end_row, length), guide.token)
            for first, length, own in zip(firsts, lengths, guides, strict=False)
            for guide in own
        ]
        step: Arrays = {
            "encoded": np.concatenate(windows),
            "windows": numbers,
            "bias": bias[None],
            "guides": np.array(spans, np.int32).reshape(-1, 3),
            "bonuses": np.array([guide.bonus for own in guides for guide in own], np.float32),
        }
        outputs = self.decoder.run(step, {}, scratch)
        emitted = outputs["tokens"] >= 0
        rows = np.nonzero(emitted)[0]
        columns = (outputs[name][emitted].tolist() for name in ("tokens", "durations", "logprobs"))
        for number, row, token, duration, logprob in zip(
            numbers[rows].tolist(), rows.tolist(), *columns, strict=True
        ):
            found[number].append(Emission(token, row - firsts[number], duration, logprob))
        return found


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
