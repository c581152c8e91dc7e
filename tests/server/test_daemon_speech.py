"""A daemon's voice, through OpenAI's client, Wyoming's and our own."""

import asyncio
import base64
import io
import json
import time
from pathlib import Path

import av
import httpx
import numpy as np
import pytest
from wyoming import asr, audio, handle, info, tts
from wyoming.client import AsyncTcpClient

from benchmarks.serving import RunningDaemon
from support.commands import wakeful
from support.daemons import converse, eventually
from support.language_checkpoints import SMOL
from wakeful import defaults
from wakeful.client.voice import RemoteVoice
from wakeful.errors import ServerError

WORDS = "Good morning, how are you today?"
LONG = "This is one of the many sentences that are to be read. " * 70
ROUTE = "/v1/audio/speech"


@pytest.fixture(scope="module")
def speaker():
    flags = "--model", "tiny", "--llm", SMOL, "--voice", defaults.VOICE, "--wyoming-port", 0
    with RunningDaemon(*flags, "--context-length", 256) as running:
        yield running
        assert "Error" not in running.log and "morning" not in running.log


@pytest.fixture(scope="module")
def speech(speaker):
    import openai

    return openai.OpenAI(base_url=f"{speaker.url}/v1", api_key="x", max_retries=0).audio.speech


def heard(daemon, data):
    return daemon.transcribe(data, language="en").json()["text"].lower()


def talk(daemon, *steps):
    """Send each event, and at each type's name, read up to an event of that type."""

    async def run():
        answers = []
        async with AsyncTcpClient("127.0.0.1", daemon.wyoming_port) as client:
            for step in steps:
                if not isinstance(step, str):
                    await client.write_event(step.event())
                    continue
                answers.append(await client.read_event())
                while answers[-1].type != step:
                    assert answers[-1].type != "error", answers[-1]
                    answers.append(await client.read_event())
        return answers

    return asyncio.run(run())


def said_in(daemon, events):
    chunks = [audio.AudioChunk.from_event(e) for e in events if e.type == "audio-chunk"]
    start = audio.AudioStart.from_event(events[0])
    (transcript,) = converse(
        daemon, asr.Transcribe(language="en"), start, *chunks, audio.AudioStop()
    )
    return asr.Transcript.from_event(transcript).text


def answer(daemon, text, id):
    (event,) = converse(daemon, asr.Transcript(text, {"conversation_id": id}))
    assert event.type == "handled", event
    return handle.Handled.from_event(event).text


@pytest.mark.voice
@pytest.mark.parametrize(
    ("name", "codec"),
    [(None, "mp3"), ("opus", "opus"), ("aac", "aac"), ("flac", "flac"), ("wav", "pcm_s16le")],
)
def test_openai_s_formats(speaker, speech, name, codec):
    chosen = {"response_format": name} if name else {}
    data = speech.create(model="tts-1", voice="nova", input=WORDS, **chosen).content
    with av.open(io.BytesIO(data)) as container:
        assert container.streams.audio[0].codec_context.codec.canonical_name == codec
    assert "how are you" in heard(speaker, data)


@pytest.mark.voice
def test_speed(speech):
    asked = {"model": "tts-1-hd", "voice": {"id": defaults.VOICE}, "response_format": "pcm"}
    slow, fast = (speech.create(input=LONG[:55], speed=s, **asked).content for s in (0.5, 2))
    assert len(slow) / len(fast) == pytest.approx(4, rel=0.2)


@pytest.mark.voice
def test_events_carry_the_sound(speaker, speech):
    asked = {"model": "gpt-4o-mini-tts", "voice": "alloy", "input": WORDS, "stream_format": "sse"}
    with speech.with_streaming_response.create(**asked) as response:
        lines = [line for line in response.iter_lines() if line.startswith("data: {")]
    *deltas, done = (json.loads(line.removeprefix("data: ")) for line in lines)
    assert len(deltas) > 2 and done["type"] == "speech.audio.done"
    assert "how are you" in heard(speaker, b"".join(base64.b64decode(d["audio"]) for d in deltas))


@pytest.mark.voice
def test_sound_streams_and_leaving_ends_the_work(speaker, speech):
    left = 'wakeful_requests_total{.*speech.*"499"'
    before = speaker.metric(left)
    with speech.with_streaming_response.create(model="tts-1", voice="ash", input=LONG) as response:
        assert next(response.iter_bytes())
    eventually(lambda: speaker.metric(left) == before + 1)


@pytest.mark.voice
@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"model": "whisper-1"}, 404),
        ({"input": None}, 400),
        ({"input": " "}, 400),
        ({"input": "a" * 4097}, 400),
        ({"voice": "en_GB-cori-high"}, 400),
        ({"voice": 1}, 400),
        ({"speed": 0}, 400),
        ({"speed": "1"}, 400),
        ({"response_format": "midi"}, 400),
        ({"stream_format": "text"}, 400),
    ],
)
def test_a_bad_request_names_its_field(speaker, change, status):
    response = speaker.http.post(ROUTE, json={"model": "tts-1", "input": "Hi"} | change)
    assert (response.status_code, response.json()["error"]["param"]) == (status, *change)


@pytest.mark.voice
def test_say_uses_the_daemon(speaker, tmp_path):
    assert not wakeful("say", WORDS, "--server", speaker.port, "-o", tmp_path / "a.wav").exit_code
    assert "how are you" in heard(speaker, (tmp_path / "a.wav").read_bytes())
    with pytest.raises(ServerError, match="no model 'en_GB-cori-high'"):
        RemoteVoice(speaker.url, "en_GB-cori-high")


def test_a_daemon_without_a_voice_says_so(daemon):
    response = daemon.http.post(ROUTE, json={"model": "tts-1", "input": "Hi"})
    assert response.status_code == 404 and "--voice" in response.text
    with pytest.raises(ServerError, match="--voice"):
        RemoteVoice(daemon.url)
    described, refused = converse(daemon, info.Describe(), tts.Synthesize("Hi"), answers=2)
    assert not described.data["tts"] and "--voice" in refused.data["text"]


@pytest.mark.whole
def test_a_failure_after_the_first_sound_is_not_taken_for_the_end():
    setup = """
import numpy, wakeful.voice.piper
class Failing:
    rate = 24000
    def speak(self, clause, speed):
        yield numpy.zeros(24000, "f4")
        raise MemoryError
wakeful.voice.piper.load = lambda *_, **__: Failing()
"""
    with RunningDaemon("--model", "none", "--voice", "a.onnx", setup=setup) as failing:
        with pytest.raises(httpx.RemoteProtocolError):
            failing.http.post(ROUTE, json={"model": "tts-1", "input": "Hi"})
        with pytest.raises(ServerError):
            np.concatenate(list(RemoteVoice(failing.url).speak("Hi")))


@pytest.mark.voice
def test_wyoming_s_client_runs_all_three_services(speaker):
    described = info.Info.from_event(converse(speaker, info.Describe())[0])
    assert described.asr and described.handle and described.tts[0].supports_synthesize_streaming
    (voice,) = described.tts[0].voices
    assert voice.languages == ["en_US"]
    asked = tts.Synthesize("Which city is the capital of France?", tts.SynthesizeVoice(voice.name))
    reply = answer(speaker, said_in(speaker, talk(speaker, asked, "audio-stop")), "whole")
    assert "Paris" in said_in(speaker, talk(speaker, tts.Synthesize(reply), "audio-stop"))


@pytest.mark.voice
def test_streamed_text_is_spoken_before_it_ends_and_only_once(speaker):
    first, rest = "Good **morning**, how", " are you today?"
    events = talk(
        speaker,
        *(tts.SynthesizeStart(), tts.SynthesizeChunk(first), "audio-chunk"),
        *(tts.SynthesizeChunk(rest), tts.Synthesize(first + rest), tts.SynthesizeStop()),
        "synthesize-stopped",
    )
    others = [event.type for event in events if event.type != "audio-chunk"]
    assert others == ["audio-start", "audio-stop", "synthesize-stopped"]
    text = said_in(speaker, events).lower()
    assert text.count("morning") == text.count("today") == 1


@pytest.mark.voice
@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([tts.SynthesizeChunk("a")], "must follow synthesize-start"),
        ([tts.SynthesizeStart()] * 2, "before the last text's"),
        ([tts.Synthesize("a" * 100_001)], "100,000 characters"),
        ([tts.SynthesizeStart(), *[tts.SynthesizeChunk("*" * 63_000)] * 2], "100,000"),
        ([tts.Synthesize(3)], "must be text"),
        ([tts.Synthesize("a", tts.SynthesizeVoice("other"))], "no voice 'other'"),
        ([asr.Transcript(" ")], "no text"),
        ([asr.Transcript("word " * 300)], "256"),
    ],
)
def test_bad_wyoming_events_get_an_error(speaker, events, message):
    assert message in talk(speaker, *events, "error")[-1].data["text"]


@pytest.mark.voice
def test_a_conversation_is_remembered_by_its_id_and_outlasts_the_context(speaker):
    answer(speaker, "My name is Matilda.", "hers")
    assert "Matilda" in answer(speaker, "What is my name?", "hers")
    assert "Matilda" not in answer(speaker, "What is my name?", "his")
    for _ in range(3):
        assert answer(speaker, "It is raining. " * 22 + "What is the capital of Italy?", "hers")


@pytest.mark.voice
def test_no_thread_wakes_once_the_voice_has_spoken(speaker, speech):
    def runs():
        tasks = Path(f"/proc/{speaker.child.pid}/task").glob("*/schedstat")
        return {path: path.read_text() for path in tasks}

    def is_asleep():
        before = runs()
        time.sleep(3)
        return runs() == before

    speech.create(model="tts-1", voice="alloy", input=WORDS)
    eventually(is_asleep)
