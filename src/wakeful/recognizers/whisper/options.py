"""The options that only Whisper has."""

from dataclasses import dataclass
from typing import Self

from wakeful.declarations import option
from wakeful.defaults import MAX_SEQUENCES, TEMPERATURES
from wakeful.errors import OptionError
from wakeful.speech.languages import CLOSING_MARKS, OPENING_MARKS
from wakeful.speech.options import Options

RETRY_BEAMS = 5  # with which greedy decoding searches hard speech again


@dataclass(frozen=True)
class WhisperOptions(Options):
    task: str = option(
        "transcribe", "transcribe, or translate into English.", choices=("transcribe", "translate")
    )
    without_timestamps: bool = option(
        False, "One segment per window.", flags=["--without-timestamps"]
    )
    prepend_punctuations: str = option(
        OPENING_MARKS, "Marks that join the next word.", shown_default="opening quotes and brackets"
    )
    append_punctuations: str = option(
        CLOSING_MARKS,
        "Marks that join the word before.",
        shown_default="stops, closing quotes and brackets",
    )
    pooled_padding: bool | None = option(
        None, "Make a short window cost what its length costs. On for int8."
    )
    merged_rows: bool | None = option(
        None, "Merge the encoder's rows that are alike; on where it has been validated."
    )

    initial_prompt: str | None = option(None, "Text that every window follows.", is_live=True)
    carry_initial_prompt: bool = option(False, "Keep the prompt ahead of previous text.")
    condition_on_previous_text: bool = option(
        False, "Give each window the text before it. Slower: windows run in turn."
    )

    beam_size: int | None = option(
        None, "Search this many hypotheses. Greedy by default.", low=1, high=MAX_SEQUENCES
    )
    patience: float | None = option(
        None, "Finish this many times the beam's size.", low=0.1, high=10
    )
    length_penalty: float | None = option(
        None, "From 0 to 1; by default, hypotheses are ranked by their mean.", low=0, high=1
    )
    best_of: int = option(
        5, "Samples drawn at each temperature above 0.", low=1, high=MAX_SEQUENCES
    )
    seed: int = option(0, "Makes sampling repeatable.", low=0)
    temperature: tuple[float, ...] = option(
        TEMPERATURES, "One temperature, or several to try in turn.", low=0, high=100
    )
    compression_ratio_threshold: float | None = option(
        2.4, "Text that compresses more than this is too repetitive.", low=0
    )
    logprob_threshold: float | None = option(
        -1.0, "Text with a lower mean log-probability is too unsure."
    )
    no_speech_threshold: float | None = option(
        0.6, "Above this probability of no speech, unsure text is dropped.", low=0, high=1
    )
    hallucination_silence_threshold: float | None = option(
        None, "Drop implausible segments between silences this many seconds long.", low=0
    )
    suppress_tokens: tuple[int, ...] = option(
        (-1,), "Token ids to ban; -1 is the non-speech symbols.", low=-1
    )
    suppress_blank: bool = option(True, "Ban a blank first token.")
    no_repeat_ngram_size: int = option(0, "Ban repeats of this many tokens.", low=0, high=100)

    def __post_init__(self) -> None:
        super().__post_init__()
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

    @classmethod
    def single_pass(cls) -> Self:
        return cls(vad=False, temperature=(0.0,))

    @property
    def translates(self) -> bool:
        return self.task == "translate"

    @property
    def beams(self) -> int:
        return self.beam_size or 1

    @property
    def retries_hard_speech(self) -> bool:
        """A temperature of 0 alone asks for plain greedy decoding."""
        return self.is_greedy and any(self.temperature)

    @property
    def sequences(self) -> int:
        beams = RETRY_BEAMS if self.retries_hard_speech else self.beams
        return max(beams, self.best_of if any(self.temperature) else 1)

    @property
    def is_greedy(self) -> bool:
        return self.beams == 1 and 0 in self.temperature
