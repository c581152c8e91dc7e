import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from language_checkpoints import SMOL

import wakeful

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Packed weights stay out of the user's own cache. Downloads are shared with it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WAKEFUL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("WAKEFUL_CORPUS")
    if not folder:
        reason = "WAKEFUL_CORPUS does not name the folder of real recordings"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return Path(folder).resolve()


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
