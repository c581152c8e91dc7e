"""How high a window's voice is."""

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.speech.vad import FRAME
from wakeful.speech.windows import Window

_MAX_FRAMES = 128  # all of a window's spectra would take 20 MB
_LOUDEST_FRAMES, _MIN_PERIODIC_FRAMES = 32, 8
_SHORTEST_PERIOD, _LONGEST_PERIOD = SAMPLE_RATE // 640, SAMPLE_RATE // 70
_MIN_CORRELATION = 0.35
_HUM_HERTZ = 200


def pitch_hertz(window: Window) -> float | None:
    """The median over its loudest frames, by autocorrelation. None if few of them are periodic."""
    whole = len(window.samples) // FRAME
    frames = window.samples[: whole * FRAME].reshape(whole, FRAME)
    frames = frames[:: whole // _MAX_FRAMES + 1]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME), 2 * FRAME)) ** 2
    # The harmonics above the hum still give the pitch.
    power[:, : _HUM_HERTZ * 2 * FRAME // SAMPLE_RATE] = 0
    # It falls with the lag, which favours the period over its multiples.
    correlations = np.fft.irfft(power[np.argsort(-power.sum(axis=1))[:_LOUDEST_FRAMES]])
    by_period = correlations[:, _SHORTEST_PERIOD:_LONGEST_PERIOD]
    is_periodic = by_period.max(axis=1) > _MIN_CORRELATION * correlations[:, 0]
    periods = _SHORTEST_PERIOD + by_period.argmax(axis=1)[is_periodic]
    if len(periods) < _MIN_PERIODIC_FRAMES:
        return None
    return SAMPLE_RATE / float(np.median(periods))
