"""A voice that shares the processor with other models."""

from collections.abc import Iterator

from wakeful.graph.structure import Floats
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.voice.protocol import Synthesizer


class RankedVoice:
    """While it makes a block, it has a reply's rank: after live audio, and before long files."""

    def __init__(self, voice: Synthesizer, precedence: Precedence) -> None:
        self._voice, self._precedence, self.rate = voice, precedence, voice.rate
        self.programs = getattr(voice, "programs", ())

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        blocks = self._voice.speak(clause, speed)
        while True:
            with self._precedence.holding(Rank.REPLY):
                self._precedence.give_way(Rank.REPLY)
                block = next(blocks, None)
            if block is None:
                return
            yield block
