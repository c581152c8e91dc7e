"""A daemon's voice, as a `Synthesizer`."""

import html
import json
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import quote

import numpy as np

from wakeful.client import wire
from wakeful.client.connection import Connection
from wakeful.graph.structure import Floats


class RemoteVoice:
    rate = 24_000  # of the route's raw samples

    def __init__(self, address: str, name: str | None = None) -> None:
        """It asks at once, so that a daemon which lacks the voice is found out early."""
        self._connection, self._name = Connection(address), name or wire.OPENAI_VOICE_ALIAS
        self._connection.check(f"/v1/models/{quote(self._name, safe='')}")

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        text = html.escape(clause, quote=False)  # or the daemon would take its signs for markup
        asked = {"model": self._name, "input": text, "speed": speed, "response_format": "pcm"}
        response = self._connection.post("/v1/audio/speech", content=json.dumps(asked))
        with closing(response), self._connection.reaching():
            data = b""
            for piece in response.iter_bytes():
                data += piece
                if count := len(data) // 2:
                    yield np.frombuffer(data, "<i2", count) / np.float32(32768)
                    data = data[2 * count :]
