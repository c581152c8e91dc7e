"""OpenAI's own client, against a real daemon."""

import json
import re

import openai
import pysubs2
import pytest

from benchmarks.serving import RunningDaemon
from support.chat_templates import QWEN3
from support.daemons import ASK, COMMAND, as_wav
from support.language_checkpoints import SMOL, write_scripted
from support.media import CLIPS, TEXTS, silence
from support.speech import SENTENCES, errors, join

pytestmark = pytest.mark.whole
TOOLS = [{"type": "function", "function": {"name": "lights", "parameters": {"type": "object"}}}]


def hear(client, file=COMMAND, model="whisper-1", **fields):
    return client.audio.transcriptions.create(file=file, model=model, **fields)


def test_each_format_of_a_transcription(client):
    said = hear(client)
    assert (said.text, said.usage.seconds, said.devices) == (TEXTS["command"], 3, ["cpu"])
    assert hear(client, model="gpt-4o-transcribe", response_format="text") == f"{said.text}\n"
    for format in ("srt", "vtt"):
        text = hear(client, model="tiny", response_format=format, language="en", prompt="Hello.")
        assert [cue.plaintext for cue in pysubs2.SSAFile.from_string(text, format)] == [said.text]


def test_verbose_json_has_every_field_that_the_client_declares(client):
    both, words, segments = (
        hear(client, response_format="verbose_json", timestamp_granularities=asked)
        for asked in (["word", "segment"], ["word"], [])
    )
    type(both).model_validate(both.to_dict())
    assert (both.language, words.segments, segments.words) == ("english", None, None)
    assert [word.word for word in both.words] == TEXTS["command"].rstrip(".").split()
    assert 0 <= both.segments[0].start < both.words[-1].end <= both.duration


def test_a_long_file_streams_the_text_that_it_gives_in_process(client, tiny):
    samples = join(*(part for name in SENTENCES[:4] for part in (name, 5.0)))
    *deltas, done = hear(client, as_wav(samples), stream=True)
    assert {event.type for event in deltas} == {"transcript.text.delta"} and len(deltas) >= 4
    assert "".join(event.delta for event in deltas) == done.text == tiny.transcribe(samples).text


def test_translations_silence_and_keywords(client):
    asked = {"file": COMMAND, "model": "whisper-1", "response_format": "verbose_json"}
    translated = client.audio.translations.create(**asked)
    assert (translated.task, errors(translated.text, "command")) == ("translate", 0)
    assert hear(client, as_wav(silence(2))).text == ""
    more = {"keywords": ["Zorvex"], "languages": ["en", "nb"]}
    assert "Zorvex" in hear(client, (CLIPS / "jargon.flac").read_bytes(), extra_body=more).text


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"file": b"not audio" * 99}, 400, "invalid_audio"),
        ({"file": b""}, 400, "invalid_audio"),
        ({"file": b"#EXTM3U\n#EXTINF:1,\nother.wav\n", "stream": True}, 400, "invalid_audio"),
        ({"model": "small"}, 404, "model_not_found"),
        ({"model": SMOL}, 404, "model_not_found"),
        ({"language": "klingon"}, 400, "invalid_value"),
        ({"temperature": float("nan")}, 400, "invalid_value"),
        ({"response_format": "rttm"}, 400, "invalid_value"),
        ({"response_format": "srt", "stream": True}, 400, "invalid_value"),
        ({"timestamp_granularities": ["word"]}, 400, "invalid_value"),
        ({"prompt": "x" * 70_000}, 400, "invalid_request"),
        ({"include": ["logprobs"]}, 400, "invalid_value"),
    ],
)
def test_a_bad_transcription_is_refused_in_openais_shape(client, fields, status, code):
    with pytest.raises(openai.APIStatusError) as refusal:
        hear(client, **fields)
    assert (refusal.value.status_code, refusal.value.code) == (status, code)
    assert refusal.value.body.keys() == {"message", "type", "param", "code"}


@pytest.mark.parametrize(
    ("path", "content", "status"),
    [
        ("/v1/audio/transcriptions", {"json": {"file": str(CLIPS / "command.flac")}}, 400),
        (
            "/v1/audio/transcriptions",
            {"files": {"file": (None, "command.flac"), "model": (None, "tiny")}},
            400,
        ),
        ("/v1/audio/transcriptions", {"files": {"file": COMMAND}}, 400),
        (
            "/v1/audio/transcriptions",
            {"content": "x", "headers": {"content-type": "multipart/form-data"}},
            400,
        ),
        ("/v1/chat/completions", {"content": "[" * 100_000}, 400),
        ("/v1/chat/completions", {"content": '{"a":' * 65 + "1" + "}" * 65}, 400),
        ("/v1/chat/completions", {"content": b"\xff{"}, 400),
        ("/v1/chat/completions", {"content": '{"model": "\\ud800", "messages": []}'}, 404),
        ("/v1/chat/completions", {"content": bytes(17 << 20)}, 413),
        ("/wakeful/chat", {"json": {"model": "auto", "options": {"self": 1}}}, 400),
        ("/v1/embeddings", {}, 404),
        ("/v1/models", {}, 405),
    ],
)
def test_what_no_client_should_send(daemon, path, content, status):
    response = daemon.http.post(path, **content)
    assert (response.status_code, bool(response.json()["error"]["message"])) == (status, True)


def test_models_health_and_metrics(client, daemon, caller):
    assert [model.id for model in client.models.list()] == [
        SMOL,
        caller,
        "tiny",
        "whisper-1",
        "auto",
    ]
    assert client.models.retrieve(SMOL).devices == ["cpu"]
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other/model")
    before = daemon.metric("wakeful_audio_seconds_total")
    hear(client, as_wav(silence(2)))
    assert daemon.metric("wakeful_audio_seconds_total") - before == pytest.approx(2)
    assert daemon.unix.get("/health").json()["status"] == "ready"


def test_chat_whole_and_streamed_is_the_models_own_reply(client, smol):
    asked = {"model": SMOL, "messages": ASK, "max_completion_tokens": 12}
    whole = client.chat.completions.create(**asked, extra_body={"unknown": 1})
    assert whole.choices[0].message.content == "".join(smol.chat(ASK, 12))
    *chunks, last = client.chat.completions.create(
        **asked, stream=True, stream_options={"include_usage": True}
    )
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert (deltas[0].role, deltas[-1].content, last.choices) == ("assistant", None, [])
    assert "".join(delta.content or "" for delta in deltas) == whole.choices[0].message.content
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason
    assert len({(chunk.id, chunk.created, chunk.model) for chunk in [*chunks, last]}) == 1
    assert last.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1
    assert all(chunk.choices for chunk in client.chat.completions.create(**asked, stream=True))


def test_stops_lengths_roles_and_parts(client):
    parts = [{"type": "text", "text": ASK[0]["content"]}]
    messages = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    stopped, cut = (
        client.chat.completions.create(model=SMOL, messages=messages, **more).choices[0]
        for more in ({"stop": " of Fr", "seed": -1}, {"max_tokens": 1})
    )
    assert (stopped.message.content, stopped.finish_reason) == ("The capital", "stop")
    assert (cut.message.content, cut.finish_reason) == ("The", "length")


def test_tool_calls_whole_streamed_and_answered(client, caller):
    asked = {"model": caller, "messages": ASK, "tools": TOOLS}
    whole = client.chat.completions.create(**asked).choices[0]
    with client.chat.completions.stream(
        model=caller, messages=ASK, extra_body={"tools": TOOLS}
    ) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (whole, streamed):
        (call,) = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", "Let me see.")
        assert (call.function.name, json.loads(call.function.arguments)) == (
            "lights",
            {"on": False},
        )
    asked["messages"] = [
        *ASK,
        whole.message,
        {"role": "tool", "tool_call_id": call.id, "content": "ok"},
    ]
    plain = client.chat.completions.create(**asked, tool_choice="none").choices[0]
    assert (plain.finish_reason, plain.message.tool_calls) == ("stop", None)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "f"}}])
def test_a_model_whose_template_has_no_tools_streams_a_call(client, choice):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "f", "parameters": city}}]
    asked = {"model": SMOL, "messages": ASK, "tools": tools, "tool_choice": choice}
    asked |= {"parallel_tool_calls": False}
    (call,) = client.chat.completions.create(**asked).choices[0].message.tool_calls
    choices = [chunk.choices[0] for chunk in client.chat.completions.create(**asked, stream=True)]
    first, *rest = (c.delta.tool_calls[0] for c in choices if c.delta.tool_calls)
    assert (first.function.name, first.id[:5], choices[-1].finish_reason) == (
        "f",
        "call_",
        "tool_calls",
    )
    assert len(rest) > 1
    assert "".join(piece.function.arguments for piece in rest) == call.function.arguments
    assert list(json.loads(call.function.arguments)) == ["city"]


def test_json_modes(client):
    schema = {
        "type": "object",
        "properties": {"city": {"enum": ["Rome", "Paris"]}},
        "required": ["city"],
    }
    strict = {"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": schema}}
    whole, any_object, cut = (
        client.chat.completions.create(
            model=SMOL, messages=ASK, response_format=format, max_tokens=limit
        ).choices[0]
        for format, limit in ((strict, 99), ({"type": "json_object"}, 300), (strict, 2))
    )
    assert (whole.message.content, whole.finish_reason) == ('{"city": "Paris"}', "stop")
    assert isinstance(json.loads(any_object.message.content), dict)
    assert cut.finish_reason == "length"


def test_what_other_servers_users_send_is_accepted(client):
    def answer(messages=ASK, **fields):
        done = client.chat.completions.create(model=SMOL, messages=messages, extra_body=fields)
        return done.choices[0].message.content

    neutral = {"max_tokens": -1, "top_k": -1, "stop": [""], "reasoning_effort": "low"}
    assert answer(**neutral) == answer()
    earlier = [*ASK, {"role": "assistant", "content": None}, *ASK]
    assert answer(earlier, presence_penalty=1, frequency_penalty=0.5, max_tokens=5)


def test_reasoning_has_a_field_of_its_own(tmp_path):
    folder = write_scripted(tmp_path, "<think>", "Hm.", "</think>", "Paris", template=QWEN3)
    with RunningDaemon("--model", "none", "--heavy-llm", folder) as daemon:
        client = openai.OpenAI(base_url=f"{daemon.url}/v1", api_key="ignored")
        asked = {"model": "auto", "messages": ASK}
        message = client.chat.completions.create(**asked).choices[0].message
        chunks = client.chat.completions.create(**asked, stream=True)
        deltas = [chunk.choices[0].delta.to_dict() for chunk in chunks]
    assert (message.content, message.reasoning_content) == ("Paris", "Hm.")
    assert deltas[1:] == [{"reasoning_content": "Hm."}, {"content": "Paris"}, {}]


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"model": "other/model"}, 404, "model_not_found"),
        ({"model": str(CLIPS)}, 404, "model_not_found"),
        (
            {"messages": [{"role": "user", "content": "word " * 9000}], "stream": True},
            400,
            "context_length_exceeded",
        ),
        *(
            (fields, 400, "invalid_value")
            for fields in (
                {"messages": []},
                {"messages": [{"role": "narrator", "content": "x"}]},
                {
                    "messages": [
                        {
                            "role": "user",
                            "content": [{"type": "image_url", "image_url": {"url": "a.png"}}],
                        }
                    ]
                },
                {"messages": [{"role": "assistant", "tool_calls": [7]}]},
                {"n": 2},
                {"temperature": "hot"},
                {"max_tokens": -2},
                {"presence_penalty": 3},
                {"response_format": {"type": "yaml"}},
                {
                    "response_format": {
                        "type": "json_schema",
                        "json_schema": {"schema": {"not": {}}},
                    }
                },
                {"tool_choice": "required"},
                {"extra_body": {"continue_final_message": True}},
            )
        ),
    ],
)
def test_a_bad_chat_is_refused(client, fields, status, code):
    with pytest.raises(openai.APIStatusError) as refusal:
        client.chat.completions.create(**{"model": SMOL, "messages": ASK} | fields)
    assert (refusal.value.status_code, refusal.value.code) == (status, code)


@pytest.mark.parametrize(
    ("content", "is_heavy", "reason"),
    [
        ("What is the capital of France?", False, "a confidence of 0.[5-9]"),
        ("Warum ist der Himmel blau?", True, "a confidence of 0.[0-4]"),
        ("a b " * 600, True, "a long prompt"),
    ],
)
def test_auto_chooses_by_its_rule_and_says_so(client, caller, content, is_heavy, reason):
    asked = {"model": "auto", "messages": [{"role": "user", "content": content}], "max_tokens": 3}
    response = client.chat.completions.with_raw_response.create(**asked)
    assert re.match(reason, response.headers["x-wakeful-choice"])
    assert response.parse().model == (caller if is_heavy else SMOL)
