"""What a transcription can be asked to do. An option is honoured or refused, never ignored."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from wakeful.arguments import number
from wakeful.defaults import MAX_SEQUENCES
from wakeful.errors import OptionError

MAX_TERMS = 100_000
_MAX_TERM_CHARACTERS = 100


@dataclass(frozen=True)
class Options:
    """`docs/transcribing.md` describes each."""

    language: str | None = None
    languages: tuple[str, ...] = ()
    multilingual: bool = False
    task: str = "transcribe"
    word_timestamps: bool = False
    without_timestamps: bool = False
    prepend_punctuations: str = "\"'“‘¿¡([{-«「『（"
    append_punctuations: str = "\"'.。,，!！?？:：;；、”’)]}»」』）…"

    track: int | None = None
    split_channels: bool = False
    clip_timestamps: tuple[float, ...] = ()
    vad: bool = True
    vad_threshold: float = 0.5
    pooled_padding: bool | None = None

    initial_prompt: str | None = None
    carry_initial_prompt: bool = False
    condition_on_previous_text: bool = False
    vocabulary: tuple[str, ...] = ()

    beam_size: int | None = None
    patience: float | None = None
    length_penalty: float | None = None
    best_of: int = 5
    seed: int = 0
    temperature: tuple[float, ...] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    compression_ratio_threshold: float | None = 2.4
    logprob_threshold: float | None = -1.0
    no_speech_threshold: float | None = 0.6
    hallucination_silence_threshold: float | None = None
    suppress_tokens: tuple[int, ...] = (-1,)
    suppress_blank: bool = True
    no_repeat_ngram_size: int = 0

    @classmethod
    def parse(cls, given: dict[str, Any]) -> "Options":
        """Checks the types and ranges of keyword arguments. None means an option's default,
        except for the thresholds, which it turns off."""
        defaults = {field.name: field.default for field in fields(cls)}
        values = {}
        for name, value in given.items():
            if name not in defaults:
                hint = "".join(f"; did you mean {n}?" for n in get_close_matches(name, defaults, 1))
                raise OptionError(f"unknown option {name!r}{hint}")
            if value is not None:
                values[name] = _converted(name, value, defaults[name])
            elif name in _SWITCHABLE:
                values[name] = None
        options = cls(**values)
        options._check_combination()
        return options

    @property
    def beams(self) -> int:
        return self.beam_size or 1

    @property
    def sequences(self) -> int:
        """How many hypotheses of one window can be alive at once."""
        return max(self.beams, self.best_of if any(self.temperature) else 1)

    @property
    def detects_per_utterance(self) -> bool:
        return self.multilingual or len(self.languages) > 1

    @property
    def clips(self) -> list[tuple[float, float]]:
        bounds = [*(self.clip_timestamps or (0.0,)), math.inf]
        return list(zip(bounds[::2], bounds[1::2], strict=False))

    def _check_combination(self) -> None:
        conflicts = {
            "task must be 'transcribe' or 'translate'": self.task
            not in ("transcribe", "translate"),
            "language cannot be given together with languages or multilingual": self.language
            and (self.languages or self.multilingual),
            "patience needs a beam_size": self.patience is not None and self.beams == 1,
            "length_penalty ranks hypotheses, so it needs a beam_size or best_of sampling": (
                self.length_penalty is not None and self.sequences == 1
            ),
            "temperature needs at least one value": not self.temperature,
            "beam_size applies at temperature 0, which is not among the temperatures": (
                self.beams > 1 and 0 not in self.temperature
            ),
            "hallucination_silence_threshold needs word_timestamps": (
                self.hallucination_silence_threshold is not None and not self.word_timestamps
            ),
            "vad_threshold needs voice activity detection": not self.vad
            and self.vad_threshold != Options.vad_threshold,
            "clip_timestamps must be start, end, start, end, ... in rising order": (
                any(later < earlier for earlier, later in pairwise(self.clip_timestamps))
                or any(start == end for start, end in self.clips)
            ),
            f"the vocabulary may hold at most {MAX_TERMS} terms": len(self.vocabulary) > MAX_TERMS,
            f"a vocabulary term may be at most {_MAX_TERM_CHARACTERS} characters long": any(
                len(term) > _MAX_TERM_CHARACTERS for term in self.vocabulary
            ),
        }
        for message, violated in conflicts.items():
            if violated:
                raise OptionError(message)


_SWITCHABLE = ("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold")
_TEXTS = (
    "language",
    "languages",
    "task",
    "initial_prompt",
    "vocabulary",
    "prepend_punctuations",
    "append_punctuations",
)
_NUMBERS: dict[str, tuple[type[int] | type[float], float, float]] = {
    "track": (int, 0, math.inf),
    "clip_timestamps": (float, 0, 1e9),
    "vad_threshold": (float, 0.01, 0.99),
    "beam_size": (int, 1, MAX_SEQUENCES),
    "patience": (float, 0.1, 10),
    "length_penalty": (float, 0, 1),
    "best_of": (int, 1, MAX_SEQUENCES),
    "seed": (int, 0, math.inf),
    "temperature": (float, 0, 100),
    "compression_ratio_threshold": (float, 0, math.inf),
    "logprob_threshold": (float, -math.inf, math.inf),
    "no_speech_threshold": (float, 0, 1),
    "hallucination_silence_threshold": (float, 0, math.inf),
    "suppress_tokens": (int, -1, math.inf),
    "no_repeat_ngram_size": (int, 0, 100),
}


def _converted(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        return tuple(_converted(name, item, None) for item in _items(name, value))
    if name in _NUMBERS:
        return number(name, value, *_NUMBERS[name])
    if not isinstance(value, str if name in _TEXTS else bool):
        expected = "text" if name in _TEXTS else "True or False"
        raise OptionError(f"{name} must be {expected}, not {value!r}")
    return value


def _items(name: str, value: Any) -> Sequence[Any]:
    """A list, from one item, from any iterable, or from text with commas."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, Iterable) else [value]
    parts = [part.strip() for part in value.split(",") if part.strip()]
    try:
        return [_NUMBERS[name][0](part) for part in parts] if name in _NUMBERS else parts
    except ValueError:
        raise OptionError(f"{name} must be numbers with commas between, not {value!r}") from None
