"""Tells a turn that is probably over from one that may go on, which is waited for longer.

A full stop says little: the recognisers put one at most pauses inside a sentence. Nor do its
probability and the voice's pitch tell the two apart. So only a question, or a sentence that could
be a command, ends a turn promptly. Any other statement often leads up to one.
"""

import re

from wakeful.sentences import CLOSERS, QUESTION_MARKS, SENTENCE_MARKS, ends_with

EXTRA_SECONDS = 1.0  # of silence. Few pauses inside a sentence last 1.5 s
_MAX_COMMAND_SECONDS = 4


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# English words of closed classes. A question may end with a preposition, and a command with "on".
_NEVER_LAST = _any_of("a an the my your our their and or but because if than um uh er")
_PREPOSITION = _any_of("of to for with at from about into")
_DANGLING = re.compile(rf"\b(?:{_NEVER_LAST}\W*|{_PREPOSITION}\.)$")
_OPENS_NO_COMMAND = re.compile(
    _any_of(
        "he she they you there this that these those the a an his her their "
        "and but or then if when while as because although though since "
        "of to for with at from by in on after before"
    )
    + r"\b",
    re.IGNORECASE,
)


def sounds_finished(text: str, language: str | None, seconds: float) -> bool:
    """Whether the speaker of a turn with this text and length is waiting for an answer."""
    text = text.strip(CLOSERS + " ")
    if not text:
        return True
    if language == "en" and _DANGLING.search(text):
        return False
    if ends_with(text, QUESTION_MARKS):
        return True
    trails_off = text.endswith(("..", "…"))
    if not ends_with(text, SENTENCE_MARKS) or trails_off or seconds > _MAX_COMMAND_SECONDS:
        return False
    if text[0].islower():  # the recogniser took it for the middle of a sentence
        return False
    return not (language == "en" and _OPENS_NO_COMMAND.match(text))
