"""A Parakeet checkpoint's graphs: where they would run, and then compiled."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wakeful import defaults
from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Arrays, Floats
from wakeful.models import mel, parakeet
from wakeful.models.config import ModelConfig
from wakeful.runtime.executable import Executable
from wakeful.runtime.timeline import timeline
from wakeful.speech.conformer_encoder import MAX_ROWS, ROW_SECONDS, ConformerEncoder, ConformerPlans
from wakeful.speech.conformer_features import FFT_SIZE, PRE_EMPHASIS
from wakeful.speech.recognizer import Forecast, Planner
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.folded import FoldedWeights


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


def _check_features(checkpoint: Checkpoint, mel_bins: int) -> None:
    """Refuse a checkpoint that was trained on other features."""
    name = "processor_config.json"
    settings = ModelConfig(checkpoint.optional_json(name), str(checkpoint.folder / name))
    extractor = settings.section("feature_extractor")
    extractor.allow("feature_size", mel_bins)
    extractor.allow("hop_length", mel.HOP)
    extractor.allow("n_fft", FFT_SIZE)
    extractor.allow("preemphasis", PRE_EMPHASIS)
    extractor.allow("sampling_rate", SAMPLE_RATE)
    extractor.allow("win_length", mel.FRAME)


class ParakeetPlans:
    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        source = str(checkpoint.folder / "config.json")
        self.config = config = parakeet.ParakeetConfig.from_json(checkpoint.config, source)
        _check_features(checkpoint, config.encoder.mel_bins)
        self.weights = weights = FoldedWeights(checkpoint, parakeet.FOLDING_VERSION)
        encoder = parakeet.encoder(config, weights, MAX_ROWS)
        self.conformer = ConformerPlans(config.encoder, weights, "encoder", encoder, planner)
        decoder = parakeet.decoder(config, weights, MAX_ROWS)
        self.decoder = planner.with_decoder_for(decoder).for_decoding(decoder)

    def forecast(self) -> Forecast:
        """For a full batch of the longest windows."""
        windows = defaults.BATCH_SIZE
        batch = self.conformer.timeline(windows) + timeline(self.decoder) * windows
        plans = [*self.conformer.in_order, self.decoder]
        return plans, batch.figures("times real time", windows * MAX_ROWS * ROW_SECONDS)


class ParakeetNetwork(ConformerEncoder):
    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        plans = ParakeetPlans(checkpoint, planner)
        super().__init__(plans.conformer)
        self.config, self.decoder = plans.config, Executable(plans.decoder, plans.weights)

    def decode_all(
        self,
        windows: Sequence[Floats],
        guides: Sequence[Sequence[Guide]],
        bias: Floats,
        scratch: Scratch,
    ) -> list[list[Emission]]:
        """Each window's tokens, from its encoded rows, which may be on the decoder's device. `bias`
        is added to every token's score."""
        lengths = list(map(len, windows))
        firsts = np.cumsum([0, *lengths])
        numbers = np.repeat(np.arange(len(windows)), lengths)
        if not len(numbers):
            return [[] for _ in windows]
        spans = [
            (first + guide.first_row, first + min(guide.end_row, length), guide.token)
            for first, length, own in zip(firsts, lengths, guides, strict=False)
            for guide in own
        ]
        xp = self.decoder.arrays
        step: Arrays = {
            "encoded": xp.concat([xp.asarray(rows) for rows in windows]),
            "windows": numbers,
            "bias": bias[None],
            "guides": np.array(spans, np.int32).reshape(-1, 3),
            "bonuses": np.array([guide.bonus for own in guides for guide in own], np.float32),
        }
        outputs = self.decoder.run(step, {}, scratch)
        emitted = outputs["tokens"] >= 0
        rows = np.nonzero(emitted)[0]
        tokens, *rest = (
            outputs[name][emitted].tolist() for name in ("tokens", "durations", "logprobs")
        )
        emissions = list(map(Emission, tokens, (rows - firsts[numbers[rows]]).tolist(), *rest))
        return [emissions[first:end] for first, end in pairwise(np.searchsorted(rows, firsts))]
