"""What any transcription can be asked to do. An option is honoured or refused, never ignored."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from difflib import get_close_matches
from itertools import pairwise
from types import NoneType
from typing import Any, ClassVar, get_args

from wakeful.arguments import number
from wakeful.errors import OptionError

MAX_TERMS = 100_000
MAX_TERM_CHARACTERS = 100


def ranged(default: Any, low: float, high: float = math.inf) -> Any:
    """The field of an option whose numbers have bounds."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Options:
    """A recogniser adds its own in a subclass. `docs/transcribing.md` describes each."""

    ONE_PASS: ClassVar[Mapping[str, Any]] = {}  # options under which no window is decoded twice

    language: str | None = None
    languages: tuple[str, ...] = ()
    multilingual: bool = False
    word_timestamps: bool = False
    vocabulary: tuple[str, ...] = ()

    track: int | None = ranged(None, 0)
    split_channels: bool = False
    clip_timestamps: tuple[float, ...] = ranged((), 0, 1e9)
    vad: bool = True
    vad_threshold: float = ranged(0.5, 0.01, 0.99)

    @classmethod
    def convert(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check each value's type and range, and keep those that differ from their defaults."""
        known = {option.name: option for option in fields(cls)}
        if unknown := [name for name in given if name not in known]:
            hint = "".join(f"; did you mean {n}?" for n in get_close_matches(unknown[0], known, 1))
            raise OptionError(f"unknown option {unknown[0]!r}{hint}")
        values = {name: _converted(known[name], value) for name, value in given.items()}
        if str(values.get("language")).lower() == "auto":  # as whisper.cpp spells detection
            values["language"] = None
        return {name: value for name, value in values.items() if value != known[name].default}

    def __post_init__(self) -> None:
        if self.language and (self.languages or self.multilingual):
            raise OptionError("language cannot be given together with languages or multilingual")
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

    @property
    def sequences(self) -> int:
        """How many hypotheses of one window can be alive at once."""
        return 1

    @property
    def is_greedy(self) -> bool:
        return True

    @property
    def detects_per_utterance(self) -> bool:
        return self.multilingual or len(self.languages) > 1

    @property
    def clips(self) -> list[tuple[float, float]]:
        bounds = [*(self.clip_timestamps or (0.0,)), math.inf]
        return list(zip(bounds[::2], bounds[1::2], strict=False))


def _converted(option: Field[Any], value: Any) -> Any:
    """None turns an option off if its type allows that, and otherwise means its default."""
    kind: Any
    kind, *others = get_args(option.type) or [option.type]
    if value is None:
        return None if NoneType in others else option.default
    if not isinstance(option.default, tuple):
        return _checked(option, kind, value)
    if isinstance(value, str):  # with commas between its items
        try:
            value = [kind(part.strip()) for part in value.split(",") if part.strip()]
        except ValueError:
            message = f"{option.name} must be numbers with commas between, not {value!r}"
            raise OptionError(message) from None
    items = value if isinstance(value, Iterable) else [value]
    return tuple(_checked(option, kind, item) for item in items)


def _checked(option: Field[Any], kind: Any, value: Any) -> Any:
    if kind in (int, float):
        return number(option.name, value, kind, *option.metadata["range"])
    if not isinstance(value, kind):
        expected = "text" if kind is str else "True or False"
        raise OptionError(f"{option.name} must be {expected}, not {value!r}")
    return value
