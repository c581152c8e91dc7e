"""A checkpoint's tokens. Every id is read from its files: they differ between model families."""

import re
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from wakeful.errors import ModelError, OptionError
from wakeful.speech.languages import language_code
from wakeful.weights.checkpoint import Checkpoint, read_json

SECONDS_PER_TIMESTAMP = 0.02
_FIRST_MULTILINGUAL_SIZE = 51865
_CACHED_TOKENS = 4096

# Byte-level BPE writes each unprintable byte as the next unused character from U+0100 on.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
_TO_BYTES = {256 + index: byte for index, byte in enumerate(_UNPRINTABLE)}


class WhisperTokens:
    def __init__(self, checkpoint: Checkpoint, size: int) -> None:
        self.size = size
        self._folder = checkpoint.folder
        self._bytes_of = lru_cache(_CACHED_TOKENS)(self._spell)
        self.is_spoken = lru_cache(_CACHED_TOKENS)(self._is_spoken)
        try:
            self._read(checkpoint)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(
                f"{self._folder}: the tokenizer or its settings are not Whisper's ({error!r})"
            ) from error

    def _read(self, checkpoint: Checkpoint) -> None:
        if tokenizer := checkpoint.optional_json("tokenizer.json"):
            ids = tokenizer["model"]["vocab"]
            added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
        elif ids := checkpoint.optional_json("vocab.json"):
            added = checkpoint.optional_json("added_tokens.json")
        else:
            raise ModelError(f"{self._folder} has neither tokenizer.json nor vocab.json")
        settings = checkpoint.config | checkpoint.optional_json("generation_config.json")

        def special(*names: str) -> int:
            found = [
                table[f"<|{n}|>"] for n in names for table in (added, ids) if f"<|{n}|>" in table
            ]
            if not found:
                raise KeyError(f"<|{names[0]}|>")
            return int(found[0])

        self.end = special("endoftext")
        self.start = special("startoftranscript")
        self.previous = special("startofprev")
        self.no_speech = special("nospeech", "nocaptions")
        self.no_timestamps = special("notimestamps")
        self.tasks = {task: special(task) for task in ("transcribe", "translate")}
        self.first_timestamp = self.no_timestamps + 1
        stated = settings.get("no_timestamps_token_id") or self.no_timestamps
        if stated != self.no_timestamps or not self.end < self.no_timestamps < self.size:
            raise ModelError(f"{self._folder}: the tokenizer belongs to another Whisper model")
        self.multilingual = bool(
            settings.get("is_multilingual", self.size >= _FIRST_MULTILINGUAL_SIZE)
        )
        self.languages = {
            name[2:-2]: int(token)
            for name, token in added.items()
            if self.start < token < self.no_timestamps and re.fullmatch(r"<\|[a-z]{2,3}\|>", name)
        }
        # Distil-Whisper kept its teacher's tokens, and was trained on English alone.
        is_distilled = "models--distil-whisper--" in str(self._folder)
        self.is_english_only = is_distilled or not self.multilingual
        self.own_language = self._code_of(settings.get("language"))
        self.non_speech = [
            int(t) for t in settings.get("suppress_tokens") or () if 0 <= t < self.end
        ]
        self.blank = int(ids["Ġ"])
        self.alignment_heads = [(int(a), int(b)) for a, b in settings.get("alignment_heads") or ()]
        pieces = [""] * self.end
        for piece, token in ids.items():
            if token < self.end:
                pieces[token] = piece
        # One string, because 50,000 would keep all the memory of the parsed file from being freed.
        self._spellings = "".join(pieces)
        self._starts = array("I", accumulate(map(len, pieces), initial=0))

    def _code_of(self, language: object) -> str | None:
        """transformers stores a fine-tune's language as "hindi", "hi" or "<|hi|>"."""
        with suppress(OptionError):
            if isinstance(language, str):
                return language_code(language.strip("<|>"), self.language_codes)
        return None

    def _piece(self, token: int) -> str:
        return self._spellings[self._starts[token] : self._starts[token + 1]]

    def _spell(self, token: int) -> bytes:
        piece = self._piece(token) if 0 <= token < self.end else ""
        return piece.translate(_TO_BYTES).encode("latin-1", "replace")

    @property
    def language_codes(self) -> list[str]:
        return ["en"] if self.is_english_only else list(self.languages)

    def language_of(self, token: int) -> str | None:
        return next((code for code, own in self.languages.items() if own == token), None)

    def opening(self, language: str, task: str, timestamps: bool) -> list[int]:
        """The tokens that say what is wanted."""
        asked = [self.languages[language], self.tasks[task]] if self.multilingual else []
        return [self.start, *asked, *([] if timestamps else [self.no_timestamps])]

    def text_only(self, tokens: Iterable[int]) -> list[int]:
        return [token for token in tokens if token < self.end]

    def to_bytes(self, tokens: Iterable[int]) -> bytes:
        return b"".join(map(self._bytes_of, tokens))

    def _is_spoken(self, token: int) -> bool:
        """False for punctuation and spaces. Part of a character counts as spoken."""
        text = self._bytes_of(token).decode(errors="replace")
        return any(map(str.isalnum, text)) or "\ufffd" in text

    def starts_word(self, token: int) -> bool:
        """Whether it begins with a space, or with a character of a script that has none."""
        first = self._bytes_of(token)[:1]
        return first == b" " or b"\xe0" <= first <= b"\xed"

    def whole_words(self, tokens: Sequence[int], limit: int) -> int:
        """The greatest length, up to `limit`, after which a word or unspaced character begins."""
        for at in range(min(limit, len(tokens) - 1), 0, -1):
            try:
                self.to_bytes(tokens[:at]).decode()
            except UnicodeDecodeError:
                continue
            first = self.to_bytes(tokens[at:]).decode(errors="replace")[:1]
            if first.isspace() or (first.isalpha() and first >= "\u0e00"):
                return at
        return 0

    def decode(self, tokens: Iterable[int]) -> str:
        """The text, without any character that the tokens leave unfinished."""
        return self.to_bytes(tokens).decode(errors="ignore")

    def encode(self, text: str) -> list[int]:
        """Text stays text: the spelling of a special token is not that token."""
        return list(self._encoder.encode(text.encode(errors="replace").decode()).ids)

    @cached_property
    def _encoder(self) -> Any:
        from tokenizers import Tokenizer, models, pre_tokenizers

        try:
            if (self._folder / "tokenizer.json").exists():
                merges = read_json(self._folder / "tokenizer.json")["model"]["merges"]
            else:
                lines = (self._folder / "merges.txt").read_text("utf-8-sig").splitlines()
                merges = [line for line in lines if line and not line.startswith("#version")]
            pairs: Any = [tuple(m.split(" ") if isinstance(m, str) else m) for m in merges]
            ids = {piece: token for token in range(self.end) if (piece := self._piece(token))}
            encoder = Tokenizer(models.BPE(ids, pairs))
        except Exception as error:  # the library raises bare Exceptions
            raise ModelError(
                f"{self._folder}: the tokenizer's merges are unusable: {error}"
            ) from error
        encoder.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        return encoder
