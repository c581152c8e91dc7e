"""Runs the diarizer and the recogniser on a conversation."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import xxhash

import wakeful
from benchmarks import senko_wheel
from benchmarks.speakers.conversations import Conversation
from benchmarks.workspace import build_once, work_folder
from wakeful.api.placement import assign_roles
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.speakers.checkpoints import locate
from wakeful.speakers.diarizer import Diarizer
from wakeful.speakers.names import known_voice
from wakeful.speakers.networks import SpeakerNetworks
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.results import Segment


def load_networks(placement: Placement) -> SpeakerNetworks:
    checkpoints = locate(senko_wheel.models(), None)
    return SpeakerNetworks(checkpoints, assign_roles(placement).for_speakers)


class RememberingNetworks:
    """Computes each window and each sound once, for recordings that are labelled many times."""

    def __init__(self, networks: SpeakerNetworks) -> None:
        self._networks = networks
        self._results: dict[tuple[str, int], Floats] = {}

    def activity(self, windows: Sequence[Floats], scratch: Scratch) -> Floats:
        return self._run(self._networks.activity, windows, scratch)

    def embeddings(self, sounds: Sequence[Floats], scratch: Scratch) -> Floats:
        return self._run(self._networks.embeddings, sounds, scratch)

    def _run(self, network: Callable, sounds: Sequence[Floats], scratch: Scratch) -> Floats:
        keys = [(network.__name__, xxhash.xxh3_64_intdigest(sound)) for sound in sounds]
        new = {k: sound for k, sound in zip(keys, sounds, strict=True) if k not in self._results}
        self._results.update(zip(new, network(list(new.values()), scratch), strict=True))
        return np.array([self._results[key] for key in keys])


def diarize(
    networks: SpeakerNetworks,
    blocks: Sequence[Floats],
    speaker_count: int | None = None,
    known: Mapping[str, Floats] | None = None,
) -> list[SpeakerTurn]:
    scratch = Scratch()
    voices = {
        name: known_voice(name, own, networks, scratch) for name, own in (known or {}).items()
    }
    diarizer = Diarizer(networks, scratch, speaker_count, voices)
    for block in blocks:
        diarizer.add(block)
    return diarizer.finish()


def count_speakers(turns: Sequence[SpeakerTurn]) -> int:
    return len({turn.speaker for turn in turns})


def transcript(conversation: Conversation) -> list[Segment]:
    """Parakeet's, which is kept in the work folder."""

    def write(target: Path) -> None:
        with wakeful.Transcriber("parakeet") as ears:
            segments = ears.transcribe(conversation.samples, "en", word_timestamps=True).segments
        target.write_bytes(pickle.dumps(list(segments)))

    name = f"{conversation.key}.pickle"
    return pickle.loads(build_once(work_folder() / "speakers" / name, write).read_bytes())
