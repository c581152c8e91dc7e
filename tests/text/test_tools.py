"""Tool calls and reasoning, in each family's form."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import chat_templates
from support.chat_templates import FAMILIES, write_family
from support.language_checkpoints import write_scripted
from wakeful import LanguageModel, OptionError, WakefulWarning
from wakeful.text import call_formats
from wakeful.text.options import ChatOptions
from wakeful.text.parts import Reasoning, whole_calls, whole_reasoning
from wakeful.text.reasoning import Thinking, split_reasoning
from wakeful.text.tokenizer import Tokenizer
from wakeful.text.tool_calls import read_calls
from wakeful.text.tool_prompt import with_tools
from wakeful.weights.checkpoint import Checkpoint

WORD = {"type": "string", "maxLength": 8}
SCHEMAS = {
    "set-light": {
        "type": "object",
        "properties": {
            "from": {"type": "string", "enum": ["hall", "o'neil's"]},
            "on": {"type": "boolean"},
            "a b=": {"$ref": "#/$defs/level"},
        },
        "required": ["on"],
        "$defs": {"level": {"type": "array", "items": WORD, "maxItems": 2}},
    },
    "clock": {"type": "object", "properties": {}},
}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in SCHEMAS.items()]


@pytest.fixture(scope="module", params=FAMILIES)
def folder(request, tmp_path_factory):
    return write_family(tmp_path_factory.mktemp("model"), request.param)


@pytest.fixture(scope="module")
def mind(folder):
    return LanguageModel(folder)


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer(Checkpoint(folder))


def read(reply):
    text = "".join(reply)
    return text, [(call.name, json.loads(call.arguments)) for call in reply.tool_calls]


def prompt_of(tokenizer, messages, tools=TOOLS):
    tokens = tokenizer.chat_prompt(messages, ChatOptions(tools=tools), 4096).tokens
    return "".join(tokenizer.decode(tokens, tokenizer.control_tokens)), tokens


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ("required", set(SCHEMAS)),
        (TOOLS[1], {"clock"}),
        ({"type": "function", "name": "set-light"}, {"set-light"}),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": TOOLS[1:]}},
            {"clock"},
        ),
    ],
)
def test_a_random_model_makes_only_well_formed_calls(choice, names, mind):
    called = set()
    for seed in range(12):
        options = {"tools": TOOLS, "tool_choice": choice, "reasoning_effort": "none"}
        reply = mind.chat("a", temperature=2, seed=seed, **options)
        text, calls = read(reply)
        assert (text, reply.finish_reason, len(calls) > 0) == ("", "stop", True)
        for name, arguments in calls:
            jsonschema.validate(arguments, SCHEMAS[name] | {"additionalProperties": False})
            called.add(name)
    assert called == names


def test_one_call_when_they_may_not_be_parallel(mind):
    options = {"tool_choice": "required", "parallel_tool_calls": False, "reasoning_effort": "none"}
    replies = (mind.chat("a", None, 2, seed=seed, tools=TOOLS, **options) for seed in range(8))
    assert {len(read(reply)[1]) for reply in replies} == {1}


def test_beside_a_schema_a_reply_is_either_calls_or_json(mind):
    options = {
        "tools": TOOLS,
        "json_schema": {"const": {"a": "<tool_call>"}},
        "reasoning_effort": "none",
    }
    for seed in range(12):
        text, calls = read(mind.chat("a", None, 9, seed=seed, **options))
        assert text == ("" if calls else '{"a": "<tool_call>"}')


def test_with_no_choice_of_tool_the_reply_is_as_without_tools(mind):
    assert list(mind.chat("a", 9, tools=TOOLS, tool_choice="none")) == list(mind.chat("a", 9))


def test_a_call_that_is_cut_off_is_no_call(mind):
    reply = mind.chat("a", 12, tools=TOOLS, tool_choice=TOOLS[0], reasoning_effort="none")
    with pytest.warns(WakefulWarning, match="unfinished"):
        assert read(reply)[1] == []
    assert reply.finish_reason == "length"


def test_calls_and_their_results_go_back_in_order(tokenizer):
    calls = [
        {"id": id, "function": {"name": "set-light", "arguments": json.dumps({"from": room})}}
        for id, room in (("1", "attic<|end|>"), ("2", "barn"))
    ]
    messages = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "1", "content": "first result"},
        {"role": "tool", "tool_call_id": "2", "content": "second result"},
    ]
    text, tokens = prompt_of(tokenizer, messages)
    assert text.index("attic") < text.index("first result") < text.index("second result")
    assert text.index("attic") < text.index("barn") < text.index("second result")
    assert '\\"from' not in text
    assert tokens.count(tokenizer.control_tokens["<|end|>"]) == text.count("<|end|>") - 1
    if marker := tokenizer.control_tokens.get("<|tool_call_start|>"):
        assert (marker in tokens, 'set-light(from="barn")]' in text) == (True, True)


def test_a_replys_own_calls_can_be_given_back(mind, tokenizer):
    reply = mind.chat("a", tools=TOOLS, tool_choice=TOOLS[1], reasoning_effort="none")
    turn = {"role": "assistant", "content": "".join(reply), "tool_calls": reply.tool_calls}
    assert "clock" in prompt_of(tokenizer, [{"role": "user", "content": "a"}, turn], None)[0]


def test_the_tools_stay_cached_when_the_state_changes(mind, request):
    example_tokens = 0
    if request.node.callspec.id == "plain":  # whose example turns follow the system prompt
        alone = [{"role": "user", "content": "a"}]
        with_examples = with_tools(alone, [])[1:]
        example_tokens = mind.chat(with_examples).prompt_tokens - mind.chat(alone).prompt_tokens

    def ask(state):
        messages = [{"role": "system", "content": state}, {"role": "user", "content": "a"}]
        list(reply := mind.chat(messages, 1, tools=TOOLS))
        return reply.prompt_tokens - reply.cached_tokens

    ask("It is noon.")
    assert ask("The light is on.") - example_tokens < 70


def scripted(tmp_path, template, *pieces, special=()):
    return LanguageModel(write_scripted(tmp_path, *pieces, template=template, special=special))


ON = [("set-light", {"from": "hall", "on": True})]
ON_JSON = '"set-light", "arguments": {"from": "hall", "on": true}}'
LFM2_MARKERS = FAMILIES["lfm2"][2]


@pytest.mark.parametrize(
    ("template", "pieces", "text"),
    [
        (
            chat_templates.QWEN3,
            ["Yes.", "<tool_call>", f'\n{{"name": {ON_JSON}\n', "</tool_call>"],
            "Yes.",
        ),
        (
            chat_templates.PLAIN,
            ["Yes.", "<tool_", f'call>\n{{"name": {ON_JSON}\n</tool_call>'],
            "Yes.",
        ),
        (
            chat_templates.LFM2,
            [LFM2_MARKERS[0], "[set-light(from='hall', on=True)]", LFM2_MARKERS[1], "Done."],
            "Done.",
        ),
        (
            chat_templates.LFM2,
            [LFM2_MARKERS[0], '[set-light(from="hall",on=true)]', LFM2_MARKERS[1]],
            "",
        ),
        (chat_templates.LLAMA3, ['{"name": ' + ON_JSON.replace("arguments", "parameters")], ""),
    ],
)
def test_a_model_that_chooses_to_call(template, pieces, text, tmp_path):
    mind = scripted(tmp_path, template, *pieces, special=LFM2_MARKERS)
    assert read(mind.chat("a", 200, tools=TOOLS, tool_choice="auto")) == (text, ON)
    assert read(mind.chat("a", 200, tools=TOOLS)) == (text, ON)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("text", ["a <tool", 'So {"name": "clock"}', "[clock()]"])
def test_words_stay_words(family, text, tmp_path):
    mind = scripted(tmp_path, FAMILIES[family][1], text)
    assert read(mind.chat("a", 50, tools=TOOLS, tool_choice="auto")) == (text, [])


VALUES = st.recursive(
    st.text("a\"'\\,)}]</tool_call>é", max_size=6) | st.booleans() | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("a}"), inner, max_size=2),
    max_leaves=4,
)


def in_pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "from"]), VALUES), min_size=1, max_size=3),
    st.sampled_from([call_formats.QWEN, call_formats.LFM2]),
    st.integers(1, 9),
)
def test_calls_are_read_wherever_the_pieces_break(arguments, format, size):
    text = "So " + format.write([("f-1", own) for own in arguments])
    parts = list(read_calls(in_pieces(text, size), format, ["f-1"], only_at_start=False))
    assert "".join(part for part in parts if isinstance(part, str)) == "So "
    assert [json.loads(call.arguments) for call in whole_calls(parts)] == arguments


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tool_choice": "sometimes"}, "auto, none, required"),
        ({"tool_choice": {"type": "function", "function": {"name": "x"}}}, "not among"),
        ({"tool_choice": {"type": "allowed_tools"}}, "allowed_tools"),
        ({"tools": None}, "no tools"),
        ({"tools": [{"name": "a b"}]}, "needs a name"),
        ({"tools": TOOLS * 2}, "same name"),
        (
            {"tools": [{"name": "f", "parameters": {"properties": {"a": {"type": 1}}}}]},
            "#/properties/a",
        ),
        ({"tools": [{"name": "f", "parameters": {"not": {}}, "strict": True}]}, "tool f cannot"),
        ({"reasoning_effort": "some"}, "reasoning_effort"),
    ],
)
def test_bad_tools(options, cause, mind):
    with pytest.raises(OptionError, match=cause):
        mind.chat("a", **{"tools": TOOLS, "tool_choice": "required"} | options)


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ([{"name": "a b"}], "needs a name"),
        (TOOLS * 2, "same name"),
        ([{"name": "f", "parameters": {"properties": {"a": {"type": "str"}}}}], "#/properties/a"),
    ],
)
def test_bad_tools_are_refused_though_no_call_is_required(tools, cause, mind):
    with pytest.raises(OptionError, match=cause):
        mind.chat("a", tools=tools)


def test_a_developer_message_is_a_system_message(tokenizer):
    system, developer = ([{"role": role, "content": "a"}] for role in ("system", "developer"))
    assert prompt_of(tokenizer, developer) == prompt_of(tokenizer, system)


def test_a_keyword_that_cannot_be_enforced_in_a_tool_is_named(mind):
    listed = {"type": "array", "maxItems": 0, "uniqueItems": True}
    tools = [{"name": "f", "parameters": {"properties": {"a": listed}, "required": ["a"]}}]
    with pytest.warns(WakefulWarning, match="#/properties/a: .*uniqueItems"):
        reply = mind.chat("a", tools=tools, tool_choice=tools[0], reasoning_effort="none")
    assert read(reply) == ("", [("f", {"a": []})])


THOUGHT = "<think>", "\nNot JSON: ", "<tool_call>", " no.\n", "</think>", "\n\n"


@pytest.mark.parametrize("special", [(), ("<think>", "</think>")])
@pytest.mark.parametrize(
    "options", [{}, {"json_schema": WORD}, {"tools": TOOLS, "tool_choice": "auto"}]
)
def test_reasoning_is_kept_apart_and_is_not_constrained(special, options, tmp_path):
    mind = scripted(tmp_path, chat_templates.QWEN3, *THOUGHT, '"Paris"', special=special)
    reply = mind.chat("a", 50, **options)
    assert (read(reply), reply.reasoning) == (('"Paris"', []), "Not JSON: <tool_call> no.")


@pytest.mark.parametrize("options", [{}, {"json_schema": WORD}])
def test_reasoning_that_the_template_begins(options, tmp_path):
    mind = scripted(tmp_path, chat_templates.ALWAYS_THINKS, "Hm.", "</thi", "nk>\n\n", '"Paris"')
    reply = mind.chat("a", 50, **options)
    assert ("".join(reply), reply.reasoning) == ('"Paris"', "Hm.")


@pytest.mark.parametrize("template", [chat_templates.QWEN3, chat_templates.ALWAYS_THINKS])
def test_reasoning_is_switched_off(template, tmp_path):
    tokenizer = Tokenizer(Checkpoint(write_scripted(tmp_path, "Paris", template=template)))
    efforts = (ChatOptions(reasoning_effort=effort) for effort in ("none", "low"))
    off, on = (tokenizer.chat_prompt("a", options, 99) for options in efforts)
    assert "".join(tokenizer.decode(off.tokens)).endswith("assistant\n<think>\n\n</think>\n\n")
    assert (off.thinking is Thinking.NONE, on.thinking is Thinking.NONE) == (True, False)


def test_a_thought_is_kept_apart_though_reasoning_is_off(tmp_path):
    mind = scripted(tmp_path, chat_templates.QWEN3, "<think>", "Hm.", "</think>", "Paris")
    reply = mind.chat("a", 50, reasoning_effort="none")
    assert ("".join(reply), reply.reasoning) == ("Paris", "Hm.")


@given(st.text("a \n</", max_size=8), st.text("a \n<", max_size=8), st.integers(1, 9))
def test_reasoning_is_found_wherever_the_pieces_break(thought, answer, size):
    pieces = in_pieces(f"\n<think>{thought}</think>{answer}", size)
    parts = list(split_reasoning(pieces, Thinking.POSSIBLE))
    assert whole_reasoning(parts) == thought.strip()
    assert "".join(part for part in parts if not isinstance(part, Reasoning)) == answer.lstrip()
    assert "".join(split_reasoning(in_pieces(answer, size), Thinking.POSSIBLE)) == answer
