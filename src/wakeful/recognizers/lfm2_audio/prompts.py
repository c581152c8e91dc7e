"""Turns of text and audio, as the model was trained on them. A system prompt sets its task."""

from collections.abc import Iterable, Sequence

from wakeful.errors import ModelError
from wakeful.models.lfm2_audio.config import AUDIO_START, END_OF_TURN, TOKEN_NAMES
from wakeful.text.text_codec import TextCodec
from wakeful.weights.checkpoint import Checkpoint

Turn = tuple[str, str | Sequence[int]]
"""A role, and its text or the embeddings of its audio."""

TRANSCRIBE = "Perform ASR."
CONVERSE = "Respond with interleaved text and audio."


class Prompts:
    def __init__(self, checkpoint: Checkpoint, vocabulary: int) -> None:
        self.codec = TextCodec(checkpoint)
        self._folder, self._vocabulary = checkpoint.folder, vocabulary
        for token, name in TOKEN_NAMES.items():
            if (found := self.codec.token_named(name)) not in (token, None):
                raise ModelError(f"{self._folder}: the tokenizer's {name} is {found}, not {token}")
        self._start, self._turn_start = map(self._needed, ("<|startoftext|>", "<|im_start|>"))

    def _needed(self, name: str) -> int:
        if (token := self.codec.token_named(name)) is None:
            raise ModelError(f"{self._folder}: the tokenizer has no {name}")
        return token

    def rows(self, system: str, turns: Iterable[Turn]) -> list[int]:
        """The prompt's tokens and embeddings, up to where the assistant's answer begins."""
        encode, rows = self.codec.encode_text, [self._start]
        for role, content in ("system", system), *turns:
            rows += self._turn_start, *encode(f"{role}\n")
            rows += encode(content) if isinstance(content, str) else content
            rows += END_OF_TURN, *encode("\n")
        rows += self._turn_start, *encode("assistant\n")
        if max(rows) >= self._vocabulary:
            raise ModelError(f"{self._folder}: the tokenizer has more tokens than the model")
        return rows

    def to_read_aloud(self, text: str, speaker: str) -> list[int]:
        return [*self.rows(f"Perform TTS. Use the {speaker} voice.", [("user", text)]), AUDIO_START]
