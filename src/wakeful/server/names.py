"""The names that mean a loaded model: its own, its hub id, and those that clients assume."""

import re

from wakeful.client.wire import OPENAI_SPEECH_ALIAS
from wakeful.recognizers import registry

_MAX_ALIAS_CHARACTERS = 200  # the speech pattern's time is quadratic
_SPEECH_ALIASES = re.compile(f"|{OPENAI_SPEECH_ALIAS}|gpt-.*(transcribe|whisper).*")
_OPENAI_VOICES = "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"
_VOICE_MODEL_ALIASES = re.compile(r"(tts-1(-hd)?|gpt-4o(-mini)?-tts)(-[\d-]+)?")
_CHAT_ALIASES = re.compile(
    r"""(gpt-\d(\.\d)?o?|chatgpt-4o|o\d)  # gpt-4.1, gpt-4o, o3
        (-(mini|nano|pro|turbo|chat|preview|latest|\d+k?))*  # a size or a date""",
    re.VERBOSE,
)
_DIALOGUE_ALIASES = re.compile(r"gpt-(4o-(mini-)?)?realtime(-(mini|preview|latest|[\d.]+))*")


def _is_alias(aliases: re.Pattern[str], name: str) -> bool:
    return len(name) <= _MAX_ALIAS_CHARACTERS and bool(aliases.fullmatch(name))


def means_speech_model(name: str, loaded: str) -> bool:
    hub_ids = registry.short_names()
    is_same = hub_ids.get(name, name) == hub_ids.get(loaded, loaded)
    return is_same or _is_alias(_SPEECH_ALIASES, name)


def means_voice(name: str, loaded: str) -> bool:
    return name in ("", loaded, *_OPENAI_VOICES.split())


def means_voice_model(name: str, loaded: str) -> bool:
    return name == loaded or _is_alias(_VOICE_MODEL_ALIASES, name)


def resolve_chat_model(name: str, loaded: list[str]) -> str | None:
    """One of `loaded`, or `auto`. OpenAI's names mean the first, which is the resident model."""
    if not loaded:
        return None
    if name in (*loaded, "auto"):
        return name
    return loaded[0] if _is_alias(_CHAT_ALIASES, name) else None


def resolve_dialogue_model(name: str, loaded: list[str]) -> str | None:
    """As `resolve_chat_model`, with the names of OpenAI's Realtime models too."""
    is_alias = loaded and _is_alias(_DIALOGUE_ALIASES, name)
    return loaded[0] if is_alias else resolve_chat_model(name, loaded)
