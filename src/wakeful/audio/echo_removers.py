"""Two ways to remove a loudspeaker's echo: cancel it, or mute the microphone meanwhile."""

import math
from collections import deque

import numpy as np

from wakeful.audio.echo import ECHO_FRAME, to_int16
from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats

_SILENT_POWER = 1e-7  # of a played frame
_ECHO_FRAMES = 70  # of 10 ms: the longest time from playing audio to the end of its echo
_BACKGROUND_FRAMES, _RECENT_FRAMES = 20, 300
# An echo may be at its full power for this long after its sound, and then loses 0.5 dB a frame.
_DELAY_FRAMES, _DECAY = 30, 10**-0.05
_COUPLING_FRAMES = 500  # over which the echo's level is compared with the loudspeaker's
# The loudest residue, against the echo's peaks, after so much sound at a new delay. In simulated
# rooms, AEC3 let bursts of +4 dB through in the first second, and little above -15 dB after two.
_LEARNT_FRAMES, _RESIDUE_DB = (100, 250), (6, -15)
_MIN_RISE = 8  # the ratio of powers at which one signal counts as clearly louder than another
_PITCH_FRAMES, _MIN_PERIODICITY = 4, 0.6
_PITCH_LAGS = np.arange(SAMPLE_RATE // 400, SAMPLE_RATE // 70)
_OPENING_FRAMES, _LEAD_FRAMES, _HOLD_FRAMES = 3, 10, 40


def _power(frame: Floats) -> float:
    return float(frame.var()) + 1e-12


def _has_pitch(samples: Floats) -> bool:
    """Whether the samples are periodic, as a vowel is and a click or a clatter is not."""
    products = np.correlate(samples, samples, "full")[len(samples) - 1 :]
    overlaps = 1 - _PITCH_LAGS / len(samples)
    return bool((products[_PITCH_LAGS] / overlaps).max() > _MIN_PERIODICITY * products[0])


class _Background:
    """The room's own noise, to put in place of muted sound.

    Silence would not do: to the voice detector, the noise's return would be a new sound.
    """

    def __init__(self) -> None:
        self._recent = deque([np.zeros(ECHO_FRAME, np.float32)], maxlen=_RECENT_FRAMES)
        self._loop, self._power = deque[Floats](), 0.0

    def note(self, frame: Floats) -> None:
        self._recent.append(frame)
        self._loop.clear()

    def next(self) -> Floats:
        self._find_quietest()
        self._loop.rotate(-1)
        return self._loop[-1]

    @property
    def power(self) -> float:
        self._find_quietest()
        return self._power

    def _find_quietest(self) -> None:
        if not self._loop:
            frames = np.array(self._recent)
            count = min(_BACKGROUND_FRAMES, len(frames))
            first = np.convolve(frames.var(axis=1), np.ones(count), "valid").argmin()
            quietest = frames[first : first + count]
            self._loop += [*quietest, *quietest[::-1, ::-1]]  # there and back, so with no click
            self._power = _power(quietest)


class HalfDuplex:
    """Replaces the microphone's audio by room noise while the loudspeaker or its echo may sound."""

    is_talked_over = False

    def __init__(self) -> None:
        self._background = _Background()
        self._silent_frames = _ECHO_FRAMES

    def realign(self) -> None:
        """The delay does not matter to it."""

    def remove(self, captured: Floats, played: Floats | None) -> list[Floats]:
        is_silent = played is None or _power(played) < _SILENT_POWER
        self._silent_frames = self._silent_frames + 1 if is_silent else 0
        if self._silent_frames < _ECHO_FRAMES:
            return [self._background.next()]
        self._background.note(captured)
        return [captured]


class Canceller:
    """WebRTC's AEC3, and a gate for what it leaves. Raises `ImportError` if it is missing."""

    def __init__(self) -> None:
        from livekit import rtc

        self._rtc = rtc
        self._module = rtc.AudioProcessingModule(echo_cancellation=True)
        self._gate = ResidueGate()
        self._is_on = False  # from the loudspeaker's first sound until its stream ends

    def realign(self) -> None:
        self._gate.relearn()

    def remove(self, captured: Floats, played: Floats | None) -> list[Floats]:
        power = 0 if played is None else _power(played)
        self._is_on = played is not None and (self._is_on or power >= _SILENT_POWER)
        if played is None or not self._is_on:
            return self._gate.admit(captured, captured, power)
        far, near = (
            self._rtc.AudioFrame(bytearray(to_int16(x)), SAMPLE_RATE, 1, ECHO_FRAME)
            for x in (played, captured)
        )
        self._module.process_reverse_stream(far)  # it finds the delay by itself
        self._module.process_stream(near)
        cancelled = np.asarray(near.data, np.float32) / np.float32(32768)
        return self._gate.admit(cancelled, captured, power)

    @property
    def is_talked_over(self) -> bool:
        return self._gate.has_voice


class ResidueGate:
    """Mutes cancelled sound that is no louder than the canceller's residue may be.

    The VAD amplifies quiet audio, so it would take even a faint residual echo for speech.
    """

    def __init__(self) -> None:
        self.has_voice = False  # whether a person has spoken over the echo since the gate opened
        self._background = _Background()
        self._levels = deque[tuple[float, float]](maxlen=_COUPLING_FRAMES)  # captured, and played
        self._held, self._latest = deque[Floats](), deque[Floats](maxlen=_PITCH_FRAMES)
        self._learnt_frames = self._loud_frames = self._open_frames = 0
        self._silent_frames = _ECHO_FRAMES

    def relearn(self) -> None:
        self._learnt_frames = 0

    def admit(self, cancelled: Floats, captured: Floats, played_power: float) -> list[Floats]:
        """The frames to pass on. A shut gate keeps the last few, in case a word begins in them."""
        self._silent_frames = self._silent_frames + 1 if played_power < _SILENT_POWER else 0
        self._learnt_frames += not self._silent_frames
        if self._silent_frames >= _ECHO_FRAMES:
            self._open_frames, self.has_voice = 0, False
            self._background.note(cancelled)
            self._held.append(cancelled)
            return self._release()
        self._update_gate(cancelled, captured)
        if not (self._open_frames and self._silent_frames):
            self._levels.append((_power(captured), played_power))
        if self._open_frames:
            return self._release()
        if len(self._held) <= _LEAD_FRAMES:
            return []
        self._held.popleft()
        return [self._background.next()]

    def _release(self) -> list[Floats]:
        frames = list(self._held)
        self._held.clear()
        return frames

    def _update_gate(self, frame: Floats, captured: Floats) -> None:
        echo, floor = self._loudest_echo(), _MIN_RISE * self._background.power
        # The canceller mutes much of a person even where there is little echo, as with headphones.
        is_clear = self._learnt_frames >= _ECHO_FRAMES and _power(captured) > _MIN_RISE * echo
        if is_clear and _power(captured) > max(floor, _MIN_RISE * _power(frame)):
            frame = captured - captured.mean()
        self._held.append(frame)
        self._latest.append(frame)
        residue = echo * 10 ** (np.interp(self._learnt_frames, _LEARNT_FRAMES, _RESIDUE_DB) / 10)
        self._loud_frames = self._loud_frames + 1 if _power(frame) > max(residue, floor) else 0
        self._open_frames = max(0, self._open_frames - 1)
        if self._loud_frames >= _OPENING_FRAMES:
            self._open_frames = _HOLD_FRAMES
            self.has_voice = self.has_voice or _has_pitch(np.concatenate(self._latest))
        elif not self._open_frames:
            self.has_voice = False

    def _loudest_echo(self) -> float:
        """The power of the echo's recent peaks, which the residue follows even between them."""
        if len(self._levels) < _ECHO_FRAMES:  # the first echo may not have come yet
            return math.inf
        levels = np.array(self._levels)
        captured, played = np.quantile(levels, 0.9, axis=0)  # a brief noise does not move these
        peak = captured / (played + _SILENT_POWER) * levels[:, 1].max()
        return float(peak * _DECAY ** max(0, self._silent_frames - _DELAY_FRAMES))
