"""A live session on a daemon, over its Realtime route."""

import base64
import json
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect, unix_connect

from wakeful.audio.source import SAMPLE_RATE
from wakeful.client.connection import SILENCE_SECONDS, Connection, error_from
from wakeful.errors import ServerError
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import (
    FinalWithAudio,
    LiveEvent,
    Paused,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    UntranscribedAudio,
    Words,
)
from wakeful.speech.live.phrases import TurnRules

_RECEIPT_SAMPLES = 30 * SAMPLE_RATE  # the audio runs at most twice this far ahead of the daemon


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
        url += "&pauses=true" if rules.is_conversation else ""
        url += "" if rules.gives_early_words else "&only_final=true"
        options: dict[str, Any] = {"additional_headers": connection.headers}
        options |= {"ping_interval": SILENCE_SECONDS / 3, "ping_timeout": SILENCE_SECONDS * 2 / 3}
        # Its log would quote the key, and give a traceback for a ping that fails.
        options["logger"] = logging.Logger("websockets", logging.CRITICAL)
        self._resources = ExitStack()
        with connection.reaching(WebSocketException):
            path = connection.socket_path
            opening = partial(unix_connect, path) if path else partial(connect, proxy=None)
            try:
                self._socket = self._resources.enter_context(opening(url, **options))
            except InvalidStatus as error:
                response = error.response
                raise connection.refusal(response.status_code, bytes(response.body)) from None
        if rules.wake_phrase:
            transcription = transcription | {"wake_phrase": rules.wake_phrase}
        detection = {"type": "server_vad", "threshold": rules.threshold}
        detection["silence_duration_ms"] = round(1000 * rules.silence_seconds)
        settings = {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}}
        settings |= {"transcription": transcription, "turn_detection": detection}
        self._send("session.update", session={"audio": {"input": settings}})
        self._changed = threading.Condition()
        self._unanswered, self._unfinished = 1, 0  # updates, and turns
        self._samples_since_receipt = 0
        self._started: set[int] = set()  # the unfinished turns that hold speech
        self._stops = 0.0, 0.0  # the times of the last two
        self._is_closed = False
        self._failure: ServerError | None = None
        threading.Thread(target=self._read, daemon=True).start()

    def feed(self, samples: Floats) -> None:
        levels = np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2")
        self._send("input_audio_buffer.append", audio=base64.b64encode(levels.tobytes()).decode())
        self._samples_since_receipt += len(samples)
        if self._samples_since_receipt >= _RECEIPT_SAMPLES:
            self._ask_for_receipt()

    def end_turn(self) -> None:
        self._send("input_audio_buffer.commit")
        self._ask_for_receipt()

    def catch_up(self, wholly: bool = False) -> None:
        """Wait until the daemon is not far behind, or until every turn has its text."""

        def has_caught_up() -> bool:
            return not (self._unanswered or self._unfinished) if wholly else self._unanswered <= 1

        with self._changed:  # a daemon that hangs fails its pings
            self._changed.wait_for(lambda: self._failure or has_caught_up())
            if self._failure and not has_caught_up():
                raise self._failure

    def close(self) -> None:
        self._is_closed = True
        self._resources.close()

    def _ask_for_receipt(self) -> None:
        """Send an empty update, whose answer shows that all before it has been dealt with."""
        with self._changed:
            self._unanswered += 1
        self._samples_since_receipt = 0
        self._send("session.update", session={})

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
            with self._changed:
                self._failure = error
                self._changed.notify_all()

    def _take(self, kind: str, event: dict[str, Any]) -> None:
        item = event.get("item_id", "")
        turn = int(item.rpartition("_")[2] or 0)
        self._unanswered -= kind == "updated"
        self._unfinished += (kind == "committed") - (kind == "completed")
        if kind == "speech_started":
            self._started.add(turn)
            self._emit(SpeechStarted(turn, event["audio_start_ms"] / 1000))
        elif kind == "untranscribed":
            self._emit(UntranscribedAudio(turn, event["start"], event["end"], event["reason"]))
        elif kind == "speech_stopped":
            self._stops = self._stops[1], event["audio_end_ms"] / 1000
            if turn in self._started:
                self._emit(SpeechStopped(turn, self._stops[1]))
        elif item and turn not in self._started:
            # The last commit makes a turn even of silence. A second opinion may find words in it.
            if event.get("committed"):
                self._started.add(turn)
                self._emit(SpeechStarted(turn, self._stops[0]))
                self._emit(SpeechStopped(turn, self._stops[1]))
                self._take(kind, event)
        elif kind == "tentative":
            self._emit(Words(turn, event["committed"], event["tentative"]))
        elif kind == "paused":
            self._emit(Paused(turn, event["text"]))
        elif kind == "resumed":
            self._emit(Resumed(turn))
        elif kind == "completed":
            self._started.remove(turn)
            language = next((found["code"] for found in event["languages"]), None)
            self._emit(FinalWithAudio(turn, event["transcript"], language))
        elif "error" in event and event["error"]["code"] != "input_audio_buffer_commit_empty":
            self._emit(error_from(event["error"]))
