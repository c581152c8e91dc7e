"""Finds who speaks when in a recording's clips, from the samples that are read for its words."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

import numpy as np

from wakeful.audio.source import SAMPLE_RATE, open_audio
from wakeful.errors import AudioError
from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats
from wakeful.speakers.diarizer import Diarizer
from wakeful.speakers.names import known_voice
from wakeful.speakers.networks import SpeakerNetworks
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.known_speakers import MAX_REFERENCE_SECONDS, KnownSpeaker
from wakeful.speech.options import Options


class SpeakerRequest:
    """What all of a request's recordings share. Making one embeds the known speakers' voices."""

    def __init__(self, options: Options, load_networks: Callable[[], SpeakerNetworks]) -> None:
        self.warnings: list[str] = []
        self._options = options
        references = {each.name: self._samples_of(each) for each in options.known_speakers}
        self._networks, scratch = load_networks(), Scratch()
        self._known = {
            name: known_voice(name, samples, self._networks, scratch)
            for name, samples in references.items()
        }

    def diarizer(self, scratch: Scratch) -> "ClipDiarizer":
        """For one recording. It has working memory of its own, and pauses as `scratch` does."""
        own = Scratch(observer=scratch.observer, pause=scratch.pause)
        diarizer = Diarizer(self._networks, own, self._options.speaker_count, self._known)
        return ClipDiarizer(diarizer, self._options.clips)

    def _samples_of(self, known: KnownSpeaker) -> Floats:
        whose = f"the voice of {known.name!r}"
        blocks, length = [np.zeros(0, np.float32)], 0
        try:
            with open_audio(
                known.reference, warn=lambda message: self.warnings.append(f"{whose}: {message}")
            ) as audio:
                for (block,) in audio.blocks():
                    blocks.append(block)
                    if (length := length + len(block)) > MAX_REFERENCE_SECONDS * SAMPLE_RATE:
                        raise AudioError(f"it is over {MAX_REFERENCE_SECONDS} s; 10 s is enough")
        except AudioError as error:
            raise AudioError(f"{whose}: {error}") from error
        return np.concatenate(blocks)


class ClipDiarizer:
    """The diarizer hears the clips end to end, so a person has one label in all of them."""

    def __init__(self, diarizer: Diarizer, clips: list[tuple[float, float]]) -> None:
        self._diarizer, self._clips = diarizer, clips
        self._position = 0  # in the recording's samples
        self._clip = 0  # the first that has not ended

    def add(self, samples: Floats) -> None:
        offset, self._position = self._position, self._position + len(samples)
        while self._clip < len(self._clips):
            start, end = (seconds * SAMPLE_RATE for seconds in self._clips[self._clip])
            first, last = (max(round(min(at, self._position)) - offset, 0) for at in (start, end))
            if first < last:
                self._diarizer.add(samples[first:last])
            if end > self._position:
                return
            self._clip += 1

    def finish(self) -> list[SpeakerTurn]:
        """The turns, on the recording's clock."""
        seams = [0.0, *accumulate(end - start for start, end in self._clips)]
        parts = (part for turn in self._diarizer.finish() for part in self._parts(turn, seams))
        return sorted((p for p in parts if p.start < p.end), key=lambda part: part.start)

    def _parts(self, turn: SpeakerTurn, seams: list[float]) -> Iterator[SpeakerTurn]:
        """Its share of each clip. `seams` has the clips' starts on the diarizer's clock."""
        for at in range(bisect_right(seams, turn.start) - 1, len(self._clips)):
            if seams[at] >= turn.end:
                return
            shift = self._clips[at][0] - seams[at]
            start, end = max(turn.start, seams[at]), min(turn.end, seams[at + 1])
            yield SpeakerTurn(round(start + shift, 3), round(end + shift, 3), turn.speaker)
