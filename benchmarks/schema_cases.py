"""Varied JSON schemas, each with a request that it could answer."""

from typing import Any

Schema = dict[str, Any]
_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}
_NUMBER, _BOOLEAN = {"type": "number"}, {"type": "boolean"}
_WORD = {"type": "string", "maxLength": 20}


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _array(items: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def _formatted(format: str) -> Schema:
    return {"type": "string", "format": format}


CASES: dict[str, tuple[str, Schema]] = {
    "flat": ("Invent a person.", _object(name=_TEXT, age=_INTEGER, is_student=_BOOLEAN)),
    "nested": (
        "Invent a customer and their address.",
        _object(name=_TEXT, address=_object(city=_TEXT, place=_object(lat=_NUMBER, lon=_NUMBER))),
    ),
    "optional": (
        "Describe a book.",
        _object(title=_TEXT, year=_INTEGER, author=_TEXT) | {"required": ["title"]},
    ),
    "enum": ("Is 'I love it' positive?", {"enum": ["positive", "negative", "neutral"]}),
    "mixed enum": ("Pick a value.", _object(value={"enum": [1, 2.5, "two", None, True, [3]]})),
    "const": ("Report a status.", _object(version={"const": {"major": 2}}, status=_WORD)),
    "integer range": ("Pick a number.", {"type": "integer", "minimum": -17, "maximum": 342}),
    "number range": (
        "How likely is rain?",
        _object(chance={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
    ),
    "multiple": (
        "Choose a volume.",
        _object(volume={"type": "integer", "multipleOf": 5, "minimum": 5, "maximum": 100}),
    ),
    "length": ("Write a slogan.", {"type": "string", "minLength": 12, "maxLength": 40}),
    "pattern": (
        "Invent a flight.",
        _object(flight={"type": "string", "pattern": "^[A-Z]{2}[0-9]{3,4}$"}),
    ),
    "formats": (
        "Invent a log entry.",
        _object(day=_formatted("date"), host=_formatted("ipv4"), id=_formatted("uuid")),
    ),
    "array": ("List some fruits.", _array(_WORD, 2, 5)),
    "array of objects": (
        "Write a short order for a cafe.",
        _array(_object(item=_WORD, count={"type": "integer", "minimum": 1}), 1, 3),
    ),
    "matrix": ("Write a 2 by 3 matrix.", _array(_array(_INTEGER, 3, 3), 2, 2)),
    "tuple": (
        "Give a city, its population and whether it is a capital.",
        {
            "type": "array",
            "prefixItems": [_WORD, _INTEGER, _BOOLEAN],
            "items": False,
            "minItems": 3,
        },
    ),
    "nullable": ("Name a pet, if any.", _object(pet={"type": ["string", "null"]})),
    "anyOf": (
        "Describe a shape.",
        {"anyOf": [_object(radius=_NUMBER), _object(width=_NUMBER, height=_NUMBER)]},
    ),
    "oneOf": (
        "Choose a way to pay.",
        {
            "oneOf": [
                _object(kind={"const": "card"}, digits={"type": "string", "pattern": "^[0-9]{4}$"}),
                _object(kind={"const": "cash"}, amount=_INTEGER),
            ]
        },
    ),
    "allOf": ("Pick an age.", {"allOf": [_INTEGER, {"minimum": 18}, {"maximum": 65}]}),
    "references": (
        "Give a line's two ends.",
        _object(start={"$ref": "#/$defs/point"}, end={"$ref": "#/$defs/point"})
        | {"$defs": {"point": _object(x=_INTEGER, y=_INTEGER)}},
    ),
    "recursive": (
        "Write a linked list of two numbers.",
        _object(value=_INTEGER, next={"anyOf": [{"type": "null"}, {"$ref": "#"}]}),
    ),
    "map": (
        "Give three players' scores.",
        {"type": "object", "additionalProperties": _INTEGER, "maxProperties": 3},
    ),
    "unicode": (
        "Choose a city and the weather.",
        _object(città={"enum": ["東京", "Zürich", "Київ"]}, 天気={"enum": ["☀️", "🌧"]}),
    ),
    "escapes": (
        "Choose a path.",
        _object(**{'a "path"': {"enum": ["C:\\temp", "line\nbreak", "tab\there"]}}),
    ),
    "any object": ("Describe a cat in two fields.", {"type": "object"}),
    "prose": ("Explain in two sentences why the sea is salty.", _object(answer=_TEXT)),
}
