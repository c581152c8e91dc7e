"""A chat request as a prompt, a constraint, and a way to read the reply."""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import Any

from wakeful.errors import OptionError
from wakeful.text.jobs import Constraint
from wakeful.text.messages import checked_tools
from wakeful.text.parts import Reasoning, ReplyPart
from wakeful.text.reasoning import END_THINK, THINK, Thinking, split_reasoning, wants_reasoning
from wakeful.text.reply_grammar import reply_grammar
from wakeful.text.schemas import checked_schema
from wakeful.text.stops import checked_stops, until_stop
from wakeful.text.tokenizer import Tokenizer
from wakeful.text.tool_calls import read_calls
from wakeful.text.tools import checked_choice


class ChatTurn:
    """`LanguageModel.chat` describes the arguments."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        context: int,
        messages: object,
        *,
        stop: object,
        tools: object,
        tool_choice: object,
        parallel_tool_calls: object,
        json_schema: object,
        reasoning_effort: object,
        template_variables: object,
    ) -> None:
        if not isinstance(template_variables, Mapping | None):
            raise OptionError("template_variables must map names to values")
        self._tokenizer, self._stops = tokenizer, checked_stops(stop)
        self._schema = None if json_schema is None else checked_schema(json_schema, "json_schema")
        if self._schema is not None and self._stops:
            raise OptionError("stop could cut the JSON short, so it cannot go with a json_schema")
        offered = None if tool_choice == "none" else checked_tools(tools)
        reasons = wants_reasoning(reasoning_effort)
        self.prompt, self._format, self._thinking = tokenizer.chat_prompt(
            messages, offered, template_variables or {}, context, reasons
        )
        # A model may open a thought though reasoning is off. That is still no part of its answer.
        self._thinking_in_reply = Thinking.POSSIBLE if reasons is False else self._thinking
        self._choice = checked_choice(offered or [], tool_choice, parallel_tool_calls)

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
