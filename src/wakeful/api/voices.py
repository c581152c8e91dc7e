"""Loads a voice on this machine. It is the one place that picks the model behind a name."""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from wakeful import defaults, speech_lm
from wakeful.backends.cpu.threads import thread_count
from wakeful.errors import OptionError
from wakeful.graph.structure import Floats
from wakeful.runtime.executable import devices_of
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.voice import piper
from wakeful.voice.protocol import Synthesizer, VoiceCard

if TYPE_CHECKING:
    from wakeful.api.local_chat import LocalChatModel

_SPEAKER = r":([\w-]+)$"


def load_voice(
    name: str | None = None,
    threads: int | None = None,
    download_dir: str | os.PathLike[str] | None = None,
    precedence: Precedence | None = None,
    loaded: "LocalChatModel | None" = None,
    **placing: Any,
) -> Synthesizer:
    """A speech language model is placed by `placing`, unless it is the one that is `loaded`."""
    name = name or defaults.VOICE
    voice: Synthesizer
    if is_speech_lm_voice(name):
        from wakeful.api.speech_lm import load_for_role, locate_speech_lm
        from wakeful.speech_lm.voice import SpeechLmVoice

        model, speaker = _model_and_speaker(name)
        folder = locate_speech_lm(model, download_dir, speaks=True)
        whole = load_for_role(folder, loaded, threads=threads, **placing).speech_lm
        assert whole
        voice = SpeechLmVoice(whole, speaker)
    else:
        voice = piper.load(name, thread_count(threads), download_dir)
    return RankedVoice(voice, precedence) if precedence else voice


def is_speech_lm_voice(name: str) -> bool:
    """A Piper voice is a bare name, or an .onnx file."""
    model = re.sub(_SPEAKER, "", name)
    is_folder = os.path.isdir(os.path.expanduser(model))  # noqa: PTH111, PTH112 (never raise)
    return model in speech_lm.SHORT_NAMES or is_folder or ("/" in model and ".onnx" not in model)


def _model_and_speaker(name: str) -> tuple[str, str]:
    found = re.search(_SPEAKER, name)
    speaker = found[1] if found else next(iter(speech_lm.SPEAKERS))
    if speaker not in speech_lm.SPEAKERS:
        raise OptionError(f"no speaker {speaker!r}; choose from: {', '.join(speech_lm.SPEAKERS)}")
    return re.sub(_SPEAKER, "", name), speech_lm.SPEAKERS[speaker]


def voice_card(name: str) -> VoiceCard:
    if is_speech_lm_voice(name):
        return VoiceCard("en", speech_lm.AUTHOR, speech_lm.URL)
    return piper.card(name)


def devices_of_voice(voice: Synthesizer) -> list[str]:
    return devices_of(getattr(voice, "programs", ())) or ["cpu"]


class RankedVoice:
    """It has a reply's rank while it makes a block: after live audio, and before long files."""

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
