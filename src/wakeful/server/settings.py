"""How a daemon is to run. These are the flags of `wakeful serve`."""

from dataclasses import dataclass

from wakeful import defaults
from wakeful.client.keys import checked_key
from wakeful.declarations import Declared, option, same_as
from wakeful.errors import OptionError
from wakeful.loading import Placement

_MAX_PORT, _MAX_SECONDS = 65535, 1e9


@dataclass(frozen=True)
class DaemonSettings(Declared):
    host: str = option("127.0.0.1", "Any but a loopback address needs an API key.")
    port: int | None = option(
        defaults.PORT, "For HTTP; 0 takes any that is free.", low=0, high=_MAX_PORT
    )
    socket: str | None = option(
        None, "A Unix socket's path; by default, $XDG_RUNTIME_DIR/wakeful-PORT.sock."
    )
    wyoming_port: int | None = option(
        None, "For Home Assistant, usually 10300.", low=0, high=_MAX_PORT
    )
    wyoming_host: str = option(
        "127.0.0.1", "Wyoming has no authentication: whoever can reach it can use it."
    )
    zeroconf: bool = option(
        False, "Announce Wyoming on the network, for Home Assistant to find.", flags=["--zeroconf"]
    )
    api_key: str | None = option(
        None, "What clients of the port must send.", variable="WAKEFUL_API_KEY", is_private=True
    )
    model: str | None = option(defaults.SPEECH_MODEL, "The speech model, or none.")
    vocabulary: tuple[str, ...] = option(
        (),
        "A file of names, such as rooms and devices, for every transcription.",
        metavar="FILE",
        is_private=True,
    )
    speaker_model: str | None = option(
        None,
        "A folder with the two speaker networks; by default, $WAKEFUL_SPEAKER_MODEL or a download.",
        metavar="FOLDER",
    )
    llm: str | None = option(None, "A language model that stays loaded.")
    heavy_llm: str | None = option(None, "A larger language model, which is loaded on demand.")
    voice: str | None = option(None, f"A voice to speak with, such as {defaults.VOICE}.")
    device: str = same_as(Placement, "device")
    decode_device: str | None = same_as(Placement, "decode_device")
    heavy_device: str = option("auto", "The heavy model's device.")
    precision: str | None = option(None, "The speech model's precision.")
    llm_precision: str | None = option(None, "The resident language model's precision.")
    heavy_precision: str | None = option(None, "The heavy model's precision.")
    threads: int | None = same_as(Placement, "threads")
    context_length: int | None = option(None, "The resident language model's context, in tokens.")
    model_dir: str | None = option(None, "Where downloaded models are kept.")
    heavy_idle: float = option(
        300.0, "The idle seconds after which the heavy model is released.", low=0, high=_MAX_SECONDS
    )
    exit_after: float | None = option(
        None, "End after this many idle seconds, for socket activation.", low=1, high=_MAX_SECONDS
    )
    queue_size: int = option(
        64, "The requests that may be under way; more get a 429.", low=1, high=200
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.model or self.llm or self.heavy_llm or self.voice):
            raise OptionError("there is nothing to serve: give --model, --llm or --voice")
        if self.vocabulary and not self.model:
            raise OptionError("--vocabulary needs a speech model")
        if self.speaker_model and not self.model:
            raise OptionError("--speaker-model needs a speech model")
        if self.api_key is not None:
            object.__setattr__(self, "api_key", checked_key(self.api_key))
