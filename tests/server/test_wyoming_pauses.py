"""Wyoming's streams of text and of audio, when their client pauses or breaks off."""

import socket
import time
from contextlib import contextmanager

import pytest
from wyoming import audio, tts
from wyoming.event import Event, read_event, write_event

from benchmarks.serving import RunningDaemon
from support.daemons import TONE, encoded
from support.media import TEXTS
from support.speech import join

pytestmark = pytest.mark.whole
STALL_SECONDS, TEXT_PAUSE_SECONDS = 1, 4
WORD_BYTES = 2 * 22050  # of the stand-in voice


@pytest.fixture(scope="module")
def impatient():
    flags = "--model", "tiny", "--voice", "a.onnx", "--wyoming-port", 0
    limits = {"STALL_SECONDS": STALL_SECONDS, "WYOMING_SECONDS": TEXT_PAUSE_SECONDS}
    with RunningDaemon(*flags, limits=limits, setup=TONE) as running:
        yield running


class Client:
    def __init__(self, connection, file):
        self.connection, self._file = connection, file

    def send(self, *events):
        for event in events:
            write_event(event if isinstance(event, Event) else event.event(), self._file)

    def read(self):
        return read_event(self._file)

    def hear(self, words):
        """Read exactly the sound of so many words."""
        left = words * WORD_BYTES
        while left:
            event = self.read()
            assert event and event.type == "audio-chunk", event
            left -= len(event.payload)


@contextmanager
def connected(daemon):
    address = "127.0.0.1", daemon.wyoming_port
    with socket.create_connection(address, 20) as connection, connection.makefile("rwb") as file:
        yield Client(connection, file)


def test_a_finished_sentence_is_spoken_and_its_writer_may_then_take_its_time(impatient):
    with connected(impatient) as client:
        client.send(tts.SynthesizeStart(), tts.SynthesizeChunk("Let me check."))
        assert client.read().type == "audio-start"
        client.hear(words=3)
        time.sleep(1.5 * STALL_SECONDS)
        client.send(tts.SynthesizeChunk(" It is on"), tts.SynthesizeStop())
        client.hear(words=3)
        assert [client.read().type for _ in range(2)] == ["audio-stop", "synthesize-stopped"]


BREAKS = [
    (lambda client: None, "{} did not come within"),
    (lambda client: client.connection.shutdown(socket.SHUT_WR), "ended before {}"),
    (lambda client: client.connection.sendall(b'{"type": "a", "data_length": 9}\n'), "the rest"),
    (lambda client: client.connection.sendall(b"[\n"), "malformed"),
]
BREAK_NAMES = "silence", "half-close", "half an event", "a bad event"


@pytest.mark.parametrize(("break_off", "cause"), BREAKS, ids=BREAK_NAMES)
def test_a_text_that_is_given_up_is_spoken_before_the_error(impatient, break_off, cause):
    with connected(impatient) as client:
        client.send(tts.SynthesizeStart(), tts.SynthesizeChunk("```\nIt is nearly"))
        break_off(client)
        assert client.read().type == "audio-start"
        client.hear(words=3)
        assert client.read().type == "audio-stop"
        assert cause.format("synthesize-stop") in client.read().data["text"]
        assert client.read() is None


@pytest.mark.parametrize(
    ("break_off", "cause"),
    [*BREAKS, (lambda client: client.send(audio.AudioChunk(16_000, 7, 1, b"")), "bytes wide")],
    ids=[*BREAK_NAMES, "a bad chunk"],
)
def test_an_utterance_that_is_given_up_is_transcribed_before_the_error(impatient, break_off, cause):
    sound = encoded(join("command"), 22_050)
    with connected(impatient) as client:
        client.send(audio.AudioStart(22_050, 2, 1), audio.AudioChunk(22_050, 2, 1, sound))
        break_off(client)
        assert client.read().data["text"] == TEXTS["command"]
        assert cause.format("audio-stop") in client.read().data["text"]
        assert client.read() is None
