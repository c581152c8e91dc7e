"""JSON from clients. Its size is checked before it is parsed, since a parser holds the GIL.

The parser is the standard library's, since msgspec's refuses a text with a lone surrogate.
"""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from wakeful.server import limits
from wakeful.server.refusals import RefusalError, invalid

SLICE_CHARACTERS = 1 << 16  # other threads can run between slices
_MAX_DIGITS = 400  # a whole number's conversion is quadratic


def check_value_count(*texts: str) -> None:
    """Refuse JSON texts that have too many values between them."""
    if sum(map(len, texts)) <= limits.JSON_VALUES:
        return
    counts = accumulate(count for text in texts for count in _value_counts(text))
    if any(count > limits.JSON_VALUES for count in counts):
        raise RefusalError(413, "too_large", f"the JSON has over {limits.JSON_VALUES:,} values")


def _value_counts(text: str) -> Iterator[int]:
    """For each slice of the text, its commas and opening brackets that are outside strings."""
    quotes = 0
    escape = ""  # a backslash that ended the last slice
    for start in range(0, len(text), SLICE_CHARACTERS):
        part = (escape + text[start : start + SLICE_CHARACTERS]).replace("\\\\", "")
        escape = "\\" if part.endswith("\\") else ""
        pieces = part.replace('\\"', "").split('"')
        outside = "".join(pieces[quotes % 2 :: 2])
        quotes += len(pieces) - 1
        yield sum(map(outside.count, ",[{"))


def _whole_number(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise ValueError(f"a number has over {_MAX_DIGITS} digits")
    return int(digits)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def parse_json(text: str | bytes | bytearray) -> Any:
    too_deep = f"the JSON is nested more than {limits.JSON_DEPTH} deep"
    try:
        text = text if isinstance(text, str) else text.decode("utf-8-sig")
        check_value_count(text)
        parsed = json.loads(text, parse_int=_whole_number, parse_constant=_refuse_constant)
    except RecursionError:
        raise invalid(None, too_deep) from None
    except ValueError as error:
        raise invalid(None, f"the JSON is malformed: {error}") from None
    level: list[Any] = [[parsed]]
    for _ in range(limits.JSON_DEPTH + 1):
        values = (v for held in level for v in (held.values() if isinstance(held, dict) else held))
        level = [value for value in values if isinstance(value, dict | list)]
        if not level:
            return parsed
    raise invalid(None, too_deep)


def parse_object(text: str | bytes | bytearray) -> dict[str, Any]:
    if not isinstance(parsed := parse_json(text), dict):
        raise invalid(None, "the JSON must be an object")
    return parsed


def check_field_size(name: str, value: object) -> None:
    """Refuse a JSON value that would not fit in a field of a form."""
    if not isinstance(value, str):
        size = _size_of(value)
    elif (size := len(value)) <= limits.FIELD_BYTES:
        size = len(value.encode(errors="replace"))
    if size > limits.FIELD_BYTES:
        raise invalid(name[:100], f"{name[:100]} is over {limits.FIELD_BYTES >> 10} KiB")


def check_option_sizes(options: dict[str, Any]) -> None:
    """Hold a transcription's options to the limits of a form's fields."""
    if len(options) > limits.FORM_FIELDS:
        raise invalid("options", f"there are over {limits.FORM_FIELDS:,} options")
    for name, value in options.items():
        check_field_size("an option's name", name)
        if name != "vocabulary" or not isinstance(value, list):  # which has limits of its own
            check_field_size(name, value)


def _size_of(value: object) -> int:
    """The characters of its strings, plus one for each value."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return 1 + sum(map(_size_of, value))
    return 1 + (len(value) if isinstance(value, str) else 0)
