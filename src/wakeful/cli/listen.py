"""`wakeful listen`: live captions, and answers to them."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from wakeful import defaults
from wakeful.api.speech_lm import can_speak, is_same_model
from wakeful.api.voices import is_speech_lm_voice
from wakeful.arguments import number
from wakeful.assistant.aloud import SpokenConversation
from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation
from wakeful.assistant.events import AssistantEvent
from wakeful.assistant.wake_phrase import check_phrase
from wakeful.audio import capture
from wakeful.audio.playback import Loudspeaker
from wakeful.cli.captions import Shown, open_display, with_whole_answers
from wakeful.cli.console import tell
from wakeful.cli.opening import open_chat_model, open_speech_model, open_voice
from wakeful.errors import OptionError
from wakeful.graph.structure import Floats
from wakeful.runtime.precedence import Precedence
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.speech_model import SpeechModel
from wakeful.text.chat_model import ChatModel
from wakeful.threads import Worker


def run(**flags: Any) -> None:
    silence = number("silence", flags["silence"], float, 0.1, 10)
    threshold = number("vad_threshold", flags["vad_threshold"], float, 0.01, 0.99)
    rules = TurnRules(
        threshold,
        silence_seconds=silence,
        is_conversation=flags["speak"],
        wake_phrase=flags["wake_phrase"],
    )
    check_phrase(flags["wake_phrase"])
    for name in ("wake_phrase", "llm", "system"):
        if flags[name] is not None and not flags["answer"]:
            raise OptionError(f"--{name.replace('_', '-')} needs --answer")
    if flags["speak"] and not flags["answer"]:
        raise OptionError("--speak needs --answer")
    if flags["voice"] is not None and not flags["speak"]:
        raise OptionError("--voice needs --speak")
    options = {name: flags[name] for name in ("language", "languages", "initial_prompt")}
    (_converse if flags["speak"] else _caption)(flags, _sound(flags), options, rules)


def _caption(
    flags: dict[str, Any], sound: Iterator[Floats], options: dict[str, Any], rules: TurnRules
) -> None:
    events = queue.SimpleQueue[LiveEvent | None]()
    precedence = Precedence()
    session = open_speech_model(flags, precedence).listen(options, rules, events.put)
    display = open_display(flags["as_json"])
    assistant, answers = None, queue.SimpleQueue[AssistantEvent]()
    if flags["answer"]:
        model = _open_llm(flags, precedence)
        settings = AnswerSettings(flags["max_tokens"], flags["system"])
        assistant = Conversation(
            model, answers.put, settings, flags["wake_phrase"], can_be_interrupted=False
        )
        assistant.warm_up()
    stopping = threading.Event()

    def feed() -> None:
        try:
            for samples in sound:
                session.feed(samples)
                session.catch_up()
                if stopping.is_set():
                    break
            session.end_turn()
            session.catch_up(wholly=True)
            events.put(None)
        except Exception as error:
            events.put(error)

    Worker("feed", feed, stopping.set).start()
    while True:
        try:
            for event in iter(events.get, None):
                if isinstance(event, Exception):
                    raise event
                display.show(event)
                if assistant and not stopping.is_set():
                    assistant.hear(event)
                    while assistant.is_answering or not answers.empty():
                        if isinstance(part := answers.get(), Exception):
                            raise part
                        display.show(part)
            session.close()
            return
        except KeyboardInterrupt:  # the first lets the last words be finished
            if stopping.is_set():
                raise
            stopping.set()
            threading.Timer(1, events.put, [None]).start()  # should the input have stalled


def _converse(
    flags: dict[str, Any], sound: Iterator[Floats], options: dict[str, Any], rules: TurnRules
) -> None:
    events, precedence = queue.SimpleQueue[Shown | None](), Precedence()
    with Loudspeaker() as loudspeaker:
        speech, llm, settings = _open_all(flags, precedence)
        assistant = SpokenConversation(llm, events.put, settings, flags["wake_phrase"], loudspeaker)
        session = speech.listen(options, rules, assistant.hear)
        assistant.warm_up()

        def feed() -> None:
            try:
                for samples in assistant.without_echo(sound):
                    session.feed(samples)
                    session.catch_up()
                    if assistant.is_closed:
                        return
                session.end_turn()
                session.catch_up(wholly=True)
                assistant.wait()
                events.put(None)
            except Exception as error:
                events.put(error)

        Worker("feed", feed, assistant.close).start()
        display, shown = open_display(flags["as_json"]), iter(events.get, None)
        with closing(session), closing(assistant), suppress(KeyboardInterrupt):
            for event in shown if flags["as_json"] else with_whole_answers(shown):
                if isinstance(event, Exception):
                    raise event
                display.show(event)


def _open_all(
    flags: dict[str, Any], precedence: Precedence
) -> tuple[SpeechModel, ChatModel, AnswerSettings]:
    """One model that has several of the roles is loaded once."""
    name, is_local = flags["llm"], flags["server"] is None
    if is_local and name and not flags["voice"] and can_speak(name, flags["model_dir"]):
        flags = flags | {"voice": name}
    is_end_to_end = is_local and is_same_model(flags["voice"], name)
    may_be_shared = is_local and is_speech_lm_voice(flags["voice"] or defaults.VOICE)
    voice = None if may_be_shared else open_voice(flags, precedence)  # it may lack its extra
    llm = _open_llm(flags, precedence, speaks=is_end_to_end)
    speech = open_speech_model(flags, precedence, loaded=llm)
    if not voice:
        loaded = getattr(speech, "language_model", None) or llm
        placing = {name: flags[name] for name in ("device", "decode_device")}
        voice = open_voice(flags, precedence, loaded=loaded, **placing)
    settings = AnswerSettings(
        flags["max_tokens"], flags["system"], voice, is_end_to_end=is_end_to_end
    )
    return speech, llm, settings


def _open_llm(flags: dict[str, Any], precedence: Precedence, speaks: bool = False) -> ChatModel:
    # --model is the speech model's, and so is --precision, unless they are one model.
    precision = flags["precision"] if is_same_model(flags["model"], flags["llm"]) else None
    own = {"model": flags["llm"], "precision": precision}
    return open_chat_model(flags | own, precedence, speaks=speaks)


def _sound(flags: dict[str, Any]) -> Iterator[Floats]:
    if flags["source"] not in (None, "-"):
        raise OptionError("listen reads a microphone or standard input; for a file, use transcribe")
    if flags["source"] or (flags["microphone"] is None and capture.is_piped()):
        return capture.standard_input(flags["rate"])
    if flags["rate"]:
        raise OptionError("--rate is for raw samples on standard input")
    probe = capture.microphone(flags["microphone"])
    next(probe)  # so that a missing microphone is known before a model is loaded
    del probe
    return _microphone(flags["microphone"])


def _microphone(name: str | None) -> Iterator[Floats]:
    tell("Listening; Ctrl-C stops.")
    yield from capture.microphone(name)
