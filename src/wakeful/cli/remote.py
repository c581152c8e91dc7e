"""What the commands share when they are given `--server`."""

from typing import TYPE_CHECKING, Any

from wakeful.errors import OptionError

if TYPE_CHECKING:
    from wakeful.client.connection import Connection

_LOADING = "device decode_device precision threads batch_size context_length draft_model model_dir"


def connection_for(flags: dict[str, Any]) -> "Connection | None":
    """Refuses the flags that were the daemon's to choose."""
    if (address := flags.pop("server")) is None:
        return None
    from wakeful.client.connection import Connection

    for name in _LOADING.split():
        if flags.get(name) not in (None, "auto"):
            flag = f"--{name.replace('_', '-')}"
            raise OptionError(
                f"{flag} cannot be used with --server, whose models are already loaded"
            )
    return Connection(address)
