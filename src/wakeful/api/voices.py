"""Loads a voice on this machine. It is the one place that picks the model behind a name."""

import os
from collections.abc import Iterator

from wakeful import defaults
from wakeful.backends.cpu.threads import thread_count
from wakeful.graph.structure import Floats
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.voice import piper
from wakeful.voice.protocol import Voice, VoiceCard


def load_voice(
    name: str | None = None,
    threads: int | None = None,
    download_dir: str | os.PathLike[str] | None = None,
    precedence: Precedence | None = None,
) -> Voice:
    voice = piper.load(name or defaults.VOICE, thread_count(threads), download_dir)
    return RankedVoice(voice, precedence) if precedence else voice


def voice_card(name: str) -> VoiceCard:
    return piper.card(name)


class RankedVoice:
    """It has a reply's rank while it makes a block: after live audio, and before long files."""

    def __init__(self, voice: Voice, precedence: Precedence) -> None:
        self._voice, self._precedence, self.rate = voice, precedence, voice.rate

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        blocks = self._voice.speak(clause, speed)
        while True:
            with self._precedence.holding(Rank.REPLY):
                self._precedence.give_way(Rank.REPLY)
                block = next(blocks, None)
            if block is None:
                return
            yield block
