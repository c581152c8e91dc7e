"""The grammar of a whole reply, in llguidance's Lark: reasoning, then an answer or tool calls."""

import json
import re
from collections.abc import Callable
from typing import Any

from wakeful.text import schemas
from wakeful.text.call_formats import PYTHON_TAG, CallFormat
from wakeful.text.reasoning import END_THINK, THINK, Thinking
from wakeful.text.tools import Tool, ToolChoice

_MAX_CALLS = 16  # a small model can repeat one without end
_ANNOTATIONS = {"description", "title", "default", "examples"}
_TERMINALS = r"""
TEXT: /(.|\n)*/
SPACE: /[ \n]{1,4}/
KEYWORD: /[A-Za-z_][A-Za-z0-9_-]{0,63}/
QUOTED: /'([^'\\\x00-\x1F]|\\['"\\nt])*'/
"""


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class _GrammarRules:
    def __init__(self, special_token: Callable[[str], int | None]) -> None:
        self._special_token = special_token
        self.lines: list[str] = []

    def add(self, body: str, options: str = "") -> str:
        name = f"rule{len(self.lines)}"
        self.lines.append(f"{name}{options}: {body}")
        return name

    def token(self, marker: str) -> str | None:
        token = self._special_token(marker) if marker else None
        return None if token is None else f"<[{token}]>"

    def marker(self, marker: str) -> str:
        return self.token(marker) or _literal(marker)

    def up_to(self, marker: str, text: str = "TEXT") -> str:
        """Any text, to the end of the marker: its own token, or other tokens that spell it."""
        spelt = self.add(f"{text} {_literal(marker)}", "[lazy]")
        return f"({spelt} | {text} {token})" if (token := self.token(marker)) else spelt


def reply_grammar(
    schema: schemas.Schema | None,
    choice: ToolChoice,
    format: CallFormat,
    thinking: Thinking,
    special_token: Callable[[str], int | None],
) -> str:
    rules = _GrammarRules(special_token)
    # A first text that spelt the tag would be taken for reasoning, with an answer still to come.
    may_think = thinking is Thinking.POSSIBLE
    first_text = f"TEXT & ~(SPACE? {_literal(THINK)} TEXT)" if may_think else "TEXT"
    answers = [rules.add(schemas.rule(schema))] if schema is not None else []
    if choice.is_required:
        answers = [_calls(rules, choice, format, None)]
    elif choice.tools and answers:
        answers.append(_calls(rules, choice, format, None))
    elif choice.tools:
        answers = [_calls(rules, choice, format, "FIRST_TEXT"), "PLAIN"]
    plain = "FIRST_TEXT" if format.opener else r"FIRST_TEXT & /([^{](.|\n)*)?/"
    start = f"{_reasoning(rules, format, thinking)} ({' | '.join(answers)})"
    head = [f"start: {start}", f"FIRST_TEXT: {first_text}", f"PLAIN: {plain}"]
    return "\n".join([*head, *rules.lines]) + _TERMINALS


def _reasoning(rules: _GrammarRules, format: CallFormat, thinking: Thinking) -> str:
    if thinking is Thinking.NONE:
        return ""
    mentions = " | ".join(filter(None, map(rules.token, (format.opener, format.closer, THINK))))
    rest = f"{f'(TEXT ({mentions}))*' if mentions else ''} {rules.up_to(END_THINK)} SPACE?"
    return rest if thinking is Thinking.BEGUN else f"({rules.marker(THINK)} {rest})?"


def _calls(rules: _GrammarRules, choice: ToolChoice, format: CallFormat, text: str | None) -> str:
    """One or more calls. `text` is the terminal that may come before them."""
    write = _json_call if format.keys else _python_call
    call = rules.add(" | ".join(write(rules, tool, format) for tool in choice.tools))
    if not format.opener:
        tag = rules.token(PYTHON_TAG)
        return f"{tag}? {call}" if tag else call
    more = 0 if choice.is_single else _MAX_CALLS - 1
    opener, closer = rules.marker(format.opener), rules.marker(format.closer)
    first = rules.up_to(format.opener, text) if text else opener
    if not format.keys:
        others = f"(/, ?/ {call}){{0,{more}}}" if more else ""
        after = "AFTER_CALLS" if text else ""
        rules.lines.append(f"AFTER_CALLS: TEXT & ~(TEXT {_literal(format.opener)} TEXT)")
        return f'{first} "[" {call} {others} "]" {closer} {after}'
    newline = '"\\n"?' if format.is_native else '"\\n"'
    body = rules.add(f"{newline} {call} {newline} {closer}")
    others = f"({newline} {opener} {body}){{0,{more}}}" if more else ""
    return f"{first} {body} {others}"


def _json_call(rules: _GrammarRules, tool: Tool, format: CallFormat) -> str:
    name = _literal(tool.name)
    heads = " | ".join(_literal(f'{{"name": {name}, "{key}": ') for key in format.keys)
    return f'({heads}) {rules.add(schemas.rule(tool.parameters, tool.is_lenient))} "}}"'


def _python_call(rules: _GrammarRules, tool: Tool, _: CallFormat) -> str:
    """name(key=value, ...), with the keys in the schema's order."""
    schema = tool.parameters
    required = schema.get("required", [])
    names = list(dict.fromkeys([*schema.get("properties", {}), *required]))
    if not names and schema.get("additionalProperties") is not False:
        pair = rules.add(f'KEYWORD "=" {_python_value(rules, tool, None)}')
        return f'{_literal(f"{tool.name}(")} ({pair} (/, ?/ {pair})*)? ")"'
    # From the last key back: what may follow if no key has been written yet, and if one has.
    first = later = rules.add('")"')
    for name in reversed(names):
        key = name if re.fullmatch(r"[\w.-]+", name) else _literal(name)
        pair = rules.add(f"{_literal(f'{key}=')} {_python_value(rules, tool, name)} {later}")
        first = pair if name in required else rules.add(f"{pair} | {first}")
        later = rules.add(f"/, ?/ {pair}" + ("" if name in required else f" | {later}"))
    return f"{_literal(f'{tool.name}(')} {first}"


def _python_value(rules: _GrammarRules, tool: Tool, name: str | None) -> str:
    """JSON, or for the simplest schemas Python's own spelling too."""
    given = tool.parameters.get("properties", {}).get(name)
    schema: dict[str, Any] = given if isinstance(given, dict) else {}
    spellings = []
    keywords = {key: value for key, value in schema.items() if key not in _ANNOTATIONS}
    if keywords in ({"type": "string"}, {}):
        spellings += ["QUOTED"]
    if keywords in ({"type": "boolean"}, {}):
        spellings += ['"True"', '"False"']
    if keywords.keys() == {"type", "enum"} and keywords["type"] == "string":
        spellings += [_literal(repr(text)) for text in keywords["enum"] if isinstance(text, str)]
    if any("$ref" in part for _, part in schemas.subschemas(schema)):
        whole, schema = json.loads(json.dumps([tool.parameters, schema]))
        for _, part in [*schemas.subschemas(whole), *schemas.subschemas(schema)]:
            if part.get("$ref") == "#" or str(part.get("$ref")).startswith("#/"):
                part["$ref"] = f"#/$defs/whole{part['$ref'][1:]}"
        schema["$defs"] = {"whole": whole}
    return f"({' | '.join([rules.add(schemas.rule(schema, tool.is_lenient)), *spellings])})"
