"""Checks of the numbers and booleans that callers pass."""

import math
from numbers import Integral, Real
from typing import Any

from wakeful.errors import OptionError


def number(name: str, value: Any, kind: type[int] | type[float], low: float, high: float) -> Any:
    fits = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not fits or not low <= value <= high:
        noun = "a whole number" if kind is int else "a number"
        span = f" from {low:g}" if low > -math.inf else ""
        span += f" to {high:g}" if high < math.inf else ""
        raise OptionError(f"{name} must be {noun}{span}, not {value!r}")
    return kind(value)


def boolean(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise OptionError(f"{name} must be True or False, not {value!r:.80}")
    return value
