"""A daemon's models, as a `SpeechModel` and a `ChatModel`."""

import json
import shutil
import socket
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from wakeful.client import wire
from wakeful.client.connection import TIMEOUT_SECONDS, Connection
from wakeful.errors import AudioError
from wakeful.speech.events import Event
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.options import Options
from wakeful.text.chat_model import AudioPrompt, Messages
from wakeful.text.options import ChatOptions
from wakeful.text.parts import ReplyPart
from wakeful.text.reply import Reply, Summary

if TYPE_CHECKING:  # they need NumPy, which files and chat do without
    from wakeful.speech.live.listen_loop import LiveTranscription
    from wakeful.speech.live.phrases import TurnRules


def _as_json(value: object) -> bytes:
    """In UTF-8, since escapes would triple other scripts. A lone surrogate alone is escaped."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


class RemoteSpeechModel:
    def __init__(self, address: str, model: str | None) -> None:
        self._connection = Connection(address)
        self._model = model

    def events(
        self, sources: Iterable[str | BinaryIO], options: Options
    ) -> Generator[Event, None, None]:
        for source in sources:
            name = source if isinstance(source, str) else "standard input"
            try:
                yield from self._events_of(source, name, options)
            except AudioError as error:
                yield AudioError(str(error).replace(wire.upload_name(name), name, 1))

    def listen(
        self, options: Options, rules: "TurnRules", emit: Callable[[LiveEvent], None]
    ) -> "LiveTranscription":
        from wakeful.client.live import RemoteLiveSession

        given = options.to_json()
        asked = {name: given.get(name) for name in ("language", "languages")}
        asked |= {"model": self._model, "prompt": given.get("initial_prompt")}
        if terms := given.get("vocabulary"):
            asked["vocabulary"] = terms
        return RemoteLiveSession(self._connection, asked, rules, emit)

    def _events_of(self, source: str | BinaryIO, name: str, options: Options) -> Iterator[Event]:
        given = options.to_json()
        form = {
            **wire.known_speaker_fields(given.pop("known_speakers", ())),
            "model": self._model or wire.OPENAI_SPEECH_ALIAS,
            "options": _as_json(given),
        }
        with ExitStack() as resources:
            try:
                if isinstance(source, str):
                    source = resources.enter_context(Path(source).open("rb"))
                if not source.seekable():  # an upload states its length
                    copy = resources.enter_context(tempfile.TemporaryFile())
                    shutil.copyfileobj(source, copy)
                    source = copy
            except OSError as error:
                raise AudioError(
                    f"cannot read {wire.upload_name(name)}: {error.strerror}"
                ) from error
            files = {"file": (f"audio{wire.suffix_of(name)}", source)}
            response = self._connection.post("/wakeful/transcribe", data=form, files=files)
        yield from wire.decode(self._connection.events(response))


class RemoteChatModel:
    def __init__(
        self,
        address: str,
        model: str | None,
        timeout_seconds: float = TIMEOUT_SECONDS,
        key: str | None = None,
    ) -> None:
        self._connection = Connection(address, timeout_seconds, key)
        self._model = model or "auto"

    def chat(
        self, messages: Messages, options: ChatOptions, audio: AudioPrompt | None = None
    ) -> Reply[str]:
        body = _as_json({"model": self._model, "messages": messages, "options": options.to_json()})
        response = self._connection.post("/wakeful/chat", content=body)
        summary = Summary()  # until the reply has been read

        def parts() -> Iterator[ReplyPart]:
            nonlocal summary
            for event in self._connection.events(response):
                if event["type"] == "summary":
                    summary = Summary(**{n: event[n] for n in vars(summary) if n in event})
                else:
                    yield wire.decode_part(event)

        def disconnect() -> None:
            """From any thread. The daemon then gives the work up."""
            with suppress(OSError):
                stream = response.extensions["network_stream"]
                stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

        return Reply(parts(), lambda: summary, disconnect, response.close)
