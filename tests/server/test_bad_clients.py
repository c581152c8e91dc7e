"""Clients that send too much, read too little or leave, against a real daemon."""

import json
import socket
import time
from contextlib import ExitStack

import pytest

from benchmarks import bad_clients
from benchmarks.abuse import megabytes, reset_peak_memory
from benchmarks.bad_clients import deaf_websocket, endless_flac, tell_wyoming, wyoming_chunk
from benchmarks.serving import RunningDaemon, append, send
from support.daemons import ASK, COMMAND, as_wav, encoded, eventually
from support.language_checkpoints import SMOL
from support.media import TEXTS, silence
from support.speech import errors, join
from wakeful.client.models import RemoteSpeechModel
from wakeful.errors import AudioError, OptionError
from wakeful.recognizers.options import parse_options
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.options import Options

pytestmark = pytest.mark.whole
CHAT = "/v1/chat/completions"
LIVE = r'wakeful_in_flight\{kind="live'
# It logs which thread is given each piece of work, and stops live passes while `held` exists.
OBSERVED = """
import os, time
from wakeful.speech.engine import SpeechEngine
from wakeful.speech.engine_thread import EngineThread
submit, step = EngineThread.submit, SpeechEngine.step
def logged(self, task, deliver):
    print("given to", self.rank.name, flush=True)
    submit(self, task, deliver)
def held(self):
    while os.path.exists({held!r}):
        time.sleep(0.02)
    return step(self)
EngineThread.submit, SpeechEngine.step = logged, held
"""


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    return tmp_path_factory.mktemp("gate") / "held"


@pytest.fixture(scope="module")
def observed(held):
    limits = {"STALL_SECONDS": 3, "AUDIO_SECONDS": 100, "UNSENT_BYTES": 1 << 20}
    limits |= {"HELD_BYTES": 1 << 20, "FRAME_FRAGMENTS": 100}
    setup = OBSERVED.format(held=str(held))
    with RunningDaemon("--model", "tiny", limits=limits, setup=setup) as daemon:
        yield daemon
        assert "Error" not in daemon.log


def ranks_of(daemon, act):
    before = len(daemon.log)
    act()
    return [line.split()[-1] for line in daemon.log[before:].splitlines() if "given to" in line]


def transcript(daemon, source, **options):
    *_, last = RemoteSpeechModel(str(daemon.socket), None).events([source], parse_options(options))
    return last


@pytest.mark.parametrize(
    "prepare",
    [
        bad_clients.huge_wyoming_event,
        bad_clients.json_of_empty_lists,
        bad_clients.many_short_messages,
        bad_clients.one_huge_message,
    ],
)
def test_refusing_a_huge_request_takes_little_memory_and_gives_it_back(daemon, prepare):
    act, before = prepare(daemon), reset_peak_memory(daemon)
    for _ in range(6):
        act()
    assert megabytes(daemon, "VmHWM") - before < 100
    eventually(lambda: megabytes(daemon, "VmRSS") - before < 15, 10)


def call(arguments):
    function = {"name": "f", "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"function": function}]}


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([[]] * 200_000, "over 131,072 values"),
        (ASK * 100_000, "over 131,072 values"),
        ([call("[" + "[]," * 30_000 + "[]]")] * 3, "over 131,072 values"),
        (ASK * 9000, "9,000 messages"),
        ([{"role": "user", "content": "x" * 10**7}], "at least 10,000,"),
        ([{"role": "user", "content": "1 " * 200_000}], "characters, far more than"),
    ],
    ids=range(6),
)
def test_a_huge_chat_is_refused_by_the_cheapest_check(daemon, messages, cause):
    answer = daemon.http.post(CHAT, json={"model": SMOL, "messages": messages})
    assert cause in answer.json()["error"]["message"]


def test_large_requests_share_a_bound_that_small_ones_ignore(observed):
    def status_of_a_large_one():
        return observed.unix.post(CHAT, json={"a": "x" * (1 << 20)}).status_code

    with socket.create_connection(("127.0.0.1", observed.port), 20) as client:
        head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {4 << 20}\r\n\r\n"
        client.sendall(head.encode() + bytes(2 << 20))
        eventually(lambda: status_of_a_large_one() == 429, 2)
        assert observed.unix.post(CHAT, json={}).status_code == 400
    eventually(lambda: status_of_a_large_one() == 400)


def test_the_fields_of_a_form_count_towards_that_bound(observed):
    fields = {"padding": ["x" * 60_000] * 10}
    with socket.create_connection(("127.0.0.1", observed.port), 20) as client:
        head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {4 << 20}\r\n\r\n"
        client.sendall(head.encode() + bytes(2 << 20))
        eventually(lambda: observed.transcribe(b"", **fields).status_code == 429, 2)
        assert observed.transcribe(bytes(1 << 20)).status_code == 400  # a file is on disk
    eventually(lambda: observed.transcribe(b"", **fields).status_code == 400)


def test_a_prompt_has_the_same_limit_on_every_route(daemon, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(as_wav(silence(0.1)))
    for prompt, fits in (("я" * (32 << 10), True), ("я" * (32 << 10) + "!", False)):
        assert daemon.transcribe(path.read_bytes(), prompt=prompt).is_success == fits
        with daemon.realtime() as live:
            send(live, "session.update", session={"input_audio_transcription": {"prompt": prompt}})
            kinds = [json.loads(live.recv(60))["type"] for _ in range(2)]
            assert kinds[1] == ("session.updated" if fits else "error")
        with ExitStack() as outcome:
            if not fits:
                outcome.enter_context(pytest.raises(OptionError, match="prompt is over 64 KiB"))
            transcript(daemon, str(path), initial_prompt=prompt)


def test_the_largest_vocabulary_is_accepted_in_any_script(daemon, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(as_wav(silence(0.1)))
    terms = [f"{'ж' * 94}{number:06}" for number in range(100_000)]
    assert transcript(daemon, str(path), vocabulary=terms).text == ""


def test_a_headerless_file_keeps_its_suffix(daemon, tiny, tmp_path):
    (path := tmp_path / "call.ul").write_bytes(encoded(join("command"), 8000, "pcm_mulaw"))
    served, local = transcript(daemon, str(path)), tiny.transcribe(path)
    assert (served.duration, served.text) == (local.duration, local.text)
    assert errors(local.text, "command") == 0
    form = {"data": {"model": "tiny"}, "files": {"file": ("../call.ul", path.read_bytes())}}
    assert daemon.http.post("/v1/audio/transcriptions", **form).is_success
    (path := tmp_path / "notes.wav").write_text("not sound")
    error = transcript(daemon, str(path))
    assert isinstance(error, AudioError) and str(error).startswith(f"cannot read {path}: ")


PART = b'--b\r\ncontent-disposition: form-data; name="%s"%s\r\n\r\n%s\r\n'
FILE = PART % (b"file", b'; filename="a"', b"data")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (FILE, "ends before its last boundary"),
        (FILE * 2 + b"--b--", "one file"),
        (PART % (b"a", b"", b"") * 1025 + b"--b--", "number of fields is 1024"),
        (PART % (b"prompt", b"", b"\xff") + b"--b--", "not UTF-8"),
        (b"--b\r\na: b\r\n\r\n\r\n--b--", '"name" must be provided'),
        (b"--b?", "malformed"),
        (PART % (b"prompt", b"", bytes(65 << 10)) + b"--b--", "'prompt' is over 64 KiB"),
        (PART % (b"a" * 9000, b"", b"") + b"--b--", "header size"),
        (b"--b\r\n" + b"a: b\r\n" * 9000, "header count"),
    ],
    ids=range(9),
)
def test_a_bad_form_is_refused_with_its_fault(daemon, body, cause):
    headers = {"content-type": "multipart/form-data; boundary=b"}
    answer = daemon.http.post("/v1/audio/transcriptions", content=body, headers=headers)
    assert (answer.status_code, cause in answer.json()["error"]["message"]) == (400, True)


def test_a_recording_is_ranked_by_the_sound_that_it_holds(observed):
    def rank(audio):
        return ranks_of(observed, lambda: observed.transcribe(audio))[0]

    assert rank(COMMAND) == rank(endless_flac(hours=0.005)) == "LIVE"
    assert len(endless := endless_flac(hours=2)) < 30_000
    assert rank(endless) == "BULK"


def test_a_client_far_ahead_of_the_clock_has_its_pings_and_every_turn_answered(observed, held):
    turn, texts = encoded(join("command", 3.0)), []

    def flood():
        with observed.realtime(max_queue=None) as live:
            held.touch()
            try:
                for _ in range(40):  # over twice what a session takes before it waits
                    append(live, turn)
                assert live.ping().wait(20)
            finally:
                held.unlink()
            while len(texts) < 40:
                texts.extend(filter(None, [json.loads(live.recv(60)).get("transcript")]))

    ranks = ranks_of(observed, flood)
    assert (ranks[0], "BULK" in ranks) == ("LIVE", True)
    assert set(texts) == {TEXTS["command"]}


def test_a_huge_event_id_is_not_sent_back(daemon):
    with daemon.realtime() as live:
        live.recv()
        send(live, "unknown", event_id="x" * (2 << 20))
        error = json.loads(live.recv(60))["error"]
    assert (error["param"], error["event_id"]) == ("event_id", None)


def echoed_updates(protocol):
    session = {"input_audio_transcription": {"wake_phrase": "x" * 60_000}}
    protocol.send_text(json.dumps({"type": "session.update", "session": session}).encode())


def pings(protocol):
    for _ in range(500):
        protocol.send_ping(bytes(125))


def fragments(protocol):
    if not protocol.expect_continuation_frame:
        protocol.send_text(b"", fin=False)
    protocol.send_continuation(b"", fin=False)


def pongs(protocol):
    protocol.send_pong(b"")


@pytest.mark.parametrize("prepare", [echoed_updates, pings, fragments, pongs])
def test_a_websocket_that_reads_nothing_is_dropped_in_bounded_memory(observed, prepare):
    before = reset_peak_memory(observed)
    client, protocol = deaf_websocket(observed)
    with client, pytest.raises(ConnectionError):
        for _ in range(4000):
            prepare(protocol)
            client.sendall(b"".join(protocol.data_to_send()))
            time.sleep(0.005)
    eventually(lambda: not observed.metric(LIVE), 5)
    assert megabytes(observed, "VmHWM") - before < 30


def test_a_live_client_makes_no_turn_of_the_silence_at_its_end(daemon):
    events = []
    live = RemoteSpeechModel(str(daemon.socket), None).listen(Options(), TurnRules(), events.append)
    for samples in (join("command", 2.0), silence(70)):
        live.feed(samples)
        live.catch_up()
    live.end_turn()
    live.catch_up(wholly=True)
    live.close()
    assert ({event.turn for event in events}, events[-1].text) == ({0}, TEXTS["command"])


def test_wyoming_answers_a_client_that_has_half_closed(daemon):
    sound = wyoming_chunk(encoded(join(*["command", 3.0] * 8), 16_000), 16_000, 2)
    answer = tell_wyoming(daemon, sound + b'{"type": "audio-stop"}\n')
    assert answer.count(b"kitchen") == 8


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"type": \n', b"malformed"),
        (b"\xff\n", b"malformed"),
        (b'{"data": {}}\n', b"type must be text"),
        (b'{"type": "ping", "data_length": 1}\n{', b"malformed"),
        (b'{"type": "ping", "data_length": -1}\n', b"number of bytes"),
        (b'{"type": "ping", "data_length": 9999999}\n', b"too_large"),
        (b'{"type": "ping", "payload_length": 9}\n1', b"cut short"),
        (b" " * (1 << 20), b"too_large"),
        (wyoming_chunk(bytes(16 << 20), 8000, 1).partition(b"\n")[0] + b"\n", b"over 600 s"),
    ],
    ids=range(9),
)
def test_each_wyoming_fault_gets_an_error_event(daemon, data, cause):
    header, _, body = tell_wyoming(daemon, data).partition(b"\n")
    assert (json.loads(header)["type"], cause in body) == ("error", True)
