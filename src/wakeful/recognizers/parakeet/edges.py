"""Speech that starts or stops abruptly, for which the model writes nothing or invents an ending.

It does far better with a pause on that side. Silence would distort its features, which are
normalised over the window, so the pause is filled with noise.
"""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cache

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet.words import DecodedWord
from wakeful.speech.conformer_encoder import MAX_ROWS, ROW_SECONDS, SAMPLES_PER_ROW
from wakeful.speech.windows import Window

_PAUSE_SAMPLES = 10 * SAMPLES_PER_ROW
_NOISE_LEVEL = 0.5  # of the sound's; under fainter noise, more last words are lost or invented
_FLAT_HERTZ = 80  # below which the noise rises no further
_FADE_SAMPLES = SAMPLE_RATE // 50
# A word that starts this near the end was invented, unless its first token is this sure.
_LAST_SECONDS, _SURE_LOGPROB = 0.3, -0.2
_MAX_PAUSE_SECONDS = 0.5  # before a pause no longer than this, the end is that of the voice


class Pauses(Enum):
    """Where pauses are added to a window."""

    NONE = auto()
    AT_ABRUPT_EDGES = auto()
    AT_BOTH_EDGES = auto()


@cache
def _pink_noise() -> Floats:
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(2 * _PAUSE_SAMPLES))
    hertz = np.fft.rfftfreq(2 * _PAUSE_SAMPLES, 1 / SAMPLE_RATE)
    noise = np.fft.irfft(spectrum / np.sqrt(np.maximum(hertz, _FLAT_HERTZ)))
    return np.asarray(noise / noise.std(), np.float32)


def with_pauses(samples: Floats, first: int | None, end: int | None) -> tuple[Floats, float]:
    """The samples from `first` to `end`, with a pause at each of those that is given, and the
    seconds by which that delays them. The pauses are shorter if the model has no room for them."""
    sound = samples[first:end]
    room = (MAX_ROWS * SAMPLES_PER_ROW - len(sound)) // (1 + (None not in (first, end)))
    noise = _pink_noise().reshape(2, -1)[:, :room] * (_NOISE_LEVEL * sound.std())
    before = noise[0, : 0 if first is None else None]
    whole = np.concatenate([before, sound, noise[1, : 0 if end is None else None]])
    sound = whole[len(before) :][: len(sound)]
    if first is not None:
        _fade_in(sound[:_FADE_SAMPLES])
    if end is not None:
        _fade_in(sound[::-1][:_FADE_SAMPLES])
    return whole, (len(before) - (first or 0)) / SAMPLE_RATE


def _fade_in(samples: Floats) -> None:
    samples *= np.linspace(0, 1, len(samples), dtype=np.float32)


def without_late_words(
    words: Sequence[DecodedWord], window: Window, abrupt_end: int | None, delay: float
) -> list[DecodedWord]:
    """`delay` is the seconds that came before the window's samples when they were encoded."""
    end = doubted_from = (abrupt_end or len(window.samples)) / SAMPLE_RATE
    if abrupt_end is not None:
        doubted_from = end - _LAST_SECONDS
    elif end - window.voice_end <= _MAX_PAUSE_SECONDS:
        doubted_from = window.voice_end - _LAST_SECONDS

    doubted_from, end = delay + doubted_from, delay + end
    for at, word in enumerate(words):
        first = word.emissions[0]
        is_unsure = at > 0 and first.logprob < _SURE_LOGPROB
        if first.row * ROW_SECONDS >= (doubted_from if is_unsure else end):
            return list(words[:at])
    return list(words)
