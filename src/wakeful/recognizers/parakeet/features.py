"""A window's samples as log-mel frames, each bin normalised over the window."""

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats, Graph, Step
from wakeful.models import mel
from wakeful.models.config import ModelConfig
from wakeful.weights.checkpoint import ArrayWeights, Checkpoint

_FFT_SIZE = 512
_PRE_EMPHASIS = 0.97
_POWER_FLOOR = 2.0**-24
_DEVIATION_FLOOR = 1e-5


def check_settings(checkpoint: Checkpoint, mel_bins: int) -> None:
    """Refuse a checkpoint that was trained on other features."""
    name = "processor_config.json"
    settings = ModelConfig(checkpoint.optional_json(name), str(checkpoint.folder / name))
    extractor = settings.section("feature_extractor")
    extractor.allow("feature_size", mel_bins)
    extractor.allow("hop_length", mel.HOP)
    extractor.allow("n_fft", _FFT_SIZE)
    extractor.allow("preemphasis", _PRE_EMPHASIS)
    extractor.allow("sampling_rate", SAMPLE_RATE)
    extractor.allow("win_length", mel.FRAME)


def spectrogram(mel_bins: int) -> tuple[Graph, ArrayWeights]:
    return mel.spectrogram(mel_bins, _FFT_SIZE, symmetric=True)


def spectrogram_input(samples: Floats) -> Step:
    """A frame is centred on the start of each whole hop, with zeros beyond the samples' ends."""
    lead = mel.FRAME // 2
    padded = np.zeros(len(samples) + mel.FRAME, np.float32)
    padded[lead : lead + len(samples)] = samples
    padded[lead + 1 : lead + len(samples)] -= np.float32(_PRE_EMPHASIS) * samples[:-1]
    needed = (len(samples) // mel.HOP - 1) * mel.HOP + mel.FRAME
    return {"samples": padded[:needed].reshape(-1, mel.CHUNK)}


def normalised_log(power: Floats) -> Floats:
    """Each bin's logarithm, with a mean of 0 and a deviation of 1. It overwrites `power`."""
    logs = np.log(np.add(power, _POWER_FLOOR, out=power), out=power)
    logs -= logs.mean(axis=0, dtype=np.float64).astype(np.float32)
    variance = np.einsum("fb,fb->b", logs, logs) / max(1, len(logs) - 1)
    logs /= np.sqrt(variance) + np.float32(_DEVIATION_FLOOR)
    return logs
