"""Unloading. tests/recognizers/lfm2_audio/test_roles.py covers sharing."""

import gc
import threading
import weakref

import pytest

from support.language_checkpoints import write_scripted
from wakeful.api.loader import Loader
from wakeful.text.options import ChatOptions


@pytest.fixture(autouse=True)
def no_automatic_collection():
    """So that nothing is freed by chance."""
    gc.disable()
    yield
    gc.enable()


def test_closing_ends_a_speech_models_threads_and_frees_it():
    before, loader = set(threading.enumerate()), Loader()
    model = loader.speech("tiny")
    model.engine_threads()
    started = set(threading.enumerate()) - before
    programs = [weakref.ref(program) for program in model.recognizer.programs]
    del model
    assert started and all(program() for program in programs)
    loader.close()
    assert not any(thread.is_alive() for thread in started)
    assert not any(program() for program in programs)


@pytest.mark.parametrize("concurrent", [False, True])
def test_closing_frees_a_chat_model_that_has_answered(concurrent, tmp_path):
    loader = Loader(concurrent=concurrent)
    model = loader.chat(write_scripted(tmp_path, "Sure."))
    assert "".join(model.chat("Hello", ChatOptions())) == "Sure."
    engine = weakref.ref(model.engine)
    del model
    assert engine()
    loader.close()
    assert not engine()
    loader.close()
