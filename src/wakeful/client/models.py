"""A daemon's models, with the methods that the commands use of our own."""

import json
import shutil
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from wakeful.client import wire
from wakeful.client.connection import Connection, Events
from wakeful.errors import AudioError
from wakeful.speech.events import Event
from wakeful.speech.transcript import Segment


class RemoteTranscriber:
    def __init__(self, connection: Connection, model: str | None) -> None:
        self._connection, self._model = connection, model or "whisper-1"

    def events(
        self, sources: Iterable[str | BinaryIO], options: dict[str, Any]
    ) -> Generator[Event, None, None]:
        for source in sources:
            name = source if isinstance(source, str) else "standard input"
            try:
                yield from self._events_of(source, options)
            except AudioError as error:
                yield AudioError(str(error).replace("<stream>", name, 1))

    def _events_of(self, source: str | BinaryIO, options: dict[str, Any]) -> Iterator[Event]:
        with ExitStack() as resources:
            try:
                file = (
                    resources.enter_context(Path(source).open("rb"))
                    if isinstance(source, str)
                    else source
                )
                if not file.seekable():
                    shutil.copyfileobj(
                        file, file := resources.enter_context(tempfile.TemporaryFile())
                    )
            except OSError as error:
                raise AudioError(f"cannot read <stream>: {error.strerror}") from error
            fields = {"model": self._model, "options": json.dumps(options)}
            events = self._connection.post(
                "/wakeful/transcribe", data=fields, files={"file": ("audio", file)}
            )
        segments: list[Segment] = []
        for found in events:
            event = wire.decode(found, segments)
            segments += [event] if isinstance(event, Segment) else []
            yield event


class RemoteReply(wire.Summary):
    """Its fields are filled in when its text has been read."""

    def __init__(self, events: Events) -> None:
        super().__init__()
        self._events, self.close, self.cancel = events, events.close, events.interrupt

    def __iter__(self) -> Iterator[str]:
        for event in self._events:
            if event.pop("type") == "text":
                yield event["text"]
            else:
                vars(self).update(event)


class RemoteLanguageModel:
    def __init__(self, connection: Connection, model: str | None) -> None:
        self._connection, self._model = connection, model or "auto"

    def chat(self, messages: object, **options: Any) -> RemoteReply:
        body = json.dumps({"model": self._model, "messages": messages, "options": options})
        return RemoteReply(self._connection.post("/wakeful/chat", content=body))
