"""What any transcription can be asked to do. An option is honoured or refused, never ignored."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from wakeful.declarations import Declared, option
from wakeful.errors import OptionError
from wakeful.speech.known_speakers import MAX_SPEAKERS, KnownSpeaker, check_known_speakers

MAX_TERMS = 100_000
MAX_TERM_CHARACTERS = 100


@dataclass(frozen=True)
class Options(Declared):
    """A recogniser declares its own in a subclass."""

    language: str | None = option(
        None, "A code or an English name. Detected by default.", is_live=True
    )
    languages: tuple[str, ...] = option(
        (), "Allow only these, such as en,de; detected per utterance.", is_live=True
    )
    multilingual: bool = option(
        False, "Detect any language per utterance.", flags=["--multilingual"]
    )
    word_timestamps: bool = option(False, "Time each word.")
    vocabulary: tuple[str, ...] = option(
        (),
        "Names and jargon: a file with one to a line, or in Python also a list.",
        metavar="FILE",
        is_live=True,
        is_private=True,
    )

    speakers: bool = option(False, "Label who says what, and time each word.", flags=["--speakers"])
    speaker_count: int | None = option(
        None, "How many people speak; by default it is found.", low=1, high=MAX_SPEAKERS
    )
    known_speakers: tuple[KnownSpeaker, ...] = option(
        (),
        "Name a person, from a recording of a few seconds of their voice.",
        flags=["--known-speaker"],
        metavar="NAME=FILE",
        is_repeated=True,
        is_private=True,
    )

    track: int | None = option(None, "Which audio track, counted from 0.", low=0)
    split_channels: bool = option(False, "One speaker per channel.", flags=["--split-channels"])
    clip_timestamps: tuple[float, ...] = option(
        (), "Only these seconds: start,end,start,...", low=0, high=1e9
    )
    vad: bool = option(True, "Find speech with voice activity detection (VAD).")
    vad_threshold: float = option(
        0.5,
        "The VAD probability above which audio counts as speech.",
        low=0.01,
        high=0.99,
        is_live=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.language and self.language.lower() == "auto":  # as whisper.cpp spells detection
            object.__setattr__(self, "language", None)
        if self.language and (self.languages or self.multilingual):
            raise OptionError("language cannot be given together with languages or multilingual")
        check_known_speakers(self.known_speakers)
        if self.speaker_count or self.known_speakers:
            object.__setattr__(self, "speakers", True)
        if self.speakers and self.split_channels:
            raise OptionError(
                "speakers cannot be labelled together with split_channels, "
                "which takes each channel for one speaker"
            )
        if not self.vad and self.vad_threshold != Options.vad_threshold:
            raise OptionError("vad_threshold needs voice activity detection")
        falls = any(later < earlier for earlier, later in pairwise(self.clip_timestamps))
        if falls or any(start == end for start, end in self.clips):
            raise OptionError("clip_timestamps must be start, end, start, end, ... in rising order")
        if len(self.vocabulary) > MAX_TERMS:
            raise OptionError(f"the vocabulary may hold at most {MAX_TERMS} terms")
        if any(len(term) > MAX_TERM_CHARACTERS for term in self.vocabulary):
            limit = MAX_TERM_CHARACTERS
            raise OptionError(f"a vocabulary term may be at most {limit} characters long")

    @classmethod
    def single_pass(cls) -> Self:
        """Options under which any audio is decoded exactly once, for warming a model up."""
        return cls(vad=False)

    @property
    def sequences(self) -> int:
        """How many hypotheses of one window can be alive at once."""
        return 1

    @property
    def is_greedy(self) -> bool:
        return True

    @property
    def translates(self) -> bool:
        return False

    @property
    def detects_per_utterance(self) -> bool:
        return self.multilingual or len(self.languages) > 1

    @property
    def clips(self) -> list[tuple[float, float]]:
        bounds = [*(self.clip_timestamps or (0.0,)), math.inf]
        return list(zip(bounds[::2], bounds[1::2], strict=False))
