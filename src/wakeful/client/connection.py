"""Where a daemon is, and requests to it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx

from wakeful import defaults
from wakeful.client.keys import checked_key
from wakeful.errors import AudioError, ContextError, OptionError, ServerError, WakefulError
from wakeful.system.streams import HAS_UNIX_SOCKETS

_CONNECT_SECONDS = 10
TIMEOUT_SECONDS = 1260.0  # for an answer to begin: the daemon and its model may each load for 600
SILENCE_SECONDS = 60.0  # within an answer, which has a keep-alive every 15
_ERRORS: dict[object, type[WakefulError]] = {
    "invalid_audio": AudioError,
    "context_length_exceeded": ContextError,
    "invalid_value": OptionError,
}


class NoAnswerError(ServerError):
    """The daemon is not there, has gone or hangs, as against one that refuses."""


def error_from(fields: dict[str, Any]) -> WakefulError:
    return _ERRORS.get(fields.get("code"), ServerError)(fields.get("message"))


class Connection:
    def __init__(
        self, address: str, timeout_seconds: float = TIMEOUT_SECONDS, key: str | None = None
    ) -> None:
        """`address` is a URL, HOST:PORT, a port, or the path of a Unix socket."""
        address = address or str(defaults.PORT)
        address = f"127.0.0.1:{address}" if address.isdigit() else address
        self.address = re.sub(r"^(\w+://)?[^/]*@", r"\1", address)  # for messages: no password
        self._silence_seconds = min(timeout_seconds, SILENCE_SECONDS)
        is_url = address.startswith(("http://", "https://"))
        has_port = address.rpartition(":")[2].isdigit() and "/" not in address
        path = address.removeprefix("unix://").removeprefix("unix:")
        self.socket_path = None if is_url or has_port else os.path.expanduser(path)  # noqa: PTH111
        if self.socket_path and not HAS_UNIX_SOCKETS:
            raise OptionError(
                f"{self.address} is no URL or port, and this system has no Unix sockets"
            )
        url = address if is_url else f"http://{address if has_port else 'localhost'}"
        self.url = url.rstrip("/").removesuffix("/v1")
        key = None if self.socket_path else key or os.environ.get("WAKEFUL_API_KEY")
        self.headers = {"Authorization": f"Bearer {checked_key(key)}"} if key else {}
        with self.reaching():
            self._client = httpx.Client(
                base_url=self.url,
                headers=self.headers,
                timeout=httpx.Timeout(
                    self._silence_seconds, connect=_CONNECT_SECONDS, read=timeout_seconds
                ),
                transport=httpx.HTTPTransport(
                    uds=self.socket_path,
                    verify=self.url.startswith("https"),  # loading certificates is slow
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
                ),
                trust_env=False,  # audio goes to no proxy
            )

    @contextmanager
    def reaching(self, *others: type[Exception]) -> Iterator[None]:
        failures: tuple[type[Exception], ...] = httpx.HTTPError, httpx.InvalidURL, OSError, *others
        try:
            yield
        except failures as error:
            cause = str(error).replace(self.url, self.address) or type(error).__name__
            advice = "is `wakeful serve` running there?"
            raise NoAnswerError(f"no answer from {self.address} ({cause}); {advice}") from error

    def check(self, path: str) -> httpx.Response:
        """Get it, or raise what the daemon says if it lacks this."""
        with self.reaching():
            response = self._client.get(path)
        if not response.is_success:
            raise self.refusal(response.status_code, response.content)
        return response

    def post(self, path: str, **content: Any) -> httpx.Response:
        with self.reaching():
            request = self._client.build_request("POST", path, **content)
            response = self._client.send(request, stream=True)
            request.extensions["timeout"]["read"] = self._silence_seconds  # for the body
            if response.is_success:
                return response
            response.read()
        raise self.refusal(response.status_code, response.content)

    def refusal(self, status: int, body: bytes) -> WakefulError:
        try:
            return error_from(json.loads(body)["error"])
        except (ValueError, LookupError, TypeError, AttributeError):
            return ServerError(f"{self.address} answered with status {status}")

    def events(self, response: httpx.Response) -> Iterator[dict[str, Any]]:
        """Read a response's server-sent events, and then close it."""
        with closing(response), self.reaching(json.JSONDecodeError):
            for line in response.iter_lines():
                if line == "data: [DONE]":
                    return
                if line.startswith("data: "):
                    fields = json.loads(line.removeprefix("data: "))
                    if "error" in fields:
                        raise error_from(fields["error"])
                    yield fields
        raise NoAnswerError(f"{self.address} stopped before it had finished")
