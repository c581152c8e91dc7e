"""`wakeful listen`: live captions, and answers to them."""

import queue
import threading
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from wakeful import defaults
from wakeful.arguments import number
from wakeful.audio import capture
from wakeful.cli.assistant import Assistant, check_phrase
from wakeful.cli.captions import display
from wakeful.cli.console import tell
from wakeful.cli.remote import connection_for
from wakeful.errors import OptionError
from wakeful.graph.structure import Floats
from wakeful.speech.live.events import Finished, LiveEvent
from wakeful.speech.live.phrases import TurnRules

Emit = Callable[[LiveEvent | None], None]


def run(flags: dict[str, Any]) -> None:
    silence = number("silence", flags["silence"], float, 0.1, 10)
    rules = TurnRules(
        number("vad_threshold", flags["vad_threshold"], float, 0.01, 0.99), silence_seconds=silence
    )
    check_phrase(flags["wake_phrase"])
    for name in ("wake_phrase", "llm", "system"):
        if flags[name] is not None and not flags["answer"]:
            raise OptionError(f"--{name.replace('_', '-')} needs --answer")
    sound, events = _sound(flags), queue.SimpleQueue[LiveEvent | None]()
    session, mind = _open(flags, rules, events.put)
    shown = display(flags["json"])
    assistant = mind and Assistant(
        mind, shown, flags["system"], flags["wake_phrase"], flags["max_tokens"]
    )
    stopping = threading.Event()
    threading.Thread(target=_feed, args=(sound, session, stopping, events.put), daemon=True).start()
    while True:
        try:
            for event in iter(events.get, None):
                if isinstance(event, Exception):
                    raise event
                shown.show(event)
                if assistant and isinstance(event, Finished) and not stopping.is_set():
                    assistant.hear(event.turn, event.text)
            session.close()
            return
        except KeyboardInterrupt:  # the first lets the last words be finished
            if stopping.is_set():
                raise
            stopping.set()
            threading.Timer(1, events.put, [None]).start()  # should the input have stalled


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
    return chain(_announcement(), capture.microphone(flags["microphone"]))


def _announcement() -> Iterator[Floats]:
    tell("Listening; Ctrl-C stops.")
    yield from ()


def _open(flags: dict[str, Any], rules: TurnRules, emit: Emit) -> tuple[Any, Any]:
    """A live session, and the language model if one is wanted."""
    languages = {"language": flags["language"], "languages": flags["languages"]}
    if connection := connection_for(flags):
        from wakeful.client.live import RemoteLiveSession
        from wakeful.client.models import RemoteLanguageModel

        asked = languages | {"model": flags["model"], "prompt": flags["initial_prompt"]}
        mind: Any = flags["answer"] and RemoteLanguageModel(connection, flags["llm"])
        return RemoteLiveSession(connection, asked, rules, emit), mind
    from wakeful.api.local_chat import LocalChatModel
    from wakeful.api.local_speech import LocalSpeechModel
    from wakeful.runtime.precedence import Precedence

    shared = {name: flags[name] for name in ("device", "decode_device", "threads")}
    shared["download_dir"], precedence = flags["model_dir"], Precedence()
    model, llm = flags["model"] or defaults.SPEECH_MODEL, flags["llm"] or defaults.LANGUAGE_MODEL
    shared["precedence"] = precedence
    transcriber = LocalSpeechModel(model, precision=flags["precision"], **shared)
    session = transcriber.listen(
        languages | {"initial_prompt": flags["initial_prompt"]}, rules, emit
    )
    return session, flags["answer"] and LocalChatModel(llm, **shared)


def _feed(sound: Iterator[Floats], session: Any, stopping: threading.Event, emit: Emit) -> None:
    try:
        for samples in sound:
            session.feed(samples)
            session.catch_up()
            if stopping.is_set():
                break
        session.end_turn()
        session.catch_up(wholly=True)
        emit(None)
    except Exception as error:
        emit(error)
