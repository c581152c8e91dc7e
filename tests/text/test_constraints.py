"""Replies that fit a JSON schema."""

import json
from itertools import zip_longest

import jsonschema
import numpy as np
import pytest
from typer.testing import CliRunner

from support.chat_templates import write_family
from support.language_checkpoints import write_model
from wakeful import LanguageModel, OptionError, WakefulWarning
from wakeful.cli.app import app
from wakeful.text.engine import TextEngine
from wakeful.text.sampling import Sampler
from wakeful.text.steps import Scores


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


WORD = {"type": "string", "maxLength": 12}
PERSON = record(
    name=WORD,
    age={"type": "integer", "minimum": 0, "maximum": 120},
    pets={"type": "array", "items": {"enum": ["cat", "dog", "語"]}, "maxItems": 3},
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def mind(folder):
    return LanguageModel(folder)


@pytest.mark.parametrize(
    "schema",
    [
        PERSON,
        {"enum": ["<|end|>", "a<|start|>b", 'q"\\']},
        record(a={"const": "x<|end|>y"}, b={"type": "boolean"}),
        {"$defs": {"w": WORD}, **record(a={"$ref": "#/$defs/w"})},
        {"allOf": [record(a=WORD), record(b=WORD)], "maxProperties": 2},
        {"type": "string", "format": "date"},
        record(a={"type": "integer", "minimum": 3, "maximum": 4}) | {"x-guidance": {"lenient": 1}},
    ],
)
def test_a_random_model_writes_only_what_fits(schema, mind):
    for seed in range(8):
        reply = mind.chat("a", 600, 1, seed=seed, json_schema=schema)
        jsonschema.validate(json.loads("".join(reply)), schema)
        assert reply.finish_reason == "stop"


@pytest.mark.parametrize("options", [{}, {"temperature": 1, "top_k": 20, "seed": 5}])
def test_the_mask_on_the_screen_gives_what_all_the_logits_give(options, smol, monkeypatch):
    def answer():
        return "".join(smol.chat("Describe a vet.", 80, json_schema=PERSON, **options))

    screened = answer()
    monkeypatch.setattr(Sampler, "candidates", 0)
    assert answer() == screened
    jsonschema.validate(json.loads(screened), PERSON)


@pytest.mark.parametrize("family", ["plain", "lfm2"])
@pytest.mark.parametrize(
    "options", [{"temperature": 0}, {"temperature": 1, "top_k": 5}, {"temperature": 1}]
)
def test_drafts_batches_and_the_cache_change_nothing(family, options, tmp_path):
    folder = write_family(tmp_path, family)
    asked = [{"json_schema": PERSON, "seed": seed, **options} for seed in range(3)]
    asked.append({"seed": 1, "max_tokens": 30, **options})
    alone = ["".join(LanguageModel(folder).chat("a", **one)) for one in asked]
    drafted = LanguageModel(folder, draft_model=folder)
    assert ["".join(drafted.chat("a", **one)) for one in asked] == alone
    mind = LanguageModel(folder)
    replies = [mind.chat("a", prompt_lookup=True, **one) for one in asked]
    rows = list(zip_longest(*replies, fillvalue=""))
    assert list(map("".join, zip(*rows, strict=True))) == alone


def test_the_reference_device_gives_the_same_reply(folder):
    other = LanguageModel(folder, "reference", "f32")
    exact = LanguageModel(folder, precision="f32")
    assert list(other.chat("a", json_schema=PERSON)) == list(exact.chat("a", json_schema=PERSON))


def test_forced_tokens_share_a_step(mind, monkeypatch):
    steps, step = [], TextEngine.step
    monkeypatch.setattr(TextEngine, "step", lambda *given: steps.append(1) or step(*given))
    schema = record(first_long_name={"type": "boolean"}, second_long_name={"type": "boolean"})
    reply = mind.chat("a", json_schema=schema)
    text = "".join(reply)
    assert (len(steps), reply.forced_tokens, reply.generated_tokens) == (
        2,
        len(text) - 2,
        len(text),
    )
    assert "".join(mind.chat("a", json_schema={"const": [1, "b"]})) == '[1, "b"]'


@pytest.mark.parametrize("limit", [0, 3, 11])
def test_a_reply_that_is_cut_off_says_so(limit, mind):
    reply = mind.chat("a", limit, json_schema=PERSON)
    with pytest.warns(WakefulWarning, match="unfinished"):
        list(reply)
    assert (reply.finish_reason, reply.generated_tokens) == ("length", limit)


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth else WORD


def chain_of_references(length):
    links = {
        f"d{n}": {"allOf": [{"allOf": [{"$ref": f"#/$defs/d{n + 1}"}]}]} for n in range(length)
    }
    return {"$defs": links | {f"d{length}": WORD}, "allOf": [{"$ref": "#/$defs/d0"}, WORD]}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (record(a=record(b={"type": "strng"})), "#/properties/a/properties/b: Invalid type"),
        (record(a={"type": "array", "uniqueItems": True}), "#/properties/a: .*uniqueItems"),
        ({"items": {"anyOf": [WORD, {"pattern": "(?=a)"}]}}, "#/items/anyOf/1: .*look-around"),
        (record(a={"$ref": "http://127.0.0.1:9/a.json"}), "#/properties/a: .*ever fetched"),
        (record(a={"$ref": "file:///a.json"}), "ever fetched"),
        (record(a={"$ref": "#/$defs/no"}), "#/properties/a: .*does not exist"),
        (record(a={"type": "integer", "minimum": 2, "maximum": 1}), "#/properties/a: "),
        (record(a={"const": 2**53 + 1}), "#/properties/a: .*rounded"),
        ({"enum": [{"id": [-(2**60)]}]}, "rounded"),
        ({"type": "integer", "minimum": 2**53 + 1}, "rounded"),
        ({"$ref": "#"}, "no JSON fits"),
        ({"enum": list(map(str, range(100_000)))}, "too large"),
        ({"enum": list(range(100_000))}, "too large"),
        ({"minimum": float("nan")}, "not valid JSON"),
        ({"const": "\ud800"}, "not valid JSON"),
        ({"patternProperties": {f"^{n}$": {} for n in range(999)}}, "too large"),
        (nested(100), "nested"),
        (chain_of_references(250), "deep together"),
        (record(a={"required": list(map(str, range(20_000)))}), "#/properties/a: it is too large"),
        ('{"type": "object"}', "must be a JSON schema"),
    ],
)
def test_a_bad_schema_is_refused_with_its_place(schema, cause, mind):
    with pytest.raises(OptionError, match=cause):
        mind.chat("a", json_schema=schema)


def test_the_callers_schema_is_left_as_it_was(mind):
    schema = record(a=WORD)
    assert list(json.loads("".join(mind.chat("a", json_schema=schema)))) == ["a"]
    assert schema == record(a=WORD)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_command_reads_a_schema_as_people_save_it(encoding, folder, tmp_path):
    path = tmp_path / "schema.json"
    path.write_bytes('{\r\n"const": "café"\r\n}\r\n'.encode(encoding))
    result = CliRunner().invoke(app, ["chat", "a", "--model", folder, "--json-schema", path])
    assert (result.exit_code, result.stdout) == (0, '"café"\n')


@pytest.mark.parametrize(("text", "cause"), [("{,}", "line 1"), (json.dumps(PERSON), "cut off")])
def test_the_command_fails_without_whole_json(text, cause, folder, tmp_path):
    (path := tmp_path / "schema.json").write_text(text)
    flags = ["--model", folder, "--json-schema", path, "--max-tokens", "4"]
    result = CliRunner().invoke(app, ["chat", "a", *flags])
    assert (result.exit_code, cause in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("penalties", "chosen"),
    [
        ({}, 0),
        ({"presence_penalty": 0.6}, 0),
        ({"frequency_penalty": 0.6}, 2),
        ({"presence_penalty": 1.1}, 2),
    ],
)
def test_penalties_count_only_the_replys_own_tokens(penalties, chosen):
    scores = Scores(None, np.array([3, 2.5, 2], np.float32))
    assert Sampler(**penalties).choose(scores, [2, 2, 2, 0, 0, 1], prompt_length=3) == chosen


def test_a_penalty_breaks_a_repetition(smol):
    ask = "Write the word la fifty times."
    plain, varied = (list(smol.chat(ask, 40, frequency_penalty=p)) for p in (0, 2))
    assert len(set(varied)) > len(set(plain))
