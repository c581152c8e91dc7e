"""Finds a few words that Whisper passed over, which are too brief to show as a gap.

They leave a short word with far more loud voice than it takes to say. They are mostly speech that
overlaps another's, which the model gets wrong by itself too, so they are listed and not retried.
"""

from itertools import pairwise

import numpy as np

from wakeful.recognizers.whisper.attempts import Attempt
from wakeful.speech.transcript import Untranscribed
from wakeful.speech.vad import FRAME_SECONDS

_LOUD_SHARE = 0.25  # of the voice's median energy
_MIN_SECONDS, _MIN_RATIO = 0.6, 4.5  # of loud voice; and to what the word's spelling suggests
_MAX_SECONDS = 2.0  # more would have been a gap, had the attention been sound
_SPARE_BYTES = 2  # that any word takes time for


def brief_skips(attempt: Attempt) -> list[Untranscribed]:
    window, tokens = attempt.window, attempt.tokens
    if not attempt.trusts_attention or attempt.gaps:
        return []
    loud = window.voiced & (window.energy > _LOUD_SHARE * np.median(window.energy[window.voiced]))
    seconds_before = (np.append(0, loud.cumsum()) * FRAME_SECONDS).tolist()
    pace = seconds_before[-1] / len(attempt.text.encode())
    found = []
    for piece in attempt.pieces:
        starts = [at for at, token in enumerate(piece.tokens) if tokens.starts_word(token)]
        # A median of three, since a token now and then looks far away.
        padded = [piece.start, *piece.attended, piece.end]
        times = [sorted(padded[at : at + 3])[1] for at in range(len(piece.attended))]
        for first, following in pairwise(starts):
            start, end = times[first], times[following]
            seconds = seconds_before[window.frame_at(end)] - seconds_before[window.frame_at(start)]
            if seconds < _MIN_SECONDS or end - start > _MAX_SECONDS:
                continue
            word = tokens.decode(piece.tokens[first:following]).strip()
            usual = pace * (len(word.encode()) + _SPARE_BYTES)
            # Numbers and abbreviations take longer to say than to write.
            is_plain = word.isalpha() and (len(word) == 1 or not word.isupper())
            if is_plain and seconds >= _MIN_RATIO * usual:
                found.append(Untranscribed(start + usual, end, "unclear"))
    return found
