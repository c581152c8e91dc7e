"""Cuts a stream into windows that hold all its sound, and end at pauses.

A window fits the model once its pauses have been shortened. Windows do not depend on each other,
nor on how the stream is divided into blocks.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.speech.ordering import InOrder
from wakeful.speech.pauses import LONG_PAUSE_FRAMES, kept_frames
from wakeful.speech.vad import FRAME, FrameLabel, FrameLabels, runs
from wakeful.speech.windows import MARGIN_FRAMES, Window, best_cut, cut_costs, energy_of, frames_of

_MAX_EDGE_FRAMES = MARGIN_FRAMES + 16  # a remainder this short is kept whole
_ENDING_PAUSE_FRAMES = 470  # 15 s, so that text does not wait for ever for more speech
_MAX_SPAN_WINDOWS = 3  # a window with its pauses is at most this many times the model's length
_LOOKAHEAD_FRAMES = 64
# Models are more accurate with more context, so a late short pause beats an early longer one.
_LATENESS = 2.0


class Labeller(Protocol):
    def __call__(self, frames: Floats, *, in_order: InOrder) -> FrameLabels: ...


class Found(NamedTuple):
    windows: list[Window]
    settled_until: float  # no later window will start before this time


class WindowCutter:
    def __init__(self, labels_of: Labeller, window_samples: int, first_sample: int = 0) -> None:
        self._labels_of, self._max_frames = labels_of, window_samples // FRAME
        self._rest = np.zeros(0, np.float32)  # less than a frame, which has no label yet
        # What is held. Its samples stay in the blocks that they came in, until a window takes them.
        self._first_sample, self._blocks = first_sample, deque[Floats]()
        self._labels, self._energy = np.zeros(0, np.int8), np.zeros(0)
        self._at_boundary = True  # whether what is held starts where the last window ended

    def add(self, samples: Floats, final: bool, in_order: InOrder) -> Found:
        with in_order(self, "framing"):
            samples = np.concatenate([self._rest, samples]) if len(self._rest) else samples
            whole = len(samples) if final else len(samples) // FRAME * FRAME
            samples, self._rest = samples[:whole], samples[whole:]
        frames = frames_of(samples)
        energy = energy_of(frames)
        labels = self._labels_of(frames, in_order=in_order) if whole else np.zeros(0, np.int8)
        with in_order(self, "cutting"):
            self._blocks.append(samples)
            self._labels = np.concatenate([self._labels, labels])
            self._energy = np.concatenate([self._energy, energy])
            windows = list(self._cut(final))
            return Found(windows, self._first_sample / SAMPLE_RATE)

    def _take(self, frames: int, at_boundary: bool) -> list[Floats]:
        """Let go of the first frames that are held, and return their samples."""
        self._first_sample += frames * FRAME
        self._labels, self._energy = self._labels[frames:], self._energy[frames:]
        self._at_boundary = at_boundary
        taken, missing = [], frames * FRAME
        while missing and self._blocks:
            block = self._blocks.popleft()
            if len(block) > missing:
                self._blocks.appendleft(block[missing:])
            taken.append(block[:missing])
            missing -= len(taken[-1])
        return taken

    def _cut(self, final: bool) -> Iterator[Window]:
        while True:
            sounding = self._labels > FrameLabel.QUIET
            first = int(sounding.argmax()) if sounding.any() else len(sounding)
            if first > (_MAX_EDGE_FRAMES if self._at_boundary else MARGIN_FRAMES):
                self._take(first - MARGIN_FRAMES, at_boundary=False)
            if first == len(sounding) or (end := self._end(final)) is None:
                return
            first_sample, labels, energy = self._first_sample, self._labels, self._energy
            samples = np.concatenate(self._take(end, at_boundary=True))
            yield Window(first_sample, samples, labels[:end]).with_energy(energy[:end])

    def _end(self, final: bool) -> int | None:
        """Where the window that starts at the first held frame ends, if that is known yet."""
        labels, room = self._labels, self._max_frames
        # A pause at the end is shortened only if sound follows, so count it as if some did.
        filled = kept_frames(np.append(labels, np.int8(FrameLabel.SOUND)))[:-1].cumsum()
        most = min(int(np.searchsorted(filled, room, "right")), _MAX_SPAN_WINDOWS * room)
        pauses = [run for run in runs(labels == FrameLabel.QUIET) if 0 < run[0] <= most]
        is_known = final or len(labels) >= most + _LOOKAHEAD_FRAMES

        def after_margin(start: int) -> int:
            """A little way into the pause that begins here, as far as there is room."""
            return start + min(MARGIN_FRAMES, room - int(filled[start - 1]))

        for start, end in pauses:
            is_last = final and end == len(labels) and end - start > _MAX_EDGE_FRAMES
            is_full = is_known and end > most and end - start >= LONG_PAUSE_FRAMES
            if is_last or is_full or end - start >= _ENDING_PAUSE_FRAMES:
                return min(after_margin(start), len(labels))
        if not is_known:
            return None
        if final and (most == len(labels) or not labels[most:].any()):
            return most
        ahead = slice(most + _LOOKAHEAD_FRAMES)
        costs = cut_costs(self._energy[ahead], labels[ahead] >= FrameLabel.CONFIRMED)
        earliest = min(int(np.searchsorted(filled, room // 2)), most * 2 // 3)
        cut = best_cut(costs, earliest, most, lateness=_LATENESS)
        for start, end in pauses:
            if start < cut <= end and end - start >= LONG_PAUSE_FRAMES:
                return after_margin(start)
        return cut


class ChannelCutter:
    """Cuts the parts of one channel that lie within the clip ranges."""

    def __init__(
        self, clips: list[tuple[float, float]], make_cutter: Callable[[int], WindowCutter]
    ) -> None:
        self._clips, self._make_cutter = deque(clips), make_cutter
        self._cutter: WindowCutter | None = None
        self._position = 0

    def add(self, samples: Floats, is_last: bool, in_order: InOrder) -> Found:
        with in_order(self, "clipping"):
            pieces = list(self._pieces(samples, is_last))
            is_open = self._cutter is not None
            next_clip = self._clips[0][0] if self._clips and not is_last else math.inf
        found = [cutter.add(piece, final, in_order) for cutter, piece, final in pieces]
        windows = [window for each in found for window in each.windows]
        return Found(windows, found[-1].settled_until if is_open else next_clip)

    def _pieces(
        self, samples: Floats, is_last: bool
    ) -> Iterator[tuple[WindowCutter, Floats, bool]]:
        """Each clip's cutter and share of the samples, and whether that ends the clip."""
        offset, self._position = self._position, self._position + len(samples)
        while self._clips and (first := round(self._clips[0][0] * SAMPLE_RATE)) < self._position:
            end = round(min(self._clips[0][1] * SAMPLE_RATE, self._position + 1))
            final = is_last or end <= self._position
            self._cutter = self._cutter or self._make_cutter(first)
            yield self._cutter, samples[max(0, first - offset) : end - offset], final
            if not final:
                return
            self._cutter = None
            self._clips.popleft()
