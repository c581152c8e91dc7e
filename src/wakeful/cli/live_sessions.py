"""What `wakeful listen` does with its sound: captions, and answers to them."""

import queue
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from wakeful import defaults
from wakeful.api.speech_lm import can_speak, is_same_model
from wakeful.api.voices import is_speech_lm_voice
from wakeful.assistant.aloud import SpokenConversation
from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation
from wakeful.assistant.events import AssistantEvent
from wakeful.assistant.wake_phrase import check_phrase
from wakeful.audio.playback import Loudspeaker
from wakeful.cli.captions import Shown, open_display, with_whole_answers
from wakeful.cli.first_utterance import FirstUtterance
from wakeful.cli.opening import open_chat_model, open_speech_model, open_voice
from wakeful.cli.stop_request import StopRequest
from wakeful.graph.structure import Floats
from wakeful.runtime.precedence import Precedence
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.feeding import Feeder
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.speech_model import SpeechModel
from wakeful.speech.term_lists import read_terms
from wakeful.system.streams import next_of
from wakeful.text.chat_model import ChatModel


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
    precedence = Precedence()
    session = open_speech_model(flags, precedence).listen(options, rules, events.put)
    display = open_display(flags["as_json"])
    assistant, answers = None, queue.SimpleQueue[AssistantEvent | StopRequest]()
    if flags["answer"]:
        model = _open_llm(flags, precedence)
        settings = AnswerSettings(flags["max_tokens"], flags["system"])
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
    events, precedence = queue.SimpleQueue[Shown | StopRequest | None](), Precedence()
    with Loudspeaker() as loudspeaker:
        speech, llm, settings = _open_all(flags, precedence)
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
