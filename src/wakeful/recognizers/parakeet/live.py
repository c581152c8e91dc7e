"""Joins a pass over a live phrase to the words that are already committed.

The model cannot be made to begin with given words, so each pass decodes them again, and may spell
or time them differently.
"""

from collections.abc import Sequence
from itertools import takewhile

from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import DecodedWord
from wakeful.sentences import MARKS
from wakeful.speech.live_pass import LivePass

_MAX_MATCHED_WORDS = 3
_SECONDS_PER_MATCH = 0.25  # by which each word that is the same may move the join


def _committed_count(live: LivePass, words: Sequence[DecodedWord], tokens: ParakeetTokens) -> int:
    """How many of a pass's words are committed already, in this phrase or those before it.

    Their times say roughly, and their spelling exactly. The spelling alone would take words that
    are said twice for the same ones.
    """
    known = _text_before(live, tokens).casefold().split()[-_MAX_MATCHED_WORDS:]
    last_first = ["".join(filter(str.isalnum, word)) for word in reversed(known)]

    def distance(count: int) -> float:
        pairs = zip(last_first, reversed(words[:count]), strict=False)
        matches = len(list(takewhile(lambda pair: pair[0] == pair[1].letters, pairs)))
        late = words[count - 1].end - live.open_from if count else 0
        early = live.open_from - words[count].start if count < len(words) else 0
        return max(0, late, early) - _SECONDS_PER_MATCH * matches

    return min(range(len(words) + 1), key=distance)


def new_tokens(
    live: LivePass, words: Sequence[DecodedWord], tokens: ParakeetTokens
) -> list[tuple[int, float]]:
    """The tokens after the committed words, each with the time at which its word ends.

    They begin with any mark that the word before has gained now that more has been heard.
    """
    count = _committed_count(live, words, tokens)
    new = [(token, word.end) for word in words[count:] for token in word.tokens]
    if not (new and count) or (live.committed and not tokens.is_spoken(live.committed[-1])):
        return new
    last = words[count - 1].tokens[-1]
    return [(last, live.open_from), *new] if tokens.text_of([last]) in set(MARKS) else new


def _text_before(live: LivePass, tokens: ParakeetTokens) -> str:
    earlier = [token for phrase in live.context for token in phrase.tokens]
    return tokens.text_of([*earlier, *live.committed])
