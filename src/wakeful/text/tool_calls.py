"""Reads tool calls out of a reply as it is written. The grammar has kept them well formed."""

import ast
import json
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from wakeful.text.call_formats import CallFormat
from wakeful.text.parts import CallPiece
from wakeful.text.stops import length_before_partial_marker


class _EndOfReplyError(Exception):
    pass


class _TextReader:
    """A stream of text, whose `held` part has arrived but has not been read."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self._pieces, self.held = iter(pieces), ""

    def pull(self) -> None:
        if (piece := next(self._pieces, None)) is None:
            raise _EndOfReplyError
        self.held += piece

    def take(self, count: int) -> str:
        while len(self.held) < count:
            self.pull()
        taken, self.held = self.held[:count], self.held[count:]
        return taken

    def peek(self) -> str:
        while not self.held:
            self.pull()
        return self.held[0]

    def read_until(self, marker: str) -> str:
        """Read past the marker, and return what came before it."""
        while marker not in self.held:
            self.pull()
        before, _, self.held = self.held.partition(marker)
        return before

    def value(self, ends: str) -> Iterator[str]:
        """The text, as it comes, up to one of `ends` that is outside all strings and brackets."""
        depth, quote, is_escaped = 0, "", False
        while self.peek():
            for at, letter in enumerate(self.held):
                if quote:
                    quote = "" if letter == quote and not is_escaped else quote
                    is_escaped = letter == "\\" and not is_escaped
                elif letter in ends and not depth:
                    yield from filter(None, [self.take(at)])
                    return
                elif letter in "\"'":
                    quote = letter
                else:
                    depth += (letter in "[{") - (letter in "]}")
            yield self.take(len(self.held))


def _call(name: str, arguments: Iterable[str]) -> Iterator[CallPiece]:
    id = f"call_{uuid.uuid4().hex[:24]}"
    yield CallPiece(id, name, "")
    yield from (CallPiece(id, name, piece) for piece in arguments)
    yield CallPiece(id, name, "", is_last=True)


def _json_call(text: _TextReader) -> Iterator[CallPiece]:
    text.read_until('"name": ')
    name = json.loads("".join(text.value(",")))
    text.read_until(": ")
    yield from _call(name, text.value("}"))
    text.take(1)


def _keywords(text: _TextReader) -> Iterator[str]:
    """Python's keyword arguments, as a JSON object."""
    yield "{"
    separator = ""
    while text.peek() != ")":
        key = "".join(text.value("=")).lstrip(", ")
        text.take(1)
        value = "".join(text.value(",)"))
        try:
            json.loads(value)
        except ValueError:
            value = json.dumps(ast.literal_eval(value), ensure_ascii=False)
        key = key if key.startswith('"') else json.dumps(key, ensure_ascii=False)
        yield f"{separator}{key}: {value}"
        separator = ", "
    text.take(1)
    yield "}"


def _python_calls(text: _TextReader) -> Iterator[CallPiece]:
    while text.take(1) != "]":  # the opening bracket, or a comma
        yield from _call(text.read_until("(").strip(), _keywords(text))


def _begins_with_any(text: _TextReader, heads: list[str]) -> bool:
    with suppress(_EndOfReplyError):
        while any(head.startswith(text.held) for head in heads):
            text.pull()
    return text.held.startswith(tuple(heads))


def read_calls(
    pieces: Iterable[str], format: CallFormat, names: Collection[str], only_at_start: bool
) -> Iterator[str | CallPiece]:
    """The reply's own words, and its calls. A JSON answer can hold the opener in a string, so
    beside a schema calls are looked for `only_at_start`."""
    text, has_called = _TextReader(pieces), False
    read = _json_call if format.keys else _python_calls
    heads = (
        [format.opener]
        if format.opener
        else [
            f'{{"name": {json.dumps(name, ensure_ascii=False)}, "{format.keys[0]}": '
            for name in names
        ]
    )
    if (only_at_start or not format.opener) and not _begins_with_any(text, heads):
        heads = []
    is_in_call = False
    with suppress(_EndOfReplyError):
        if heads and not format.opener:
            is_in_call = True
            yield from read(text)
            heads = []
        while True:
            words, opener, rest = text.held.partition(heads[0]) if heads else (text.held, "", "")
            if not opener:
                words = words[: length_before_partial_marker(words, heads)]
            if words.strip() or (words and not has_called):  # not the space between calls
                yield text.take(len(words))
                has_called = False
            if not opener:
                text.pull()
                continue
            text.held, is_in_call = rest, True
            yield from read(text)
            text.read_until(format.closer)
            is_in_call, has_called = False, True
    if text.held and not (is_in_call or has_called):
        yield text.held
