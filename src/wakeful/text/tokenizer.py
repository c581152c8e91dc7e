"""Conversations to tokens."""

from collections.abc import Collection
from functools import cached_property
from itertools import accumulate
from threading import Lock
from typing import NamedTuple

from wakeful.errors import ContextError, OptionError
from wakeful.text.call_formats import CallFormat, format_of, with_earlier_calls
from wakeful.text.constraint import GrammarCompiler
from wakeful.text.messages import checked_messages, json_copy
from wakeful.text.options import ChatOptions
from wakeful.text.reasoning import END_THINK, THINK, Thinking, thinking_after
from wakeful.text.template import ChatTemplate
from wakeful.text.text_codec import TextCodec
from wakeful.text.tool_prompt import with_results, with_tools
from wakeful.weights.checkpoint import Checkpoint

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


class Tokenizer(TextCodec):
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._template = ChatTemplate(checkpoint)
        super().__init__(checkpoint)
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

    def chat_prompt(self, messages: object, options: ChatOptions, context: int) -> ChatPrompt:
        """A prompt that is far too long is refused before rendering and encoding hold the GIL."""
        if isinstance(messages, list | tuple) and len(messages) > context:
            raise _far_too_long(f"{len(messages):,} messages", context)
        characters = 0

        def counted_text(text: str) -> str:
            nonlocal characters
            characters += len(text)
            if characters > 8 * context and characters > self._longest_token * context:
                raise _far_too_long(f"at least {characters:,} characters", context)
            return self._as_text(text)

        given = (
            checked_messages(messages),
            options.offered_tools or None,
            options.template_variables,
        )
        turns, offered, variables = (json_copy(part, counted_text) for part in given)
        variables, reasons = variables or {}, options.wants_reasoning
        source, reads = self._template.source(bool(offered))
        format = format_of(source, "tools" in reads)
        turns = with_earlier_calls(turns, format, source)
        if not format.is_native:
            turns = with_results(with_tools(turns, offered) if offered else turns)
            offered = None
        if reasons is not None and _THINKING_SWITCH in reads:
            variables = {_THINKING_SWITCH: reasons} | variables
        prompt = self._template.render(turns, offered, variables)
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
