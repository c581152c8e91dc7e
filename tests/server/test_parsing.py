"""What the daemon checks and queues before any model is involved."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeful.client.connection import Connection
from wakeful.errors import OptionError, ServerError
from wakeful.runtime.precedence import Precedence
from wakeful.server import limits, parsing
from wakeful.server.refusals import RefusalError
from wakeful.server.settings import DaemonSettings
from wakeful.server.spool import MessageQueue, Spool
from wakeful.server.workers import Workers
from wakeful.speech import options

AWKWARD = st.text('"\\,[{a', max_size=12)


@given(st.lists(AWKWARD, min_size=1, max_size=8), st.integers(1, 9))
def test_values_are_counted_outside_strings_wherever_the_slices_fall(texts, slice_characters):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parsing, "SLICE_CHARACTERS", slice_characters)
        patch.setattr(limits, "JSON_VALUES", len(texts))
        assert parsing.parse_json(json.dumps(texts)) == texts
        with pytest.raises(RefusalError, match="values"):
            parsing.parse_json(json.dumps([*texts, ""]))


def test_too_many_values_never_reach_the_parser(monkeypatch):
    monkeypatch.delattr(json, "loads")
    with pytest.raises(RefusalError, match="over 131,072 values"):
        parsing.parse_object(b'{"a": [' + b"[]," * 5_000_000 + b"[]]}")


def test_a_number_that_is_slow_to_convert_is_refused():
    with pytest.raises(RefusalError, match="digits"):
        parsing.parse_json("9" * 4000)


def test_the_largest_vocabulary_and_prompt_fit_the_daemons_limits():
    term_bytes = len(json.dumps("\U00020000" * 100, ensure_ascii=False).encode()) + len(", ")
    assert options.MAX_TERMS * term_bytes + 6 * limits.FIELD_BYTES < limits.OPTIONS_BYTES
    assert options.MAX_TERMS + limits.FORM_FIELDS < limits.JSON_VALUES


@given(st.lists(st.binary(max_size=40), max_size=30))
def test_a_full_ring_holds_its_writer_back_and_loses_nothing(messages):
    async def pass_through():
        queue, found = MessageQueue(spool, Workers(1, Precedence())), []

        async def put_all():
            for message in messages:
                await queue.put(message)
                assert queue.size <= 100 and spool.seek(0, 2) < 150

        putting = asyncio.create_task(put_all())
        for _ in messages:
            found.append(await queue.get())
            await asyncio.sleep(0)
        await putting
        return found

    with pytest.MonkeyPatch.context() as patch, Spool() as spool:
        patch.setattr(limits, "BACKLOG_BYTES", 100)
        assert asyncio.run(pass_through()) == messages
        assert spool.seek(0, 2) == 0


@pytest.mark.parametrize("key", ["hunter2\r", " hunter2\r\n"])
def test_white_space_around_a_key_is_dropped_at_both_ends(key, monkeypatch):
    monkeypatch.setenv("WAKEFUL_API_KEY", key)
    settings = DaemonSettings(model="tiny", api_key=key)
    assert (settings.api_key, "hunter2" in repr(settings)) == ("hunter2", False)
    assert Connection("8765").headers == {"Authorization": "Bearer hunter2"}


@pytest.mark.parametrize("key", ["“hunter2”", "hunter2\nmore", "hunter2\x7f", "hunter2\udcff"])
def test_a_key_that_no_header_can_hold_is_refused_and_not_quoted(key, monkeypatch):
    monkeypatch.setenv("WAKEFUL_API_KEY", key)
    for start in (lambda: Connection("8765"), lambda: DaemonSettings(model="tiny", api_key=key)):
        with pytest.raises(OptionError, match="API key is not printable ASCII") as refusal:
            start()
        assert "hunter2" not in str(refusal.value)


def test_a_password_in_the_address_is_not_quoted():
    connection = Connection("http://me:hunter2@127.0.0.1:8765")
    with pytest.raises(ServerError) as failure, connection.reaching():
        raise OSError(f"{connection.url} is not valid")
    assert "hunter2" not in str(failure.value) and "127.0.0.1:8765" in str(failure.value)
