"""Announces the Wyoming port by mDNS, so that Home Assistant offers to set it up."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from ipaddress import ip_address

from wakeful.errors import OptionError, ServerError

logger = logging.getLogger(__name__)

_SERVICE_TYPE = "_wyoming._tcp.local."
_MDNS_GROUP = "224.0.0.251", 5353
_MAX_HOST_NAME_BYTES = 40  # the whole name is a DNS label, of 63 at most


def address_to_announce(listeners: list[socket.socket]) -> tuple[str, int]:
    """The address and port at which other machines reach Wyoming."""
    if not find_spec("zeroconf"):
        raise OptionError("--zeroconf needs an extra: pip install 'wakeful[zeroconf]'")
    if not listeners:
        raise OptionError("--zeroconf announces Wyoming, so it needs --wyoming-port")
    bound = [sock.getsockname() for sock in listeners if sock.family == socket.AF_INET]
    if not bound:
        raise OptionError("--zeroconf needs Wyoming on an IPv4 address, such as 0.0.0.0")
    host, port = bound[0]
    if ip_address(host).is_loopback:
        logger.warning("Only this machine can find Wyoming; for others, add --wyoming-host 0.0.0.0")
    return (_address_on_the_lan() if host == "0.0.0.0" else host), port


def _address_on_the_lan() -> str:
    """One address only: Home Assistant tries only one, and a container bridge's would not do."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(_MDNS_GROUP)  # this picks a route, and sends nothing
        except OSError as error:
            raise ServerError(
                f"--zeroconf finds no network ({error.strerror}); "
                "give this machine's address as --wyoming-host"
            ) from error
        return str(probe.getsockname()[0])


@asynccontextmanager
async def announced(host: str, port: int) -> AsyncIterator[None]:
    """Answer queries on that address's interface alone, and withdraw the service on leaving."""
    import zeroconf
    from zeroconf.asyncio import AsyncZeroconf

    # Home Assistant knows a service again by its name, which must therefore outlast a restart.
    machine = socket.gethostname().partition(".")[0].encode()[:_MAX_HOST_NAME_BYTES]
    name = f"wakeful-{machine.decode(errors='ignore')}-{port}"
    service = zeroconf.ServiceInfo(
        _SERVICE_TYPE,
        f"{name}.{_SERVICE_TYPE}",
        port=port,
        parsed_addresses=[host],
        server=f"{name}.local.",
    )
    try:
        responder = AsyncZeroconf(interfaces=[host])
    except OSError as error:
        raise ServerError(f"cannot announce Wyoming on {host}: {error.strerror}") from error
    async with responder:
        await responder.async_register_service(service, allow_name_change=True)
        logger.info("Announcing %s at %s:%d", service.name, host, port)
        yield
