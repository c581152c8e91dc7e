"""A checkpoint's chat template, run in Jinja2's sandbox with what transformers gives it."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateSyntaxError, meta, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from wakeful.errors import ModelError, OptionError
from wakeful.weights.checkpoint import Checkpoint


class _GenerationTag(Extension):
    """Marks the assistant's text for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _refuse(message: object) -> NoReturn:
    raise OptionError(f"the chat template refuses these messages: {message}")


def _to_json(value: object, ensure_ascii: bool = False, **layout: Any) -> str:
    # Jinja's own filter would escape for HTML and sort the keys.
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


@lru_cache(8)
def _compiled(source: str) -> tuple[Template, set[str]]:
    """The template, and the variables that it reads."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, "jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals["raise_exception"] = _refuse
    sandbox.globals["strftime_now"] = lambda format: datetime.now().strftime(format)
    tree = sandbox.parse(source)
    return sandbox.from_string(source), meta.find_undeclared_variables(tree)


class ChatTemplate:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._folder = checkpoint.folder
        settings = checkpoint.optional_json("special_tokens_map.json")
        settings |= checkpoint.optional_json("tokenizer_config.json")
        named = {
            name: value.get("content") if isinstance(value, dict) else value
            for name, value in settings.items()
            if name.endswith("_token")
        }
        self.special_tokens = {name: text for name, text in named.items() if isinstance(text, str)}
        found = checkpoint.optional_json("chat_template.json") or settings
        self._sources = self._by_name(self._own_file() or found.get("chat_template"))

    def _own_file(self) -> str | None:
        path = self._folder / "chat_template.jinja"
        try:
            return path.read_text("utf-8-sig") if path.exists() else None
        except (OSError, UnicodeError) as error:
            raise ModelError(f"cannot read {path}: {error}") from error

    def _by_name(self, found: object) -> dict[Any, Any]:
        entries = found if isinstance(found, list) else [{"name": "default", "template": found}]
        sources = {str(e.get("name")): e.get("template") for e in entries if isinstance(e, dict)}
        sources = {name: text for name, text in sources.items() if text and isinstance(text, str)}
        if "default" not in sources:
            raise ModelError(
                f"{self._folder} has no chat template, in chat_template.jinja or in "
                "tokenizer_config.json; choose an instruction-tuned model, or use generate()"
            )
        return sources

    def source(self, has_tools: bool) -> tuple[str, set[str]]:
        """The template's text, and the variables that it reads."""
        source = (has_tools and self._sources.get("tool_use")) or self._sources["default"]
        try:
            return source, _compiled(source)[1]
        except (TemplateSyntaxError, RecursionError) as error:
            raise ModelError(f"{self._folder}: the chat template is malformed: {error}") from error

    def render(self, messages: object, tools: object, variables: Mapping[str, object]) -> str:
        template, reads = _compiled(self.source(bool(tools))[0])
        if unread := variables.keys() - reads:
            raise OptionError(f"this model's chat template has no place for {min(unread)!r}")
        given = {"add_generation_prompt": True, "documents": None, **self.special_tokens}
        try:
            return template.render({**given, **variables}, messages=messages, tools=tools)
        except OptionError:
            raise
        except Exception as error:  # a template may fail in any way that Python can
            raise ModelError(f"{self._folder}: the chat template failed: {error}") from error
