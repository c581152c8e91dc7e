import numpy as np
import pytest

from wakeful.models import mel
from wakeful.speech.pitch import pitch_hertz
from wakeful.speech.windows import Window


def window_of(samples):
    return Window(0, np.float32(samples), np.zeros(-(-len(samples) // 512), np.int8))


@pytest.mark.parametrize("hum", [0, 10])
@pytest.mark.parametrize("hertz", [110, 140, 220, 330, 500])
def test_the_pitch_of_a_buzz(hertz, hum):
    phase = 2 * np.pi * hertz * np.arange(32_000) / 16_000
    buzz = sum(np.sin(phase * harmonic) / harmonic for harmonic in range(1, 12))
    buzz += hum * np.sin(phase * 100 / hertz)
    assert pitch_hertz(window_of(buzz)) == pytest.approx(hertz, rel=0.03)


@pytest.mark.parametrize("length", [0, 100, 32_000])
def test_noise_has_no_pitch(length):
    assert pitch_hertz(window_of(np.random.default_rng(0).normal(size=length))) is None


def test_lowering_moves_a_band_down():
    power = np.zeros((1, 80), np.float32)
    power[0, 20] = 1  # 782 Hz; the scale is linear here, with 37 Hz to a bin
    assert mel.lowered(power, 1.5).argmax() == 13
