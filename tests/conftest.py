import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import wakeful
from benchmarks import senko_wheel
from benchmarks.serving import RunningDaemon
from support import laptop
from support.language_checkpoints import SMOL, write_scripted
from wakeful.api.loader import Loader

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Under pytest-xdist each worker keeps to its own processors, so that pools do not fight."""
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cpus, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
        os.sched_setaffinity(0, cpus[int(worker.removeprefix("gw")) :: count] or cpus)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Packed weights stay out of the user's own cache. Downloads are shared with it."""
    with pytest.MonkeyPatch.context() as patch:
        folder = os.environ.get("WAKEFUL_TEST_CACHE") or tmp_path_factory.mktemp("cache")
        patch.setenv("WAKEFUL_CACHE", str(folder))
        yield


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("WAKEFUL_CORPUS")
    if not folder:
        reason = "WAKEFUL_CORPUS does not name the folder of real recordings"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def speaker_model():
    """A folder with the real speaker networks. The first use downloads 81 MB."""
    return senko_wheel.models()


@pytest.fixture(scope="session")
def load():
    """`wakeful.Transcriber`, with each set of arguments loaded once."""
    return cache(wakeful.Transcriber)


@pytest.fixture(scope="session")
def smol():
    return wakeful.LanguageModel(SMOL)


@pytest.fixture(scope="session")
def tiny(load):
    return load("tiny")


@pytest.fixture(scope="session")
def base(load):
    return load("base")


@pytest.fixture(scope="session")
def parakeet(load):
    return load("parakeet")


@pytest.fixture(scope="session")
def voice():
    """The default voice. A test that uses it has the marker `voice`."""
    return Loader().voice()


@pytest.fixture(scope="session")
def caller(tmp_path_factory):
    """A language model that answers everything with a tool call."""
    pieces = (
        "Let me see.",
        "<tool_",
        'call>{"name": "lights", ',
        '"arguments": {"on": false}}</tool_call>',
    )
    return str(write_scripted(tmp_path_factory.mktemp("caller"), *pieces))


@pytest.fixture(scope="session")
def daemon(caller):
    flags = "--model", "tiny", "--llm", SMOL, "--heavy-llm", caller, "--wyoming-port", 0
    with RunningDaemon(*flags) as running:
        yield running
        assert "Error" not in running.log
        assert "kitchen" not in running.log  # nothing that was said is logged


@pytest.fixture(scope="session")
def client(daemon):
    import openai  # slow to import

    return openai.OpenAI(base_url=f"{daemon.url}/v1", api_key="ignored", max_retries=0)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return laptop.install(tmp_path, monkeypatch)
