"""OpenAI's Realtime: what each event of a session does. `realtime_dialogue.py` adds answers."""

import asyncio
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta, Struct

from wakeful.assistant.conversation import turn_item
from wakeful.audio.pcm import Pcm
from wakeful.server import limits
from wakeful.server.daemon import Daemon
from wakeful.server.openai.realtime_dialogue import DEFAULT_MODEL, EVENTS, Dialogue
from wakeful.server.openai.realtime_items import ConversationEvent
from wakeful.server.openai.realtime_settings import SessionSettings
from wakeful.server.parsing import parse_object
from wakeful.server.refusals import RefusalError, invalid, refusal_for
from wakeful.server.validation import JsonObject, validated
from wakeful.speech.live.events import (
    Final,
    LiveEvent,
    Paused,
    Resumed,
    SpeechStarted,
    SpeechStopped,
    UntranscribedAudio,
    Words,
)
from wakeful.speech.live.session import LiveSession
from wakeful.speech.live.vad_batches import IDLE_SECONDS
from wakeful.speech.options import Options

_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_MIN_COMMIT_SECONDS = 0.1
_MAX_ON_LOOP_SECONDS = 1  # more audio than this at once is dealt with on a thread
_MAX_FEED_SECONDS = 10
_MAX_PACED_LEAD_SECONDS = 1


def _event_id(event: dict[str, Any]) -> str | None:
    """The client's name for an event, which an error quotes."""
    given = event.get("event_id")
    if not isinstance(given, str):
        return None
    if len(given) > limits.EVENT_ID_CHARACTERS:
        raise invalid("event_id", f"event_id is over {limits.EVENT_ID_CHARACTERS} characters")
    return given


class _SessionUpdate(Struct):
    session: JsonObject


class _AudioAppend(Struct):
    audio: Annotated[bytes, Meta(description="base64")]


def _take_audio(event: JsonObject) -> bytes:
    """Decode an event's audio, and remove its text, which may be large."""
    return validated({"audio": event.pop("audio", None)}, _AudioAppend).audio


class _AudioLead:
    """How far a client's audio is ahead of the clock. Audio that is far ahead is not live."""

    def __init__(self) -> None:
        self._seconds, self._since = 0.0, time.monotonic()

    def add(self, seconds: float) -> None:
        # It is capped, and drains at twice the clock's pace, so a client that slows is live again.
        now = time.monotonic()
        left = max(0, self._seconds - 2 * (now - self._since))
        self._seconds, self._since = min(left + seconds, 2 * limits.COMMAND_SECONDS), now

    def is_paced(self) -> bool:
        """Whether the audio comes at a microphone's pace."""
        return self._seconds <= _MAX_PACED_LEAD_SECONDS

    def is_live(self) -> bool:
        return self._seconds <= limits.COMMAND_SECONDS


class RealtimeSession:
    def __init__(
        self,
        daemon: Daemon,
        post: Callable[[dict[str, Any]], None],
        is_beta: bool = False,
        shows_tentative: bool = False,
        only_final: bool = False,
        shows_pauses: bool = False,
        model: str | None = None,
    ) -> None:
        """With a language `model`, it begins as a session of the type `realtime`."""
        self._daemon, self._workers, self._send = daemon, daemon.workers, post
        self._id = uuid.uuid4().hex[:16]
        self._settings = SessionSettings(is_beta=is_beta, shows_pauses=shows_pauses)
        self._shows_tentative = shows_tentative
        self._gives_early_words = shows_tentative and not only_final
        self._lead = _AudioLead()
        self._pcm = Pcm(self._settings.format.encoding, self._settings.format.sample_rate)
        self._live: LiveSession | None = None
        self._options: Options | None = None  # those that the live session has
        self._unfed = b""
        self._seconds = self._committed_until = 0.0  # of all the audio
        self._previous: str | None = None
        self._lengths: dict[int, float] = {}  # of the turns that are committed and not complete
        self._held: dict[int, str] = {}  # text that waits for its turn to be committed
        self._dialogue = Dialogue(daemon, self._post, model) if model else None
        self._is_applied = False  # whether any settings have been put into force
        if model:
            self._settings = self._settings.updated({"type": "realtime"}, is_beta=False)

    def begin(self) -> None:
        self._post_session("created")

    def set_backpressure(self, has_backpressure: bool) -> None:
        """Say whether an answer should wait for the client to read what it has been sent."""
        if self._dialogue:
            self._dialogue.set_backpressure(has_backpressure)

    def close(self) -> None:
        if self._dialogue:
            self._dialogue.close()
        if self._live:
            self._live.close()
        self._daemon.metrics.audio.inc(self._seconds)

    def _post(self, kind: str, **fields: Any) -> None:
        self._send({"type": kind, "event_id": f"event_{uuid.uuid4().hex}", **fields})

    def _post_error(self, error: Exception, event_id: str | None) -> None:
        self._post("error", error=refusal_for(error).fields() | {"event_id": event_id})

    def _post_session(self, verb: str) -> None:
        session: dict[str, Any]
        session = {"id": f"sess_{self._id}", "object": "realtime.transcription_session"}
        noun = "transcription_session" if self._settings.is_beta else "session"
        session |= self._settings.to_json()
        if self._dialogue:
            more = self._dialogue.to_json()
            session |= more | {
                "object": "realtime.session",
                "audio": session["audio"] | more["audio"],
            }
        self._post(f"{noun}.{verb}", session=session)

    async def handle(self, message: bytes) -> None:
        """Act on a client's event. A fault gets an error event, and the session goes on."""
        event_id = None
        try:
            if not (size := len(message)):
                raise invalid(None, "events are JSON text, with their audio in base64")
            event = await self._workers.run_sized(size, parse_object, message)
            del message  # it may be large
            event_id = _event_id(event)
            match event.get("type"):
                case "input_audio_buffer.append":
                    await self._append(await self._workers.run_sized(size, _take_audio, event))
                case "input_audio_buffer.commit":
                    await self._commit()
                case "input_audio_buffer.clear":
                    await self._clear()
                case "session.update" | "transcription_session.update" as kind:
                    given = validated(event, _SessionUpdate).session
                    await self._update(given, is_beta=kind != "session.update")
                    self._post_session("updated")
                case kind if self._dialogue and kind in EVENTS:
                    if kind != "response.cancel":
                        await self._wait_for_transcripts()
                    await self._dialogue.handle(validated(event, ConversationEvent))
                case _:
                    kind = "realtime" if self._dialogue else "transcription"
                    raise invalid("type", f"the event's type is unknown in a {kind} session")
        except Exception as error:
            self._post_error(error, event_id)

    async def _update(self, given: dict[str, Any], is_beta: bool) -> None:
        """Put all of the settings into force, or none if one is refused."""
        settings, dialogue = self._settings.updated(given, is_beta), None
        if settings.is_dialogue:
            dialogue = self._dialogue or Dialogue(self._daemon, self._post, DEFAULT_MODEL)
            answering = dialogue.checked(given)
        if self._daemon.settings.model or not dialogue:  # typed questions need no speech model
            await self._apply(settings)
        if dialogue:
            await self._daemon.wait_until_loaded()
            dialogue.apply(answering, settings.detection)
        elif self._dialogue:
            self._dialogue.close()
        self._settings, self._dialogue, self._is_applied = settings, dialogue, True

    async def _apply(self, settings: SessionSettings) -> LiveSession:
        transcriber = await self._daemon.speech_model(settings.model)
        if self._live:
            await self._feed(self._live)
        format = settings.format
        is_same = format.to_json() == self._settings.format.to_json()
        pcm = self._pcm if is_same else Pcm(format.encoding, format.sample_rate)
        takes_prompt = transcriber.prefers_prompts
        options = await self._workers.run(settings.transcription.options, takes_prompt)
        is_early = self._gives_early_words or bool(settings.transcription.delay)
        rules = replace(settings.rules, gives_early_words=is_early)
        if live := self._live:
            if options != self._options:
                live.set_request(await self._workers.run(transcriber.request, options))
            live.endpointer.rules = rules
        else:
            emit = self._workers.from_threads(self._post_live_event)
            given = options, rules, emit, self._lead.is_live
            live = await self._workers.run(transcriber.listen, *given)
        self._live, self._settings, self._options, self._pcm = live, settings, options, pcm
        return live

    async def _live_session(self) -> LiveSession:
        await self._apply_defaults()
        return self._live or await self._apply(self._settings)

    async def _apply_defaults(self) -> None:
        if not self._is_applied:
            await self._update({}, self._settings.is_beta)

    async def _wait_for_transcripts(self) -> None:
        """Wait until the turns that have been committed are in the history."""
        await self._apply_defaults()
        await asyncio.sleep(0)  # first handle the events of a turn that has only just ended
        if self._live and self._lengths:
            await self._workers.run(self._live.catch_up, True)

    async def _append(self, data: bytes) -> None:
        live = await self._live_session()
        self._unfed += data
        # In a conversation, a voice may interrupt an answer.
        is_awaited = live.endpointer.is_in_turn or live.endpointer.rules.is_conversation
        if is_awaited or len(self._unfed) >= IDLE_SECONDS * self._pcm.bytes_per_second:
            await self._feed(live)

    async def _feed(self, live: LiveSession) -> None:
        data, self._unfed = self._unfed, b""
        rate = self._pcm.bytes_per_second
        for start in range(0, len(data), _MAX_FEED_SECONDS * rate):
            part = data[start : start + _MAX_FEED_SECONDS * rate]
            self._seconds += len(part) / rate
            self._lead.add(len(part) / rate)
            if not self._lead.is_live():
                await self._workers.run_last(self._convert_and_feed, live, part)
            elif len(part) > _MAX_ON_LOOP_SECONDS * rate:
                await self._workers.run(self._convert_and_feed, live, part)
            else:
                self._convert_and_feed(live, part)
            if live.is_behind:
                await self._workers.run(live.catch_up)

    def _convert_and_feed(self, live: LiveSession, data: bytes) -> None:
        live.feed(self._pcm.convert(data))

    async def _clear(self) -> None:
        live = await self._live_session()
        await self._feed(live)
        was_in_turn = live.endpointer.is_in_turn
        live.clear()
        await asyncio.sleep(0)
        self._committed_until = self._seconds
        self._held.clear()
        if self._dialogue and was_in_turn:
            self._dialogue.conversation.forget_turn()
        self._post("input_audio_buffer.cleared")

    async def _commit(self) -> None:
        live = await self._live_session()
        await self._feed(live)
        await asyncio.sleep(0)  # first handle the events of a turn that has only just ended
        if self._seconds - self._committed_until < _MIN_COMMIT_SECONDS - 1e-9:
            message = "the buffer holds less than 100 ms of audio"
            raise RefusalError(400, "input_audio_buffer_commit_empty", message)
        live.feed(self._pcm.flush())
        if self._dialogue:
            self._dialogue.note_commit(live.endpointer.turn)
        live.end_turn(even_if_silent=True)
        await asyncio.sleep(0)
        self._committed_until = self._seconds
        if live.is_behind:
            await self._workers.run(live.catch_up)

    def _post_live_event(self, event: LiveEvent) -> None:
        if isinstance(event, Exception):
            return self._post_error(event, event_id=None)
        item = {"item_id": f"item_{self._id}_{event.turn}"}
        part = item | {"content_index": 0}
        match event:
            case SpeechStarted() if self._settings.detection:
                self._committed_until = max(self._committed_until, event.seconds)
                start_ms = round(1000 * event.seconds)
                self._post("input_audio_buffer.speech_started", audio_start_ms=start_ms, **item)
            case SpeechStopped():
                if self._settings.detection:
                    end_ms = round(1000 * event.seconds)
                    self._post("input_audio_buffer.speech_stopped", audio_end_ms=end_ms, **item)
                self._lengths[event.turn] = max(0, event.seconds - self._committed_until)
                self._committed_until = event.seconds
                self._post_committed(item["item_id"], event.turn)
                self._post_held_text(event.turn, part)
            case Words():
                self._held[event.turn] = self._held.get(event.turn, "") + event.committed
                if event.turn in self._lengths or (self._live and self._live.gives_early_words):
                    self._post_held_text(event.turn, part)
                if self._shows_tentative:
                    words = {"committed": event.committed, "tentative": event.tentative}
                    self._post("wakeful.tentative", **words, **item)
            case UntranscribedAudio() if self._shows_tentative:
                span = {"start": round(event.start, 3), "end": round(event.end, 3)}
                self._post("wakeful.untranscribed", reason=event.reason, **span, **item)
            case Paused() if self._settings.shows_pauses:
                self._post("wakeful.paused", text=event.text, **item)
            case Resumed() if self._settings.shows_pauses:
                self._post("wakeful.resumed", **item)
            case Final():
                usage = {"type": "duration", "seconds": round(self._lengths.pop(event.turn), 3)}
                languages = [{"code": event.language}] if event.language else []
                result = {"transcript": event.text, "usage": usage, "languages": languages}
                self._post(f"{_TRANSCRIPTION}.completed", **result, **part)
        if self._dialogue:
            self._dialogue.on_live_event(event, self._lead.is_paced())
        return None

    def _post_held_text(self, turn: int, part: dict[str, Any]) -> None:
        """Send a turn's held text. Every delta is sent from here, which keeps them in order."""
        if text := self._held.pop(turn, ""):
            self._post(f"{_TRANSCRIPTION}.delta", delta=text, **part)

    def _post_committed(self, name: str, turn: int) -> None:
        previous = self._dialogue.items.last_id if self._dialogue else self._previous
        self._previous = name
        self._post("input_audio_buffer.committed", item_id=name, previous_item_id=previous)
        item: JsonObject = {"id": name, "object": "realtime.item", "type": "message"}
        item |= {"role": "user", "status": "completed"}
        item["content"] = [{"type": "input_audio", "transcript": None}]
        if self._dialogue:
            self._dialogue.items.announce(item, turn_item(turn))
            self._dialogue.items.post("done", item)
            return
        for verb in ("created",) if self._settings.is_beta else ("added", "done"):
            self._post(f"conversation.item.{verb}", item=item, previous_item_id=previous)
