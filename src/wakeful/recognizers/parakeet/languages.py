"""The model takes no language and names none. This reads one from its tokens, and steers to one."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib.metadata import version

import numpy as np

from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet import LANGUAGES
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.weights.packed import Group, load_or_pack, tag_of

_SCRIPTS = {"bg": "CYRILLIC", "el": "GREEK", "ru": "CYRILLIC", "uk": "CYRILLIC"}  # the rest: Latin
_BANNED = -1e4
_FAVOUR = 0.3  # nats off a token's score, for each nat by which another language suits it better
_MAX_PENALTY = 4.0


def _scripts_of(text: str) -> set[str]:
    return {unicodedata.name(c, "").partition(" ")[0] for c in text if c.isalpha()}


class TokenLanguages:
    def __init__(self, tokens: ParakeetTokens) -> None:
        self._pieces = tokens.pieces
        # The multilingual checkpoints are known by their alphabets. The others are English.
        is_multilingual = {"CYRILLIC", "GREEK"} <= _scripts_of("".join(set("".join(self._pieces))))
        self.codes = LANGUAGES if is_multilingual else ("en",)
        self.bias = lru_cache(32)(self._bias)  # one array for each choice lets requests share steps

    @cached_property
    def _scores(self) -> Floats:
        """`[tokens, languages]`: log-likelihoods below each token's best, by langid's n-grams.

        Its model takes a second and 100 MB to load, so these are kept with the packed weights.
        """

        def pack() -> list[Group]:
            from py3langid.langid import MODEL_FILE, LanguageIdentifier

            identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
            identifier.set_languages(self.codes)
            priors = dict(zip(identifier.nb_classes, identifier.nb_pc, strict=True))
            ranks = (dict(identifier.rank(piece.lower())) for piece in self._pieces)
            scores = np.array(
                [[rank[code] - float(priors[code]) for code in self.codes] for rank in ranks]
            )
            return [[(scores - scores.max(axis=1, keepdims=True)).astype(np.float32)]]

        key = f"{version('py3langid')} {self.codes}"
        ((packed,),) = load_or_pack("languages", tag_of("\n".join(self._pieces)), key, pack)
        return packed.view(np.float32).reshape(len(self._pieces), -1)

    def probabilities(self, tokens: Sequence[int], allowed: Sequence[str]) -> dict[str, float]:
        """Of each allowed language, the likeliest first."""
        if len(allowed) == 1:
            return {allowed[0]: 1.0}
        columns = [self.codes.index(code) for code in allowed]
        # Neighbouring n-grams are far from independent, so the evidence grows only as its root.
        totals = self._scores[list(tokens)][:, columns].sum(axis=0) / max(1, len(tokens)) ** 0.5
        weights = np.exp(totals - totals.max(), dtype=np.float64)
        return {
            allowed[at]: float(weights[at] / weights.sum())
            for at in np.argsort(-weights, kind="stable")
        }

    def _bias(self, allowed: tuple[str, ...]) -> Floats:
        """An addition to each token's score, which favours these languages and their scripts."""
        if len(allowed) == len(self.codes):
            return np.zeros(len(self._pieces), np.float32)
        best = self._scores[:, [self.codes.index(code) for code in allowed]].max(axis=1)
        bias = np.maximum(_FAVOUR * best, -_MAX_PENALTY)
        scripts = {_SCRIPTS.get(code, "LATIN") for code in allowed}
        foreign = {letter for letter in set("".join(self._pieces)) if _scripts_of(letter) - scripts}
        bias[[not foreign.isdisjoint(piece) for piece in self._pieces]] = _BANNED
        return np.asarray(bias, np.float32)
