"""A language model in this process, as the commands, the daemon and `LanguageModel` use it."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from wakeful.api.text_engines import LoadedLanguageModel
from wakeful.errors import ContextError, DeviceError, OptionError
from wakeful.graph.structure import Floats
from wakeful.runtime.executable import devices_of
from wakeful.runtime.memory import free_memory
from wakeful.system.sizes import describe_size
from wakeful.text.chat_model import AudioPrompt, Messages
from wakeful.text.context_window import start_within_context, without
from wakeful.text.drafts import PromptLookup, model_drafter
from wakeful.text.jobs import Generation, Scoring
from wakeful.text.messages import checked_messages
from wakeful.text.options import ChatOptions
from wakeful.text.parts import TurnAudio
from wakeful.text.reply import Reply
from wakeful.text.sampling import LogprobRecorder, Sampler
from wakeful.text.streaming import stream_reply, stream_tokens

if TYPE_CHECKING:  # they import Jinja2 and llguidance, which only chat needs
    from wakeful.text.constraint import Constraint
    from wakeful.text.tokenizer import Tokenizer

_CONFIDENCE_TOKENS = 8


class LocalChatModel:
    def __init__(self, loaded: LoadedLanguageModel) -> None:
        self.loaded, self.engine, self.roles = loaded, loaded.batcher.engine, loaded.roles
        self.context_length, self._batcher = self.engine.model.context, loaded.batcher

    @property
    def devices(self) -> list[str]:
        prefill = self.engine.prefill  # read once, since a step drops one whose device has failed
        return devices_of([self.engine.program, *([prefill.program] if prefill else [])])

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        from wakeful.text.tokenizer import Tokenizer

        return Tokenizer(self.loaded.checkpoint)

    def warm_up(self, aloud: bool) -> None:
        """Load the tokenizer, compile a GPU's kernels for a prompt and for a token, and page the
        weights in: with `aloud`, those for audio too."""
        hello = [{"role": role, "content": "Hello"} for role in ("system", "user")]
        hum = TurnAudio((np.full(1000, 1e-3, np.float32),))
        audio = AudioPrompt(None, [hum]) if aloud else None
        list(self.chat(hello if aloud else "Hello", ChatOptions(max_tokens=2), audio))

    def chat(
        self, messages: Messages, options: ChatOptions, audio: AudioPrompt | None = None
    ) -> Reply[str]:
        if not options.drop_old_turns or isinstance(messages, str):
            return self._start_chat(messages, options, audio)
        checked_messages(messages)

        def start_without(dropped: Collection[int]) -> Reply[str]:
            # The system message, which is never dropped, has no audio.
            kept = audio and replace(audio, turns=without(audio.turns, [n - 1 for n in dropped]))
            return self._start_chat(without(messages, dropped), options, kept)

        return start_within_context(
            messages, start_without, self.context_length, options.max_tokens
        )

    def generate(
        self, token_ids: Iterable[int], options: ChatOptions, ignore_eos: bool = False
    ) -> Reply[int]:
        """Continue raw tokens. The checkpoint's recommended sampling is only for chat."""
        ends = set() if ignore_eos else self.loaded.end_tokens
        job = self._job(token_ids, options, Sampler.from_options(options, {}), ends)
        return stream_tokens(self._batcher, job)

    def logits(self, token_ids: Iterable[int]) -> Floats:
        tokens = self._checked_tokens(token_ids, room=0)
        shape = len(tokens), self.engine.model.vocabulary
        if (needed := 4 * math.prod(shape)) > (free := free_memory()):
            raise DeviceError(
                f"the logits would take {describe_size(needed)}, and {describe_size(free)} is free"
            )
        logits = np.empty(shape, np.float32)
        for index, row in enumerate(self._batcher.results(Scoring(tokens))):
            logits[index] = row
        return logits

    def count_tokens(self, messages: Messages) -> float:
        """The length of the prompt, or infinity if it is far too long."""
        try:
            prompt = self.tokenizer.chat_prompt(messages, ChatOptions(), self.context_length)
        except ContextError:
            return math.inf
        return len(prompt.tokens)

    def confidence(
        self,
        messages: Messages,
        options: ChatOptions,
        on_start: Callable[[Callable[[], None]], None],
    ) -> float:
        """The geometric mean probability of the first tokens of the likeliest reply.

        The prompt stays in the prefix cache. `on_start` is given a function that cancels the work.
        """
        prompt = self.tokenizer.chat_prompt(messages, options, self.context_length).tokens
        brief, recorder = ChatOptions(max_tokens=_CONFIDENCE_TOKENS), LogprobRecorder()
        reply = stream_tokens(self._batcher, self._job(prompt, brief, recorder, self._turn_ends))
        on_start(reply.cancel)
        list(reply)
        return math.exp(sum(recorder.logprobs) / max(1, len(recorder.logprobs)))

    @property
    def _turn_ends(self) -> set[int]:
        return self.loaded.end_tokens | self.tokenizer.end_tokens

    def _start_chat(
        self, messages: Messages, options: ChatOptions, audio: AudioPrompt | None
    ) -> Reply[str]:
        if audio and (speech_to_speech := self.loaded.speech_language_model):
            return speech_to_speech.answer(checked_messages(messages), audio, options.max_tokens)
        from wakeful.text.chat import ChatTurn

        sampler = Sampler.from_options(options, self.loaded.generation_config)
        turn = ChatTurn(self.tokenizer, self.context_length, messages, options)
        constraint = turn.constraint(self.engine.model.vocabulary, self._turn_ends)
        job = self._job(turn.prompt, options, sampler, self._turn_ends, constraint)
        return stream_reply(self._batcher, job, turn.parts, turn.must_finish)

    def _job(
        self,
        prompt: Iterable[int],
        options: ChatOptions,
        sampler: Sampler,
        ends: set[int],
        constraint: "Constraint | None" = None,
    ) -> Generation:
        tokens, limit = self._checked_tokens(prompt, room=1), self.context_length
        if options.max_tokens is not None:
            limit = min(limit, len(tokens) + options.max_tokens)
        if (draft := self.loaded.draft) and options.prompt_lookup:
            raise OptionError("choose either prompt_lookup or a draft model")
        drafter = model_drafter(draft, self.engine.model.vocabulary) if draft else None
        drafter = PromptLookup() if options.prompt_lookup else drafter
        return Generation(tokens, limit, sampler, ends, drafter, constraint)

    def _checked_tokens(self, token_ids: object, room: int) -> list[int]:
        if isinstance(token_ids, str | bytes) or not isinstance(token_ids, Iterable):
            raise OptionError(f"token_ids must be a list of ids, not {type(token_ids).__name__}")
        tokens = token_ids.tolist() if hasattr(token_ids, "tolist") else list(token_ids)
        if not tokens or not isinstance(tokens, list):
            raise OptionError("token_ids must be a list of at least one id")
        if len(tokens) + room > self.context_length:
            raise ContextError(
                f"the prompt has {len(tokens):,} tokens, but the context length is "
                f"{self.context_length:,}{', with the reply' if room else ''}"
            )
        size = self.engine.model.vocabulary
        for index, token in enumerate(tokens):
            is_integer = isinstance(token, Integral) and not isinstance(token, bool)
            if not is_integer or not 0 <= token < size:
                raise OptionError(
                    f"token {index} is {token!r:.40}, but ids run from 0 to {size - 1} "
                    f"in this vocabulary of {size}"
                )
        return list(map(int, tokens))
