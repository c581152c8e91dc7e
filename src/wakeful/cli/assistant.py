"""Answers what `wakeful listen` hears."""

import re
from contextlib import closing
from typing import Any

from rapidfuzz import fuzz

from wakeful.cli.captions import Lines
from wakeful.cli.console import tell
from wakeful.errors import ContextError, OptionError

SYSTEM = "You are a voice assistant. Answer in one or two short sentences."
_LEAST_LIKENESS = 85  # per cent, so that a name may be misspelt
_MOST_MESSAGES = 12  # that are remembered


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def after_phrase(text: str, phrase: str) -> str | None:
    """What follows the phrase, if the text begins with it, whatever its spaces and punctuation."""
    wanted = _letters(phrase)
    if _letters(text)[:1] != wanted[0]:  # or a short word before it would pass for a misspelling
        return None
    # Unspaced scripts may end the phrase at any character.
    ends = [
        found.end() for found in re.finditer(r"[^\W\u0e00-\U0002ffff]+|\w", text[: 4 * len(phrase)])
    ]
    likeness, end = max(
        ((fuzz.ratio(_letters(text[:at]), wanted), at) for at in ends), default=(0, 0)
    )
    return (
        re.sub(r"^[\s.,!?:;。，！？、-]+", "", text[end:]) if likeness >= _LEAST_LIKENESS else None
    )


def check_phrase(phrase: str | None) -> None:
    if phrase is not None and not _letters(phrase):
        raise OptionError("the wake phrase has no words")


class Assistant:
    def __init__(
        self, mind: Any, display: Lines, system: str | None, phrase: str | None, most_tokens: int
    ) -> None:
        self._mind, self._display, self._phrase, self._most = mind, display, phrase, most_tokens
        self._opening = [{"role": "system", "content": system or SYSTEM}]
        self._history: list[dict[str, str]] = []
        self._is_awake = False
        # This puts the system prompt in the prefix cache.
        list(mind.chat([*self._opening, {"role": "user", "content": "Hello"}], max_tokens=1))

    def hear(self, turn: int, text: str) -> None:
        """The phrase by itself wakes it for the next utterance."""
        if not text:
            return
        woken = after_phrase(text, self._phrase) if self._phrase else text
        question, self._is_awake = text if woken is None and self._is_awake else woken, woken == ""
        if question:
            try:
                self._answer(turn, question)
            except ContextError as error:
                tell(f"warning: {error}; the conversation starts again")
                self._history = []

    def _answer(self, turn: int, question: str) -> None:
        if len(self._history) >= _MOST_MESSAGES:  # half goes at once, to keep the cache useful
            del self._history[: _MOST_MESSAGES // 2]
        asked, text = {"role": "user", "content": question}, ""
        messages = [*self._opening, *self._history, asked]
        with closing(self._mind.chat(messages, max_tokens=self._most)) as reply:
            for piece in reply:
                self._display.add_to_answer(turn, piece, is_first=not text)
                text += piece
        self._display.end_answer(turn, text, reply.summary().devices)
        self._history += [asked, {"role": "assistant", "content": text}]
