"""Where a daemon is, and requests to it."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx

from wakeful import defaults
from wakeful.errors import AudioError, ContextError, OptionError, ServerError, WakefulError

_CONNECT_SECONDS = 10
_ERRORS: dict[object, type[WakefulError]] = {
    "invalid_audio": AudioError,
    "context_length_exceeded": ContextError,
    "invalid_value": OptionError,
}


def error_from(fields: dict[str, Any]) -> WakefulError:
    return _ERRORS.get(fields.get("code"), ServerError)(fields.get("message"))


class Connection:
    def __init__(self, address: str) -> None:
        """`address` is a URL, HOST:PORT, a port, or the path of a Unix socket."""
        address = address or str(defaults.PORT)
        self.address = address = f"127.0.0.1:{address}" if address.isdigit() else address
        is_url = address.startswith(("http://", "https://"))
        has_port = address.rpartition(":")[2].isdigit() and "/" not in address
        path = address.removeprefix("unix://").removeprefix("unix:")
        self.socket_path = None if is_url or has_port else os.path.expanduser(path)  # noqa: PTH111
        url = address if is_url else f"http://{address if has_port else 'localhost'}"
        self.url = url.rstrip("/").removesuffix("/v1")
        key = os.environ.get("WAKEFUL_API_KEY")
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        with self.reaching():
            self._client = httpx.Client(
                base_url=self.url,
                headers=self.headers,
                timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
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
            cause = str(error) or type(error).__name__
            advice = "is `wakeful serve` running there?"
            raise ServerError(f"no answer from {self.address} ({cause}); {advice}") from error

    def post(self, path: str, **content: Any) -> httpx.Response:
        with self.reaching():
            request = self._client.build_request("POST", path, **content)
            response = self._client.send(request, stream=True)
            if response.is_success:
                return response
            response.read()
        try:
            error = error_from(response.json()["error"])
        except (ValueError, LookupError, TypeError, AttributeError):
            error = ServerError(f"{self.address} answered with status {response.status_code}")
        raise error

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
        raise ServerError(f"{self.address} stopped before it had finished")
