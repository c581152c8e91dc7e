"""What a transcription returns. Times are seconds on the recording's own clock.

The sequences are tuples. Jedi would not complete the items of a `tuple[Word, ...]`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from wakeful.speakers.turns import SpeakerTurn


@dataclass(frozen=True)
class Word:
    """One word with its punctuation. `word` keeps its leading space, where it has one."""

    word: str
    start: float
    end: float
    probability: float
    speaker: str | None = None


@dataclass(frozen=True)
class Segment:
    """About a sentence of speech. `text` keeps its leading space."""

    start: float
    end: float
    text: str
    words: Sequence[Word] = ()
    language: str = ""
    channel: int | None = None  # counted from 0; set only when channels are transcribed apart
    tokens: tuple[int, ...] = ()
    # The next five describe the window that the segment came from.
    window_start: float = 0.0
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0
    speaker: str | None = None  # "Speaker 1" or a known name; set only when speakers are asked for


@dataclass(frozen=True)
class Untranscribed:
    """Sound that gave no text. It can be used as the pair `(start, end)`."""

    start: float
    end: float
    reason: str  # `no_text` for a voice, or `unclear` for sound that may or may not be one

    def __iter__(self) -> Iterator[float]:
        return iter((self.start, self.end))

    def __getitem__(self, index: int) -> float:
        return (self.start, self.end)[index]


@dataclass(frozen=True)
class TranscriptData:
    """The fields of a `Transcript`, which are all that a writer needs of it."""

    segments: Sequence[Segment]
    language: str | None  # None when none was given and there was no speech to detect it from
    duration: float
    processing_time: float
    devices: list[str]
    language_probability: float | None = None  # None unless the language was detected
    untranscribed: Sequence[Untranscribed] = ()
    warnings: tuple[str, ...] = ()
    models: list[str] = field(default_factory=list)  # that wrote the text: hub ids, or folders
    speaker_turns: Sequence[SpeakerTurn] = ()  # in order of start

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    @property
    def realtime_factor(self) -> float:
        """Seconds of audio per second of processing: higher is faster."""
        return self.duration / self.processing_time if self.processing_time else 0.0
