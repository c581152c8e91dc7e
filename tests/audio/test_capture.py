"""The microphone, with a stand-in for sounddevice."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from wakeful import AudioError
from wakeful.audio import capture


def test_a_microphone_is_resampled_and_its_loss_is_an_error(monkeypatch):
    def stream(*, samplerate, blocksize, device, channels, dtype, callback, finished_callback):
        assert (device, channels, dtype) == (3, 1, "int16")
        callback(bytes(2 * samplerate), samplerate, None, SimpleNamespace(input_overflow=False))
        finished_callback()
        return nullcontext()

    module = SimpleNamespace(
        RawInputStream=stream, query_devices=lambda *_: {"default_samplerate": 48e3}
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    blocks = capture.microphone("3")
    assert len(next(blocks)) == pytest.approx(16_000, abs=40)
    with pytest.raises(AudioError, match="unplugged"):
        next(blocks)
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(AudioError, match=r"wakeful\[mic\]"):
        next(capture.microphone(None))
