"""Realtime sessions that answer, against real daemons. Each event must fit OpenAI's type for it."""

import base64
import json
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from benchmarks.scoring import score
from benchmarks.serving import RunningDaemon, append, send
from fuzz.targets import edited
from support.daemons import TONE, encoded, eventually
from support.language_checkpoints import SMOL, write_scripted
from support.media import TEXTS
from support.speech import errors, join
from wakeful import defaults
from wakeful.assistant.answer import AnswerSettings
from wakeful.audio.pcm import Pcm

pytestmark = pytest.mark.whole

LIGHTS = {
    "type": "function",
    "name": "lights",
    "description": "Switch the lights on or off.",
    "parameters": {
        "type": "object",
        "properties": {"on": {"type": "boolean"}},
        "required": ["on"],
        "additionalProperties": False,
    },
}
STORY = "Tell me a very long story about a dragon."


def checked(event):
    from openai.types.realtime import RealtimeServerEvent

    union = get_args(get_args(RealtimeServerEvent)[0])
    (model,) = (m for m in union if event["type"] in get_args(m.__annotations__["type"]))
    model.model_validate(event, strict=True)
    return event


class Session:
    def __init__(self, socket):
        self.socket, self.events = socket, []
        self.created = self.until("session.created")["session"]

    def until(self, *kinds):
        """The next event of one of these types. An error must be among them."""
        while True:
            self.events.append(event := checked(json.loads(self.socket.recv(60))))
            if event["type"].endswith(kinds):
                return event
            assert event["type"] != "error"

    def ask(self, kind, answer, **fields):
        send(self.socket, kind, **fields)
        return self.until(answer)

    def update(self, **session):
        session = {"type": "realtime", **session}
        return self.ask("session.update", "session.updated", session=session)["session"]

    def detect(self, detection):
        return self.update(audio={"input": {"turn_detection": detection}})

    def write(self, text, **fields):
        item = {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": text}],
        }
        return self.ask("conversation.item.create", "item.done", item=item, **fields)["item"]["id"]

    def say(self, *parts):
        append(self.socket, encoded(join(*parts)))

    def respond(self, **response):
        return self.ask("response.create", "response.done", response=response)["response"]

    def prompt_tokens(self):
        """The length of the history, which is left as it was."""
        response = self.respond(max_output_tokens=1, output_modalities=["text"])
        for item in response["output"]:
            self.ask("conversation.item.delete", "deleted", item_id=item["id"])
        return response["usage"]["input_tokens"]

    def of(self, kind):
        return [event for event in self.events if event["type"].endswith(kind)]

    def sound(self):
        return b"".join(base64.b64decode(e["delta"]) for e in self.of("output_audio.delta"))


@contextmanager
def session(daemon, model="gpt-realtime", **options):
    with daemon.realtime(f"model={model}", **options) as socket:
        yield Session(socket)


def words_of(response):
    (part,) = response["output"][0]["content"]
    return part.get("text") or part["transcript"]


@pytest.fixture(scope="module")
def speaker():
    with RunningDaemon("--model", "tiny", "--llm", SMOL, "--voice", "tone", setup=TONE) as daemon:
        yield daemon
        assert "Error" not in daemon.log


@pytest.mark.voice
def test_openais_client_talks_for_three_turns_with_a_call(voice, tiny):
    import openai

    def until_done():
        events = [live.recv()]
        while events[-1].type not in ("response.done", "error"):
            events.append(live.recv())
        for event in events:
            checked(event.to_dict())
        assert events[-1].response.status == "completed"
        return events

    def turn(samples):
        data = encoded(join(0.3, samples, 2.0))
        for at in range(0, len(data), 4800):
            live.input_audio_buffer.append(audio=base64.b64encode(data[at : at + 4800]).decode())
        return until_done()

    def spoken(text):
        samples = np.concatenate(list(voice.speak(text)))
        return Pcm("s16le", voice.rate).convert((samples * 32767).astype("<i2").tobytes())

    def heard(events):
        deltas = (e.delta for e in events if e.type == "response.output_audio.delta")
        samples = Pcm("s16le", 24_000).convert(b"".join(map(base64.b64decode, deltas)))
        (said,) = (e.transcript for e in events if e.type.endswith("audio_transcript.done"))
        # Tiny mishears a word of this voice now and then.
        assert score(said, tiny.transcribe(samples, language="en").text).percent <= 34
        return said

    with RunningDaemon("--model", "tiny", "--llm", SMOL, "--voice", defaults.VOICE) as daemon:
        client = openai.OpenAI(base_url=f"{daemon.url}/v1", api_key="ignored")
        with client.realtime.connect(model="gpt-realtime") as live:
            assert live.recv().session.type == "realtime"
            audio = {"output": {"voice": "marin"}, "input": {"transcription": {"language": "en"}}}
            live.session.update(session={"type": "realtime", "audio": audio})
            assert "Paris" in heard(turn(spoken("Which city is the capital of France?")))

            tools = {"type": "realtime", "tools": [LIGHTS], "tool_choice": "required"}
            live.session.update(session=tools | {"parallel_tool_calls": False})
            (call,) = turn("command")[-1].response.output
            assert (call.name, list(json.loads(call.arguments))) == ("lights", ["on"])
            result = {"call_id": call.call_id, "output": "The kitchen lights are now off."}
            live.conversation.item.create(item={"type": "function_call_output", **result})
            live.session.update(session={"type": "realtime", "tool_choice": "auto"})
            live.response.create()
            assert "lights" in heard(until_done())

            assert "Berlin" in heard(turn(spoken("Which city is the capital of Germany?")))


@pytest.mark.parametrize(
    ("query", "headers", "kind"),
    [
        ("model=gpt-realtime", {}, "realtime"),
        ("model=gpt-4o-mini-realtime-preview-2024-12-17", {}, "realtime"),
        (f"model={SMOL}", {}, "realtime"),
        ("", {}, "transcription"),
        ("model=gpt-realtime-whisper", {}, "transcription"),
        ("model=gpt-4o-transcribe", {}, "transcription"),
        ("model=gpt-realtime&intent=transcription", {}, "transcription"),
        ("model=gpt-realtime", {"OpenAI-Beta": "realtime=v1"}, None),
    ],
)
def test_the_address_gives_the_sessions_type(daemon, query, headers, kind):
    with daemon.realtime(query, additional_headers=headers) as socket:
        assert json.loads(socket.recv(60))["session"].get("type") == kind


def test_the_manuals_example(speaker, capsys):
    page = (Path(__file__).parents[2] / "docs/voice.md").read_text("utf-8")
    example = page.partition("## Realtime")[2].partition("```py\n")[2].partition("```")[0]
    exec(example.replace("http://127.0.0.1:8765", speaker.url), names := {})
    assert "Paris" in capsys.readouterr().out and names["sound"]


def test_an_update_changes_the_sessions_type(daemon):
    with session(daemon) as live:
        assert live.update(type="transcription")["type"] == "transcription"
        live.say("command", 1.0)
        live.until("transcription.completed")
        assert live.update()["type"] == "realtime"
        assert not live.of("response.created")
        live.say("sentence-00", 2.0)
        live.until("response.created")


def test_with_no_voice_text_works_and_audio_is_refused(daemon):
    with session(daemon) as live:
        assert live.created["output_modalities"] == ["text"]
        live.write("What is the capital of France?")
        error = live.ask("response.create", "error", response={"output_modalities": ["audio"]})
        assert "--voice" in error["error"]["message"]
        del live.events[:]
        response = live.respond(metadata={"topic": "maps"})
    text = "".join(event["delta"] for event in live.of("output_text.delta"))
    assert "Paris" in text and text == words_of(response) == live.of("output_text.done")[0]["text"]
    assert (response["status"], response["metadata"]) == ("completed", {"topic": "maps"})
    assert response["usage"]["output_tokens"] >= len(text.split())
    assert list(dict.fromkeys(event["type"] for event in live.events)) == [
        "response.created",
        "response.output_item.added",
        "conversation.item.added",
        "response.content_part.added",
        "response.output_text.delta",
        "response.output_text.done",
        "response.content_part.done",
        "response.output_item.done",
        "conversation.item.done",
        "response.done",
    ]


@pytest.mark.parametrize(
    ("format", "encoding", "rate"),
    [("audio/pcm", "s16le", 24_000), ("audio/pcmu", "mulaw", 8000), ("audio/pcma", "alaw", 8000)],
)
def test_sound_has_the_format_and_the_speed_asked_for(speaker, format, encoding, rate):
    with session(speaker) as live:
        live.update(audio={"output": {"format": {"type": format}, "speed": 0.5}})
        live.write("What is the capital of France?")
        seconds = 2 * len(words_of(live.respond()).split())
    samples = Pcm(encoding, rate).convert(live.sound())
    assert len(samples) / 16_000 == pytest.approx(seconds, abs=0.01)
    assert np.abs(np.fft.rfft(samples[:16_000])).argmax() == 440
    assert samples.std() == pytest.approx(0.5 / 2**0.5, rel=0.02)


@pytest.mark.parametrize("detection", [None, {"type": "server_vad"}])
def test_a_response_waits_for_the_transcript_of_a_commit(speaker, detection):
    with session(speaker) as live:
        live.detect(detection)
        empty = live.prompt_tokens()
        live.say("command")
        send(live.socket, "input_audio_buffer.commit")
        assert live.prompt_tokens() >= empty + len(TEXTS["command"].split())
        assert len(live.of("response.created")) == 2


def test_a_turn_is_not_answered_if_the_client_says_so(speaker):
    with session(speaker) as live:
        live.detect({"type": "semantic_vad", "eagerness": "high", "create_response": False})
        live.say("command", 2.0)
        id = live.until("transcription.completed")["item_id"]
        item = live.ask("conversation.item.retrieve", "retrieved", item_id=id)["item"]
        assert errors(item["content"][0]["transcript"], "command") == 0
        assert not live.of("response.created")


def test_a_silence_that_the_client_gives_holds_for_an_unfinished_sentence(speaker):
    start = join("sentence-00")[:20_000]
    with session(speaker) as live:
        live.detect({"type": "server_vad", "silence_duration_ms": 200, "create_response": False})
        live.say(start, 3.0)
        end_ms = live.until("speech_stopped")["audio_end_ms"]
    assert end_ms == pytest.approx(len(start) / 16 + 200, abs=150)


@pytest.mark.parametrize("interrupts", [True, False])
def test_speech_interrupts_a_response_unless_the_client_says_not(speaker, interrupts):
    with session(speaker) as live:
        live.detect({"type": "server_vad", "interrupt_response": interrupts})
        live.write(STORY)
        live.ask("response.create", "audio.delta", response={"instructions": "You write novels."})
        live.say("command")
        live.until("speech_started")
        if not interrupts:
            send(live.socket, "response.cancel")
        response = live.until("response.done")["response"]
    assert (response["status"], response["output"][0]["status"]) == ("cancelled", "incomplete")
    reason = "turn_detected" if interrupts else "client_cancelled"
    assert response["status_details"]["reason"] == reason


def test_the_history_follows_truncation_insertion_and_deletion(speaker, smol):
    with session(speaker) as live:
        question = live.write("What is the capital of France?")
        before = live.prompt_tokens()
        response = live.respond()
        whole, answer = live.prompt_tokens(), {"item_id": response["output"][0]["id"]}
        cut = {"content_index": 0, **answer}
        live.ask("conversation.item.truncate", "error", audio_end_ms=600_000, **cut)
        live.ask("conversation.item.truncate", "truncated", audio_end_ms=3000, **cut)
        (part,) = live.ask("conversation.item.retrieve", "retrieved", **answer)["item"]["content"]
        assert part["transcript"] and words_of(response).startswith(part["transcript"])
        assert before < live.prompt_tokens() < whole
        live.ask("conversation.item.delete", "deleted", **answer)
        assert live.prompt_tokens() == before

        first = live.write("What is the capital of Japan?", previous_item_id="root")
        live.write("What is the capital of Italy?", previous_item_id=first)
        assert live.events[-1]["previous_item_id"] == first
        questions = (f"What is the capital of {land}?" for land in ("Japan", "Italy", "France"))
        turns = [{"role": "user", "content": text} for text in questions]
        expected = smol.chat([AnswerSettings().system_message, *turns])
        response = live.respond()
        assert words_of(response) == "".join(expected)
        assert response["usage"]["input_tokens"] == expected.prompt_tokens
        assert live.of("item.added")[-1]["previous_item_id"] == question


def test_words_and_a_call_are_two_items_that_can_be_deleted_apart(daemon, caller):
    with session(daemon, caller) as live:
        live.update(tools=[LIGHTS])
        live.write("Lights off.")
        before = live.prompt_tokens()
        message, call = live.respond()["output"]
        assert message["content"][0]["text"].strip() == "Let me see."
        pieces = "".join(event["delta"] for event in live.of("arguments.delta"))
        assert json.loads(pieces) == {"on": False}
        assert pieces == call["arguments"] == live.of("arguments.done")[0]["arguments"]
        whole = live.prompt_tokens()
        live.ask("conversation.item.delete", "deleted", item_id=message["id"])
        assert before < live.prompt_tokens() < whole
        live.ask("conversation.item.delete", "deleted", item_id=call["id"])
        assert live.prompt_tokens() == before


def test_a_recording_that_repeats_the_answer_is_not_its_echo(tmp_path):
    parrot = write_scripted(tmp_path, TEXTS["command"])
    flags = "--model", "tiny", "--llm", parrot, "--voice", "tone"
    with RunningDaemon(*flags, setup=TONE) as daemon, session(daemon) as live:
        for _ in range(2):
            live.say("command", 20.0)
            assert live.until("response.done")["response"]["status"] == "completed"


def test_a_long_conversation_drops_its_oldest_turns():
    flags = "--llm", SMOL, "--context-length", 128
    with RunningDaemon(*flags) as daemon, session(daemon) as live:
        for _ in range(20):
            live.write("What is the capital of Japan?")
        assert live.respond(max_output_tokens=2)["status_details"]["reason"] == "max_output_tokens"
        live.write("word " * 200)
        assert live.ask("response.create", "error")["error"]["code"] == "context_length_exceeded"
        assert live.until("response.done")["response"]["status"] == "failed"
        live.write("What is the capital of France?")
        assert "Paris" in words_of(live.respond())


def test_a_long_answer_waits_for_a_slow_reader(speaker):
    with session(speaker, max_queue=1, compression=None) as live:
        live.update(instructions="You write novels.", audio={"output": {"speed": 0.25}})
        live.write(STORY)
        tokens = speaker.metric("wakeful_tokens_total")
        live.ask("response.create", "audio.delta", response={"max_output_tokens": 150})
        used = [-1, speaker.cpu_seconds()]
        eventually(lambda: used.append(speaker.cpu_seconds()) or len(set(used[-6:])) == 1)
        assert speaker.metric("wakeful_tokens_total") == tokens  # so it has not ended
        assert live.until("response.done")["response"]["usage"]["output_tokens"] == 150
    assert len(live.sound()) > 16 << 20


def test_responses_that_are_cancelled_at_once_leave_no_threads(speaker):
    with session(speaker, max_queue=None) as live:
        live.write("word " * 4000)
        live.ask("response.create", "response.created")
        threads = [speaker.process.num_threads()]
        for _ in range(100):
            send(live.socket, "response.cancel")
            send(live.socket, "response.create")
        for _ in range(100):
            live.until("response.done")
            threads.append(speaker.process.num_threads())
    assert max(threads) <= threads[0] + 8
    eventually(lambda: speaker.process.num_threads() <= threads[0] + 1)


def test_auto_chooses_a_model_for_each_answer(daemon):
    with session(daemon, "auto") as live:
        live.write("What is the capital of France?")
        assert "Paris" in words_of(live.respond())
        live.write("a " * 1100)
        assert words_of(live.respond()).startswith("Let me see.")


def test_no_event_with_an_odd_member_makes_the_daemon_fail(speaker):
    sound = {"format": {"type": "audio/pcm", "rate": 24_000}, "voice": {"id": "ash"}, "speed": 1}
    shared = {"tools": [LIGHTS], "tool_choice": {"type": "function", "name": "lights"}}
    shared |= {"instructions": "a", "output_modalities": ["audio"], "reasoning": {"effort": "low"}}
    shared |= {"max_output_tokens": 2, "metadata": {"a": "b"}, "audio": {"output": sound}}
    detection = {"type": "semantic_vad", "eagerness": "low", "create_response": True}
    message = {"type": "message", "role": "user", "id": "a", "content": [{"text": "b"}]}
    call = {"type": "function_call", "name": "lights", "call_id": "c", "arguments": "{}"}
    seeds = [
        {"type": "session.update", "session": {"model": "auto", **shared}},
        {"type": "session.update", "session": {"audio": {"input": {"turn_detection": detection}}}},
        {"type": "conversation.item.create", "item": message, "previous_item_id": "root"},
        {"type": "conversation.item.create", "item": call},
        {"type": "response.create", "response": shared},
        {"type": "conversation.item.truncate", "item_id": "a", "audio_end_ms": 1},
        {"type": "conversation.item.delete", "item_id": "a"},
        {"type": "response.cancel", "response_id": ""},
    ]
    random = np.random.default_rng(0)
    with speaker.realtime("model=gpt-realtime", max_queue=None) as socket:
        for seed in seeds * 150:
            socket.send(json.dumps(edited(seed, random.bytes(2))))
        send(socket, "input_audio_buffer.clear")
        while (event := json.loads(socket.recv(60)))["type"] != "input_audio_buffer.cleared":
            assert event.get("error", {}).get("type") != "server_error", speaker.log


def test_each_fault_gets_an_error_and_the_conversation_goes_on(speaker):
    def update(**given):
        return {"type": "session.update", "session": given}

    def create(**item):
        return {"type": "conversation.item.create", "item": item}

    def message(*content):
        return create(type="message", role="user", content=content)

    faults = [
        (update(model="large"), "no model 'large'"),
        (update(instructions="x" * 70_000), "64 KiB"),
        (update(instructions="Changed.", audio={"input": {"format": {"rate": 1}}}), "sample rate"),
        (update(audio={"output": {"voice": "nobody"}}), "no voice 'nobody'"),
        (update(audio={"output": {"speed": 9}}), "speed"),
        (update(audio={"output": {"format": {"type": "audio/mp3"}}}), "format"),
        (update(audio={"input": {"turn_detection": {"idle_timeout_ms": 6000}}}), "idle_timeout_ms"),
        (update(output_modalities=["video"]), "output_modalities"),
        (update(tools=[{"type": "mcp", "server_label": "home"}]), "type function"),
        (update(tool_choice={"type": "function", "name": "lights"}), "not among the tools"),
        (update(max_output_tokens=0), "max_output_tokens"),
        (update(prompt={"id": "stored"}), "prompt is not supported"),
        ({"type": "response.create", "response": {"conversation": "none"}}, "conversation"),
        ({"type": "response.cancel"}, "no such response"),
        ({"type": "conversation.item.delete", "item_id": "absent"}, "no item 'absent'"),
        ({"type": "output_audio_buffer.clear"}, "unknown"),
        (create(type="function_call_output", call_id="absent", output=""), "no call 'absent'"),
        (message({"type": "input_image", "image_url": "data:,"}), "only text"),
        (message({"type": "input_text", "text": "x" * 70_000}), "64 KiB"),
    ]
    with session(speaker) as live:
        for number, (event, cause) in enumerate(faults):
            live.socket.send(json.dumps(event | {"event_id": str(number)}))
            error = live.until("error")["error"]
            assert cause in error["message"] and error["event_id"] == str(number)
        assert live.update() == live.created
        live.write(STORY)
        send(live.socket, "response.create")
        error = live.ask("response.create", "error")["error"]
        assert error["code"] == "conversation_already_has_active_response"
        live.ask("response.cancel", "response.done")
