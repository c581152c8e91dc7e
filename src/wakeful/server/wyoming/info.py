"""Answers `describe`. Home Assistant allows a second for that, so it waits for no model."""

from typing import Any

from wyoming import info
from wyoming.event import Event

import wakeful
from wakeful.api.loader import voice_card
from wakeful.recognizers import registry
from wakeful.server.daemon import Daemon


def described(daemon: Daemon) -> Event:
    given, names = daemon.settings, daemon.router.names
    return info.Info(
        asr=[_asr(daemon, given.model)] if given.model else [],
        tts=[_tts(given.voice)] if given.voice else [],
        handle=[_handle(names[0])] if names else [],
    ).event()


def _about(name: str, description: str, author: str, url: str) -> dict[str, Any]:
    about = {"name": name, "description": description, "installed": True, "version": None}
    return about | {"attribution": info.Attribution(author, url)}


def _program(author: str, url: str) -> dict[str, Any]:
    return _about("wakeful", "Wakeful", author, url) | {"version": wakeful.__version__}


def _asr(daemon: Daemon, name: str) -> info.AsrProgram:
    if loaded := daemon.transcriber:
        family, languages = loaded.family, loaded.recognizer.traits.languages
    else:
        family = registry.likely_family(name)
        languages = family.likely_languages(name)
    about = _about(name, f"{family.name} {name}", family.author, family.url)
    model = info.AsrModel(languages=list(languages), **about)
    return info.AsrProgram(models=[model], **_program(family.author, family.url))


def _tts(name: str) -> info.TtsProgram:
    language, author, url = voice_card(name)
    languages = [language] if language else []
    voice = info.TtsVoice(languages=languages, **_about(name, name, author, url))
    return info.TtsProgram(
        voices=[voice], supports_synthesize_streaming=True, **_program(author, url)
    )


def _handle(name: str) -> info.HandleProgram:
    """To Home Assistant, no languages means any."""
    model = info.HandleModel(languages=[], **_about(name, name, "Wakeful", ""))
    return info.HandleProgram(models=[model], **_program("Wakeful", ""))
