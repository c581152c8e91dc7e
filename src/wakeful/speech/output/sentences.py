"""Where clauses, sentences and paragraphs end."""

import re

from wakeful.speech.transcript import Segment

_CLOSERS = r"""[\s"'”’»)\]」』）]*$"""
_SENTENCE_END = re.compile(r"[.!?…。！？؟।۔។။]" + _CLOSERS)
_CLAUSE_END = re.compile(r"[,;:—–，、；：،؛]" + _CLOSERS)
_TITLE = re.compile(r"\b(Mr|Mrs|Ms|Dr|Prof|St|Sr|Sra|Mme|[A-HJ-Z])\.$")
# So many characters end a paragraph at a pause of so many seconds: after a sentence, or anywhere.
_PARAGRAPH_ENDS = ((0, 2.0), (300, 0.7), (600, 0.0))
_FORCED_PARAGRAPH_ENDS = ((0, 5.0), (1200, 0.0))


def ends_sentence(text: str) -> bool:
    tail = text.rstrip()[-16:]
    return bool(_SENTENCE_END.search(tail)) and not _TITLE.search(tail)


def ends_clause(text: str) -> bool:
    return bool(_CLAUSE_END.search(text[-16:]))


def starts_paragraph(last: Segment, segment: Segment, characters: int) -> bool:
    """`characters` is the length of the paragraph that `last` is in."""
    pause = max(segment.start - last.end, 0)
    ends = _PARAGRAPH_ENDS if ends_sentence(last.text) else _FORCED_PARAGRAPH_ENDS
    is_due = any(characters >= length and pause >= seconds for length, seconds in ends)
    return is_due or segment.channel != last.channel
