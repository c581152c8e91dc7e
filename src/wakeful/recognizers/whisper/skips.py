"""Finds the speech that Whisper skipped: voice that the text near it cannot account for.

Timestamps alone do not show it, because Whisper stretches a neighbour's over a sentence that it
skips. Its cross-attention does not go there, so that is used where the checkpoint allows.
"""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from statistics import median

import numpy as np

from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.pieces import TimedTokens, split_at_break
from wakeful.recognizers.whisper.tokens import WhisperTokens
from wakeful.speech.accounting import SLACK_FRAMES, voiced_gaps
from wakeful.speech.results import Untranscribed
from wakeful.speech.vad import FRAME_SECONDS, shifts
from wakeful.speech.windows import Window

# Voice between two tokens' attention peaks is a skip if it is this many times the mean,
# within these bounds.
_SKIP_RATIO, MIN_SKIP_SECONDS, _SURE_SKIP_SECONDS = 7.0, 1.5, 3.0
# Ordinary speech has about 17 bytes of text per voiced second, and slow speech 8.
_SPARSE_BYTES_PER_SECOND, _MIN_SPARSE_SECONDS = 6.0, 4.0
_LOUD_SHARE = 0.25  # of the voice's median energy
_MIN_BRIEF_SECONDS, _BRIEF_RATIO = 0.6, 4.5  # of loud voice; and to what a word's length suggests
_MAX_BRIEF_SECONDS = 2.0  # more would have been a gap, unless the attention went astray
_SPARE_BYTES = 2  # added to a word's length, since even the shortest takes time


class SkipEvidence(Enum):
    """The best sign of a skip that a request has. Timestamps that leave voice out always count."""

    TIMESTAMPS = auto()
    TEXT_LENGTH = auto()
    ATTENTION = auto()


def skip_evidence(options: WhisperOptions, has_alignment_heads: bool) -> SkipEvidence:
    if not options.vad:  # all sound then counts as voice, so each pause would look like a skip
        return SkipEvidence.TIMESTAMPS
    # A translation's attention does not follow the audio in order.
    follows_audio = has_alignment_heads and options.task == "transcribe"
    return SkipEvidence.ATTENTION if follows_audio else SkipEvidence.TEXT_LENGTH


class Coverage:
    """Which of a window's voice some pieces of text account for."""

    def __init__(
        self,
        window: Window,
        pieces: list[TimedTokens],
        tokens: WhisperTokens,
        evidence: SkipEvidence,
    ) -> None:
        self._window, self._tokens, self._evidence = window, tokens, evidence
        if evidence is SkipEvidence.ATTENTION:
            pieces = [part for piece in pieces for part in self._without_skips(piece)]
        # The voiced parts that no piece covers, each from one pause to another.
        self.gaps = voiced_gaps(window, [(piece.start, piece.end) for piece in pieces])
        for time in window.breaks:
            pieces = [p for piece in pieces for p in split_at_break(piece, time, window, tokens)]
        self.pieces = pieces

    def _without_skips(self, piece: TimedTokens) -> Iterator[TimedTokens]:
        """Cut out of a piece each long stretch of voice that none of its tokens attended to."""
        times = np.array([piece.start, *piece.attended, piece.end])
        times = np.minimum(np.maximum(times, piece.start), piece.end)
        times.sort()
        voices = self._window.voices_between(times).tolist()
        longest = max(voices)
        mean = (sum(voices) - longest) / len(piece.tokens)
        if longest < min(max(MIN_SKIP_SECONDS, _SKIP_RATIO * mean), _SURE_SKIP_SECONDS):
            yield piece
            return
        count = voices.index(longest)  # the tokens before the skip
        (start, end), slack = times[count : count + 2].tolist(), SLACK_FRAMES * FRAME_SECONDS
        if count == 1 and len(piece.tokens) > 1 and self._tokens.is_spoken(piece.tokens[1]):
            count = 0  # a first token looks where its timestamp points, which can be far too early
        for part in piece.split(count, start + slack, end - slack, self._tokens):
            if any(map(self._tokens.is_spoken, part.tokens)):
                yield from self._without_skips(part)

    @cached_property
    def is_sparse(self) -> bool:
        """Far too little text for the voice: the only sign of a skip without attention."""
        return self._evidence is SkipEvidence.TEXT_LENGTH and any(
            self._window.voice_between(piece.start, piece.end)
            > max(
                _MIN_SPARSE_SECONDS,
                len(self._tokens.to_bytes(piece.tokens)) / _SPARSE_BYTES_PER_SECOND,
            )
            for piece in self.pieces
        )

    def brief_skips(self, text: str) -> Iterator[Untranscribed]:
        """Skips of a few words, which leave a short word with far more loud voice than it needs.

        They are mostly overlapped speech, which a retry gets wrong too, so they are only listed.
        """
        window, tokens = self._window, self._tokens
        if self._evidence is not SkipEvidence.ATTENTION or self.gaps:
            return
        is_loud = window.energy > _LOUD_SHARE * median(window.energy[window.voiced].tolist())
        loud_before = np.append(0, (window.voiced & is_loud).cumsum()) * FRAME_SECONDS
        pace = float(loud_before[-1]) / len(text.encode())
        for piece in self.pieces:
            starts = [at for at, token in enumerate(piece.tokens) if tokens.starts_word(token)]
            # A median of three, since a token now and then looks far away.
            padded = np.array([piece.start, *piece.attended, piece.end])
            times = np.sort(shifts(padded, 3), axis=0)[1, starts]
            louds = loud_before[window.frames_at(times)]
            louds = louds[1:] - louds[:-1]
            for at in (louds >= _MIN_BRIEF_SECONDS).nonzero()[0].tolist():
                (first, following), seconds = starts[at : at + 2], float(louds[at])
                start, end = times[at : at + 2].tolist()
                if end - start > _MAX_BRIEF_SECONDS:
                    continue
                word = tokens.decode(piece.tokens[first:following]).strip()
                usual = pace * (len(word.encode()) + _SPARE_BYTES)
                # Numbers and abbreviations take longer to say than to write.
                is_plain = word.isalpha() and (len(word) == 1 or not word.isupper())
                if is_plain and seconds >= _BRIEF_RATIO * usual:
                    yield Untranscribed(start + usual, end, "unclear")
