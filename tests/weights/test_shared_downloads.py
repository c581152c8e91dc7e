"""Other programs share the download cache, and leave it with a part of a model or a new commit."""

import json
import os
import subprocess
import sys

import pytest

from support import lfm2_audio
from support.language_checkpoints import write_model
from support.mock_hub import NAME, serving

pytestmark = pytest.mark.whole
CHAT = f"import wakeful; print(list(wakeful.LanguageModel({NAME!r}).chat('Hi', max_tokens=2)))"


def python(hub, code):
    """In a process of its own, since the library reads its address once."""
    variables = os.environ | hub.variables
    return subprocess.run(
        [sys.executable, "-c", code], env=variables, capture_output=True, text=True
    )


def another_program_fetches(hub, *patterns):
    code = f"import huggingface_hub as h; h.snapshot_download({NAME!r}, allow_patterns={patterns})"
    assert python(hub, code).returncode == 0


@pytest.fixture
def folder(tmp_path):
    """A model with its chat template in a file of its own."""
    folder = write_model(tmp_path / "model")
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "chat_template.jinja").write_text(settings.pop("chat_template"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture
def hub(folder, tmp_path):
    with serving(folder, tmp_path / "hub") as running:
        yield running


def test_an_older_whole_snapshot_is_used_with_no_network(hub, folder):
    first = python(hub, CHAT)
    hub.commit(write_model(folder, seed=1))
    another_program_fetches(hub, "config.json")
    hub.requests.clear()
    again = python(hub, CHAT)
    assert (again.returncode, again.stdout, again.stderr, hub.requests) == (0, first.stdout, "", [])


@pytest.mark.parametrize("fetched", ["*.json", ("config.json", "tokenizer.json")], ids=str)
def test_what_is_missing_is_fetched_once_from_the_same_commit(hub, folder, fetched):
    another_program_fetches(hub, "*.safetensors", *([fetched] if fetched == "*.json" else fetched))
    hub.commit(write_model(folder, seed=1))
    hub.requests.clear()
    assert python(hub, CHAT).returncode == 0
    assert any(path.endswith(".jinja") for path in hub.requests)
    assert not any(path.endswith(".safetensors") for path in hub.requests)
    hub.requests.clear()  # this model has no generation_config.json, which is now known
    assert (python(hub, CHAT).returncode, hub.requests) == (0, [])


def test_with_the_hub_down_what_is_missing_is_named(hub):
    another_program_fetches(hub, "*.json", "*.safetensors")
    hub.stop()
    said = python(hub, CHAT).stderr
    assert "chat_template.jinja, and the rest could not be downloaded" in said
    assert "Retrying" not in said


@pytest.mark.parametrize("has_chatted", [False, True])
def test_a_model_that_can_speak_gets_its_detokenizer(tmp_path, has_chatted):
    speaks = f"""from wakeful.api.loader import Loader
assert Loader().can_speak({NAME!r}) and list(Loader().voice({NAME!r}).speak("Hi."))"""
    with serving(lfm2_audio.write_checkpoint(tmp_path / "model"), tmp_path / "hub") as hub:
        assert not has_chatted or python(hub, CHAT).returncode == 0
        assert not any("resolve" in path and "detokenizer" in path for path in hub.requests)
        done = python(hub, speaks)
        assert done.returncode == 0, done.stderr
