"""Keeps a language that has two scripts to the one that its tag asks for.

Whisper has one token for such a language, and writes it either way. It copies its prompt's script,
and the other script's tokens are banned. A ban alone would miss the characters that it spells in
bytes, and a prompt alone is sometimes ignored.
"""

import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from wakeful.errors import OptionError
from wakeful.recognizers.whisper.tokens import WhisperTokens


class Script(NamedTuple):
    prompt: tuple[int, ...] = ()
    banned: tuple[int, ...] = ()


def _is_simplified(character: str) -> bool:
    return bool(character.encode("gb2312", "ignore")) and not character.encode("big5", "ignore")


def _is_traditional(character: str) -> bool:
    return bool(character.encode("big5", "ignore")) and not character.encode("gb2312", "ignore")


def _is_cyrillic(character: str) -> bool:
    return unicodedata.name(character, "").startswith("CYRILLIC")


def _is_latin(character: str) -> bool:
    return unicodedata.name(character, "").startswith("LATIN")


# By language and script: a sentence in it, and the test of a letter of the other script.
_SCRIPTS: dict[tuple[str, str], tuple[str, Callable[[str], bool]]] = {
    ("zh", "Hans"): ("这段话是用简体中文写的。", _is_traditional),
    ("zh", "Hant"): ("這段話是用繁體中文寫的。", _is_simplified),
    ("yue", "Hans"): ("呢段话系用简体字写嘅。", _is_traditional),
    ("yue", "Hant"): ("呢段話係用繁體字寫嘅。", _is_simplified),
    ("sr", "Cyrl"): ("Ово је написано ћирилицом.", _is_latin),
    ("sr", "Latn"): ("Ovo je napisano latinicom.", _is_cyrillic),
}


def script_for(tokens: WhisperTokens, language: str, script: str | None) -> Script:
    choices = [name for code, name in _SCRIPTS if code == language]
    if not script or not choices:
        return Script()
    if script not in choices:
        raise OptionError(f"Whisper writes {language} in {' or '.join(choices)}, not in {script}")
    sentence, is_foreign = _SCRIPTS[language, script]
    texts = [tokens.decode([token]) for token in range(tokens.end)]
    foreign = {c for c in set("".join(texts)) if c.isalpha() and is_foreign(c)}
    banned = tuple(token for token, text in enumerate(texts) if not foreign.isdisjoint(text))
    return Script(tuple(tokens.encode(sentence)), banned)
