"""Who speaks when, from a stream of 16 kHz samples. It keeps no audio beyond a batch of windows."""

from collections.abc import Mapping

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.speakers.clustering import find_voices
from wakeful.speakers.names import name_voices
from wakeful.speakers.networks import SpeakerNetworks
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speakers.voting import speaking_spans
from wakeful.speakers.windows import WindowEmbedder


class Diarizer:
    """One recording's speakers. `known` maps a name to what `known_voice` has given for it."""

    def __init__(
        self,
        networks: SpeakerNetworks,
        scratch: Scratch,
        speaker_count: int | None = None,
        known: Mapping[str, Floats] | None = None,
    ) -> None:
        self._speaker_count, self._known = speaker_count, known or {}
        self._embedder = WindowEmbedder(networks, scratch)

    def add(self, samples: Floats) -> None:
        """Takes the next block, of any size."""
        self._embedder.add(samples)

    def finish(self) -> list[SpeakerTurn]:
        """The turns in order of start. Those of different speakers may overlap."""
        windows = self._embedder.finish()
        voices = find_voices(windows, self._speaker_count)
        spans = speaking_spans(windows, voices, self._embedder.sample_count)
        names = name_voices(voices, (span.voice for span in spans), self._known)
        return [
            SpeakerTurn(span.start / SAMPLE_RATE, span.end / SAMPLE_RATE, names[span.voice])
            for span in spans
        ]
