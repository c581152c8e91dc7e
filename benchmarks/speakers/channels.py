"""What a telephone line or a room does to a whole conversation."""

from dataclasses import replace

import numpy as np
from scipy import signal

from benchmarks import corpus
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.speakers.conversations import Conversation
from wakeful.graph.structure import Floats


def _telephone(samples: Floats) -> Floats:
    """300 to 3,400 Hz at 8 kHz, in eight bits of mu-law."""
    band = signal.butter(4, [300, 3400], "band", fs=SAMPLE_RATE // 2, output="sos")
    line = signal.sosfilt(band, signal.resample_poly(samples, 1, 2)).clip(-1, 1)
    levels = np.round(np.log1p(255 * abs(line)) / np.log(256) * 127) / 127
    return signal.resample_poly(np.sign(line) * (256**levels - 1) / 255, 2, 1)


def _room(samples: Floats) -> Floats:
    """Half a second of reverberation that is as strong as the voice, and noise 12 dB below."""
    tail = np.random.default_rng(0).normal(size=8000) * np.exp(-np.arange(8000) / 1100)
    far = signal.oaconvolve(samples, np.r_[1, tail[1:] / np.linalg.norm(tail)])[: len(samples)]
    noise = np.resize(read_samples(corpus.corpus_folder() / "nonspeech/boat.ogg"), len(far))
    return (far + noise * far.std() / noise.std() / 4) / 2


CHANNELS = {"clean": np.asarray, "telephone": _telephone, "room": _room}


def heard(channel: str, samples: Floats) -> Floats:
    return np.asarray(CHANNELS[channel](samples), np.float32)


def through(channel: str, conversation: Conversation) -> Conversation:
    return replace(conversation, blocks=[heard(channel, conversation.samples)])
