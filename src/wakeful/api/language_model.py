"""Text to text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from wakeful import defaults
from wakeful.api.text_engines import LoadedLanguageModel
from wakeful.arguments import boolean, number
from wakeful.errors import ContextError, DeviceError, OptionError
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.runtime.memory import describe_size, free_memory
from wakeful.text.drafts import PromptLookup, model_drafter
from wakeful.text.jobs import Constraint, Generation, Scoring
from wakeful.text.reply import Reply
from wakeful.text.sampling import Sampler
from wakeful.weights.hub import Model

if TYPE_CHECKING:
    from wakeful.text.tokenizer import Tokenizer


class LanguageModel:
    """A loaded Llama, Qwen or LFM2. Replies that are read at the same time share their steps.

    `model` is a Hugging Face id or a folder. `conversations` is the number that the prefix cache
    holds and that can decode together, and `draft_model` a smaller model that proposes tokens.
    Neither changes a reply, and nor does `threads`.
    """

    def __init__(
        self,
        model: Model = defaults.LANGUAGE_MODEL,
        device: str = "auto",
        precision: str | None = None,
        threads: int | None = None,
        *,
        decode_device: str | None = None,
        context_length: int | None = None,
        conversations: int | None = None,
        draft_model: Model | None = None,
        download_dir: Model | None = None,
    ) -> None:
        from wakeful.api.loader import Loader

        self._loader = Loader(download_dir)
        loaded = self._loader.language_model(
            model,
            Placement(
                device=device, decode_device=decode_device, precision=precision, threads=threads
            ),
            context_length=context_length,
            conversations=conversations,
            draft_model=draft_model,
        )
        self._use(loaded)

    def _use(self, loaded: LoadedLanguageModel) -> None:
        self._checkpoint, self._batcher, self._draft = (
            loaded.checkpoint,
            loaded.batcher,
            loaded.draft,
        )
        self._model = loaded.batcher.engine.model
        self._generation, self._end_tokens = loaded.generation_config, loaded.end_tokens

    @property
    def context_length(self) -> int:
        """The most tokens that a prompt and its reply may have together."""
        return self._model.context

    def chat(
        self,
        messages: str | Sequence[Mapping[str, Any]],
        max_tokens: int | None = None,
        temperature: float | None = None,
        *,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        template_variables: Mapping[str, Any] | None = None,
        prompt_lookup: bool = False,
        frequency_penalty: float | None = None,
        presence_penalty: float | None = None,
        json_schema: Mapping[str, Any] | None = None,
        tool_choice: str | Mapping[str, Any] | None = None,
        parallel_tool_calls: bool = True,
        reasoning_effort: str | None = None,
    ) -> Reply[str]:
        """The assistant's next message, in pieces. A sampling option that is None takes the value
        that the checkpoint recommends.

        With a `json_schema`, the text is JSON that fits it. `tool_choice` is "auto" (the
        default), "none", "required" or a tool. Calls are never in the text: they are in
        `Reply.tool_calls` once the reply has been read.
        A `reasoning_effort` of "none" switches reasoning off.
        """
        from wakeful.text.chat import ChatTurn

        given = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
        given["repetition_penalty"] = repetition_penalty
        advised = dict(self._generation)
        advised["temperature"] = advised.get("temperature", 1) if advised.get("do_sample") else 0
        chosen = {name: advised.get(name) if v is None else v for name, v in given.items()}
        penalties = {"frequency_penalty": frequency_penalty, "presence_penalty": presence_penalty}
        sampler = Sampler.checked(**chosen, **penalties, seed=seed)
        turn = ChatTurn(
            self._tokenizer,
            self.context_length,
            messages,
            stop=stop,
            tools=tools,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls,
            json_schema=json_schema,
            reasoning_effort=reasoning_effort,
            template_variables=template_variables,
        )
        ends = self._end_tokens | self._tokenizer.end_tokens
        constraint = turn.constraint(self._model.vocabulary, ends)
        job = self._job(turn.prompt, max_tokens, sampler, ends, prompt_lookup, constraint)
        return Reply[str](self._batcher, job, turn.parts, turn.must_finish)

    def generate(
        self,
        token_ids: Iterable[int],
        max_tokens: int | None = None,
        temperature: float = 0,
        ignore_eos: bool = False,
        *,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        prompt_lookup: bool = False,
    ) -> Reply[int]:
        """The tokens that follow. The end token is not among them, unless it is ignored."""
        filters = {"top_k": top_k, "top_p": top_p, "min_p": min_p}
        sampler = Sampler.checked(
            temperature=temperature, repetition_penalty=repetition_penalty, seed=seed, **filters
        )
        ends = set() if boolean("ignore_eos", ignore_eos) else self._end_tokens
        job = self._job(token_ids, max_tokens, sampler, ends, prompt_lookup)
        return Reply(self._batcher, job, iter)

    def logits(self, token_ids: Iterable[int]) -> Floats:
        """Float32 `[tokens, vocabulary]`: row i scores the token that follows token i."""
        tokens = self._checked(token_ids, room=0)
        shape = len(tokens), self._model.vocabulary
        if (needed := 4 * math.prod(shape)) > (free := free_memory()):
            raise DeviceError(
                f"the logits would take {describe_size(needed)}, and {describe_size(free)} is free"
            )
        logits = np.empty(shape, np.float32)
        for index, row in enumerate(self._batcher.results(Scoring(tokens))):
            logits[index] = row
        return logits

    @cached_property
    def _tokenizer(self) -> "Tokenizer":
        from wakeful.text.tokenizer import Tokenizer

        return Tokenizer(self._checkpoint)

    def _checked(self, token_ids: Any, room: int) -> list[int]:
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
        size = self._model.vocabulary
        for index, token in enumerate(tokens):
            if (
                isinstance(token, bool)
                or not isinstance(token, Integral)
                or not 0 <= int(token) < size
            ):
                raise OptionError(
                    f"token {index} is {token!r:.40}, but ids run from 0 to {size - 1} "
                    f"in this vocabulary of {size}"
                )
        return list(map(int, tokens))

    def _job(
        self,
        prompt: Any,
        max_tokens: int | None,
        sampler: Sampler,
        ends: set[int],
        lookup: bool,
        constraint: Constraint | None = None,
    ) -> Generation:
        tokens, limit = self._checked(prompt, room=1), self.context_length
        if max_tokens is not None:
            limit = min(limit, len(tokens) + number("max_tokens", max_tokens, int, 0, math.inf))
        if boolean("prompt_lookup", lookup) and self._draft:
            raise OptionError("choose either prompt_lookup or a draft model")
        drafter = model_drafter(self._draft, self._model.vocabulary) if self._draft else None
        drafter = PromptLookup() if lookup else drafter
        return Generation(tokens, limit, sampler, ends, drafter, constraint)
