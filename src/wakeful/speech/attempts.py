"""One decoding of a window, read as timed pieces of text and judged."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wakeful.speech.rules import Hypothesis
from wakeful.speech.tokens import SECONDS_PER_TIMESTAMP, Tokens
from wakeful.speech.windows import FRAME_SECONDS, Window, runs

# Whisper's timestamps are this loose, in frames, so voice this near a piece counts as covered.
_TIMESTAMP_SLACK = 10
_LEAST_GAP_SECONDS = 0.6  # of voice
_GAP_PAUSE_FRAMES = 3
# Ordinary speech has about 17 bytes of text per voiced second, and slow speech 8.
_SPARSE_BYTES_PER_SECOND = 6.0
_SPARSE_LEAST_SECONDS = 4.0


@dataclass(frozen=True)
class Piece:
    start: float
    end: float
    tokens: tuple[int, ...]  # text alone
    closed: bool  # whether the model gave its end


@dataclass(frozen=True)
class Attempt:
    window: Window
    hypothesis: Hypothesis
    tokens: Tokens
    temperature: float
    no_speech_prob: float

    @property
    def ended(self) -> bool:
        return self.hypothesis.tokens[-1] == self.tokens.end

    @property
    def avg_logprob(self) -> float:
        return self.hypothesis.logprob / len(self.hypothesis.tokens)

    @cached_property
    def text(self) -> str:
        return self.tokens.decode(self.hypothesis.tokens).strip()

    @cached_property
    def compression_ratio(self) -> float:
        data = self.text.encode()
        return len(data) / len(zlib.compress(data))

    @cached_property
    def pieces(self) -> list[Piece]:
        """What lies between timestamps, less anything that is placed where there is no voice."""
        window, found = self.window, []
        start, text = window.start, list[int]()
        for token in self.hypothesis.tokens:
            if token < self.tokens.end:
                text.append(token)
            elif token >= self.tokens.first_timestamp:
                offset = (token - self.tokens.first_timestamp) * SECONDS_PER_TIMESTAMP
                time = min(window.start + offset, window.end)
                found.append(Piece(start, time, tuple(text), closed=True))
                start, text = time, []
        if self.ended:
            found.append(Piece(start, window.end, tuple(text), closed=False))
        return [piece for piece in found if self._is_real(piece)]

    def _is_real(self, piece: Piece) -> bool:
        first, last = self.window.frame_at(piece.start), self.window.frame_at(piece.end)
        near = self.window.voiced[max(0, first - _TIMESTAMP_SLACK) : last + _TIMESTAMP_SLACK]
        has_text = bool(self.tokens.decode(piece.tokens).strip())
        return has_text and piece.end > piece.start and bool(near.any())

    @cached_property
    def gaps(self) -> list[Window]:
        """The voiced stretches that no piece covers, each from one pause to another."""
        window = self.window
        free = np.ones(len(window.voiced), bool)
        for piece in self.pieces:
            free[window.frame_at(piece.start) : window.frame_at(piece.end)] = False
        found = []
        for first, end in runs(free):
            inner_first = first + _TIMESTAMP_SLACK * (first > 0)
            inner_end = end - _TIMESTAMP_SLACK * (end < len(free))
            voiced = window.voiced[inner_first : max(inner_first, inner_end)]
            if voiced.sum() * FRAME_SECONDS >= _LEAST_GAP_SECONDS or not self.pieces:
                found.append(window.part(self._snap(first), self._snap(end)).trimmed())
        return found

    def _snap(self, frame: int) -> int:
        frames = len(self.window.voiced)
        if frame in (0, frames):
            return frame
        return self.window.best_cut(max(0, frame - _TIMESTAMP_SLACK), frame + _TIMESTAMP_SLACK)

    @cached_property
    def is_sparse(self) -> bool:
        """Whether a piece has far too little text for its voice: its times hide skipped speech."""
        for piece in self.pieces:
            part = self.window.part(*map(self.window.frame_at, (piece.start, piece.end)))
            size = len(self.tokens.to_bytes(piece.tokens))
            if part.voiced_seconds > max(_SPARSE_LEAST_SECONDS, size / _SPARSE_BYTES_PER_SECOND):
                return True
        return False
