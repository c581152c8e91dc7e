"""Cuts text, as it is written, into clauses that can be spoken.

The first clause is short, so that the audio starts soon. Each later one has to be written and
synthesised while those before it play, so it may be only a few times as long as they are.
Lengths are in letters, of which some 15 are spoken in a second.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from wakeful.sentences import (
    CLAUSE_MARKS,
    CLOSERS,
    SENTENCE_MARKS,
    UNSPACED_MARKS,
    may_be_abbreviation,
)
from wakeful.voice.markup import MarkupFilter

_FIRST_LETTERS, _MAX_LETTERS = 40, 300
_GROWTH = 3  # it holds while text is written and synthesised at four times the pace of speech
_WIDE_LETTERS = 3  # that a Chinese, Japanese or Korean character takes as long to say as
# How long a writer must pause for the text so far to be spoken. After "3." or "Dr." the sentence
# may well go on, so it takes the longer pause.
_SENTENCE_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 0.5, 5.0


def _ending_in(marks: str) -> str:
    """A pattern for one of the marks, with the space after it that shows it to end a word."""
    unspaced = "".join(mark for mark in marks if mark in UNSPACED_MARKS)
    return f"(?:[{marks}][{re.escape(CLOSERS)}]* |[{unspaced}])"


_SENTENCE_END = re.compile(_ending_in(SENTENCE_MARKS) + r"\Z")
_PHRASE_END = re.compile(_ending_in(CLAUSE_MARKS))
_ITEM_NUMBER = re.compile(r"(?:\d{1,2}|I)\. ")
# English words that begin a phrase, so that a speaker might draw breath before them.
_OPENERS = (
    "and|but|or|because|so|that|which|who|where|when|while|if|although|unless|until|than|as"
    "|to|for|with|without|from|in|on|at|by|about|into|through|after|before|during|between"
)
_BEFORE_OPENER = re.compile(rf" (?=(?:{_OPENERS}) )")
_LEANING = re.compile(rf"(?:\b(?:{_OPENERS}|an?|the|of|my|your|its|our|their)|\.) \Z", re.I)
_MAX_LEANING_CHARACTERS = 2 + max(map(len, _OPENERS.split("|")))


def clauses(pieces: Iterable[str]) -> Iterator[str]:
    cutter = ClauseCutter()
    for piece in pieces:
        yield from cutter.add(piece)
    yield from cutter.finish()


def sentences(text: str) -> Iterator[str]:
    """For text that is already whole, and so is cut short only where a sentence is very long."""
    cutter = ClauseCutter(_MAX_LETTERS)
    for start in range(0, len(text), _MAX_LETTERS):
        yield from cutter.add(text[start : start + _MAX_LETTERS])
    yield from cutter.finish()


class ClauseCutter:
    """Its clauses are the same however the text is cut into pieces."""

    def __init__(self, first_letters: int = _FIRST_LETTERS) -> None:
        self._markup = MarkupFilter()
        self._first_letters = first_letters
        self._open = ""  # with single spaces, and none at its start
        self._open_letters = self._given_letters = self._line_breaks = 0

    def add(self, piece: str) -> list[str]:
        return self._cut(self._markup.add(piece))

    def finish(self) -> list[str]:
        return self._cut(self._markup.add("", is_last=True)) + self.flush()

    @property
    def flush_after_seconds(self) -> float | None:
        """The pause in the text after which to `flush`. None while a word may be half written."""
        if not self._open or self._open[-1].isalnum():
            return None
        is_finished = _surely_ends_sentence(self._open.rstrip() + " ")
        may_be_decimal = self._open[-2:-1].isdigit() and self._open.endswith(".")
        return (
            _SENTENCE_PAUSE_SECONDS if is_finished and not may_be_decimal else _LONG_PAUSE_SECONDS
        )

    def flush(self) -> list[str]:
        """End the open clause here. More text may follow."""
        return self._take(len(self._open))

    def _cut(self, text: str) -> list[str]:
        whole = []
        for character in text:
            if character.isspace():
                self._line_breaks += character == "\n"
                if not self._open or self._open.endswith(" "):
                    continue
                character = " "
            else:
                # A line that goes on in lower case has only been wrapped.
                if self._line_breaks > character.islower():
                    if self._open.rstrip()[-1:].isalnum():
                        self._open = self._open.rstrip() + ","  # for the pause
                    whole += self._take(len(self._open))
                self._line_breaks = 0
            self._open += character
            self._open_letters += _letters(character)
            if end := self._end():
                whole += self._take(end)
        return whole

    def _end(self) -> int:
        """Where the open clause ends, or 0 if that is not known yet."""
        text = self._open
        limit = min(_MAX_LETTERS, max(self._first_letters, _GROWTH * self._given_letters))
        is_urgent = limit == _FIRST_LETTERS
        if not text[-1].isalnum():
            if _surely_ends_sentence(text):
                return len(text)
            is_long_enough = is_urgent or self._open_letters >= limit // 2
            if is_long_enough and len(text) in _ends(_PHRASE_END, text):
                return len(text)
            if is_urgent and (openers := _breaks(_BEFORE_OPENER, text, limit // 2)):
                return openers[0]
        if self._open_letters <= limit:
            return 0
        for pattern in _PHRASE_END, _BEFORE_OPENER:
            if ends := _breaks(pattern, text, limit // 3):
                return ends[-1]
        if ends := _breaks(re.compile(" "), text, limit // 3):
            return ends[-1]
        # A script without spaces is cut anywhere but before a mark. A long word may finish first.
        is_overdue = _letters(text[-1]) > 1 or self._open_letters > 2 * limit
        is_mark = unicodedata.category(text[-1]).startswith("M")
        can_cut = (is_overdue and not is_mark) or self._open_letters > 3 * limit
        return len(text) - 1 if can_cut else 0

    def _take(self, end: int) -> list[str]:
        clause, self._open = self._open[:end].lstrip(",;: ").rstrip(), self._open[end:]
        self._open_letters = _letters(self._open)
        if not any(character.isalnum() for character in clause):
            return []
        self._given_letters += _letters(clause)
        return [re.sub(r" (?=[.,;:!?]+(?: |\Z))", "", clause)]  # where markup stood


def _surely_ends_sentence(text: str) -> bool:
    has_mark = bool(_SENTENCE_END.search(text))
    return has_mark and not (may_be_abbreviation(text) or _ITEM_NUMBER.fullmatch(text))


def _letters(text: str) -> int:
    return sum(_WIDE_LETTERS if unicodedata.east_asian_width(c) == "W" else 1 for c in text)


def _ends(pattern: re.Pattern[str], text: str) -> list[int]:
    return [found.end() for found in pattern.finditer(text)]


def _breaks(pattern: re.Pattern[str], text: str, min_letters: int) -> list[int]:
    """The matches' ends, without those that come too soon or after a word such as "the"."""
    return [
        end
        for end in _ends(pattern, text)
        if not _LEANING.search(text, max(0, end - _MAX_LEANING_CHARACTERS), end)
        and _letters(text[:end]) >= min_letters
    ]
