"""Conversations to tokens, and tokens to text."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import accumulate, filterfalse
from threading import Lock
from typing import NamedTuple

from wakeful.errors import ContextError, OptionError
from wakeful.text.call_formats import CallFormat, format_of, with_earlier_calls
from wakeful.text.constraint import GrammarCompiler
from wakeful.text.messages import checked_messages, checked_tools, plain
from wakeful.text.reasoning import END_THINK, THINK, Thinking, thinking_after
from wakeful.text.template import ChatTemplate
from wakeful.text.tool_prompt import with_results, with_tools
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.codec import load_codec

# A noncharacter, which Unicode sets aside for a program's own use. The prompt is encoded in pieces
# that end there, so a control token with one inside it is only text.
_CUT = "\ufdd0"
_UNFINISHED = "\ufffd"
_THINKING_SWITCH = "enable_thinking"
_SLICE_CHARACTERS = 4096
_MIN_SLICED_CHARACTERS = 1 << 16


class ChatPrompt(NamedTuple):
    tokens: list[int]
    format: CallFormat
    thinking: Thinking


def _far_too_long(size: str, context: int) -> ContextError:
    return ContextError(
        f"the prompt has {size}, far more than the context length of {context:,} tokens can hold"
    )


class Tokenizer:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._template = ChatTemplate(checkpoint)
        self._codec = load_codec(checkpoint)
        added = self._codec.get_added_tokens_decoder()
        self.control_tokens = {t.content: id for id, t in added.items() if t.special}
        self._control_ids = set(self.control_tokens.values())
        controls = [re.escape(text) for text in self.control_tokens if len(text) > 1]
        self._control_starts = re.compile(f"(?={'|'.join(controls) or '(?!)'})(.)", re.DOTALL)
        end = self._codec.token_to_id(self._template.special_tokens.get("eos_token", ""))
        self.end_tokens: set[int] = set() if end is None else {end}
        self._compiler: GrammarCompiler | None = None
        self._compiling = Lock()

    def grammar_compiler(self, vocabulary: int, end_tokens: Collection[int]) -> GrammarCompiler:
        with self._compiling:
            if not self._compiler:
                self._compiler = GrammarCompiler(self._codec.to_str(), vocabulary, end_tokens)
            return self._compiler

    @cached_property
    def _longest_token(self) -> int:
        return max(map(len, self._codec.get_vocab()))

    def _as_text(self, text: str) -> str:
        return self._control_starts.sub(rf"\1{_CUT}", text.replace(_CUT, _UNFINISHED))

    def encode_chat(
        self, messages: object, tools: object, variables: Mapping[str, object], context: int
    ) -> list[int]:
        return self.chat_prompt(messages, tools, variables, context).tokens

    def chat_prompt(
        self,
        messages: object,
        tools: object,
        variables: Mapping[str, object],
        context: int,
        reasons: bool | None = None,
    ) -> ChatPrompt:
        """What is far too long is refused before the slow steps, which hold the GIL."""
        if isinstance(messages, list | tuple) and len(messages) > context:
            raise _far_too_long(f"{len(messages):,} messages", context)
        characters = 0

        def counted_text(text: str) -> str:
            nonlocal characters
            characters += len(text)
            if characters > 8 * context and characters > self._longest_token * context:
                raise _far_too_long(f"at least {characters:,} characters", context)
            return self._as_text(text)

        given = checked_messages(messages), checked_tools(tools), variables
        turns, offered, settings = (plain(part, counted_text) for part in given)
        source, reads = self._template.source(bool(offered))
        format = format_of(source, "tools" in reads)
        turns = with_earlier_calls(turns, format, source)
        if not format.is_native:
            turns = with_results(with_tools(turns, offered) if offered else turns)
            offered = None
        if reasons is not None and _THINKING_SWITCH in reads:
            settings = {_THINKING_SWITCH: reasons} | settings
        prompt = self._template.render(turns, offered, settings)
        has_tags = END_THINK in source or self._codec.token_to_id(THINK) is not None
        prompt, thinking = thinking_after(prompt, has_tags, must_end=reasons is False)
        try:
            prompt.encode()
        except UnicodeEncodeError as error:
            raise OptionError(f"the messages are not valid Unicode: {error.reason}") from error
        if len(prompt) > max(2 * context, _MIN_SLICED_CHARACTERS):
            # Cutting a text adds only a token or two, so the slices' counts are an estimate.
            starts = range(0, len(prompt), _SLICE_CHARACTERS)
            counts = (len(self._encode(prompt[at : at + _SLICE_CHARACTERS])) for at in starts)
            if any(count > 2 * context for count in accumulate(counts)):
                raise _far_too_long(f"{len(prompt):,} characters", context)
        return ChatPrompt(self._encode(prompt), format, thinking)

    def _encode(self, text: str) -> list[int]:
        pieces = (self._codec.encode(part, add_special_tokens=False) for part in text.split(_CUT))
        return [token for piece in pieces for token in piece.ids]

    def decode(self, tokens: Iterable[int], markers: Collection[str] = ()) -> Iterator[str]:
        """Stream the tokens' text. A character's first bytes wait for the rest. Control tokens
        are dropped, unless they are among the `markers`.

        `tokenizers.decoders.DecodeStream` cannot be flushed when a reply is cut short, and raises
        when a model with byte tokens writes invalid UTF-8.
        """
        # A token's text can depend on the one before it, so each piece is decoded after the last.
        shown: list[int] = []
        waiting: list[int] = []

        dropped = self._control_ids - {self.control_tokens.get(marker) for marker in markers}
        decode = partial(self._codec.decode, skip_special_tokens=False)

        def new_text() -> str:
            return str(decode(shown + waiting)[len(decode(shown)) :])

        for token in filterfalse(dropped.__contains__, tokens):
            waiting.append(token)
            if (text := new_text()) and not text.endswith(_UNFINISHED):
                shown, waiting = waiting, []
                yield text
        if text := new_text().rstrip(_UNFINISHED):
            yield text
