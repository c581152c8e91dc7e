"""The model takes no language and names none. This reads one from its text, and steers to one."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet import LANGUAGES, langid
from wakeful.weights.packed import Group, load_or_pack, tag_of

_SCRIPTS = {"bg": "CYRILLIC", "el": "GREEK", "ru": "CYRILLIC", "uk": "CYRILLIC"}  # the rest: Latin
_ENGLISH_ODDS = 3.0  # against any other language, which decides only for a word or two
_BANNED = -1e4
_FAVOUR = 0.3  # nats off a token's score, for each nat by which another language suits it better
_MAX_PENALTY = 4.0


def _scripts_of(text: str) -> set[str]:
    return {unicodedata.name(c, "").partition(" ")[0] for c in set(text) if c.isalpha()}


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
        weights = {code: odds[code] + 1e-30 for code in sorted(codes, key=lambda c: -odds[c])}
        return {code: weight / sum(weights.values()) for code, weight in weights.items()}

    @cached_property
    def _scores(self) -> Floats:
        """`[tokens, languages]`: each token's log-likelihoods, less the best of them."""

        def pack() -> list[Group]:
            identifier = langid.identifier(normalised=False)
            ranks = (dict(identifier.rank(piece.lower())) for piece in self._pieces)
            scores = np.array([[rank[code] for code in LANGUAGES] for rank in ranks])
            return [[(scores - scores.max(axis=1, keepdims=True)).astype(np.float32)]]

        ((packed,),) = load_or_pack(
            "languages", tag_of("\n".join(self._pieces)), langid.key(), pack
        )
        return packed.view(np.float32).reshape(len(self._pieces), -1)

    def _bias(self, allowed: tuple[str, ...]) -> Floats:
        """An addition to each token's score, which favours these languages and their scripts."""
        if set(allowed) == set(self.codes):
            return np.zeros(len(self._pieces), np.float32)
        best = self._scores[:, [LANGUAGES.index(code) for code in allowed]].max(axis=1)
        bias = np.maximum(_FAVOUR * best, -_MAX_PENALTY)
        scripts = set(map(_script, allowed))
        foreign = {letter for letter in set("".join(self._pieces)) if _scripts_of(letter) - scripts}
        bias[[not foreign.isdisjoint(piece) for piece in self._pieces]] = _BANNED
        return np.asarray(bias, np.float32)
