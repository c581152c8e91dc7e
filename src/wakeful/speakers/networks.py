"""The two speaker networks, compiled, and the steps in which they take their work."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from wakeful.graph.protocols import Scratch, Weights
from wakeful.graph.structure import Floats, Graph
from wakeful.models import campplus, mel, segmentation
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import Plan
from wakeful.speakers.checkpoints import SpeakerCheckpoints
from wakeful.weights.pickled import PickledCheckpoint

BATCH = 6  # windows that go through the LSTMs together
_FRONT_FRAMES = 512  # in a step of CAM++'s front, where a frame takes some 25 KB
_BACK_FRAMES = 1536  # in a step of the rest, unless one sound has more


class SpeakerNetworks:
    """Threads may share it, each with its own scratch. No result depends on its company."""

    def __init__(self, checkpoints: SpeakerCheckpoints, plan: Callable[[Graph], Plan]) -> None:
        def compiled(graph: Graph, weights: Weights) -> Executable:
            return Executable(plan(graph), weights)

        with PickledCheckpoint(checkpoints.segmentation) as checkpoint:
            self._segmentation = model = segmentation.Segmentation(checkpoint)
            self._sincnet = compiled(model.front(), model.weights)
            self._classifier = compiled(model.back(), model.weights)
        with PickledCheckpoint(checkpoints.embedding) as checkpoint:
            embedder = campplus.CamPlusPlus(checkpoint)
            self._front = compiled(embedder.front(), embedder.weights)
            self._back = compiled(embedder.back(), embedder.weights)
        self._mel = compiled(*mel.kaldi_spectrogram(campplus.MEL_BINS))

    def activity(self, windows: Sequence[Floats], scratch: Scratch) -> Floats:
        """The log-probability of each class: `[windows, FRAMES, CLASSES]`."""
        if any(window.shape != (segmentation.WINDOW,) for window in windows):
            raise ValueError(f"a window must have {segmentation.WINDOW} samples")
        model, shape = self._segmentation, (segmentation.FRAMES, len(segmentation.CLASSES))
        scores = np.empty((len(windows), *shape), np.float32)
        for first in range(0, len(windows), BATCH):
            steps = map(model.front_step, windows[first : first + BATCH])
            features = [self._sincnet.run(step, {}, scratch)["features"] for step in steps]
            logits = self._classifier.run(model.back_step(features), {}, scratch)["logits"]
            scores[first : first + BATCH] = logits.reshape(-1, *shape)
        scores -= scores.max(axis=2, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=2, keepdims=True))
        return scores

    def embeddings(self, sounds: Sequence[Floats], scratch: Scratch) -> Floats:
        """`[sounds, WIDTH]`, not normalised."""
        if any(len(sound) < campplus.MIN_SOUND for sound in sounds):
            raise ValueError(f"a sound must have at least {campplus.MIN_SOUND} samples")
        features = (self._features(sound, scratch) for sound in sounds)
        steps = map(campplus.back_step, _batches(features))
        found = [self._back.run(step, {}, scratch)["embeddings"] for step in steps]
        return np.concatenate([np.empty((0, campplus.WIDTH), np.float32), *found])

    def _features(self, sound: Floats, scratch: Scratch) -> Floats:
        chunks = sound[: len(sound) // mel.CHUNK * mel.CHUNK].reshape(-1, mel.CHUNK)
        banks = campplus.filter_banks(self._mel.run({"samples": chunks}, {}, scratch)["power"])
        pieces = []
        for first in range(0, len(banks), _FRONT_FRAMES):
            before = min(first, campplus.FRONT_REACH)
            piece = banks[first - before : first + _FRONT_FRAMES + campplus.FRONT_REACH]
            found = self._front.run(campplus.front_step(piece), {}, scratch)["features"]
            pieces.append(found[before : before + _FRONT_FRAMES])
        return np.concatenate(pieces)


def _batches(sounds: Iterable[Floats]) -> Iterator[list[Floats]]:
    batch: list[Floats] = []
    for sound in sounds:
        if batch and sum(map(len, batch)) + len(sound) > _BACK_FRAMES:
            yield batch
            batch = []
        batch.append(sound)
    if batch:
        yield batch
