"""Options that are declared once, as a dataclass's fields, with type, default, help and limits.

The command's flags, Python's keywords and the checks of every value are derived from them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cache
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_origin

from wakeful.arguments import number
from wakeful.errors import OptionError


@dataclass(frozen=True)
class Declaration:
    default: Any
    help: str
    low: float = -math.inf
    high: float = math.inf
    choices: Sequence[str] = ()
    is_live: bool = False  # whether live transcription takes it too

    # How the command line spells it.
    flags: Sequence[str] = ()  # by default the name with dashes, and for a boolean also --no-NAME
    metavar: str | None = None
    shown_default: str | None = None
    variable: str | None = None  # of the environment, which is read if the flag is absent
    is_argument: bool = False  # positional
    is_repeated: bool = False  # a tuple with a flag for each item, not with commas between them

    # From the dataclass's field.
    name: str = ""
    annotation: Any = None

    @property
    def is_optional(self) -> bool:
        return isinstance(self.annotation, UnionType) and NoneType in get_args(self.annotation)

    @property
    def is_tuple(self) -> bool:
        return get_origin(self.annotation) is tuple

    @property
    def kind(self) -> Any:
        """The type of the value if it is not None, or of each item of a tuple."""
        has_parts = self.is_optional or self.is_tuple
        return get_args(self.annotation)[0] if has_parts else self.annotation

    def checked(self, value: Any) -> Any:
        """The value in its declared type. None means the default, unless the type allows None."""
        if value is None:
            return None if self.is_optional else self.default
        if not self.is_tuple:
            return self._checked_item(value)
        if isinstance(value, str):
            value = [value] if self.is_repeated else self._split(value)
        return tuple(map(self._checked_item, value if isinstance(value, Iterable) else [value]))

    def _split(self, text: str) -> list[Any]:
        try:
            return [self.kind(part.strip()) for part in text.split(",") if part.strip()]
        except ValueError:
            message = f"{self.name} must be numbers with commas between, not {text!r}"
            raise OptionError(message) from None

    def _checked_item(self, value: Any) -> Any:
        kind = self.kind
        if kind in (int, float):
            return number(self.name, value, kind, self.low, self.high)
        if kind in (str, bool) and not isinstance(value, kind):
            expected = "text" if kind is str else "True or False"
            raise OptionError(f"{self.name} must be {expected}, not {value!r:.80}")
        if self.choices and value not in self.choices:
            raise OptionError(f"{self.name} must be {' or '.join(self.choices)}, not {value!r:.80}")
        return value


def option(*args: Any, is_private: bool = False, **details: Any) -> Any:
    """A field, from the arguments of `Declaration`. A private one is left out of `repr`."""
    declaration = Declaration(*args, **details)
    return field(
        default=declaration.default, repr=not is_private, metadata={Declaration: declaration}
    )


def same_as(options: "type[Declared]", name: str, **changes: Any) -> Any:
    """A field that is declared as another class's is."""
    return option(**vars(options.declarations()[name]) | changes)


def check_names(given: Iterable[str], known: Mapping[str, Declaration]) -> None:
    if unknown := [name for name in given if name not in known]:
        hint = "".join(f"; did you mean {n}?" for n in get_close_matches(unknown[0], known, 1))
        raise OptionError(f"unknown option {unknown[0]!r}{hint}")


class Declared:
    """The base of a frozen dataclass of options. Making one checks each of its values."""

    @classmethod
    @cache
    def declarations(cls) -> dict[str, Declaration]:
        """By name. A field that `option` did not make has none."""
        return {
            own.name: replace(own.metadata[Declaration], name=own.name, annotation=own.type)
            for own in fields(cls)  # type: ignore[arg-type]
            if Declaration in own.metadata
        }

    def __post_init__(self) -> None:
        for name, declaration in self.declarations().items():
            if (value := getattr(self, name)) is not declaration.default:
                object.__setattr__(self, name, declaration.checked(value))

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> Self:
        check_names(given, cls.declarations())
        return cls(**given)

    def to_json(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {
            name: value
            for name, declaration in self.declarations().items()
            if (value := getattr(self, name)) != declaration.default
        }
