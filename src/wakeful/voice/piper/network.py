"""A VITS network, cut in two so that its audio can be made a block at a time.

The encoder turns a clause's phonemes into latent frames. The decoder, which is most of the work,
turns frames into samples. It has only convolutions, so a block that is given the frames within
their receptive field has the same samples as the whole.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from wakeful.graph.structure import Floats
from wakeful.voice.piper.sessions import open_session, session_options
from wakeful.weights.checkpoint import fingerprint_of
from wakeful.weights.packed import Group, load_or_pack

# A frame is some 12 ms. Blocks double, so each is made in less time than the one before it plays.
_FIRST_BLOCK_FRAMES, _MAX_BLOCK_FRAMES = 24, 192
_PREPARATION_VERSION = 1  # raised whenever `preparation.py` would give other bytes


class VitsNetwork:
    def __init__(self, path: Path, threads: int) -> None:
        (geometry,), encoder, decoder = _prepared(path)
        self._latent, self._samples_per_frame, self._reach_frames = json.loads(geometry.tobytes())
        # The encoder's thousands of nodes were optimised beforehand. The decoder has a few dozen.
        levels = onnxruntime.GraphOptimizationLevel
        self._encoder = open_session(encoder, session_options(threads, levels.ORT_DISABLE_ALL))
        self._decoder = open_session(decoder, session_options(threads, levels.ORT_ENABLE_ALL))

    def encode(self, phoneme_ids: Sequence[int], scales: Sequence[float], speaker: int) -> Floats:
        """[1, channels, frames]. The scales are of the noise, the lengths and their noise."""
        given = {
            "input": np.array([phoneme_ids], np.int64),
            "input_lengths": np.array([len(phoneme_ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        return _run(self._encoder, given, speaker)

    def decode(self, latent: Floats, speaker: int) -> Iterator[tuple[Floats, bool]]:
        """Blocks of samples, each with whether it is the last."""
        frames, start, length = latent.shape[2], 0, _FIRST_BLOCK_FRAMES
        while start < frames:
            end = start + length
            if end + self._reach_frames >= frames:  # the rest would be computed anyway
                end = frames
            first = max(0, start - self._reach_frames)
            given = np.ascontiguousarray(latent[:, :, first : end + self._reach_frames])
            samples = _run(self._decoder, {self._latent: given}, speaker)
            by_frame = samples.reshape(-1, self._samples_per_frame)
            yield by_frame[start - first : end - first].ravel(), end == frames
            start, length = end, min(2 * length, _MAX_BLOCK_FRAMES)


def _prepared(path: Path) -> list[Group]:
    def pack() -> Iterator[Group]:
        from wakeful.voice.piper.preparation import prepare  # `onnx` is slow to import

        return prepare(path)

    key = f"{_PREPARATION_VERSION} {onnxruntime.__version__} {fingerprint_of([path])}"
    return load_or_pack("piper", str(path.resolve()), key, pack, announces=False)


def _run(session: Any, given: dict[str, Any], speaker: int) -> Floats:
    given = given | {"sid": np.array([speaker], np.int64)}  # only some networks take it
    taken = {value.name: given[value.name] for value in session.get_inputs()}
    return np.asarray(session.run(None, taken)[0], np.float32)
