"""Ends a stream of text before a stop string, which may arrive in pieces."""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

from wakeful.errors import OptionError

_MAX_STOPS, _MAX_STOP_CHARACTERS = 64, 256


def checked_stops(stop: Any) -> Sequence[str]:
    stops = [] if stop is None else [stop] if isinstance(stop, str) else stop
    if not isinstance(stops, list | tuple) or not all(isinstance(s, str) and s for s in stops):
        raise OptionError(f"stop must be a text or a list of texts, none empty, not {stop!r}")
    if len(stops) > _MAX_STOPS or any(len(s) > _MAX_STOP_CHARACTERS for s in stops):
        raise OptionError(f"stop takes {_MAX_STOPS} texts of {_MAX_STOP_CHARACTERS} characters")
    return stops


def length_before_partial_marker(text: str, markers: Sequence[str]) -> int:
    """The length of the text without any ending that could be the start of a marker."""
    starts = (at for at in range(len(text)) if any(m.startswith(text[at:]) for m in markers))
    return next(starts, len(text))


def until_stop(pieces: Iterable[str], stops: Sequence[str]) -> Generator[str, None, bool]:
    """The text before the first stop string. Returns whether there was one."""
    held = ""
    for piece in pieces:
        held += piece
        # The stop string that ends first counts, and of those the longest.
        found = [(held.index(stop) + len(stop), held.index(stop)) for stop in stops if stop in held]
        safe = min(found)[1] if found else length_before_partial_marker(held, stops)
        if safe:
            yield held[:safe]
        if found:
            return True
        held = held[safe:]
    if held:
        yield held
    return False
