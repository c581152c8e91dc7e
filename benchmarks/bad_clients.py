"""Clients that misbehave towards a daemon of our own. Each prepares one act, to be repeated."""

import base64
import io
import json
import random
import socket
import string
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import av
import httpx
import numpy as np
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from benchmarks.audio import read_pcm16
from benchmarks.serving import RunningDaemon, remove_socket_folder, send
from benchmarks.soak import wav

Act = Callable[[], object]
COMMAND_PATH = Path(__file__).parents[1] / "tests/clips/command.flac"
_CHAT = "/v1/chat/completions"
_PATIENCE_SECONDS = 3  # after which a client leaves work that would take far longer


def endless_flac(hours: float) -> bytes:
    """Silence at 100 Hz, whose header states no length."""
    data = io.BytesIO()
    with av.open(data, "w", format="flac") as container:
        stream = container.add_stream("flac", 100, {"frame_size": "65535"}, layout="mono")
        silence = np.zeros((1, round(hours * 3600 * 100)), np.int16)
        frame = av.AudioFrame.from_ndarray(silence, format="s16", layout="mono")
        frame.sample_rate = 100
        container.mux([*stream.encode(frame), *stream.encode(None)])
    data.seek(22)  # the low 32 bits of STREAMINFO's count of samples, for which 0 is unknown
    data.write(bytes(4))
    return data.getvalue()


def made_up_terms(count: int, length: int, letters: str = string.ascii_lowercase) -> list[str]:
    rng = random.Random(0)
    return ["".join(rng.choices(letters, k=length)) for _ in range(count)]


def deaf_websocket(daemon: RunningDaemon) -> tuple[socket.socket, ClientProtocol]:
    """A Realtime connection from which nothing is read after the handshake."""
    protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1:{daemon.port}/v1/realtime"))
    protocol.send_request(protocol.connect())
    client = socket.create_connection(("127.0.0.1", daemon.port), 60)
    client.sendall(b"".join(protocol.data_to_send()))
    while not protocol.events_received():
        protocol.receive_data(client.recv(4096))
    return client, protocol


def tell_wyoming(daemon: RunningDaemon, data: bytes) -> bytes:
    """Send some bytes, half-close, and read all that comes back."""
    with socket.create_connection(("127.0.0.1", daemon.wyoming_port), 60) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: client.recv(4096), b""))


def wyoming_chunk(pcm: bytes, rate: int, width: int) -> bytes:
    format = {"rate": rate, "width": width, "channels": 1}
    header = {"type": "audio-chunk", "data": format, "payload_length": len(pcm)}
    return f"{json.dumps(header)}\n".encode() + pcm


def _poster(daemon: RunningDaemon, path: str, seconds: float, **content: object) -> Act:
    """An act that posts a request, and leaves if it has had no answer after so long."""
    request = httpx.Request("POST", daemon.url + path, **content)
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    data = f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode() + request.read()

    def act() -> None:
        with socket.create_connection(("127.0.0.1", daemon.port), 60) as client:
            client.sendall(data)
            deadline, answer = time.monotonic() + seconds, b""
            with suppress(TimeoutError):
                # An answer ends with its JSON, or with the empty chunk of a stream.
                while not answer.endswith((b"}", b"\r\n0\r\n\r\n")):
                    client.settimeout(max(1e-3, deadline - time.monotonic()))
                    if not (answer := client.recv(1 << 16)) or time.monotonic() > deadline:
                        break

    return act


def _upload(daemon: RunningDaemon, audio: bytes, seconds: float, **options: object) -> Act:
    form = {"model": "whisper-1", "options": json.dumps(options, ensure_ascii=False)}
    return _poster(daemon, "/wakeful/transcribe", seconds, data=form, files={"file": audio})


def _question(model: str, content: str = "Hi", count: int = 1) -> dict:
    messages = [{"role": "user", "content": content}] * count
    return {"model": model, "messages": messages, "max_tokens": 1}


def _model(daemon: RunningDaemon, role: str) -> str:
    return next(m["id"] for m in daemon.unix.get("/health").json()["models"] if m["role"] == role)


def huge_wyoming_event(daemon: RunningDaemon) -> Act:
    event = wyoming_chunk(bytes(16 << 20), 8000, 1)
    return lambda: tell_wyoming(daemon, event)


def malformed_wyoming_event(daemon: RunningDaemon) -> Act:
    return lambda: tell_wyoming(daemon, b'{"type": \n')


def huge_event_ids_unread(daemon: RunningDaemon) -> Act:
    client, protocol = deaf_websocket(daemon)
    protocol.send_text(json.dumps({"type": "unknown", "event_id": "x" * (2 << 20)}).encode())
    frame = b"".join(protocol.data_to_send())
    return lambda: client.sendall(frame)


def sound_far_faster_than_real_time(daemon: RunningDaemon) -> Act:
    turn = read_pcm16(COMMAND_PATH).tobytes() + bytes(32_000)
    audio = base64.b64encode(turn).decode()
    live = daemon.realtime(max_queue=None).__enter__()  # it ends with the process
    send(live, "session.update", session={"audio": {"input": {"format": {"rate": 16_000}}}})
    return lambda: send(live, "input_audio_buffer.append", audio=audio)


def largest_realtime_messages(daemon: RunningDaemon) -> Act:
    client, protocol = deaf_websocket(daemon)
    audio = base64.b64encode(bytes(15 << 20)).decode()
    protocol.send_text(json.dumps({"type": "input_audio_buffer.append", "audio": audio}).encode())
    frame = b"".join(protocol.data_to_send())
    return lambda: client.sendall(frame)


def json_of_empty_lists(daemon: RunningDaemon) -> Act:
    return _poster(daemon, _CHAT, 60, content=b'{"a": [' + b"[]," * 5_333_333 + b"[]]}")


def many_short_messages(daemon: RunningDaemon) -> Act:
    return _poster(daemon, _CHAT, 60, json=_question(_model(daemon, "resident"), count=400_000))


def one_huge_message(daemon: RunningDaemon) -> Act:
    question = _question(_model(daemon, "resident"), "word " * 3_200_000)
    return _poster(daemon, _CHAT, 60, json=question)


def flac_of_72_hours(daemon: RunningDaemon) -> Act:
    return _upload(daemon, endless_flac(72), _PATIENCE_SECONDS)


def giving_up_on_the_heavy_model(daemon: RunningDaemon) -> Act:
    """Its process is killed once it has loaded, and its folder removed, so it is ever loading."""
    ask = _poster(daemon, _CHAT, 0.02, json=_question(_model(daemon, "heavy")))

    def act() -> None:
        ask()
        if daemon.metric("wakeful_heavy_loaded"):
            (child,) = daemon.process.children()
            remove_socket_folder(child)
            child.kill()

    return act


def prompt_of_a_megabyte(daemon: RunningDaemon) -> Act:
    return _upload(daemon, COMMAND_PATH.read_bytes(), 60, initial_prompt="word " * 200_000)


def largest_vocabulary(daemon: RunningDaemon) -> Act:
    audio = wav(read_pcm16(COMMAND_PATH).tobytes())
    return _upload(daemon, audio, 60, vocabulary=made_up_terms(100_000, 90))


BAD_CLIENTS = (
    huge_wyoming_event,
    malformed_wyoming_event,
    huge_event_ids_unread,
    sound_far_faster_than_real_time,
    largest_realtime_messages,
    json_of_empty_lists,
    many_short_messages,
    one_huge_message,
    flac_of_72_hours,
    prompt_of_a_megabyte,
    largest_vocabulary,
    giving_up_on_the_heavy_model,
)
