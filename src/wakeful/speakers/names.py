"""Gives each voice a known name, or else a number."""

from collections.abc import Iterable, Mapping
from itertools import count

import numpy as np

from wakeful.audio.source import SAMPLE_RATE
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models.campplus import WIDTH
from wakeful.speakers.clustering import find_voices
from wakeful.speakers.networks import SpeakerNetworks
from wakeful.speakers.voting import speaking_spans
from wakeful.speakers.windows import WindowEmbedder, unit_length

# The cosine that a voice needs with a reference. A telephone line makes all its voices alike, so
# there it must also lead the recording's other voices, up to a cosine that no stranger reaches.
_SAME_PERSON, _LEAD, _SURELY_SAME_PERSON = 0.5, 0.33, 0.72
_MAX_REFERENCE_SECONDS = 15  # of speech that is embedded


def known_voice(name: str, samples: Floats, networks: SpeakerNetworks, scratch: Scratch) -> Floats:
    """One embedding of whoever speaks most in a recording of a known speaker."""
    embedder = WindowEmbedder(networks, scratch)
    embedder.add(samples)
    windows = embedder.finish()
    speech = [
        samples[span.start : span.end]
        for span in speaking_spans(windows, find_voices(windows), len(samples))
        if span.voice == 0
    ]
    if not speech:
        raise AudioError(f"the recording of the known speaker {name!r} holds no speech")
    sound = np.concatenate(speech)[: _MAX_REFERENCE_SECONDS * SAMPLE_RATE]
    return unit_length(networks.embeddings([sound], scratch)[0])


def name_voices(
    voices: Floats, order: Iterable[int], known: Mapping[str, Floats]
) -> dict[int, str]:
    """Names the voices in `order`, where they may repeat. A name goes to one voice at most."""
    heard, names = list(dict.fromkeys(order)), list(known)
    references = np.array(list(known.values()), np.float32).reshape(-1, WIDTH)
    cosines = voices[heard] @ references.T
    others = (cosines.sum(axis=0) - cosines) / max(1, len(heard) - 1)
    needed = np.clip(others + _LEAD, _SAME_PERSON, _SURELY_SAME_PERSON)
    matches = _best_pairs(cosines - needed)
    labels = (label for number in count(1) if (label := f"Speaker {number}") not in known)
    return {
        voice: names[matches[row]] if row in matches else next(labels)
        for row, voice in enumerate(heard)
    }


def _best_pairs(scores: Floats) -> dict[int, int]:
    """Pairs rows with columns one to one, the highest score first, and none below zero."""
    pairs: dict[int, int] = {}
    for row, column in sorted(np.argwhere(scores >= 0).tolist(), key=lambda at: -scores[*at]):
        if row not in pairs and column not in pairs.values():
            pairs[row] = column
    return pairs
