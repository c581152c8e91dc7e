"""The models as the front ends use them: shared by many callers, the urgent ones first."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from wakeful.api.language_model import LanguageModel
from wakeful.api.transcriber import Transcriber
from wakeful.audio.source import SAMPLE_RATE
from wakeful.backends.devices import open_host
from wakeful.errors import ContextError, OptionError
from wakeful.graph.protocols import Scratch
from wakeful.models import silero
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import plan
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.live.events import LiveEvent
from wakeful.speech.live.session import LiveSession
from wakeful.speech.options import Options
from wakeful.speech.request import SpeechRequest
from wakeful.speech.service import SpeechService
from wakeful.speech.voice import VoiceDetector
from wakeful.text.reply import Reply
from wakeful.text.sampling import LogprobRecorder

_JUDGED_TOKENS = 8

Messages = Sequence[Mapping[str, Any]]


class ResidentTranscriber(Transcriber):
    def __init__(self, precedence: Precedence, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.transcribe(
            np.full(SAMPLE_RATE, 1e-3, np.float32), vad=False, temperature=0
        )  # warms up
        self._idle.clear()
        self.urgent, self.bulk = (
            SpeechService(self._new_lanes(Options().sequences), precedence, rank)
            for rank in (Rank.LIVE, Rank.BULK)
        )

    @property
    def devices(self) -> list[str]:
        return self._engine.devices

    @property
    def languages(self) -> list[str]:
        return self._engine.tokens.language_codes

    def request(self, given: dict[str, Any]) -> SpeechRequest:
        request = self._request(given)
        if request.options.sequences > self.urgent.width:
            raise OptionError(f"the daemon takes a beam_size or best_of up to {self.urgent.width}")
        return request

    def listen(self, request: SpeechRequest, emit: Callable[[LiveEvent], None]) -> LiveSession:
        return LiveSession(self.urgent, VoiceDetector(self._own_voice, Scratch()), request, emit)

    @cached_property
    def _own_voice(self) -> Executable:
        """On the caller's thread alone, so that it neither wakes the pool nor waits for it."""
        graph, weights = silero.network()
        return Executable(plan(graph, [open_host("cpu", None, 1)]), weights)


class ResidentLanguageModel(LanguageModel):
    def __init__(self, precedence: Precedence, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._batcher.engine.scratch.pause = partial(precedence.give_way, Rank.REPLY)
        list(self.chat("Hello", 1))  # loads the tokenizer, and brings the weights into memory

    @property
    def devices(self) -> list[str]:
        engine = self._batcher.engine
        programs = [engine.program, *([engine.prefill.program] if engine.prefill else [])]
        return list(dict.fromkeys(name for program in programs for name in program.devices))

    def count_tokens(self, messages: Messages, tools: object = None) -> float:
        """Infinite if they are far too many."""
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
        tokenizer, doubts = self._tokenizer, LogprobRecorder()
        prompt = tokenizer.encode_chat(messages, tools, variables, self.context_length)
        job = self._job(
            prompt, _JUDGED_TOKENS, doubts, self._end_tokens | tokenizer.end_tokens, False
        )
        follow(reply := Reply[int](self._batcher, job, iter))
        list(reply)
        return math.exp(sum(doubts.logprobs) / max(1, len(doubts.logprobs)))
