"""Opens the model that a command's flags name: in this process, or on the daemon at `--server`.

`local` holds more arguments for a model in this process.
"""

from typing import TYPE_CHECKING, Any

from wakeful import defaults
from wakeful.cli.interrupts import importing
from wakeful.errors import OptionError
from wakeful.runtime.precedence import Precedence
from wakeful.text.chat_model import ChatModel

if TYPE_CHECKING:  # it needs NumPy, which `--server` does without
    from wakeful.speech.speech_model import SpeechModel
    from wakeful.voice.protocol import Synthesizer

_LOADING = "device decode_device precision threads batch_size context_length draft_model model_dir"


def open_speech_model(
    flags: dict[str, Any], precedence: Precedence | None = None, **local: Any
) -> "SpeechModel":
    if _uses_server(flags):
        from wakeful.client.models import RemoteSpeechModel

        return RemoteSpeechModel(flags["server"], flags["model"])
    with importing():
        from wakeful.api.local_speech import LocalSpeechModel

    arguments = loading_arguments(flags, defaults.SPEECH_MODEL)
    return LocalSpeechModel(**arguments, precedence=precedence, **local)


def open_chat_model(
    flags: dict[str, Any], precedence: Precedence | None = None, **local: Any
) -> ChatModel:
    if _uses_server(flags):
        from wakeful.client.models import RemoteChatModel

        return RemoteChatModel(flags["server"], flags["model"])
    with importing():
        from wakeful.api.local_chat import LocalChatModel

    arguments = loading_arguments(flags, defaults.LANGUAGE_MODEL)
    return LocalChatModel(**arguments, precedence=precedence, **local)


def open_voice(
    flags: dict[str, Any], precedence: Precedence | None = None, **local: Any
) -> "Synthesizer":
    if _uses_server(flags):
        from wakeful.client.voice import RemoteVoice

        return RemoteVoice(flags["server"], flags["voice"])
    with importing():
        from wakeful.api.voices import load_voice

    return load_voice(flags["voice"], flags["threads"], flags["model_dir"], precedence, **local)


def loading_arguments(flags: dict[str, Any], default_model: str) -> dict[str, Any]:
    """The keyword arguments that load a local model."""
    arguments = {name: flags[name] for name in _LOADING.split() if name in flags}
    arguments["download_dir"] = arguments.pop("model_dir")
    return arguments | {"model": flags["model"] or default_model}


def _uses_server(flags: dict[str, Any]) -> bool:
    """Whether `--server` is given. It refuses the flags that were the daemon's to choose."""
    if flags["server"] is None:
        return False
    for name in _LOADING.split():
        if flags.get(name) not in (None, "auto"):
            flag = f"--{name.replace('_', '-')}"
            raise OptionError(
                f"{flag} cannot be used with --server, whose models are already loaded"
            )
    return True
