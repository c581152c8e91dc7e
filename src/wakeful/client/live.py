"""A live session on a daemon, over its Realtime route."""

import base64
import json
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect, unix_connect

from wakeful.audio.source import SAMPLE_RATE
from wakeful.client.connection import Connection, error_from
from wakeful.errors import ServerError
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import Finished, LiveEvent, Started, Stopped, Words
from wakeful.speech.live.phrases import TurnRules


class RemoteLiveSession:
    def __init__(
        self,
        connection: Connection,
        transcription: dict[str, Any],
        rules: TurnRules,
        emit: Callable[[LiveEvent], None],
    ) -> None:
        self._connection, self._emit = connection, emit
        url = f"ws{connection.url.removeprefix('http')}/v1/realtime?tentative=true"
        options: dict[str, Any] = {"additional_headers": connection.headers, "ping_interval": None}
        self._resources = ExitStack()
        with connection.reaching(WebSocketException):
            path = connection.socket_path
            opened = (
                unix_connect(path, url, **options) if path else connect(url, proxy=None, **options)
            )
            self._socket = self._resources.enter_context(opened)
        detection = {"type": "server_vad", "threshold": rules.threshold}
        detection["silence_duration_ms"] = round(1000 * rules.silence_seconds)
        settings = {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}}
        settings |= {"transcription": transcription, "turn_detection": detection}
        self._send("session.update", session={"audio": {"input": settings}})
        self._changed = threading.Condition()
        self._unanswered, self._unfinished = 1, 0  # updates, and turns
        self._is_closed = False
        threading.Thread(target=self._read, daemon=True).start()

    def feed(self, samples: Floats) -> None:
        levels = np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2")
        self._send("input_audio_buffer.append", audio=base64.b64encode(levels.tobytes()).decode())

    def end_turn(self) -> None:
        """Commit the turn, and send an update whose answer shows that it has been dealt with."""
        with self._changed:
            self._unanswered += 1
        self._send("input_audio_buffer.commit")
        self._send("session.update", session={})

    def catch_up(self, wholly: bool = False) -> None:
        """Wait for every turn's text if `wholly`. Otherwise the socket holds the sender back."""
        with self._changed:
            self._changed.wait_for(lambda: not wholly or not (self._unanswered or self._unfinished))

    def close(self) -> None:
        self._is_closed = True
        self._resources.close()

    def _send(self, kind: str, **fields: Any) -> None:
        with self._connection.reaching(WebSocketException):
            self._socket.send(json.dumps({"type": kind, **fields}))

    def _read(self) -> None:
        try:
            with self._connection.reaching(WebSocketException):
                while True:
                    event = json.loads(self._socket.recv())
                    with self._changed:
                        self._take(event["type"].rpartition(".")[2], event)
                        self._changed.notify_all()
        except ServerError as error:
            if not self._is_closed:
                self._emit(error)

    def _take(self, kind: str, event: dict[str, Any]) -> None:
        item = event.get("item_id", "")
        turn = int(item.rpartition("_")[2] or 0)
        self._unanswered -= kind == "updated"
        self._unfinished += (kind == "committed") - (kind == "completed")
        if kind == "speech_started":
            self._emit(Started(turn, event["audio_start_ms"] / 1000))
        elif kind == "speech_stopped":
            self._emit(Stopped(turn, event["audio_end_ms"] / 1000))
        elif kind == "tentative":
            self._emit(Words(turn, event["committed"], event["tentative"]))
        elif kind == "completed":
            language = next((found["code"] for found in event["languages"]), None)
            self._emit(Finished(turn, event["transcript"], language))
        elif "error" in event and event["error"]["code"] != "input_audio_buffer_commit_empty":
            self._emit(error_from(event["error"]))
