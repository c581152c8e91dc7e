"""Who speaks when, from a stream of 16 kHz samples. It keeps no audio beyond a batch of windows."""

from collections.abc import Mapping

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.models.segmentation import HOP
from wakeful.speakers.clustering import find_voices
from wakeful.speakers.names import known_voice, name_voices
from wakeful.speakers.networks import SpeakerNetworks
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speakers.voting import speaking_spans
from wakeful.speakers.windows import FIRST_FRAME_SAMPLE, WindowEmbedder


class Diarizer:
    """One recording's speakers. `known` maps a name to a few seconds of that person's speech."""

    def __init__(
        self,
        networks: SpeakerNetworks,
        scratch: Scratch,
        speaker_count: int | None = None,
        known: Mapping[str, Floats] | None = None,
    ) -> None:
        self._speaker_count = speaker_count
        self._known = {
            name: known_voice(name, samples, networks, scratch)
            for name, samples in (known or {}).items()
        }
        self._embedder = WindowEmbedder(networks, scratch)

    def add(self, samples: Floats) -> None:
        """Takes the next block, of any size."""
        self._embedder.add(samples)

    def finish(self) -> list[SpeakerTurn]:
        """The turns in order of start. Those of different speakers may overlap."""
        windows = self._embedder.finish()
        voices = find_voices(windows, self._speaker_count)
        spans = [
            (self._seconds(start), self._seconds(end), voice)
            for start, end, voice in speaking_spans(windows, voices)
            if self._seconds(start) < self._seconds(end)
        ]
        names = name_voices(voices, (voice for *_, voice in spans), self._known)
        return [SpeakerTurn(start, end, names[voice]) for start, end, voice in spans]

    def _seconds(self, frame: int) -> float:
        return min(FIRST_FRAME_SAMPLE + frame * HOP, self._embedder.sample_count) / SAMPLE_RATE
