"""Ends a stream of text before a stop string, which may arrive in pieces."""

from collections.abc import Generator, Iterable, Sequence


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
