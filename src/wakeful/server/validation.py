"""Checks what a client sends against a msgspec Struct, and words a fault as OpenAI's API does.

A field's `Meta` may give a `title`, which an error has as its `param` in place of the field's
name, and a `description`, which says what the value must be.
"""

import json
import reprlib
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import Struct, inspect, structs

from wakeful.server.refusals import invalid

JsonObject = dict[str, Any]
S = TypeVar("S", bound=Struct)

_NOUNS: dict[type, str] = {
    inspect.StrType: "text",
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.ListType: "a list",
}
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")


def validated(given: Mapping[str, Any], kind: type[S]) -> S:
    """Unknown fields are ignored. A null, an empty choice or an empty struct counts as absent."""
    return kind(**_values(given, kind))


def with_fields(old: S, given: Mapping[str, Any]) -> S:
    """As `validated`, but an absent field keeps the value that it has in `old`."""
    return structs.replace(old, **_values(given, type(old)))


def _values(given: Mapping[str, Any], kind: type[Struct]) -> JsonObject:
    """Convert field by field, since msgspec alone would refuse a null and not list the choices."""
    values = {}
    for field, annotation in _fields(kind):
        value, types = given.get(field.name), _alternatives(field.type)
        nested = next((t.cls for t in types if isinstance(t, inspect.StructType)), None)
        is_choice = isinstance(types[0], inspect.LiteralType)
        is_absent = value is None or (is_choice and value == "") or (nested and value == {})
        if is_absent and not field.required:
            continue
        if nested and isinstance(value, dict):
            value = validated(value, nested)
        try:
            values[field.name] = msgspec.convert(value, annotation)
        except (msgspec.ValidationError, UnicodeError):  # the second is for a lone surrogate
            raise _refusal(field, value) from None
    return values


@cache
def _fields(kind: type[Struct]) -> list[tuple[inspect.Field, Any]]:
    described = cast(inspect.StructType, inspect.type_info(kind)).fields
    return list(zip(described, (field.type for field in structs.fields(kind)), strict=True))


def _alternatives(kind: inspect.Type) -> list[inspect.Type]:
    """The types that a value may have, other than null."""
    if isinstance(kind, inspect.Metadata):
        return _alternatives(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [found for member in kind.types for found in _alternatives(member)]
    return [] if isinstance(kind, inspect.NoneType) else [kind]


def _refusal(field: inspect.Field, value: object) -> Exception:
    meta = getattr(field.type, "extra_json_schema", {})
    param = meta.get("title", field.name)
    name = param if param.endswith(field.name) else f"{param}.{field.name}"
    expected = meta.get("description") or _described(field.type)
    found = "" if value is None else f", not {reprlib.repr(value)}"
    return invalid(param, f"{name} must be {expected}{found}")


def _described(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata() | inspect.UnionType():
            return ", or ".join(map(_described, _alternatives(kind)))
        case inspect.LiteralType():
            return f"one of {', '.join(map(str, kind.values))}"
        case inspect.ListType() if not isinstance(kind.item_type, inspect.AnyType):
            return f"a list in which each item is {_described(kind.item_type)}"
        case inspect.IntType() | inspect.FloatType() if kind.le is not None:
            return f"{_NOUNS[type(kind)]} from {kind.ge:,} to {kind.le:,}"
    return _NOUNS.get(type(kind), "an object")


def refuse_unsupported(given: JsonObject, supported: Mapping[str, tuple[object, ...]]) -> None:
    """`supported` has known fields, each with the only values of it that can be honoured."""
    for name, values in supported.items():
        if given.get(name) not in (None, *values):
            allowed = " or ".join(map(json.dumps, values))
            cause = f"is supported only as {allowed}" if values else "is not supported"
            raise invalid(name, f"{name} {cause}")


def parse_boolean(name: str, text: str, default: bool = False) -> bool:
    """A field of a form or a query. An empty one has the default."""
    if text.lower() not in ("", *_TRUE, *_FALSE):
        raise invalid(name, f"{name} must be true or false, not {text!r:.80}")
    return text.lower() in _TRUE if text else default


def parse_choice(name: str, text: str, choices: Collection[str], default: str = "") -> str:
    """A field whose choices are known only at run time. An empty one has the default."""
    if text and text not in choices:
        raise invalid(name, f"{name} must be one of {', '.join(choices)}, not {text!r:.80}")
    return text or default
