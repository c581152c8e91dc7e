"""A window's samples as a FastConformer's log-mel frames, each bin normalised over the window."""

import numpy as np

from wakeful.graph.protocols import ArrayLibrary
from wakeful.graph.structure import Floats, Graph, Step
from wakeful.models import mel
from wakeful.weights.checkpoint import ArrayWeights

FFT_SIZE = 512
PRE_EMPHASIS = 0.97
_POWER_FLOOR = 2.0**-24
_DEVIATION_FLOOR = 1e-5


def spectrogram(mel_bins: int) -> tuple[Graph, ArrayWeights]:
    return mel.spectrogram(mel_bins, FFT_SIZE, symmetric=True)


def spectrogram_input(samples: Floats, xp: ArrayLibrary = np) -> Step:
    """A frame is centred on the start of each whole hop, with zeros beyond the samples' ends."""
    lead, count, own = mel.FRAME // 2, len(samples), xp.asarray(samples)
    padded = xp.zeros(count + mel.FRAME, xp.float32)
    padded[lead : lead + count] = own
    emphasised = padded[lead + 1 : lead + count]
    emphasised -= PRE_EMPHASIS * own[:-1]
    needed = (count // mel.HOP - 1) * mel.HOP + mel.FRAME
    return {"samples": padded[:needed].reshape(-1, mel.CHUNK)}


def normalised_log(power: Floats, xp: ArrayLibrary = np) -> Floats:
    """Each bin's logarithm, with a mean of 0 and a deviation of 1. It overwrites `power`."""
    logs: Floats = xp.log(xp.add(power, _POWER_FLOOR, out=power), out=power)
    logs -= xp.asarray(logs.mean(axis=0, dtype=xp.float64), xp.float32)
    variance = xp.einsum("fb,fb->b", logs, logs) / max(1, len(logs) - 1)
    logs /= xp.sqrt(variance) + _DEVIATION_FLOOR
    return logs
