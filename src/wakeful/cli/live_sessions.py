"""What `wakeful listen` does with its sound: captions, and answers to them."""

import queue
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from wakeful import defaults
from wakeful.api.loader import Loader, is_same_model
from wakeful.assistant.aloud import SpokenConversation
from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation
from wakeful.assistant.events import AssistantEvent
from wakeful.assistant.wake_phrase import check_phrase
from wakeful.audio.playback import Loudspeaker
from wakeful.cli.captions import Shown, open_display, with_whole_answers
from wakeful.cli.first_utterance import FirstUtterance
from wakeful.cli.opening import (
    new_loader,
    open_chat_model,
    open_speech_model,
    open_voice,
    placement_of,
)
from wakeful.cli.stop_request import StopRequest
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.feeding import Feeder
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.speech_model import SpeechModel
from wakeful.speech.term_lists import read_terms
from wakeful.system.streams import next_of
from wakeful.text.chat_model import ChatModel
from wakeful.text.options import ChatOptions


def run(
    flags: dict[str, Any], sound: Iterator[Floats], stop: StopRequest, is_microphone: bool
) -> None:
    rules = TurnRules(
        flags["vad_threshold"],
        silence_seconds=flags["silence"],
        is_conversation=flags["speak"],
        wake_phrase=flags["wake_phrase"],
    )
    check_phrase(flags["wake_phrase"])
    options = {name: flags[name] for name in ("language", "languages", "initial_prompt")}
    options["vocabulary"] = read_terms(flags["vocabulary"]) if flags["vocabulary"] else []
    if flags["speak"]:
        _converse(flags, sound, options, rules, stop)
    elif flags["once"]:
        _caption(flags, sound, options, rules, stop, FirstUtterance(is_microphone))
    else:
        _caption(flags, sound, options, rules, stop, None)


def _caption(
    flags: dict[str, Any],
    sound: Iterator[Floats],
    options: dict[str, Any],
    rules: TurnRules,
    stop: StopRequest,
    first: FirstUtterance | None,
) -> None:
    events = queue.SimpleQueue[LiveEvent | None]()
    loader = new_loader(flags, concurrent=True)
    session = open_speech_model(flags, loader).listen(options, rules, events.put)
    display = open_display(flags["as_json"])
    assistant, answers = None, queue.SimpleQueue[AssistantEvent | StopRequest]()
    if flags["answer"]:
        model = _open_llm(flags, loader)
        settings = AnswerSettings(ChatOptions(max_tokens=flags["max_tokens"]), flags["system"])
        assistant = Conversation(
            model, answers.put, settings, flags["wake_phrase"], can_be_interrupted=False
        )
        assistant.warm_up()
    Feeder(session, first.sound(sound) if first else sound, events.put)
    stop.on_request(lambda: answers.put(stop))
    heard = iter(lambda: next_of(events), None)
    for event in first.events(heard) if first else heard:
        if isinstance(event, Exception):
            raise event
        display.show(event)
        if assistant and not stop.is_made:
            assistant.on_event(event)
            while assistant.is_answering or not answers.empty():
                if isinstance(part := next_of(answers), Exception):
                    raise part
                if isinstance(part, StopRequest):
                    assistant.close()
                else:
                    display.show(part)
    session.close()


def _converse(
    flags: dict[str, Any],
    sound: Iterator[Floats],
    options: dict[str, Any],
    rules: TurnRules,
    stop: StopRequest,
) -> None:
    events = queue.SimpleQueue[Shown | StopRequest | None]()
    with Loudspeaker() as loudspeaker:
        speech, llm, settings = _open_all(flags, new_loader(flags, concurrent=True))
        assistant = SpokenConversation(llm, events.put, settings, flags["wake_phrase"], loudspeaker)
        session = speech.listen(options, rules, assistant.on_event)
        assistant.warm_up()

        def end(error: Exception | None) -> None:
            try:
                if not error:
                    assistant.wait()
            except Exception as failure:
                error = failure
            events.put(error)

        def shown() -> Iterator[Shown]:
            while (event := next_of(events)) is not None:
                if isinstance(event, StopRequest):
                    assistant.close()
                else:
                    yield event

        stop.on_request(lambda: events.put(stop))
        Feeder(session, assistant.without_echo(sound), end)
        display = open_display(flags["as_json"])
        with closing(session), closing(assistant):
            for event in shown() if flags["as_json"] else with_whole_answers(shown()):
                if isinstance(event, Exception):
                    raise event
                display.show(event)


def _open_all(
    flags: dict[str, Any], loader: Loader
) -> tuple[SpeechModel, ChatModel, AnswerSettings]:
    if flags["server"] is not None:
        settings = AnswerSettings(
            ChatOptions(max_tokens=flags["max_tokens"]), flags["system"], open_voice(flags)
        )
        return open_speech_model(flags), _open_llm(flags, loader), settings
    llm, voice = flags["llm"], flags["voice"]
    if llm and not voice and loader.can_speak(llm):
        voice = llm
    models = loader.conversation(
        placement_of(flags),
        speech=flags["model"] or defaults.SPEECH_MODEL,
        llm=llm or defaults.LANGUAGE_MODEL,
        voice=voice or defaults.VOICE,
        llm_precision=_llm_precision(flags),
    )
    assert models.speech and models.chat
    settings = AnswerSettings(
        ChatOptions(max_tokens=flags["max_tokens"]),
        flags["system"],
        models.voice,
        is_end_to_end=is_same_model(voice, llm),
    )
    return models.speech, models.chat, settings


def _open_llm(flags: dict[str, Any], loader: Loader) -> ChatModel:
    own = {"model": flags["llm"], "precision": _llm_precision(flags)}
    return open_chat_model(flags | own, loader)


def _llm_precision(flags: dict[str, Any]) -> str | None:
    """--precision is the speech model's, unless the two are one model."""
    return flags["precision"] if is_same_model(flags["model"], flags["llm"]) else None
