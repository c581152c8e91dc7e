"""What a pass over a live phrase hears, and how it joins the words that are already committed.

The model cannot be made to begin with given words, so each pass decodes the last of them again,
and may spell or time them differently. Those before are not encoded again.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import DecodedWord
from wakeful.sentences import MARKS
from wakeful.speech.live_pass import LivePass
from wakeful.speech.windows import Window

_MAX_MATCHED_WORDS = 3
_SECONDS_PER_MATCH = 0.25  # by which each word that is the same may move the join
# A pass hears at least so many frames before the first open word. It starts at the best pause in
# the frames before those: the model writes nothing for one in five windows that start elsewhere.
_EARLY_LEAD_FRAMES, _FINAL_LEAD_FRAMES, _CUT_FRAMES = 32, 80, 90
_OPENING_SECONDS = 1.2  # of a phrase, for which it often writes nothing if they follow other speech
_SURE_LOGPROB = -0.1
HEARD_PER_NEW_SECOND = 4.0  # by early passes, once words have been committed


def window_to_hear(live: LivePass) -> Window:
    """An early pass starts with its phrase if that has just begun, or if the last pass was mute."""
    if not live.is_final and (
        live.window.seconds < _OPENING_SECONDS or live.draft == live.committed
    ):
        return live.window
    whole = live.window_with_context()
    lead = _FINAL_LEAD_FRAMES if live.is_final else _EARLY_LEAD_FRAMES
    latest = whole.frame_at(live.open_from) - lead
    if latest <= _CUT_FRAMES:
        return whole
    return whole.part(whole.best_cut(latest - _CUT_FRAMES, latest), len(whole.labels))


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
        late = 0.0
        if count:  # a word that is the same need only have begun: passes differ on where it ends
            late = (words[count - 1].start if matches else words[count - 1].end) - live.open_from
        early = live.open_from - words[count].start if count < len(words) else 0
        return max(0, late, early) - _SECONDS_PER_MATCH * matches

    return min(range(len(words) + 1), key=distance)


class NewToken(NamedTuple):
    token: int
    time: float  # at which its word ends
    is_sure: bool


def new_tokens(
    live: LivePass, words: Sequence[DecodedWord], tokens: ParakeetTokens
) -> list[NewToken]:
    """The tokens after the committed words.

    They begin with any mark that the word before has gained now that more has been heard.
    """
    count = _committed_count(live, words, tokens)
    new = [
        NewToken(token, word.end, logprob > _SURE_LOGPROB or not tokens.is_spoken(token))
        for word in words[count:]
        for token, _, _, logprob in word.emissions
    ]
    if not (new and count) or (live.committed and not tokens.is_spoken(live.committed[-1])):
        return new
    last = words[count - 1].tokens[-1]
    is_mark = tokens.text_of([last]) in set(MARKS)
    return [NewToken(last, live.open_from, True), *new] if is_mark else new


def _text_before(live: LivePass, tokens: ParakeetTokens) -> str:
    earlier = [token for phrase in live.context for token in phrase.tokens]
    return tokens.text_of([*earlier, *live.committed])
