"""A boolean, a number or a choice in a form, a query or JSON is read as it is meant, or refused."""

import json

import pytest
from websockets.exceptions import InvalidStatus

from benchmarks.serving import send
from support.daemons import ASK, COMMAND
from support.language_checkpoints import SMOL

pytestmark = pytest.mark.whole


@pytest.mark.parametrize(
    ("text", "is_streamed"), [("yes", True), ("On", True), ("1", True), ("no", False), ("", False)]
)
def test_a_boolean_in_a_form(daemon, text, is_streamed):
    response = daemon.transcribe(COMMAND, stream=text, vad_filter=text).raise_for_status()
    assert ("event-stream" in response.headers["content-type"]) == is_streamed


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/v1/audio/transcriptions", "stream"),
        ("/v1/audio/translations", "vad_filter"),
        ("/wakeful/transcribe", "advice"),
    ],
)
def test_a_form_with_a_bad_boolean_is_refused(daemon, path, name):
    fields = {"model": "whisper-1", name: "banana"}
    response = daemon.http.post(path, data=fields, files={"file": COMMAND})
    assert (response.status_code, response.json()["error"]["param"]) == (400, name)


@pytest.mark.parametrize("name", ["tentative", "pauses", "intent"])
def test_a_bad_query_is_refused(daemon, name):
    with pytest.raises(InvalidStatus) as refusal, daemon.realtime(f"{name}=banana"):
        pass
    assert json.loads(refusal.value.response.body)["error"]["param"] == name


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"parallel_tool_calls": "false"}, "parallel_tool_calls"),
        ({"tool_choice": False}, "tool_choice"),
        ({"stop": 0}, "stop"),
        ({"tools": [{"function": {"name": "f", "strict": "false"}}]}, "strict"),
        ({"options": {"prompt_lookup": "no"}}, "prompt_lookup"),
        ({"options": {}, "messages": [{"role": "usr", "content": "a"}]}, "not 'usr'"),
    ],
)
def test_a_chat_with_a_bad_field_is_refused(daemon, fields, cause):
    path = "/wakeful/chat" if "options" in fields else "/v1/chat/completions"
    response = daemon.http.post(path, json={"model": SMOL, "messages": ASK} | fields)
    assert response.status_code == 400 and cause in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"format": {"type": "audio/pcmu", "rate": 16_000}}, "8000 Hz"),
        ({"format": {"rate": 0}}, "sample rate"),
        ({"transcription": {"delay": "none"}}, "delay"),
        ({"transcription": {"language": False}}, "language"),
        ({"transcription": {"keywords": [{"text": "a"}]}}, "keywords"),
        ({"truncation": "off"}, "truncation"),
    ],
)
def test_a_session_with_a_bad_field_is_refused(daemon, given, cause):
    session = given if "truncation" in given else {"audio": {"input": given}}
    with daemon.realtime("model=gpt-realtime") as socket:
        send(socket, "session.update", session=session)
        _, answer = (json.loads(socket.recv(60)) for _ in range(2))
    assert cause in answer["error"]["message"]
