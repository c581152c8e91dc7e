"""A window's samples as a FastConformer's log-mel frames, each bin normalised over the window."""

import numpy as np

from wakeful.graph.structure import Floats, Graph, Step
from wakeful.models import mel
from wakeful.weights.checkpoint import ArrayWeights

FFT_SIZE = 512
PRE_EMPHASIS = 0.97
_POWER_FLOOR = 2.0**-24
_DEVIATION_FLOOR = 1e-5


def spectrogram(mel_bins: int) -> tuple[Graph, ArrayWeights]:
    return mel.spectrogram(mel_bins, FFT_SIZE, symmetric=True)


def spectrogram_input(samples: Floats) -> Step:
    """A frame is centred on the start of each whole hop, with zeros beyond the samples' ends."""
    lead = mel.FRAME // 2
    padded = np.zeros(len(samples) + mel.FRAME, np.float32)
    padded[lead : lead + len(samples)] = samples
    padded[lead + 1 : lead + len(samples)] -= np.float32(PRE_EMPHASIS) * samples[:-1]
    needed = (len(samples) // mel.HOP - 1) * mel.HOP + mel.FRAME
    return {"samples": padded[:needed].reshape(-1, mel.CHUNK)}


def normalised_log(power: Floats) -> Floats:
    """Each bin's logarithm, with a mean of 0 and a deviation of 1. It overwrites `power`."""
    logs = np.log(np.add(power, _POWER_FLOOR, out=power), out=power)
    logs -= logs.mean(axis=0, dtype=np.float64).astype(np.float32)
    variance = np.einsum("fb,fb->b", logs, logs) / max(1, len(logs) - 1)
    logs /= np.sqrt(variance) + np.float32(_DEVIATION_FLOOR)
    return logs
