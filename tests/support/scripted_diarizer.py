"""A stand-in for the diarizer, with no networks: people take turns at each long digital silence."""

from itertools import cycle, groupby

import numpy as np

from support.speech import SENTENCES, join
from wakeful.api.speaker_model import SpeakerModel
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech import diarization

RATE = 16_000
DIALOGUE = join(SENTENCES[0], 1.5, SENTENCES[1], 1.5, SENTENCES[2], 1.5, SENTENCES[3])


class ScriptedDiarizer:
    """There are two people unless it is told otherwise, and the known ones speak first."""

    def __init__(self, networks, scratch, speaker_count, known):
        strangers = range(1, (speaker_count or 2) - len(known) + 1)
        self._speakers = [*known, *(f"Speaker {number}" for number in strangers)]
        self._blocks = [np.zeros(0)]

    def add(self, samples):
        self._blocks.append(samples)

    def finish(self):
        if not len(loud := np.flatnonzero(np.concatenate(self._blocks))):
            return []
        stretches = np.split(loud, np.flatnonzero(np.diff(loud) > RATE) + 1)
        return [
            SpeakerTurn(round(int(own[0]) / RATE, 3), round(int(own[-1]) / RATE, 3), speaker)
            for own, speaker in zip(stretches, cycle(self._speakers))
        ]


def in_turn(names):
    """Each once for every run of it."""
    return [name for name, _ in groupby(names)]


def install(set=setattr):
    set(diarization, "Diarizer", ScriptedDiarizer)
    set(diarization, "known_voice", lambda _name, samples, *_: samples)
    set(SpeakerModel, "_loaded", lambda _: None)


def daemon_setup():
    """For `RunningDaemon`."""
    from support.examples import ROOT

    paths = [str(ROOT), str(ROOT / "tests")]
    return f"import sys; sys.path += {paths}\nfrom {__name__} import install; install()"
