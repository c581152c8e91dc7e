"""Checks a JSON schema, and makes it a rule of a grammar."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from llguidance import LLMatcher, LLParserLimits

from wakeful.errors import OptionError
from wakeful.text.messages import json_copy

MAX_SCHEMA_CHARACTERS = 1 << 18
# The compiler recurses along both, and would overflow its stack.
_MAX_DEPTH_WITH_REFERENCES, _MAX_VALUES = 1000, 3000
_MAX_PATTERNS = 32  # each pair is tested for overlap
# The compiler holds a number as a double, and then clamps a bound to 64 bits.
_MAX_EXACT_INTEGER, _MAX_BOUND = 1 << 53, (1 << 63) - 1
_BOUNDS = "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"
LIMITS = LLParserLimits(verbose_errors=False)
# With one layout, more tokens are forced, and a model cannot lose itself in white space.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_NAMED = "properties", "patternProperties", "$defs", "definitions", "dependentSchemas"
_LISTED = "anyOf", "oneOf", "allOf", "prefixItems", "items"
_SINGLE = "items", "additionalProperties", "additionalItems", "propertyNames", "contains"
_OPENING = {"additionalProperties", "patternProperties", "minProperties"}

Schema = dict[str, Any]


def _children(schema: Schema) -> Iterator[tuple[str, Any, Any]]:
    """For each direct subschema: its relative path, its container, and its key or index."""
    for keyword, value in schema.items():
        if keyword in _NAMED and isinstance(value, dict):
            yield from ((f"{keyword}/{name}", value, name) for name in value)
        elif keyword in _LISTED and isinstance(value, list):
            yield from ((f"{keyword}/{index}", value, index) for index in range(len(value)))
        elif keyword in _SINGLE:
            yield keyword, schema, keyword


def subschemas(schema: object, place: str = "#") -> Iterator[tuple[str, Schema]]:
    if isinstance(schema, dict):
        yield place, schema
        for path, holder, key in _children(schema):
            yield from subschemas(holder[key], f"{place}/{path}")


def rule(schema: Schema, is_lenient: bool = False) -> str:
    """A lenient rule ignores the keywords that cannot be enforced."""
    return "%json " + json.dumps(schema | {"x-guidance": _LAYOUT | {"lenient": is_lenient}})


def closed_copy(schema: object, name: str) -> Schema:
    """The schema as plain data, whose objects have only the properties that they list."""
    if not isinstance(schema, Mapping):
        raise OptionError(f"{name} must be a JSON schema, which is an object")
    too_large = OptionError(
        f"{name} is too large: it has over {MAX_SCHEMA_CHARACTERS:,} characters"
    )
    characters = 0

    def counted(text: str) -> str:
        nonlocal characters
        characters += len(text) + 1
        if characters > MAX_SCHEMA_CHARACTERS:
            raise too_large
        return text

    copy: Schema = json_copy(schema, counted, name)
    try:
        size = len(json.dumps(copy, allow_nan=False, ensure_ascii=False).encode().decode())
    except ValueError as error:
        raise OptionError(f"{name} is not valid JSON: {error}") from error
    if size > MAX_SCHEMA_CHARACTERS:
        raise too_large
    _close_objects([part for _, part in subschemas(copy)])
    return copy


def _close_objects(parts: list[Schema]) -> None:
    """Left open, an object invites a small model to invent keys. Where schemas are combined,
    closing one of them would change what the others mean."""
    for part in parts:
        if {"allOf", "oneOf"} & part.keys() or ("properties" in part and "$ref" in part):
            return
        if {"properties", "required"} & part.keys() and "anyOf" in part:
            return
    for part in parts:
        properties, required = part.get("properties"), part.get("required", [])
        if not isinstance(properties, dict) or not isinstance(required, list):
            continue
        if not _OPENING & part.keys() and all(str(name) in properties for name in required):
            part["additionalProperties"] = False


def _compiler_error(schema: Schema, is_lenient: bool) -> str:
    message = LLMatcher.validate_grammar(f"start: {rule(schema, is_lenient)}", limits=LIMITS)
    message = re.split(r"\n +\d+ \| ", message)[0].rpartition("compile JSON schema: ")[2]
    return " ".join(message.split())[:300]


def _without_children(schema: Schema) -> Schema:
    shallow = {k: v.copy() if isinstance(v, dict | list) else v for k, v in schema.items()}
    shallow.pop("$ref", None)
    for _, holder, key in list(_children(shallow)):
        if isinstance(holder[key], dict):
            holder[key] = True
    return shallow


def _heights(value: object, place: str, found: dict[str, int], targets: set[str]) -> int:
    """The JSON's depth. Fills `found` with the depth at each place, and `targets` with $refs."""
    if not isinstance(value, dict | list):
        return 0
    if isinstance(value, dict) and isinstance(value.get("$ref"), str):
        targets.add(value["$ref"])
    members = value.items() if isinstance(value, dict) else enumerate(value)
    # A key with a slash would pass for a path.
    heights = (
        _heights(v, f"{place}/{str(k).replace('/', '~1')}", found, targets) for k, v in members
    )
    found[place] = 1 + max(heights, default=0)
    return found[place]


def _depth_with_references(schema: Schema) -> int:
    """An upper bound on the compiler's recursion, since it enters each $ref's target once."""
    heights: dict[str, int] = {}
    targets: set[str] = set()
    whole = _heights(schema, "#", heights, targets)
    is_plain = "$id" not in json.dumps(schema)  # which gives a pointer another base
    return whole + sum(
        heights.get(t, whole) if is_plain and "%" not in t else whole for t in targets
    )


def _value_count(value: object, key: object = None) -> int:
    """The texts and numbers of an enum cost the compiler little, and are not counted."""
    if isinstance(value, dict):
        return 1 + sum(_value_count(member, name) for name, member in value.items())
    if not isinstance(value, list):
        return 1
    counted = (one for one in value if key != "enum" or isinstance(one, dict | list))
    return 1 + sum(map(_value_count, counted))


def _has_large_integer(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_large_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) > _MAX_EXACT_INTEGER


def _would_be_rounded(schema: Schema) -> bool:
    bounds = [b for b in map(schema.get, _BOUNDS) if isinstance(b, int) and abs(b) < _MAX_BOUND]
    return _has_large_integer([schema.get("const"), schema.get("enum"), bounds])


def find_problem(schema: Schema, is_lenient: bool = False) -> str | None:
    """Where and why the schema cannot be enforced, or None if it can."""
    parts = list(subschemas(schema))
    for place, part in parts:
        if not str(part.get("$ref", "#")).startswith("#"):
            return f"at {place:.200}: a $ref must start with #, since none is ever fetched"
        if not is_lenient and _would_be_rounded(part):
            return f"at {place:.200}: an integer beyond 2^53 would be rounded"
        if (
            isinstance(patterns := part.get("patternProperties"), dict)
            and len(patterns) > _MAX_PATTERNS
        ):
            return f"at {place:.200}: it is too large, with over {_MAX_PATTERNS} patternProperties"
    if _value_count(schema) > _MAX_VALUES:
        place = next(place for place, part in reversed(parts) if _value_count(part) > _MAX_VALUES)
        return f"at {place:.200}: it is too large, with over {_MAX_VALUES:,} values"
    if _depth_with_references(schema) > _MAX_DEPTH_WITH_REFERENCES:
        return (
            f"at #: the targets of its $refs are over {_MAX_DEPTH_WITH_REFERENCES:,} deep together"
        )
    if not (cause := _compiler_error(schema, is_lenient)):
        return None
    # The compiler names no place, so each part is tried alone.
    first = None
    for place, part in parts:
        own = _compiler_error(_without_children(part), is_lenient)
        if own == cause or f"'{str(part.get('$ref', '#?'))[1:]}'" in cause:
            return f"at {place:.200}: {cause}"
        if own and not first:
            first = f"at {place:.200}: {own}"
    return first or f"at #: {cause}"


def checked_schema(schema: object, name: str) -> Schema:
    copy = closed_copy(schema, name)
    if cause := find_problem(copy):
        raise OptionError(f"{name} cannot be enforced {cause}")
    return copy
