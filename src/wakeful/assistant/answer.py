"""One answer: written, and spoken clause by clause, on a thread of its own."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from wakeful.assistant.events import (
    AnswerAudio,
    AnswerCall,
    AnswerDone,
    AnswerStarted,
    AnswerText,
    AssistantEvent,
)
from wakeful.assistant.history import HistoryItem
from wakeful.audio.tempo import at_speed
from wakeful.graph.structure import Floats
from wakeful.text.chat_model import AudioPrompt, ChatModel
from wakeful.text.messages import Message
from wakeful.text.options import ChatOptions
from wakeful.text.parts import AudioPiece, CallPiece, ReplyPart, whole_calls
from wakeful.text.reply import Reply, Summary
from wakeful.threads import Worker
from wakeful.voice.clauses import clauses
from wakeful.voice.protocol import Synthesizer

_SYSTEM_PROMPT = "You are a voice assistant. Answer in one or two short sentences."
_MAX_HELD_SECONDS = 2  # of audio made for a speculative answer, which may be discarded
_LETTERS_PER_SECOND = 15  # of ordinary speech


@dataclass(frozen=True)
class AnswerSettings:
    options: ChatOptions = field(default_factory=ChatOptions)
    system_prompt: str | None = None
    voice: Synthesizer | None = None
    speed: float = 1.0
    is_end_to_end: bool = False  # whether the voice is the language model's own

    @property
    def is_speech_to_speech(self) -> bool:
        """Whether the model takes and makes audio itself. It cannot also call tools."""
        return bool(self.is_end_to_end and self.voice and not self.options.offered_tools)

    def ask(self, model: ChatModel, items: Sequence[HistoryItem]) -> Reply[str]:
        messages = [self.system_message, *(item.message for item in items)]
        audio = AudioPrompt(self.system_prompt, [item.audio for item in items])
        return model.chat(messages, self.chat_options, audio if self.is_speech_to_speech else None)

    @property
    def chat_options(self) -> ChatOptions:
        """Reasoning is off unless `options` asks for it: it would be seconds of silence, and could
        use all of `max_tokens`."""
        effort = self.options.reasoning_effort or "none"
        return replace(self.options, reasoning_effort=effort, drop_old_turns=True)

    @property
    def warm_up_options(self) -> ChatOptions:
        """For a reply that only fills the prefix cache. A required call needs more tokens."""
        choice = "auto" if self.options.offered_tools else "none"
        return replace(self.chat_options, max_tokens=1, tool_choice=choice)

    @property
    def instruction_characters(self) -> int:
        """The size of what the settings add to every prompt."""
        return len(self.system_message["content"]) + len(str(self.options.tools or ""))

    @property
    def system_message(self) -> Message:
        return {"role": "system", "content": self.system_prompt or _SYSTEM_PROMPT}


class AnswerTask:
    """Generates one answer. Its events are held until `release`, so it can start speculatively.

    Every method is called under `changed`, which is its conversation's lock.
    """

    def __init__(
        self,
        turn: int,
        settings: AnswerSettings,
        prompt_items: Sequence[HistoryItem],
        changed: threading.Condition,
        emit: Callable[[AssistantEvent], None],
    ) -> None:
        self.turn, self.settings, self._changed, self._emit = turn, settings, changed, emit
        self.prompt_items = prompt_items  # they follow the system message
        id = f"item_{uuid.uuid4().hex[:24]}"
        self.item = HistoryItem(id, {"role": "assistant", "content": ""})
        self.is_done = False
        self.playback_end = self._pause_end = 0.0  # on the monotonic clock
        self._held: list[AssistantEvent] | None = [AnswerStarted(turn, id)]
        self._text = ""
        self._calls: list[CallPiece] = []
        self._reply: Reply[str] | None = None

    def start(self, model: ChatModel) -> None:
        Worker("answer", lambda: self._run(model), self._stop_at_exit).start()

    def release(self) -> None:
        held, self._held = self._held or [], None
        for event in held:
            self._send(event)
        self._changed.notify_all()

    def is_usable(self, settings: AnswerSettings) -> bool:
        """Whether a speculative answer can be released: it has these settings, and no error."""
        has_failed = any(isinstance(event, Exception) for event in self._held or ())
        return settings == self.settings and not has_failed

    @property
    def is_playing(self) -> bool:
        return time.monotonic() < self.playback_end

    def note_pause(self, seconds: float) -> None:
        if self.is_playing:
            self._pause_end = max(self._pause_end, time.monotonic()) + seconds
            self.playback_end += seconds

    def stop(self, reason: str) -> None:
        """End it now, and keep in its item only what has been heard."""
        if self._reply:
            self._reply.cancel()
        if self.settings.voice and (self.is_playing or not self.is_done):
            now = time.monotonic()
            unheard = max(0, self.playback_end - max(now, self._pause_end))
            self.item.truncate(self.item.seconds - unheard)
            self.playback_end = min(self.playback_end, now)
        self._finish(reason)

    def _stop_at_exit(self) -> None:
        with self._changed:
            self._held = []
            self.stop("cancelled")

    def _finish(self, reason: str | None) -> None:
        summary = self._reply.summary() if self._reply else Summary()
        if calls := whole_calls(self._calls):
            self.item.message["tool_calls"] = [call.as_json() for call in calls]
        summary = replace(summary, finish_reason=reason or summary.finish_reason)
        was_done, self.is_done = self.is_done, True
        if not was_done:
            self._send(AnswerDone(self.turn, self._text, summary))
        self._changed.notify_all()

    def _send(self, event: AssistantEvent) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        if isinstance(event, AnswerAudio):
            start = max(self.playback_end, time.monotonic())
            self.playback_end = start + len(event.samples) / event.rate
        self._emit(event)

    def _run(self, model: ChatModel) -> None:
        try:
            with closing(self.settings.ask(model, self.prompt_items)) as reply:
                with self._changed:
                    self._reply = reply
                    if self.is_done:
                        return
                self._read(reply.parts())
            with self._changed:
                self._finish(None)
        except Exception as error:
            with self._changed:
                if not self.is_done:
                    self._send(error)
                    self._finish("failed")

    def _read(self, parts: Iterator[ReplyPart]) -> None:
        first = list(islice(parts, 1))
        sent = self._send_text_and_calls(chain(first, parts))
        if first and isinstance(first[0], AudioPiece):
            self._play(first[0], (part.samples for part in sent if isinstance(part, AudioPiece)))
        elif voice := self.settings.voice:
            for clause in clauses(part for part in sent if isinstance(part, str)):
                self._speak(voice, clause)
        else:
            list(sent)

    def _send_text_and_calls(self, parts: Iterator[ReplyPart]) -> Iterator[ReplyPart]:
        """Pass the parts through, and emit an event for each piece of text or of a call."""
        for part in parts:
            with self._changed:
                if self.is_done:
                    return
                if isinstance(part, CallPiece):
                    self._calls.append(part)
                    self._send(AnswerCall(self.turn, part))
                elif isinstance(part, str):
                    self.item.message["content"] = self._text = self._text + part
                    self._send(AnswerText(self.turn, part))
            yield part

    def _speak(self, voice: Synthesizer, clause: str) -> None:
        if not self.is_done:
            self._send_audio(voice.speak(clause, self.settings.speed), voice.rate, lambda _: clause)

    def _play(self, first: AudioPiece, blocks: Iterator[Floats]) -> None:
        """Send audio that the language model made. Its text runs ahead of the audio, so until
        the end the words that have been spoken are estimated from the time."""
        speed = self.settings.speed

        def words_by(seconds: float) -> str:
            return self._text[: round(seconds * speed * _LETTERS_PER_SECOND)]

        self._send_audio(at_speed(filter(len, blocks), first.rate, speed), first.rate, words_by)
        with self._changed:
            if not self.is_done:
                self.item.clauses, self.item.audio = [(self._text, self.item.seconds)], first.whole

    def _send_audio(
        self, blocks: Iterator[Floats], rate: int, words_by: Callable[[float], str]
    ) -> None:
        """Send one clause's audio. `words_by(seconds)` is the text that so much of it covers."""
        spoken, seconds = list(self.item.clauses), 0.0
        for samples in blocks:
            with self._changed:
                if self.is_done:
                    return
                seconds += len(samples) / rate
                self.item.clauses = [*spoken, (words_by(seconds), seconds)]
                self._send(AnswerAudio(self.turn, samples, rate))
                if self.item.seconds > _MAX_HELD_SECONDS:
                    self._changed.wait_for(lambda: self._held is None or self.is_done)
