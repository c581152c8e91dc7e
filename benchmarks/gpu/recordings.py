"""The files that are transcribed."""

import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import wakeful
from benchmarks.audio import SAMPLE_RATE, write_flac

SPEECH = Path(wakeful.__file__).parent / "bench" / "speech.flac"
CLIP_SECONDS = 3


def write_repeated(path: Path, pcm: NDArray[np.int16], seconds: float) -> str:
    """In the format that the path's suffix names."""
    pcm = np.resize(pcm, round(seconds * SAMPLE_RATE))
    if path.suffix == ".flac":
        write_flac(path, pcm)
    else:
        with wave.open(str(path), "wb") as file:
            file.setparams((1, pcm.itemsize, SAMPLE_RATE, len(pcm), "NONE", ""))
            file.writeframes(pcm)
    return str(path)
