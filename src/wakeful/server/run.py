"""A daemon's life: listening, loading, serving and stopping."""

import asyncio
import logging
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial

from wakeful.server import limits
from wakeful.server.app import make_app
from wakeful.server.daemon import Daemon
from wakeful.server.http import HttpServer
from wakeful.server.settings import DaemonSettings
from wakeful.server.sockets import Listeners, describe, open_listeners
from wakeful.server.systemd import Notifier
from wakeful.server.wyoming.connection import serve_client
from wakeful.server.wyoming.discovery import address_to_announce, announced
from wakeful.server.wyoming.handle import ConversationAgent
from wakeful.system.pages import keep_large_blocks_off_the_heaps
from wakeful.system.signals import heeded_terminations

logger = logging.getLogger(__name__)

# Transcribing a short clip takes the GIL hundreds of times. Beside a thread that is busy in Python,
# each would wait for the default 5 ms. The interval costs nothing unless a thread is waiting.
_SWITCH_SECONDS = 0.0001


OnLoaded = Callable[[Daemon, str], None]  # also given its first HTTP address


def serve(settings: DaemonSettings, on_loaded: OnLoaded = lambda *_: None) -> None:
    """Serve until SIGTERM or Ctrl-C. Threads may still be at work, so then end the process."""
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes requests
    warnings.filterwarnings("ignore", "the reply ends here")  # the client is told so
    sys.setswitchinterval(_SWITCH_SECONDS)
    keep_large_blocks_off_the_heaps()
    with ExitStack() as resources:
        listeners = open_listeners(settings, resources)
        address = address_to_announce(listeners["wyoming"]) if settings.zeroconf else None
        names = (describe(sock, scheme) for scheme in listeners for sock in listeners[scheme])
        logger.info("Listening on %s", ", ".join(names))
        asyncio.run(_serve(settings, listeners, address, on_loaded))


async def _serve(
    settings: DaemonSettings,
    listeners: Listeners,
    announced_address: tuple[str, int] | None,
    on_loaded: OnLoaded,
) -> None:
    notify = Notifier()
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    daemon = Daemon(settings, stopping.set)
    for number in {signal.SIGTERM, signal.SIGINT, *heeded_terminations()}:
        try:
            loop.add_signal_handler(number, stopping.set)
        except NotImplementedError:  # on Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))

    async def load() -> None:
        try:
            await daemon.workers.run(daemon.load)
        except Exception:
            stopping.set()
            raise
        daemon.loaded.set()
        daemon.restart_exit_timer()
        held = (f"{m['id']} on {', '.join(m['devices']) or 'demand'}" for m in daemon.models())
        status = f"Ready: {'; '.join(held)}"
        logger.info(status)
        notify("READY=1", f"STATUS={status}")
        on_loaded(daemon, describe(listeners["http"][0], "http"))

    server = HttpServer(make_app(daemon), stopping)
    handler = partial(serve_client, daemon, ConversationAgent(daemon))
    wyoming = [
        await asyncio.start_server(handler, sock=sock, limit=limits.WYOMING_DATA_BYTES)
        for sock in listeners["wyoming"]
    ]
    notify("STATUS=Loading the models")
    loading = asyncio.create_task(load())
    serving = asyncio.create_task(server.serve(listeners["http"]))
    async with announced(*announced_address) if announced_address else nullcontext():
        await stopping.wait()
        notify("STOPPING=1")
    for listener in wyoming:
        listener.close()
    loading.cancel()
    await daemon.drain(limits.GRACE_SECONDS - 1 if daemon.loaded.is_set() else 0)
    server.cancel_requests()
    await serving
    if daemon.router.heavy:
        daemon.router.heavy.release()
    if not loading.cancelled() and loading.done():
        loading.result()
