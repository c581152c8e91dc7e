import io
import wave

import av
import numpy as np
import pytest

from wakeful.audio.encoding import FORMATS, stream_sound, write_sound
from wakeful.audio.tempo import at_speed

RATE = 22_050
TONE = (0.5 * np.sin(2 * np.pi * 440 * np.arange(2 * RATE) / RATE)).astype("f4")
BLOCKS = np.array_split(TONE, 4)


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_holds_the_sound(name):
    file = io.BytesIO()
    write_sound(BLOCKS, RATE, FORMATS[name], file)
    streamed = list(stream_sound(BLOCKS, RATE, FORMATS[name]))
    assert (len(streamed[0]) > 500) == FORMATS[name].can_stream
    for data in file.getvalue(), b"".join(streamed):
        if name == "pcm":
            samples, rate = np.frombuffer(data, "<i2"), 24_000
        else:
            with av.open(io.BytesIO(data)) as container:
                frames = list(container.decode(audio=0))
            samples, rate = np.hstack([f.to_ndarray()[0] for f in frames]), frames[0].sample_rate
        assert len(samples) / rate == pytest.approx(2, abs=0.1)
        assert pitch(samples, rate) == pytest.approx(440, abs=1)


def test_a_written_wav_states_its_length():
    file = io.BytesIO()
    write_sound(BLOCKS, RATE, FORMATS["wav"], file)
    with wave.open(io.BytesIO(file.getvalue())) as read:
        assert read.getnframes() == 48_000


@pytest.mark.parametrize("speed", [0.25, 0.8, 1, 1.5, 4])
def test_a_speed_changes_the_length_and_not_the_pitch(speed):
    samples = np.concatenate(list(at_speed(BLOCKS, RATE, speed)))
    assert len(samples) == pytest.approx(len(TONE) / speed, rel=0.05)
    assert pitch(samples, RATE) == pytest.approx(440, abs=4)
