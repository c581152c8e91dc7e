"""A language model in this process, as the commands, the daemon and the benchmark use it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

import numpy as np

from wakeful.api.language_model import LanguageModel
from wakeful.api.text_engines import LoadedLanguageModel
from wakeful.arguments import boolean, number
from wakeful.errors import ContextError
from wakeful.runtime.executable import devices_of
from wakeful.text.chat_model import AudioPrompt, Messages, Summary
from wakeful.text.context_window import messages_to_drop, without
from wakeful.text.messages import checked_messages
from wakeful.text.parts import ReplyPart, TurnAudio
from wakeful.text.reasoning import wants_reasoning
from wakeful.text.reply import Reply
from wakeful.text.sampling import LogprobRecorder

_JUDGED_TOKENS = 8


class LocalReply:
    """A `Reply` as a `ChatReply`."""

    def __init__(self, reply: Reply[str], dropped_messages: list[int]) -> None:
        self._reply, self._dropped_messages = reply, dropped_messages
        self.close, self.cancel = reply.close, reply.cancel

    def __iter__(self) -> Iterator[str]:
        return self._reply

    def parts(self) -> Iterator[ReplyPart]:
        return iter(self._reply._next_part, None)

    def summary(self) -> Summary:
        own = {field.name for field in fields(Summary)} - {"model", "dropped_messages"}
        figures = {name: getattr(self._reply, name) for name in own}
        return Summary(**figures, dropped_messages=self._dropped_messages)


class LocalChatModel(LanguageModel):
    def __init__(self, loaded: LoadedLanguageModel) -> None:
        self._use(loaded)
        self.loaded, self.engine, self.roles = loaded, loaded.batcher.engine, loaded.roles

    def warm_up(self, aloud: bool) -> None:
        """Load the tokenizer and page the weights in: with `aloud`, those for audio too."""
        hello = [{"role": role, "content": "Hello"} for role in ("system", "user")]
        hum = TurnAudio((np.full(1000, 1e-3, np.float32),))
        options = {"aloud": AudioPrompt(None, [hum])} if aloud else {}
        list(self.chat(hello if aloud else "Hello", max_tokens=1, **options))

    def chat(self, messages: Messages, **options: Any) -> LocalReply:  # type: ignore[override]
        may_drop = boolean("drop_old_turns", options.pop("drop_old_turns", False))
        aloud: AudioPrompt | None = options.pop("aloud", None)
        if not may_drop or isinstance(messages, str):
            return LocalReply(self._start(messages, aloud, options), [])
        checked_messages(messages)

        # A reply does no work until it is read, so starting one measures its prompt.
        @lru_cache(1)
        def start_without(*dropped: int) -> Reply[str]:
            kept = aloud and replace(aloud, sounds=without([None, *aloud.sounds], dropped)[1:])
            return self._start(without(messages, dropped), kept, options)

        dropped = messages_to_drop(
            messages,
            lambda indexes: start_without(*indexes).prompt_tokens,
            self.context_length,
            options.get("max_tokens"),
        )
        return LocalReply(start_without(*dropped), dropped)

    def _start(
        self, messages: Messages, aloud: AudioPrompt | None, options: Mapping[str, Any]
    ) -> Reply[str]:
        if not (aloud and (speaker := self.loaded.speech_language_model)):
            return super().chat(messages, **options)
        if (most := options.get("max_tokens")) is not None:
            most = number("max_tokens", most, int, 0, math.inf)
        return speaker.answer(checked_messages(messages), aloud, most)

    @property
    def devices(self) -> list[str]:
        prefill = self.engine.prefill  # read once, since a step drops one whose device has failed
        return devices_of([self.engine.program, *([prefill.program] if prefill else [])])

    def count_tokens(self, messages: Messages) -> float:
        """The length of the prompt, or infinity if it is far too long."""
        try:
            return len(self._tokenizer.encode_chat(messages, None, {}, self.context_length))
        except ContextError:
            return math.inf

    def confidence(
        self,
        messages: Messages,
        tools: object,
        variables: Mapping[str, Any],
        reasoning_effort: object,
        on_start: Callable[[Callable[[], None]], None],
    ) -> float:
        """The geometric mean probability of the first tokens of the likeliest reply.

        The prompt stays in the prefix cache. `on_start` is given a function that cancels the work.
        """
        recorder = LogprobRecorder()
        context, reasons = self.context_length, wants_reasoning(reasoning_effort)
        prompt = self._tokenizer.chat_prompt(messages, tools, variables, context, reasons).tokens
        ends = self._end_tokens | self._tokenizer.end_tokens
        job = self._job(prompt, _JUDGED_TOKENS, recorder, ends, lookup=False)
        reply = Reply[int](self._batcher, job, iter)
        on_start(reply.cancel)
        list(reply)
        return math.exp(sum(recorder.logprobs) / max(1, len(recorder.logprobs)))
