"""The options of a chat request. Python, the command, the daemon and its client all use these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wakeful.declarations import Declared, option
from wakeful.errors import OptionError

_MAX_STOPS, _MAX_STOP_CHARACTERS = 64, 256
_NO_REASONING = "none", "minimal"
_EFFORTS = *_NO_REASONING, "low", "medium", "high", "xhigh"


@dataclass(frozen=True, kw_only=True)
class ChatOptions(Declared):
    """A sampling option that is None takes the value that the checkpoint recommends."""

    max_tokens: int | None = option(None, "The longest answer, in tokens.", low=0)
    temperature: float | None = option(
        None, "0 is greedy. Sampling defaults to the checkpoint's advice.", low=0, high=100
    )
    top_k: int | None = option(None, "Draw from this many tokens; 0 is all.", low=0)
    top_p: float | None = option(None, "Draw from this much of the probability.", low=0, high=1)
    min_p: float | None = option(
        None, "Drop tokens under this share of the best one's probability.", low=0, high=1
    )
    repetition_penalty: float | None = option(
        None, "Above 1, tokens already seen are less likely.", low=0.01, high=100
    )
    frequency_penalty: float | None = option(
        None, "Taken from a token's logit each time that the answer has used it.", low=-2, high=2
    )
    presence_penalty: float | None = option(
        None, "Taken from a token's logit once, if the answer has used it.", low=-2, high=2
    )
    seed: int | None = option(None, "Makes sampling repeatable.", low=0)
    stop: tuple[str, ...] = option(
        (), "End the answer before this text; may be repeated.", is_repeated=True
    )
    reasoning_effort: str | None = option(
        None, "For a model that reasons first; none switches that off.", choices=_EFFORTS
    )
    prompt_lookup: bool = option(
        False, "Draft from the prompt. Quick when answers quote it.", flags=["--prompt-lookup"]
    )
    json_schema: Mapping[str, Any] | None = option(
        None, "A JSON schema. The answer is JSON that fits it.", metavar="FILE"
    )
    tools: Sequence[Mapping[str, Any]] | None = option(None, "Functions, in OpenAI's form.")
    tool_choice: Mapping[str, Any] | str | None = option(None, "auto, none, required or a tool.")
    parallel_tool_calls: bool = option(True, "Allow more than one tool call in an answer.")
    template_variables: Mapping[str, Any] | None = option(None, "More for the chat template.")
    drop_old_turns: bool = option(False, "When the context is full, leave out the oldest turns.")

    def __post_init__(self) -> None:
        """The model checks the schemas, since that needs llguidance."""
        super().__post_init__()
        if len(self.stop) > _MAX_STOPS or any(len(s) > _MAX_STOP_CHARACTERS for s in self.stop):
            raise OptionError(f"stop takes {_MAX_STOPS} texts of {_MAX_STOP_CHARACTERS} characters")
        if "" in self.stop:
            raise OptionError("stop cannot be an empty text")
        if self.stop and self.json_schema is not None:
            raise OptionError("stop could cut the JSON short, so it cannot go with a json_schema")
        if not isinstance(self.template_variables, Mapping | None):
            raise OptionError("template_variables must map names to values")
        tools = [] if self.offered_tools is None else self.offered_tools
        if not isinstance(tools, list | tuple) or not all(isinstance(t, Mapping) for t in tools):
            raise OptionError("tools must be a list of JSON schemas")

    @property
    def offered_tools(self) -> Sequence[Mapping[str, Any]] | None:
        """The tools that the model is shown."""
        return None if self.tool_choice == "none" else self.tools

    @property
    def wants_reasoning(self) -> bool | None:
        """None leaves it to the model's chat template."""
        return None if self.reasoning_effort is None else self.reasoning_effort not in _NO_REASONING
