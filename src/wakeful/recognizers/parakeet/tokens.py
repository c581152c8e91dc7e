"""A checkpoint's SentencePiece tokens, as text."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from wakeful.errors import ModelError
from wakeful.sentences import MARKS
from wakeful.weights.checkpoint import Checkpoint

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_CONTROL = re.compile(r"<[^<>]+>")  # the blank, <unk>, and tokens that other models were given


class ParakeetTokens:
    def __init__(self, checkpoint: Checkpoint, size: int) -> None:
        self._checkpoint = checkpoint
        self.pieces = [""] * size  # each token's text, with the space that begins a word
        found = checkpoint.optional_json("tokenizer.json")
        try:
            vocabulary = found["model"]["vocab"] if found else {}
            if isinstance(vocabulary, list):  # a unigram model's pieces and scores
                vocabulary = {piece: token for token, (piece, _) in enumerate(vocabulary)}
            for piece, token in vocabulary.items():
                self.pieces[token] = "" if _CONTROL.fullmatch(piece) else piece.replace("▁", " ")
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(
                f"{checkpoint.folder}: tokenizer.json does not fit this model ({error!r})"
            ) from error

    def text_of(self, tokens: Sequence[int]) -> str:
        return "".join(self.pieces[token] for token in tokens)

    def starts_word(self, token: int) -> bool:
        return self.pieces[token].startswith(" ")

    def is_spoken(self, token: int) -> bool:
        return any(map(str.isalnum, self.pieces[token]))

    def whole_words(self, tokens: Sequence[int], limit: int) -> int:
        """A mark goes with the word after it, whose capital or small letter it must suit."""
        places = range(min(limit, len(tokens) - 1), 0, -1)
        count = next((at for at in places if self.starts_word(tokens[at])), 0)
        return count - (count > 0 and self.pieces[tokens[count - 1]] in set(MARKS))

    def encode(self, text: str) -> list[int]:
        """The tokens of some words, the first of which begins with a space."""
        return list(self._codec.encode(text, add_special_tokens=False).ids)

    @cached_property
    def _codec(self) -> "Tokenizer":
        from wakeful.weights.codec import load_codec

        return load_codec(self._checkpoint)
