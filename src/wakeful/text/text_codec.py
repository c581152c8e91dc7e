"""Text to tokens and back, with no chat template."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.codec import load_codec

# A noncharacter, which Unicode sets aside for a program's own use. The prompt is encoded in pieces
# that end there, so a control token with one inside it is only text.
_CUT = "\ufdd0"
_UNFINISHED = "\ufffd"


class TextCodec:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._codec = load_codec(checkpoint)
        added = self._codec.get_added_tokens_decoder()
        self.control_tokens = {t.content: id for id, t in added.items() if t.special}
        self._control_ids = set(self.control_tokens.values())
        controls = [re.escape(text) for text in self.control_tokens if len(text) > 1]
        self._control_starts = re.compile(f"(?={'|'.join(controls) or '(?!)'})(.)", re.DOTALL)

    def token_named(self, name: str) -> int | None:
        token: int | None = self._codec.token_to_id(name)
        return token

    def _as_text(self, text: str) -> str:
        return self._control_starts.sub(rf"\1{_CUT}", text.replace(_CUT, _UNFINISHED))

    def _encode(self, text: str) -> list[int]:
        pieces = (self._codec.encode(part, add_special_tokens=False) for part in text.split(_CUT))
        return [token for piece in pieces for token in piece.ids]

    def encode_text(self, text: str) -> list[int]:
        """Encode plain text: the name of a control token in it does not become that token."""
        return self._encode(self._as_text(text.encode(errors="replace").decode()))

    def text_stream(self, markers: Collection[str] = ()) -> "TextStream":
        """Control tokens are dropped, unless they are among the `markers`."""
        dropped = self._control_ids - {self.control_tokens.get(marker) for marker in markers}
        return TextStream(partial(self._codec.decode, skip_special_tokens=False), dropped)

    def decode(self, tokens: Iterable[int], markers: Collection[str] = ()) -> Iterator[str]:
        stream = self.text_stream(markers)
        yield from filter(None, map(stream.add, tokens))
        if text := stream.flush():
            yield text


class TextStream:
    """Decodes tokens one at a time, holding back a character until all its bytes have come.

    `tokenizers.decoders.DecodeStream` cannot be flushed when a reply is cut short, and raises
    when a model with byte tokens writes invalid UTF-8.
    """

    def __init__(self, decode: Callable[[list[int]], str], dropped: Collection[int]) -> None:
        self._decode, self._dropped = decode, dropped
        # A token's text can depend on the one before it, so each piece is decoded after the last.
        self._shown: list[int] = []
        self._waiting: list[int] = []

    def add(self, token: int) -> str:
        if token in self._dropped:
            return ""
        self._waiting.append(token)
        if not (text := self._new_text()) or text.endswith(_UNFINISHED):
            return ""
        self._shown, self._waiting = self._waiting, []
        return text

    def flush(self) -> str:
        return self._new_text().rstrip(_UNFINISHED)

    def _new_text(self) -> str:
        return self._decode(self._shown + self._waiting)[len(self._decode(self._shown)) :]
