"""A language model in this process, as the commands, the daemon and the benchmark use it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from wakeful import defaults
from wakeful.api.language_model import LanguageModel
from wakeful.api.speech_lm import locate_speech_lm
from wakeful.arguments import boolean, number
from wakeful.errors import ContextError
from wakeful.runtime.executable import devices_of
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech_lm import is_speech_lm
from wakeful.text.chat_model import AudioPrompt, Messages, Summary
from wakeful.text.context_window import messages_to_drop, without
from wakeful.text.messages import checked_messages
from wakeful.text.parts import ReplyPart, TurnAudio
from wakeful.text.reasoning import wants_reasoning
from wakeful.text.reply import Reply
from wakeful.text.sampling import LogprobRecorder
from wakeful.weights.hub import Model

if TYPE_CHECKING:
    from wakeful.speech_lm.network import SpeechLm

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
    def __init__(
        self,
        model: Model = defaults.LANGUAGE_MODEL,
        *arguments: Any,
        precedence: Precedence | None = None,
        speaks: bool = False,
        **options: Any,
    ) -> None:
        """With a `precedence`, it stays ready beside a speech model, and gives way to it. If it
        `speaks`, it must be a speech language model."""
        if speaks:
            model = locate_speech_lm(model, options.get("download_dir"), speaks)
        super().__init__(model, *arguments, **options)
        self.engine, self.roles = self._batcher.engine, self._roles
        self.precision = options.get("precision")
        if precedence:
            self.engine.scratch.pause = partial(precedence.give_way, Rank.REPLY)
            # This loads the tokenizer, and brings the weights into memory.
            hello = [{"role": role, "content": "Hello"} for role in ("system", "user")]
            hum = TurnAudio((np.full(1000, 1e-3, np.float32),))
            aloud = {"aloud": AudioPrompt(None, [hum])} if speaks else {}
            list(self.chat(hello if speaks else "Hello", max_tokens=1, **aloud))

    @cached_property
    def speech_lm(self) -> "SpeechLm | None":
        """The whole model, if this is the backbone of one that hears and speaks."""
        if not is_speech_lm(self._checkpoint.config):
            return None
        from wakeful.speech_lm.network import SpeechLm

        return SpeechLm(self._checkpoint, self._batcher, self.roles)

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
        if not (aloud and self.speech_lm):
            return super().chat(messages, **options)
        from wakeful.speech_lm.answers import answer

        if (most := options.get("max_tokens")) is not None:
            most = number("max_tokens", most, int, 0, math.inf)
        return answer(self.speech_lm, checked_messages(messages), aloud, most)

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
