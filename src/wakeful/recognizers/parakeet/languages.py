"""The model takes no language and names none. This finds its text's, and keeps it to a script."""

import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet import LANGUAGES, langid

_SCRIPTS = {"bg": "CYRILLIC", "el": "GREEK", "ru": "CYRILLIC", "uk": "CYRILLIC"}  # the rest: Latin
_ENGLISH_ODDS = 3.0  # against any other language, which decides only for a word or two
_BANNED = -1e4


@cache
def _script_of(character: str) -> str | None:
    return unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else None


def _scripts_of(text: str) -> set[str]:
    return set(filter(None, map(_script_of, set(text))))


def _script(code: str) -> str:
    return _SCRIPTS.get(code, "LATIN")


class TextLanguages:
    def __init__(self, pieces: Sequence[str]) -> None:
        self._pieces = pieces
        # The multilingual checkpoints are known by their alphabets. The others are English.
        is_multilingual = {"CYRILLIC", "GREEK"} <= _scripts_of("".join(pieces))
        self.codes = LANGUAGES if is_multilingual else ("en",)
        self.bias = lru_cache(32)(self._bias)  # one array for each choice lets requests share steps

    def probabilities(self, text: str, allowed: Sequence[str]) -> dict[str, float]:
        """Of each allowed language that is written in the text's script, the likeliest first."""
        scripts = _scripts_of(text)
        codes = [code for code in allowed if _script(code) in scripts] or allowed
        if len(codes) == 1:
            return {codes[0]: 1.0}
        # The spaces mark a word's edges. With capitals and no spaces, short texts go wrong.
        odds = dict(langid.identifier().rank(f" {text.strip().lower()} "))
        odds["en"] *= _ENGLISH_ODDS
        codes = sorted(codes, key=odds.__getitem__, reverse=True)
        weights = [odds[code] + 1e-30 for code in codes]
        total = sum(weights)
        return {code: weight / total for code, weight in zip(codes, weights, strict=True)}

    def _bias(self, allowed: tuple[str, ...]) -> Floats:
        """An addition to each token's score, which bans the scripts that these languages lack."""
        scripts = set(map(_script, allowed))
        foreign = {letter for letter in set("".join(self._pieces)) if _scripts_of(letter) - scripts}
        is_kept = [foreign.isdisjoint(piece) for piece in self._pieces]
        return np.where(is_kept, 0, _BANNED).astype(np.float32)
