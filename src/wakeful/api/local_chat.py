"""A language model in this process, as the commands, the daemon and the benchmark use it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from wakeful.api.language_model import LanguageModel
from wakeful.errors import ContextError
from wakeful.runtime.executable import devices_of
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.text.reply import Reply
from wakeful.text.sampling import LogprobRecorder

_JUDGED_TOKENS = 8

Messages = Sequence[Mapping[str, Any]]


class LocalChatModel(LanguageModel):
    def __init__(
        self, *arguments: Any, precedence: Precedence | None = None, **options: Any
    ) -> None:
        """With a `precedence`, it stays ready beside a speech model, and gives way to it."""
        super().__init__(*arguments, **options)
        self.engine, self.roles = self._batcher.engine, self._roles
        if precedence:
            self.engine.scratch.pause = partial(precedence.give_way, Rank.REPLY)
            list(self.chat("Hello", 1))  # loads the tokenizer, and brings the weights into memory

    @property
    def devices(self) -> list[str]:
        prefill = [self.engine.prefill.program] if self.engine.prefill else []
        return devices_of([self.engine.program, *prefill])

    def count_tokens(self, messages: Messages, tools: object = None) -> float:
        """The length of the prompt, or infinity if it is far too long."""
        try:
            return len(self._tokenizer.encode_chat(messages, tools, {}, self.context_length))
        except ContextError:
            return math.inf

    def confidence(
        self,
        messages: Messages,
        tools: object,
        variables: Mapping[str, Any],
        follow: Callable[[Reply[int]], None],
    ) -> float:
        """The geometric mean probability of the first tokens of the likeliest reply. The prompt
        stays in the prefix cache."""
        tokenizer, recorder = self._tokenizer, LogprobRecorder()
        prompt = tokenizer.encode_chat(messages, tools, variables, self.context_length)
        job = self._job(
            prompt, _JUDGED_TOKENS, recorder, self._end_tokens | tokenizer.end_tokens, False
        )
        follow(reply := Reply[int](self._batcher, job, iter))
        list(reply)
        return math.exp(sum(recorder.logprobs) / max(1, len(recorder.logprobs)))
