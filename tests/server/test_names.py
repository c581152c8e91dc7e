"""Which names mean a loaded model."""

import pytest

from wakeful.server.names import means_speech_model, resolve_chat_model

LOADED = ["org/small", "org/heavy"]
OPENAI_CHAT = (
    "gpt-3.5-turbo gpt-4 gpt-4.1 gpt-4.1-nano gpt-4o gpt-4o-mini-2024-07-18 gpt-5-chat-latest "
    "chatgpt-4o-latest o3 o4-mini"
)


@pytest.mark.parametrize("name", OPENAI_CHAT.split())
def test_openais_chat_names_mean_the_resident_model(name):
    assert resolve_chat_model(name, LOADED) == "org/small"
    assert resolve_chat_model(name, []) is None
    assert not means_speech_model(name, "tiny")


def test_a_loaded_models_own_name_beats_an_alias():
    assert resolve_chat_model("gpt-4", ["org/small", "gpt-4"]) == "gpt-4"
    assert resolve_chat_model("auto", LOADED) == "auto"


@pytest.mark.parametrize(
    "name", ["", "org/smal", "gpt4", "gpt-4o-mimi", "gpt-4o-transcribe", "gpt-4o-mini-tts", "gpt2"]
)
def test_a_typo_or_another_kind_of_model_is_no_chat_model(name):
    assert resolve_chat_model(name, LOADED) is None


@pytest.mark.parametrize("loaded", ["tiny", "openai/whisper-tiny"])
def test_the_speech_models_names(loaded):
    for name in ("", "tiny", "openai/whisper-tiny", "whisper-1", "gpt-4o-mini-transcribe"):
        assert means_speech_model(name, loaded)
    for name in ("tinny", "base", "openai/whisper-base", "tiny.en", "whisper-2"):
        assert not means_speech_model(name, loaded)
