"""What `wakeful listen` does with its sound: captions, and answers to them."""

import queue
from collections.abc import Iterator
from contextlib import closing

from wakeful import defaults
from wakeful.api.loader import is_same_model
from wakeful.assistant.aloud import SpokenConversation
from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation
from wakeful.assistant.events import AssistantEvent
from wakeful.assistant.wake_phrase import check_phrase
from wakeful.audio.playback import Loudspeaker
from wakeful.cli.captions import Lines, Shown, open_display, with_whole_answers
from wakeful.cli.commands import ListenCommand
from wakeful.cli.first_utterance import FirstUtterance
from wakeful.cli.opening import ModelOpener
from wakeful.cli.stop_request import StopRequest
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.listen_loop import listen_loop
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.speech_model import SpeechModel
from wakeful.system.streams import next_of
from wakeful.text.chat_model import ChatModel
from wakeful.text.options import ChatOptions
from wakeful.voice.protocol import Synthesizer


def run(
    command: ListenCommand, sound: Iterator[Floats], stop: StopRequest, is_microphone: bool
) -> None:
    display = open_display(command.as_json)
    rules = TurnRules(
        command.options.vad_threshold,
        silence_seconds=command.silence,
        is_conversation=command.speak,
        wake_phrase=command.wake_phrase,
        gives_early_words=display.shows_early_words,
    )
    check_phrase(command.wake_phrase)
    if command.speak:
        _converse(command, sound, rules, display, stop)
    elif command.once:
        _caption(command, sound, rules, display, stop, FirstUtterance(is_microphone))
    else:
        _caption(command, sound, rules, display, stop, None)


def _caption(
    command: ListenCommand,
    sound: Iterator[Floats],
    rules: TurnRules,
    display: Lines,
    stop: StopRequest,
    first: FirstUtterance | None,
) -> None:
    events = queue.SimpleQueue[LiveEvent | None]()
    opener = ModelOpener(command, command.placement, concurrent=True)
    session = opener.speech(command.model).listen(command.options, rules, events.put)
    assistant, answers = None, queue.SimpleQueue[AssistantEvent | StopRequest]()
    if command.answer:
        model = opener.chat(command.llm, _llm_precision(command))
        settings = _answer_settings(command)
        assistant = Conversation(
            model, answers.put, settings, command.wake_phrase, can_be_interrupted=False
        )
        assistant.warm_up()
    stop.on_request(lambda: answers.put(stop))
    with closing(listen_loop(session, first.sound(sound) if first else sound, events)) as heard:
        for event in first.events(heard) if first else heard:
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


def _converse(
    command: ListenCommand,
    sound: Iterator[Floats],
    rules: TurnRules,
    display: Lines,
    stop: StopRequest,
) -> None:
    events = queue.SimpleQueue[Shown | StopRequest | None]()
    with Loudspeaker() as loudspeaker:
        speech, llm, settings = _open_all(command)
        assistant = SpokenConversation(llm, events.put, settings, command.wake_phrase, loudspeaker)
        session = speech.listen(command.options, rules, assistant.on_event)
        assistant.warm_up()
        heard = listen_loop(session, assistant.without_echo(sound), events, assistant.wait)

        def shown() -> Iterator[Shown]:
            for event in heard:
                if isinstance(event, StopRequest):
                    assistant.close()
                else:
                    yield event

        stop.on_request(lambda: events.put(stop))
        with closing(heard), closing(assistant):
            for event in shown() if command.as_json else with_whole_answers(shown()):
                display.show(event)


def _open_all(command: ListenCommand) -> tuple[SpeechModel, ChatModel, AnswerSettings]:
    opener = ModelOpener(command, command.placement, concurrent=True)
    llm, voice = command.llm, command.voice
    if command.server is not None:
        settings = _answer_settings(command, opener.voice(voice))
        return opener.speech(command.model), opener.chat(llm, None), settings
    if llm and not voice and opener.loader.can_speak(llm):
        voice = llm
    models = opener.loader.conversation(
        command.placement,
        speech=command.model or defaults.SPEECH_MODEL,
        llm=llm or defaults.LANGUAGE_MODEL,
        voice=voice or defaults.VOICE,
        llm_precision=_llm_precision(command),
    )
    assert models.speech and models.chat
    settings = _answer_settings(command, models.voice, is_same_model(voice, llm))
    return models.speech, models.chat, settings


def _answer_settings(
    command: ListenCommand, voice: Synthesizer | None = None, is_end_to_end: bool = False
) -> AnswerSettings:
    options = ChatOptions(max_tokens=command.max_tokens)
    return AnswerSettings(options, command.system, voice, is_end_to_end=is_end_to_end)


def _llm_precision(command: ListenCommand) -> str | None:
    """--precision is the speech model's, unless the two are one model."""
    return command.placement.precision if is_same_model(command.model, command.llm) else None
