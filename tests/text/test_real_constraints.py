"""Schemas and described tools, on SmolLM2's real weights."""

import pytest

from benchmarks import home, schemas
from benchmarks.home_commands import is_right
from benchmarks.llama_server import Answer
from benchmarks.schema_cases import CASES
from support.language_checkpoints import SMOL
from wakeful import LanguageModel


def test_a_sampled_reply_to_each_schema_is_valid():
    model = LanguageModel(SMOL)
    outcomes = {case: schemas.outcome(model, case, seed=0, max_tokens=80) for case in CASES}
    assert [case for case, outcome in outcomes.items() if outcome == "invalid"] == []
    assert list(outcomes.values()).count("valid") >= 20


@pytest.mark.whole
@pytest.mark.parametrize("system", [None, "You are a voice assistant. Answer in plain text."])
def test_a_command_is_called_and_its_result_is_answered_in_words(system):
    model, command = LanguageModel(), home.commands("tuning")[0]
    start = [{"role": "system", "content": system}] if system else []

    def chat(*messages):
        reply = model.chat([*start, *messages], 48, 0, tools=home.TOOLS, tool_choice="auto")
        return "".join(reply), reply.tool_calls

    request = {"role": "user", "content": command.text}
    text, calls = chat(request)
    assert is_right(Answer(text, [(call.name, call.arguments) for call in calls]), command)
    called = {"role": "assistant", "content": text, "tool_calls": calls}
    result = {"role": "tool", "tool_call_id": calls[0].id, "content": "done"}
    for messages in [request, called, result], [{"role": "user", "content": "Tell me a joke."}]:
        text, calls = chat(*messages)
        assert text and not calls


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([("play_music", '{"query": "the beatles"}')], True),
        ([("play_music", '{"query": "Beatles songs"}')], False),
        ([("play_music", '{"query": "Beatles"')], False),
        ([("add_to_shopping_list", '{"item": "Beatles"}')], False),
        ([("play_music", '{"query": "Beatles"}')] * 2, False),
        ([], False),
    ],
)
def test_only_the_labelled_call_is_scored_as_right(calls, expected):
    command = home.Command("Put on the Beatles.", "play_music", {"query": "Beatles"})
    assert is_right(Answer("", calls), command) is expected
