"""Wyoming's announcement, on the loopback interface alone."""

import queue
import socket
import sys

import pytest

from benchmarks.serving import RunningDaemon
from wakeful.errors import OptionError
from wakeful.server.wyoming.discovery import address_to_announce

SERVICE_TYPE = "_wyoming._tcp.local."


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "zeroconf", None)
    with pytest.raises(OptionError, match=r"\[zeroconf\]"):
        address_to_announce([])


@pytest.mark.whole
def test_it_needs_wyoming_on_ipv4():
    pytest.importorskip("zeroconf")
    with pytest.raises(OptionError, match="--wyoming-port"):
        address_to_announce([])
    with socket.socket(socket.AF_UNIX) as other, pytest.raises(OptionError, match="IPv4"):
        address_to_announce([other])


@pytest.mark.whole
def test_the_service_is_found_while_the_daemon_runs_and_withdrawn_when_it_stops():
    zeroconf = pytest.importorskip("zeroconf")
    changes = queue.Queue()
    with zeroconf.Zeroconf(interfaces=["127.0.0.1"]) as network:
        with RunningDaemon("--model", "tiny", "--wyoming-port", 0, "--zeroconf") as daemon:

            def note(name, state_change, **_):
                if name.endswith(f"-{daemon.wyoming_port}.{SERVICE_TYPE}"):
                    changes.put((state_change.name, name))

            browser = zeroconf.ServiceBrowser(network, SERVICE_TYPE, handlers=[note])
            change, name = changes.get(timeout=60)
            found = network.get_service_info(SERVICE_TYPE, name, timeout=60_000)
            assert change == "Added"
            assert (found.parsed_addresses(), found.port) == (["127.0.0.1"], daemon.wyoming_port)
            assert "--wyoming-host 0.0.0.0" in daemon.log
        while change != "Removed":
            change, _ = changes.get(timeout=60)
        browser.cancel()
