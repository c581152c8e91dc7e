"""The options that only Whisper has."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from wakeful.defaults import MAX_SEQUENCES, TEMPERATURES
from wakeful.errors import OptionError
from wakeful.speech.languages import CLOSING_MARKS, OPENING_MARKS
from wakeful.speech.options import Options, ranged


@dataclass(frozen=True)
class WhisperOptions(Options):
    ONE_PASS: ClassVar[Mapping[str, Any]] = {"temperature": 0}

    task: str = "transcribe"
    without_timestamps: bool = False
    prepend_punctuations: str = OPENING_MARKS
    append_punctuations: str = CLOSING_MARKS
    pooled_padding: bool | None = None
    merged_rows: bool | None = None

    initial_prompt: str | None = None
    carry_initial_prompt: bool = False
    condition_on_previous_text: bool = False

    beam_size: int | None = ranged(None, 1, MAX_SEQUENCES)
    patience: float | None = ranged(None, 0.1, 10)
    length_penalty: float | None = ranged(None, 0, 1)
    best_of: int = ranged(5, 1, MAX_SEQUENCES)
    seed: int = ranged(0, 0)
    temperature: tuple[float, ...] = ranged(TEMPERATURES, 0, 100)
    compression_ratio_threshold: float | None = ranged(2.4, 0)
    logprob_threshold: float | None = ranged(-1.0, -math.inf)
    no_speech_threshold: float | None = ranged(0.6, 0, 1)
    hallucination_silence_threshold: float | None = ranged(None, 0)
    suppress_tokens: tuple[int, ...] = ranged((-1,), -1)
    suppress_blank: bool = True
    no_repeat_ngram_size: int = ranged(0, 0, 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task not in ("transcribe", "translate"):
            raise OptionError("task must be 'transcribe' or 'translate'")
        if self.patience is not None and self.beams == 1:
            raise OptionError("patience needs a beam_size")
        if self.length_penalty is not None and self.sequences == 1:
            raise OptionError(
                "length_penalty ranks hypotheses, so it needs a beam_size or best_of sampling"
            )
        if not self.temperature:
            raise OptionError("temperature needs at least one value")
        if self.beams > 1 and 0 not in self.temperature:
            raise OptionError(
                "beam_size applies at temperature 0, which is not among the temperatures"
            )
        if self.hallucination_silence_threshold is not None and not self.word_timestamps:
            raise OptionError("hallucination_silence_threshold needs word_timestamps")

    @property
    def beams(self) -> int:
        return self.beam_size or 1

    @property
    def sequences(self) -> int:
        return max(self.beams, self.best_of if any(self.temperature) else 1)

    @property
    def is_greedy(self) -> bool:
        return self.beams == 1 and 0 in self.temperature
