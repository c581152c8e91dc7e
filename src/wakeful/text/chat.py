"""A chat request as a prompt, a constraint, and a way to read the reply."""

import json
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, groupby
from typing import Any

from wakeful.text.constraint import Constraint
from wakeful.text.options import ChatOptions
from wakeful.text.parts import Reasoning, ReplyPart
from wakeful.text.reasoning import END_THINK, THINK, Thinking, split_reasoning
from wakeful.text.reply_grammar import reply_grammar
from wakeful.text.schemas import checked_schema
from wakeful.text.stops import until_stop
from wakeful.text.tokenizer import Tokenizer
from wakeful.text.tool_calls import read_calls
from wakeful.text.tools import checked_choice


class ChatTurn:
    def __init__(
        self, tokenizer: Tokenizer, context: int, messages: object, options: ChatOptions
    ) -> None:
        self._tokenizer, self._stops, schema = tokenizer, options.stop, options.json_schema
        self._schema = None if schema is None else checked_schema(schema, "json_schema")
        self.prompt, self._format, self._thinking = tokenizer.chat_prompt(
            messages, options, context
        )
        # A model may open a thought though reasoning is off. That is still no part of its answer.
        is_off = options.wants_reasoning is False
        self._thinking_in_reply = Thinking.POSSIBLE if is_off else self._thinking
        self._choice = checked_choice(
            options.offered_tools or [], options.tool_choice, options.parallel_tool_calls
        )

    @property
    def must_finish(self) -> bool:
        """Whether a reply that is cut off is of no use."""
        return self._schema is not None or self._choice.is_required

    def constraint(self, vocabulary: int, end_tokens: set[int]) -> Constraint | None:
        if self._schema is None and not self._choice.tools:
            return None
        compiler = self._tokenizer.grammar_compiler(vocabulary, end_tokens)
        given = self._schema, self._choice, self._format, self._thinking
        literals = json.dumps([self._schema, self._choice.tools], ensure_ascii=False)
        return compiler.compile(reply_grammar(*given, compiler.special_token), literals)

    def parts(self, tokens: Iterable[int]) -> Generator[ReplyPart, None, bool]:
        """Returns whether a stop string ended the reply."""
        markers = [] if self._thinking_in_reply is Thinking.NONE else [THINK, END_THINK]
        markers += [self._format.opener, self._format.closer] if self._choice.tools else []
        parts = split_reasoning(self._tokenizer.decode(tokens, markers), self._thinking_in_reply)
        for first in parts:
            if not isinstance(first, Reasoning):
                answer = chain([first], (part for part in parts if isinstance(part, str)))
                return (yield from self._answer(answer))
            yield first
        return False

    def _answer(self, pieces: Iterator[str]) -> Generator[ReplyPart, None, bool]:
        if not self._choice.tools:
            return (yield from until_stop(pieces, self._stops))
        names = [tool.name for tool in self._choice.tools]
        parts = read_calls(pieces, self._format, names, only_at_start=self._schema is not None)
        runs: Iterator[tuple[bool, Iterator[Any]]]
        runs = groupby(parts, lambda part: isinstance(part, str))
        for is_words, run in runs:
            if not is_words:
                yield from run
            elif (yield from until_stop(run, self._stops)):
                return True
        return False
