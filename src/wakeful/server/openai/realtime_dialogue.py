"""What a session of the type `realtime` adds to a transcription session: it answers.

`assistant.Conversation` takes the turns. This translates events between it and the client.
"""

import asyncio
from typing import Any

from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation, turn_item
from wakeful.assistant.events import (
    AnswerAudio,
    AnswerCall,
    AnswerDone,
    AnswerStarted,
    AnswerText,
    AssistantEvent,
)
from wakeful.errors import ContextError
from wakeful.server.daemon import Daemon
from wakeful.server.names import means_voice, resolve_dialogue_model
from wakeful.server.openai.realtime_items import ConversationEvent, ConversationItems, Post
from wakeful.server.openai.realtime_response import RealtimeResponse
from wakeful.server.openai.realtime_settings import ResponseSettings, TurnDetection
from wakeful.server.refusals import RefusalError, invalid, refusal_for, unknown_model
from wakeful.server.routed_chat import RoutedChat
from wakeful.server.router import ChatRequest
from wakeful.server.validation import JsonObject
from wakeful.speech.events import Notice
from wakeful.speech.live.events import Final, LiveEvent, SpeechStarted

DEFAULT_MODEL = "gpt-realtime"
EVENTS = (
    "response.create",
    "response.cancel",
    *(f"conversation.item.{verb}" for verb in ("create", "delete", "truncate", "retrieve")),
)


class Dialogue:
    """All but `_emit` runs on the event loop."""

    def __init__(self, daemon: Daemon, post: Post, model: str) -> None:
        if not daemon.router.names:
            message = "a realtime session needs a language model: start the daemon with --llm"
            raise invalid("session.type", message)
        self._daemon, self._post = daemon, post
        self._chat = RoutedChat(daemon.router, self._resolve(model))
        self._settings = ResponseSettings(model, "audio" if daemon.settings.voice else "text")
        self._overridden: ResponseSettings | None = None  # for the response that is being created
        self._to_loop = daemon.workers.from_threads(lambda pair: self._on_answer_event(*pair))
        settings = self._for_answer(self._settings)
        self.conversation = Conversation(self._chat, self._emit, settings, is_endless=False)
        self.items = ConversationItems(self.conversation, post)
        self._response: RealtimeResponse | None = None
        self._warm_up: ChatRequest | None = None
        self._detection: TurnDetection | None = None
        self._committed: set[int] = set()  # the unfinished turns that the client ended itself
        self.set_backpressure = self._chat.set_backpressure

    def close(self) -> None:
        self._cancel_warm_up()
        self.conversation.close()

    def checked(self, session: JsonObject) -> ResponseSettings:
        """The settings that an update asks for."""
        settings = self._updated(session)
        self._resolve(settings.model)
        return settings

    def apply(self, settings: ResponseSettings, detection: TurnDetection | None) -> None:
        """Put settings into force, once the daemon's models have loaded."""
        conversation, before = self.conversation, self.conversation.settings
        self._chat.name = self._resolve(settings.model)
        self._settings, self._detection = settings, detection
        now = conversation.settings = self._for_answer(settings)
        conversation.answers_by_itself = bool(detection and detection.create_response)
        conversation.can_be_interrupted = bool(detection and detection.interrupt_response)
        if (
            now.system_message != before.system_message
            or now.warm_up_options != before.warm_up_options
        ):
            self._start_warm_up()

    def to_json(self) -> dict[str, Any]:
        given = self._settings
        session = {"model": given.model, "instructions": given.instructions, "tools": given.tools}
        found: dict[str, Any] = given.to_json() | session | {"tool_choice": given.tool_choice}
        found["audio"]["output"]["speed"] = given.speed
        return found

    def note_commit(self, turn: int) -> None:
        """As at OpenAI, a turn that the client commits is not answered until it asks."""
        self._committed.add(turn)

    def on_live_event(self, event: LiveEvent, is_from_microphone: bool) -> None:
        conversation = self.conversation
        conversation.may_hear_itself = is_from_microphone
        if isinstance(event, SpeechStarted) and not self._detection:
            return  # the client marks the turns itself, so none is mistaken for an echo
        if isinstance(event, SpeechStarted) and conversation.can_be_interrupted and self._response:
            self._response.is_silenced = True  # drop the audio that is on its way to the loop
        if not isinstance(event, Final):
            conversation.on_event(event)
            return
        self.items.set_transcript(turn_item(event.turn), event.text)
        answers = conversation.answers_by_itself
        conversation.answers_by_itself = answers and event.turn not in self._committed
        conversation.on_event(event)
        conversation.answers_by_itself = answers
        self._committed.discard(event.turn)

    async def handle(self, event: ConversationEvent) -> None:
        """One of `EVENTS`."""
        await asyncio.sleep(0)  # first handle the events that the conversation has already emitted
        match event.type:
            case "response.create":
                if self._chat.is_congested and not self.conversation.is_answering:
                    await self._daemon.workers.run(self._chat.wait_while_congested)
                self._respond(self._updated(event.response))
            case "response.cancel":
                self._cancel(event.response_id)
            case "conversation.item.create":
                self.items.create(event)
            case "conversation.item.delete":
                self.items.delete(event)
            case "conversation.item.truncate":
                self.items.truncate(event)
            case "conversation.item.retrieve":
                self.items.retrieve(event)

    def _for_answer(self, settings: ResponseSettings) -> AnswerSettings:
        return settings.for_answer(self._daemon.voice, self._daemon.is_end_to_end)

    def _resolve(self, model: str) -> str:
        if not (resolved := resolve_dialogue_model(model, self._daemon.router.names)):
            raise unknown_model(model, self._daemon.router.names)
        return resolved

    def _updated(self, given: dict[str, Any]) -> ResponseSettings:
        settings, loaded = self._settings.updated(given), self._daemon.settings.voice
        if settings.modality == "audio" and not loaded:
            message = "this daemon has no voice: ask for text, or start it with --voice"
            raise RefusalError(400, "voice_not_loaded", message, "output_modalities")
        if not means_voice(voice := settings.voice_name, loaded or ""):
            raise invalid("voice", f"no voice {voice!r:.80} here; {loaded or 'none'} is loaded")
        return settings

    def _respond(self, settings: ResponseSettings) -> None:
        if self.conversation.is_answering:
            message = "a response is under way; wait for response.done, or cancel it"
            raise RefusalError(400, "conversation_already_has_active_response", message)
        self._overridden = settings
        try:
            self.conversation.respond(self._for_answer(settings))
        finally:
            self._overridden = None

    def _cancel(self, id: str) -> None:
        if not self._response or id not in ("", self._response.id):
            raise RefusalError(400, "response_cancel_not_active", "no such response is under way")
        self.conversation.cancel()

    def _emit(self, event: AssistantEvent) -> None:
        if isinstance(event, AnswerStarted | AnswerDone):
            self._chat.set_speculative(isinstance(event, AnswerDone))
        self._to_loop((event, self._overridden or self._settings))

    def _on_answer_event(self, event: AssistantEvent, settings: ResponseSettings) -> None:
        if isinstance(event, AnswerStarted):
            self._cancel_warm_up()
            self._response = RealtimeResponse(event.item, settings, self.items, self._post)
        if not (response := self._response):
            return
        match event:
            case AnswerText():
                response.add_text(event.text)
            case AnswerAudio() if not response.is_silenced:
                response.add_audio(event)
            case AnswerCall():
                response.add_call(event.piece)
            case Notice() | Exception():
                error = ContextError(event.message) if isinstance(event, Notice) else event
                fields = refusal_for(error).fields()
                response.error = {name: fields[name] for name in ("type", "code", "message")}
                self._post("error", error=fields | {"event_id": None})
            case AnswerDone():
                self._response = None
                if event.summary.model:
                    self._daemon.count_tokens(event.summary)
                response.finish(event.summary)

    def _start_warm_up(self) -> None:
        """Put the instructions and the tools in the prefix cache, before the first question."""
        self._cancel_warm_up()
        if self._chat.is_resident and not (
            self._response or self.conversation.settings.is_speech_to_speech
        ):
            settings, router = self.conversation.settings, self._daemon.router
            messages = [settings.system_message, {"role": "user", "content": "Hello"}]
            self._warm_up = ChatRequest(router.names[0], messages, settings.warm_up_options)
            self._daemon.workers.run_reply(router.answer, self._warm_up, lambda _: None)

    def _cancel_warm_up(self) -> None:
        if self._warm_up:
            self._warm_up.cancel()
        self._warm_up = None
