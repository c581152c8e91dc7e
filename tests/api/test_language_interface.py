"""`LanguageModel`'s keywords against their declarations, and what closing it frees."""

import gc
import inspect
import re
import subprocess
import sys
import weakref

import pytest

from support.language_checkpoints import write_model
from wakeful import LanguageModel, ModelError
from wakeful.api.local_chat import LocalChatModel
from wakeful.text.engine import TextEngine
from wakeful.text.options import ChatOptions

DECLARED = ChatOptions.declarations()
TOOL = {"name": "clock"}
VALUES = {
    "max_tokens": 1,
    "temperature": 2,
    "top_k": 3,
    "top_p": 0.4,
    "min_p": 0.5,
    "repetition_penalty": 6,
    "frequency_penalty": 0.7,
    "presence_penalty": 0.8,
    "seed": 9,
    "stop": ("a",),
    "reasoning_effort": "low",
    "prompt_lookup": True,
    "json_schema": {"type": "null"},
    "tools": [TOOL],
    "tool_choice": TOOL,
    "parallel_tool_calls": False,
    "template_variables": {"b": 1},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


def keywords_of(method):
    _, *parameters = inspect.signature(method).parameters.values()
    return {parameter.name: parameter for parameter in parameters}


def test_chat_has_each_declared_option_with_its_type_and_default():
    keywords = keywords_of(LanguageModel.chat)
    assert keywords.keys() - {"messages"} == DECLARED.keys() - {"drop_old_turns"}
    for name in keywords.keys() - {"messages"}:
        declared = DECLARED[name]
        assert declared.checked(keywords[name].default) == declared.default
        assert name == "stop" or keywords[name].annotation == declared.annotation


@pytest.mark.parametrize("method", ["chat", "generate"])
def test_each_keyword_reaches_the_model_as_its_option(method, folder, monkeypatch):
    monkeypatch.setattr(LocalChatModel, method, lambda self, prompt, options, *_: options)
    call = getattr(LanguageModel(folder), method)
    names = keywords_of(getattr(LanguageModel, method)).keys()
    for name in names - {"messages", "token_ids", "ignore_eos"}:
        assert getattr(call("prompt", **{name: VALUES[name]}), name) == VALUES[name]


@pytest.mark.parametrize(
    ("method", "documented"),
    [
        (LanguageModel.__init__, LanguageModel),
        *((m, m) for m in (LanguageModel.chat, LanguageModel.generate)),
    ],
)
def test_each_keyword_is_described(method, documented):
    described = re.findall(r"^    (\w+): \S", inspect.getdoc(documented), re.MULTILINE)
    assert described == list(keywords_of(method))


def test_options_and_replies_need_no_numpy():
    program = "import sys, wakeful.text.chat_model; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def live_engines():
    gc.collect()
    return weakref.WeakSet(found for found in gc.get_objects() if type(found) is TextEngine)


def test_leaving_a_with_block_frees_both_models_though_replies_are_kept(folder):
    others = live_engines()
    with LanguageModel(folder, draft_model=folder) as mind:
        engines = weakref.WeakSet(live_engines() - others)
        whole, abandoned = mind.chat("a", 3), mind.chat("b", json_schema={"type": "string"})
        list(whole), next(abandoned), abandoned.close()
        assert len(engines) == 2
    assert not engines
    assert (whole.generated_tokens, whole.finish_reason) == (3, "length")


def test_a_reply_under_way_outlives_close_and_then_frees_the_model(folder):
    expected, others = list(LanguageModel(folder).generate([1], 5, ignore_eos=True)), live_engines()
    with LanguageModel(folder) as mind:
        engines = weakref.WeakSet(live_engines() - others)
        reply = mind.generate([1], 5, ignore_eos=True)
    assert (len(engines), list(reply)) == (1, expected)
    gc.collect()
    assert not engines


def test_a_closed_model_says_so(folder):
    mind = LanguageModel(folder)
    mind.close()
    mind.close()
    for call, prompt in ((mind.chat, "a"), (mind.generate, [1]), (mind.logits, [1])):
        with pytest.raises(ModelError, match="has been closed"):
            call(prompt)
