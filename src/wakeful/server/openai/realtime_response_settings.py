"""How a Realtime conversation answers: the session's settings, which one response may override."""

from dataclasses import dataclass, field, replace
from typing import Any

from wakeful.arguments import number
from wakeful.assistant.answer import AnswerSettings
from wakeful.server.openai.realtime_settings import described_format, format_type
from wakeful.server.parsing import check_field_size
from wakeful.server.refusals import invalid, member, one_of
from wakeful.text.reasoning import wants_reasoning
from wakeful.text.tools import checked_choice
from wakeful.voice.protocol import Synthesizer

_SPEEDS = 0.25, 1.5  # OpenAI's range
_MAX_TOKENS = 1 << 20
# Known fields, and the only values of them that can be honoured.
_SUPPORTED_VALUES: dict[str, tuple[object, ...]] = {
    "prompt": (),
    "input": (),
    "include": ([],),
    "conversation": ("auto",),
}


def _check_supported(given: dict[str, Any]) -> None:
    for name, values in _SUPPORTED_VALUES.items():
        if given.get(name) not in (None, *values):
            raise invalid(name, f"{name} is not supported" + (" with that value" if values else ""))
    is_ratio = isinstance(given.get("truncation"), dict)
    if not is_ratio and one_of(given, "truncation", ("auto", "disabled")) == "disabled":
        raise invalid("truncation", "the oldest turns are always dropped when the context is full")


def _tools(given: dict[str, Any]) -> list[dict[str, Any]]:
    tools = member(given, "tools", list)
    check_field_size("tools", tools)
    if not all(isinstance(t, dict) and t.get("type", "function") == "function" for t in tools):
        raise invalid("tools", "only tools of the type function are supported")
    for tool in tools:
        member(tool, "name", str, is_required=True)
    return list(tools)


@dataclass(frozen=True)
class ResponseSettings:
    modality: str  # audio or text
    instructions: str = ""
    voice: str = "alloy"
    speed: float = 1.0
    format: str = "audio/pcm"
    rate: int = 24_000
    max_tokens: int | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    effort: str = "none"  # reasoning would be seconds of silence
    metadata: dict[str, Any] | None = None

    def updated(self, given: dict[str, Any]) -> "ResponseSettings":
        """Apply a session's fields, or a response's. What they leave out stays as it is."""
        _check_supported(given)
        given = {name: value for name, value in given.items() if value is not None}
        changes = self._sound(member(member(given, "audio", dict), "output", dict))
        if modalities := member(given, "output_modalities", list):
            if not all(name in ("audio", "text") for name in modalities):
                raise invalid(
                    "output_modalities", 'output_modalities must be ["audio"] or ["text"]'
                )
            changes["modality"] = "audio" if "audio" in modalities else "text"
        for name, kind in (
            ("instructions", str),
            ("metadata", dict),
            ("parallel_tool_calls", bool),
        ):
            if name in given:
                changes[name] = member(given, name, kind)
                check_field_size(name, changes[name])
        if (most := given.get("max_output_tokens")) == "inf":
            changes["max_tokens"] = None
        elif most is not None:
            changes["max_tokens"] = number("max_output_tokens", most, int, 1, _MAX_TOKENS)
        if effort := member(member(given, "reasoning", dict), "effort", str):
            wants_reasoning(effort)
            changes["effort"] = effort
        if "tools" in given:
            changes["tools"] = _tools(given)
        if "tool_choice" in given:
            check_field_size("tool_choice", given["tool_choice"])
            changes["tool_choice"] = given["tool_choice"]
        new = replace(self, **changes)
        if "tools" in given or "tool_choice" in given:
            checked_choice(new.tools, new.tool_choice, new.parallel_tool_calls)
        return new

    def _sound(self, output: dict[str, Any]) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        if format := member(output, "format", dict):
            kind = format_type(format)
            rate = 24_000 if kind == "audio/pcm" else 8000
            if format.get("rate") not in (None, rate):
                raise invalid("format", f"{kind} is given only at {rate} Hz")
            changes |= {"format": kind, "rate": rate}
        if isinstance(voice := output.get("voice"), dict):
            changes["voice"] = member(voice, "id", str, is_required=True)
        elif voice is not None:
            changes["voice"] = member(output, "voice", str)
        if output.get("speed") is not None:
            changes["speed"] = number("speed", output["speed"], float, *_SPEEDS)
        return changes

    def for_answer(self, voice: Synthesizer | None, is_end_to_end: bool) -> AnswerSettings:
        functions = ({n: v for n, v in tool.items() if n != "type"} for tool in self.tools)
        options = {
            "tools": [{"type": "function", "function": function} for function in functions],
            "tool_choice": self.tool_choice,
            "parallel_tool_calls": self.parallel_tool_calls,
            "reasoning_effort": self.effort,
        }
        voice = voice if self.modality == "audio" else None
        return AnswerSettings(
            self.max_tokens, self.instructions, voice, self.speed, options, is_end_to_end
        )

    def described(self) -> dict[str, Any]:
        """The fields that a session and a response share."""
        output = {"format": described_format(self.format, self.rate), "voice": self.voice}
        return {
            "output_modalities": [self.modality],
            "max_output_tokens": self.max_tokens or "inf",
            "audio": {"output": output},
        }
