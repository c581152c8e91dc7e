"""Finds a recogniser by its checkpoint's `model_type`."""

import os
from collections.abc import Mapping
from typing import Any

from wakeful.errors import ModelError
from wakeful.recognizers import lfm2_audio, parakeet, whisper
from wakeful.recognizers.family import Family, ModelRole, SpeechLanguageFamily

FAMILIES: dict[str, Family] = {"whisper": whisper.FAMILY, "parakeet_tdt": parakeet.FAMILY}
SPEECH_LANGUAGE_FAMILIES: list[SpeechLanguageFamily] = [lfm2_audio.FAMILY]
_DEFAULT_TYPE = next(iter(FAMILIES))


def _all_families() -> list[Family]:
    return [*FAMILIES.values(), *SPEECH_LANGUAGE_FAMILIES]


def short_names() -> dict[str, str]:
    return {name: id for family in _all_families() for name, id in family.short_names.items()}


def model_id(model: str | os.PathLike[str]) -> str:
    """The Hugging Face id of a short name, and otherwise the id or the folder that was given."""
    return short_names().get(model, model) if isinstance(model, str) else os.fspath(model)


def short_name(model: str) -> str:
    """The short name of a Hugging Face id that has one, and otherwise `model` itself."""
    return next((name for name, id in short_names().items() if id == model), model)


def family_named(model: str) -> Family | None:
    """The family that lists this short name or id."""
    for family in _all_families():
        if model in family.short_names or model in family.short_names.values():
            return family
    return None


def likely_family(model: str) -> Family:
    """The family that lists this name or id, or else the default model's."""
    return family_named(model) or FAMILIES[_DEFAULT_TYPE]


def more_accurate_than(model: str, language: str | None) -> str | None:
    """A model to suggest: another family's if it knows the language, or else the default's."""
    default, *others = FAMILIES.values()
    for family in others:
        name = family.accurate_model
        if name and name != short_name(model) and language in family.likely_languages(name):
            return name
    return default.accurate_model


def speech_language_names() -> dict[str, str]:
    """The short names that also stand for a language model or a voice."""
    return {name: id for f in SPEECH_LANGUAGE_FAMILIES for name, id in f.short_names.items()}


def likely_speaking_family(model: object) -> SpeechLanguageFamily:
    """The speech language family that lists this name or id, or else the first."""
    family = likely_family(str(model))
    return family if isinstance(family, SpeechLanguageFamily) else SPEECH_LANGUAGE_FAMILIES[0]


def speech_language_family(
    config: Mapping[str, Any], role: ModelRole
) -> SpeechLanguageFamily | None:
    """The family of a speech language model's checkpoint, if that can fill the role."""
    return next((f for f in SPEECH_LANGUAGE_FAMILIES if role in f.roles(config)), None)


def family_of(config: Mapping[str, Any], source: str) -> Family:
    """The family of a checkpoint that is to transcribe."""
    if family := speech_language_family(config, ModelRole.TRANSCRIBE):
        return family
    model_type = config.get("model_type", _DEFAULT_TYPE)
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        known = " or ".join(map(repr, FAMILIES))
        raise ModelError(f"{source}: model_type is {model_type!r}, not {known}")
    return FAMILIES[model_type]


def who_knows(code: str) -> str | None:
    """A model that knows a language, for the message that refuses it."""
    families = (
        f for f in FAMILIES.values() if code in f.likely_languages(next(iter(f.short_names)))
    )
    return next((family.example for family in families), None)
