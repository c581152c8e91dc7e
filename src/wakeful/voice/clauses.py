"""Cuts text, as it is written, into clauses that can be spoken."""

import re
from collections.abc import Iterable, Iterator

_END = re.compile(r"(?<=[.,;:!?])\s+")


def clauses(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        *whole, held = _END.split(held + piece)
        yield from whole
    if held.strip():
        yield held.strip()
