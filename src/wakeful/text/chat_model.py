"""What a chat model offers, whether it is in this process or in a daemon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from wakeful.text.options import ChatOptions
from wakeful.text.parts import TurnAudio
from wakeful.text.reply import Reply

Messages = str | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class AudioPrompt:
    """What a speech-to-speech model needs beside the messages. It has a system prompt of its own,
    which with the `instructions` takes the place of the first message."""

    instructions: str | None
    turns: Sequence[TurnAudio | None]  # one for each later message


class ChatModel(Protocol):
    def chat(
        self, messages: Messages, options: ChatOptions, audio: AudioPrompt | None = None
    ) -> Reply[str]:
        """Start the next message. A model that takes no `audio` reads the messages' text."""
