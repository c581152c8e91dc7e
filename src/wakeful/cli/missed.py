"""The warning about sound that gave no text."""

from collections.abc import Iterable, Sequence

from wakeful.audio.clock import format_time

_MAX_NAMED_SPANS = 5
_REASONS = {"no_text": "a voice gave no text", "unclear": "sound that may be speech gave no text"}


def describe_missed(reason: str, spans: Sequence[Iterable[float]]) -> str:
    named = ", ".join("-".join(map(format_time, span)) for span in spans[:_MAX_NAMED_SPANS])
    more = len(spans) - _MAX_NAMED_SPANS
    return f"{_REASONS[reason]} at {named}" + (f" and {more} more places" if more > 0 else "")
