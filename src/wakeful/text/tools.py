"""Checks the tools that a caller offers, and which of them may be called."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeful.arguments import boolean
from wakeful.errors import OptionError, warn
from wakeful.text import schemas

_NO_ARGUMENTS = {"type": "object", "properties": {}}
_NAME_CHARACTERS = "_-.:/"  # beside letters and digits


class Tool(NamedTuple):
    name: str
    parameters: schemas.Schema
    is_lenient: bool  # whether it has keywords that are not enforced


@dataclass(frozen=True)
class ToolChoice:
    tools: tuple[Tool, ...] = ()
    is_required: bool = False
    is_single: bool = False


def function_of(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """A tool or a call is a function, with or without OpenAI's wrapper."""
    function = tool.get("function", tool)
    return function if isinstance(function, Mapping) else {}


def _is_name(name: object) -> bool:
    if not isinstance(name, str) or not name:
        return False
    return all(letter.isalnum() or letter in _NAME_CHARACTERS for letter in name)


def _tool(function: Mapping[str, Any]) -> Tool:
    name = function["name"]
    strict = function.get("strict")
    is_strict = strict is not None and boolean(f"strict, in the tool {name:.80},", strict)
    label = f"the schema of the tool {name:.80}"
    schema = schemas.closed_copy(function.get("parameters") or _NO_ARGUMENTS, label)
    schema.setdefault("type", "object")
    if schema["type"] != "object":
        cause = invalid = "at #: its type must be object"
    elif not (cause := schemas.find_problem(schema) or ""):
        return Tool(name, schema, is_lenient=False)
    else:
        invalid = schemas.find_problem(schema, is_lenient=True) or ""
    if is_strict or invalid:
        raise OptionError(f"{label} cannot be enforced {invalid or cause}")
    warn(f"{label} is enforced only in part, {cause}")
    return Tool(name, schema, is_lenient=True)


def checked_choice(tools: Sequence[Any], choice: object, is_parallel: bool) -> ToolChoice:
    functions = list(map(function_of, tools))
    is_required = choice not in (None, "auto", "none")
    for number, function in enumerate(functions, 1):
        if not _is_name(function.get("name")):
            raise OptionError(
                f"tool {number} needs a name of letters, digits and {_NAME_CHARACTERS}"
            )
    by_name = {function["name"]: function for function in functions}
    if len(by_name) < len(functions):
        raise OptionError("two tools have the same name")
    names, is_named = list(by_name), False
    if isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        names, is_required = _allowed(choice.get("allowed_tools", choice))
    elif isinstance(choice, Mapping):
        names, is_named = [function_of(choice).get("name")], True
    elif choice not in (None, "auto", "none", "required"):
        raise OptionError(f"tool_choice must be auto, none, required or a tool, not {choice!r:.80}")
    for name in names:
        if not isinstance(name, str) or name not in by_name:
            raise OptionError(f"tool_choice names {name!r:.80}, which is not among the tools")
    if is_required and not names:
        raise OptionError("tool_choice requires a call, but there are no tools")
    checked = tuple(_tool(by_name[name]) for name in dict.fromkeys(names))
    return ToolChoice(checked, is_required, is_named or not is_parallel)


def _allowed(given: Any) -> tuple[list[Any], bool]:
    """The names in an `allowed_tools`, and whether it requires a call."""
    tools = given.get("tools") if isinstance(given, Mapping) else None
    if not isinstance(tools, list | tuple) or given.get("mode") not in ("auto", "required"):
        raise OptionError("allowed_tools needs a list of tools, and the mode auto or required")
    names = [function_of(tool).get("name") if isinstance(tool, Mapping) else None for tool in tools]
    return names, given["mode"] == "required"
