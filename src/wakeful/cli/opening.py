"""Opens a command's models: in this process, or on the daemon at `--server`.

What each needs is imported only when it is opened, since `--server` does without NumPy. An
interrupt in the middle of an import would pass for a missing package, so it ends the command.
"""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from wakeful import defaults
from wakeful.cli.commands import ModelCommand
from wakeful.cli.interrupts import importing
from wakeful.loading import Placement

if TYPE_CHECKING:
    from wakeful.api.loader import Loader
    from wakeful.speech.speech_model import SpeechModel
    from wakeful.text.chat_model import ChatModel
    from wakeful.voice.protocol import Synthesizer


class ModelOpener:
    """A name that is None means the default model, or whichever the daemon holds."""

    def __init__(
        self, command: ModelCommand, placement: Placement, concurrent: bool = False
    ) -> None:
        self._server, self._model_dir = command.server, command.model_dir
        self._placement, self._is_concurrent = placement, concurrent

    @cached_property
    def loader(self) -> "Loader":
        with importing():
            from wakeful.api.loader import Loader

        return Loader(self._model_dir, concurrent=self._is_concurrent)

    @importing()
    def speech(
        self,
        name: str | None,
        batch_size: int | None = None,
        draft_model: str | None = None,
        speaker_model: str | None = None,
    ) -> "SpeechModel":
        if self._server is not None:
            from wakeful.client.models import RemoteSpeechModel

            return RemoteSpeechModel(self._server, name)
        return self.loader.speech(
            name or defaults.SPEECH_MODEL,
            self._placement,
            batch_size=batch_size,
            draft_model=draft_model,
            speaker_model=speaker_model,
        )

    @importing()
    def chat(
        self,
        name: str | None,
        precision: str | None,
        context_length: int | None = None,
        draft_model: str | None = None,
    ) -> "ChatModel":
        if self._server is not None:
            from wakeful.client.models import RemoteChatModel

            return RemoteChatModel(self._server, name)
        return self.loader.chat(
            name or defaults.LANGUAGE_MODEL,
            replace(self._placement, precision=precision),
            context_length=context_length,
            draft_model=draft_model,
        )

    @importing()
    def voice(self, name: str | None) -> "Synthesizer":
        if self._server is not None:
            from wakeful.client.voice import RemoteVoice

            return RemoteVoice(self._server, name)
        return self.loader.voice(name, self._placement)
