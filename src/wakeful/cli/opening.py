"""Opens the model that a command's flags name: in this process, or on the daemon at `--server`."""

from typing import TYPE_CHECKING, Any

from wakeful import defaults
from wakeful.cli.interrupts import importing
from wakeful.errors import OptionError
from wakeful.loading import Placement
from wakeful.text.chat_model import ChatModel

if TYPE_CHECKING:  # it needs NumPy, which `--server` does without
    from wakeful.api.loader import Loader
    from wakeful.speech.speech_model import SpeechModel
    from wakeful.voice.protocol import Synthesizer

_LOADING = "device decode_device precision threads batch_size context_length draft_model model_dir"


def open_speech_model(flags: dict[str, Any], loader: "Loader | None" = None) -> "SpeechModel":
    if _uses_server(flags):
        from wakeful.client.models import RemoteSpeechModel

        return RemoteSpeechModel(flags["server"], flags["model"])
    return (loader or new_loader(flags)).speech(
        flags["model"] or defaults.SPEECH_MODEL,
        placement_of(flags),
        batch_size=flags.get("batch_size"),
        draft_model=flags.get("draft_model"),
    )


def open_chat_model(flags: dict[str, Any], loader: "Loader | None" = None) -> ChatModel:
    if _uses_server(flags):
        from wakeful.client.models import RemoteChatModel

        return RemoteChatModel(flags["server"], flags["model"])
    return (loader or new_loader(flags)).chat(
        flags["model"] or defaults.LANGUAGE_MODEL,
        placement_of(flags),
        context_length=flags.get("context_length"),
        draft_model=flags.get("draft_model"),
    )


def open_voice(flags: dict[str, Any], loader: "Loader | None" = None) -> "Synthesizer":
    if _uses_server(flags):
        from wakeful.client.voice import RemoteVoice

        return RemoteVoice(flags["server"], flags["voice"])
    return (loader or new_loader(flags)).voice(flags["voice"], placement_of(flags))


def new_loader(flags: dict[str, Any], concurrent: bool = False) -> "Loader":
    with importing():
        from wakeful.api.loader import Loader

    return Loader(flags["model_dir"], concurrent=concurrent)


def placement_of(flags: dict[str, Any]) -> Placement:
    names = "device", "decode_device", "precision", "threads"
    return Placement(**{name: flags[name] for name in names if name in flags})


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
