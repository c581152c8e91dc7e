"""How a daemon is to run. `wakeful serve --help` describes each field."""

from dataclasses import dataclass, field

from wakeful import defaults
from wakeful.arguments import number
from wakeful.client.keys import checked_key
from wakeful.errors import OptionError


@dataclass(frozen=True)
class DaemonSettings:
    host: str = "127.0.0.1"
    port: int | None = defaults.PORT
    socket: str | None = None
    wyoming_port: int | None = None
    wyoming_host: str = "127.0.0.1"
    zeroconf: bool = False
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    vocabulary: tuple[str, ...] = field(default=(), repr=False)
    llm: str | None = None
    heavy_llm: str | None = None
    voice: str | None = None
    device: str = "auto"
    decode_device: str | None = None
    heavy_device: str = "auto"
    precision: str | None = None
    llm_precision: str | None = None
    heavy_precision: str | None = None
    threads: int | None = None
    context_length: int | None = None
    model_dir: str | None = None
    heavy_idle: float = defaults.HEAVY_IDLE_SECONDS
    exit_after: float | None = None
    queue_size: int = defaults.QUEUE_SIZE

    def __post_init__(self) -> None:
        for name in ("port", "wyoming_port"):
            number(name, getattr(self, name) or 0, int, 0, 65535)
        number("heavy_idle", self.heavy_idle, float, 0, 1e9)
        number("exit_after", 1 if self.exit_after is None else self.exit_after, float, 1, 1e9)
        number("queue_size", self.queue_size, int, 1, 200)
        if not (self.model or self.llm or self.heavy_llm or self.voice):
            raise OptionError("there is nothing to serve: give --model, --llm or --voice")
        if self.vocabulary and not self.model:
            raise OptionError("--vocabulary needs a speech model")
        if self.api_key is not None:
            object.__setattr__(self, "api_key", checked_key(self.api_key))
