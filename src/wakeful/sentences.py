"""Where sentences and clauses end, for transcripts, subtitles, endpointing and text to speech."""

import re

QUESTION_MARKS = "?？؟"
SENTENCE_MARKS = QUESTION_MARKS + ".!…。！।۔։።។။"
CLAUSE_MARKS = ",;:—–，、；：،؛"
MARKS = SENTENCE_MARKS + CLAUSE_MARKS
UNSPACED_MARKS = "。！？—，、；："  # those of the above that need no space after them
CLOSERS = "\"'”’»)]」』）"  # which may follow a mark

_TAIL = 16  # characters, which hold any abbreviation
# These lead up to a name or a number, so they do not end a sentence. "I." often does.
_TITLE = re.compile(
    r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Mt|Sra?|Mme|Capt|Lt|Sgt|Nr|vs)|(?<![\w'’°])[A-HJ-Z])\.\Z"
)
# These may end one: each is also a word, or may come last.
_AMBIGUOUS = re.compile(
    r"""(?:\b(?:Jr|Gen|Sen|Rev|Col|Fig|Inc|Ltd|Co|Ave|Jan|Feb|Aug|Sept?|Oct|Nov|Dec
        |etc|approx|cf|ca|bzw)
    |(?<![\w'’°])[^\W\dI_]|\.I  # an initial, or the last letter of e.g. or A.I.
    )\.\Z""",
    re.VERBOSE,
)


def ends_with(text: str, marks: str) -> bool:
    """Whether one of the marks comes last, but for any closing quotes, brackets and spaces."""
    return text.rstrip().rstrip(CLOSERS + " ").endswith(tuple(marks))


def ends_sentence(text: str) -> bool:
    """The best guess. A caller that can wait, or hear a pause, also asks `may_be_abbreviation`."""
    return ends_with(text, SENTENCE_MARKS) and not _TITLE.search(text.rstrip()[-_TAIL:])


def may_be_abbreviation(text: str) -> bool:
    """Whether the text ends with a full stop that may only shorten its last word."""
    tail = text.rstrip()[-_TAIL:]
    return bool(_TITLE.search(tail) or _AMBIGUOUS.search(tail))
