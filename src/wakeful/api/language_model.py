"""Text to text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wakeful import defaults
from wakeful.api.loader import Loader
from wakeful.api.local_chat import LocalChatModel
from wakeful.api.owner import ModelOwner
from wakeful.arguments import boolean
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.text.options import ChatOptions
from wakeful.text.reply import Reply
from wakeful.weights.hub import Model


class LanguageModel(ModelOwner[LocalChatModel]):
    """A loaded Llama, Qwen or LFM2. Replies that are read at the same time share their steps.

    It works in a `with` block, which frees the model at its end.

    Args:
        model: A Hugging Face id, or a folder.
        device: Where it runs. "auto" chooses, and `wakeful devices` lists the others.
        precision: "int8" (the default), "int4" or "f32".
        threads: How many CPU threads it uses. By default, one for each performance core.
        decode_device: Where it decodes. By default, where that is cheapest.
        context_length: The most tokens of a prompt and its reply. By default the model's own, up
            to 8,192.
        conversations: How many the prefix cache holds, and how many can decode together.
        draft_model: A smaller model with the same tokens, for speculative decoding.
        download_dir: Where downloads are kept.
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
        placement = Placement(
            device=device, decode_device=decode_device, precision=precision, threads=threads
        )
        loader = Loader(download_dir)
        loaded = loader.chat(
            model,
            placement,
            context_length=context_length,
            conversations=conversations,
            draft_model=draft_model,
        )
        super().__init__(loader, loaded)

    @property
    def context_length(self) -> int:
        """The most tokens that a prompt and its reply may have together."""
        return self._model.context_length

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
        """The assistant's next message, in pieces of text. The work is done as they are read.

        A sampling option that is None takes the value that the checkpoint recommends.

        Args:
            messages: A list of messages in OpenAI's form, or the text of one from the user.
            max_tokens: The longest reply, in tokens.
            temperature: 0 is greedy; higher is more random.
            top_k: Draw from this many tokens; 0 is all.
            top_p: Draw from this much of the probability.
            min_p: Drop tokens under this share of the best one's probability.
            repetition_penalty: Above 1, tokens already seen are less likely.
            seed: Makes sampling repeatable.
            stop: A text, or several, before which the reply ends.
            tools: Functions, in OpenAI's form. Calls are in `Reply.tool_calls`, not in the text.
            template_variables: More variables for the chat template.
            prompt_lookup: Draft from the prompt, which is quick when the reply quotes it.
            frequency_penalty: Taken from a token's logit each time that the reply has used it.
            presence_penalty: Taken from a token's logit once, if the reply has used it.
            json_schema: A JSON schema. The reply is JSON that fits it.
            tool_choice: "auto" (the default), "none", "required" or a tool.
            parallel_tool_calls: Allow more than one call in a reply.
            reasoning_effort: For a model that reasons first; "none" switches that off.
        """
        options = ChatOptions(
            max_tokens=max_tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            repetition_penalty=repetition_penalty,
            seed=seed,
            stop=stop,  # type: ignore[arg-type]  # its check makes a tuple
            tools=tools,
            template_variables=template_variables,
            prompt_lookup=prompt_lookup,
            frequency_penalty=frequency_penalty,
            presence_penalty=presence_penalty,
            json_schema=json_schema,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls,
            reasoning_effort=reasoning_effort,
        )
        return self._model.chat(messages, options)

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
        """The tokens that follow a prompt, with no chat template and without the end token.

        Args:
            token_ids: The prompt.
            max_tokens: The most tokens to generate.
            temperature: 0 is greedy; higher is more random.
            ignore_eos: Go on past the end token, and include it.
            top_k: Draw from this many tokens; 0 is all.
            top_p: Draw from this much of the probability.
            min_p: Drop tokens under this share of the best one's probability.
            repetition_penalty: Above 1, tokens already seen are less likely.
            seed: Makes sampling repeatable.
            prompt_lookup: Draft from the prompt, which is quick when the reply quotes it.
        """
        options = ChatOptions(
            max_tokens=max_tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            repetition_penalty=repetition_penalty,
            seed=seed,
            prompt_lookup=prompt_lookup,
        )
        return self._model.generate(token_ids, options, boolean("ignore_eos", ignore_eos))

    def logits(self, token_ids: Iterable[int]) -> Floats:
        """Float32 `[tokens, vocabulary]`: row i scores the token that follows token i."""
        return self._model.logits(token_ids)
