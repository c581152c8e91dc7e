"""Many clients at once, a fifth of whose requests are malformed or dropped half-way."""

import argparse
import io
import json
import random
import socket
import time
import wave
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wyoming.audio import AudioChunk, AudioStop

from benchmarks.audio import read_pcm16
from benchmarks.serving import RunningDaemon, append, send

_CLIPS = sorted(Path(__file__).parents[1].glob("tests/clips/*.flac"))
_WORDS = "apple river seven green tiger piano cloud bread".split()  # noqa: SIM905


def wav(pcm: bytes) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()


class Clients:
    """Each good request gives an answer that depends on its number alone."""

    def __init__(self, daemon: RunningDaemon) -> None:
        self._daemon, self._pcm = daemon, [read_pcm16(path).tobytes() for path in _CLIPS]
        self.good = (
            self.file,
            self.streamed_file,
            self.wyoming,
            self.realtime,
            self.chat,
            self.streamed_chat,
            self.models,
        )
        self.bad = (
            self.bad_audio,
            self.bad_json,
            self.bad_wyoming,
            self.cut_upload,
            self.left_file,
            self.left_chat,
            self.left_realtime,
        )

    def file(self, number: int) -> str:
        return self._daemon.transcribe(wav(self._pcm[number]), language="en").json()["text"]

    def streamed_file(self, number: int) -> str:
        answer = self._daemon.transcribe(wav(self._pcm[number]), language="en", stream="true")
        return "".join(line for line in answer.text.splitlines() if line != ":")  # a keep-alive

    def wyoming(self, number: int) -> str:
        audio = AudioChunk(16_000, 2, 1, self._pcm[number])
        with self._daemon.wyoming(audio, AudioStop()) as answers:
            return next(answers).data["text"]

    def realtime(self, number: int, stays: bool = True) -> str:
        given = {
            "format": {"rate": 16_000},
            "turn_detection": None,
            "transcription": {"language": "en"},
        }
        with self._daemon.realtime() as live:
            send(live, "session.update", session={"audio": {"input": given}})
            append(live, self._pcm[number])
            send(live, "input_audio_buffer.commit")
            events = map(json.loads, live if stays else ())
            return next((event["transcript"] for event in events if "transcript" in event), "")

    def _question(self, number: int, **more: object) -> dict:
        messages = [{"role": "user", "content": f"Say the word {_WORDS[number]}."}]
        return {"model": "auto", "messages": messages, "max_tokens": 8, "temperature": 0, **more}

    def chat(self, number: int) -> str:
        answer = self._daemon.http.post("/v1/chat/completions", json=self._question(number))
        return answer.json()["choices"][0]["message"]["content"]

    def streamed_chat(self, number: int) -> str:
        answer = self._daemon.http.post(
            "/v1/chat/completions", json=self._question(number, stream=True)
        )
        chunks = [json.loads(line[6:]) for line in answer.text.split("\n\n")[:-2] if line != ":"]
        return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)

    def models(self, _: int) -> str:
        return self._daemon.http.get("/v1/models").text

    def bad_audio(self, number: int) -> None:
        assert self._daemon.transcribe(b"not audio" * 10 ** (number % 6)).status_code == 400

    def bad_json(self, number: int) -> None:
        body = json.dumps(self._question(number))[: 5 + 9 * number]
        assert self._daemon.http.post("/v1/chat/completions", content=body).status_code == 400

    def bad_wyoming(self, number: int) -> None:
        self._leave(
            self._daemon.wyoming_port,
            b'{"type": "audio-chunk", "payload_length": 99}\n' + bytes(20 * number),
        )

    def _leave(self, port: int, data: bytes, seconds: float = 0) -> None:
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(data)
            time.sleep(seconds)

    def _raw(self, path: str, **content: object) -> bytes:
        request = self._daemon.http.build_request("POST", path, **content)
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        return f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode() + request.read()

    def _upload(self, number: int) -> bytes:
        fields = {"data": {"model": "whisper-1"}, "files": {"file": wav(self._pcm[number] * 20)}}
        return self._raw("/v1/audio/transcriptions", **fields)

    def cut_upload(self, number: int) -> None:
        self._leave(self._daemon.port, self._upload(number)[:-1000])

    def left_file(self, number: int) -> None:
        self._leave(self._daemon.port, self._upload(number), 0.1 * number)

    def left_chat(self, number: int) -> None:
        body = self._question(number, stream=True, max_tokens=500)
        self._leave(self._daemon.port, self._raw("/v1/chat/completions", json=body), 0.1 * number)

    def left_realtime(self, number: int) -> None:
        self.realtime(number, stays=False)


def soak(
    daemon: RunningDaemon, requests: int, clients: int, inputs: int = len(_WORDS), rest: float = 1.5
) -> list[dict]:
    """After each quarter: the outcomes, and the daemon's memory and descriptors."""
    made, rng = Clients(daemon), random.Random(0)
    expected = {(kind, number): kind(number) for kind in made.good for number in range(inputs)}

    def attempt(asked: tuple) -> str:
        found = asked[0](asked[1])
        if found != expected.get(asked, found):
            print(f"{asked[0].__name__} gave {found!r}, not {expected[asked]!r}")
        return (
            "abused" if asked[0] in made.bad else "right" if found == expected[asked] else "wrong"
        )

    rows = []
    with ThreadPoolExecutor(clients) as threads:
        for _ in range(4):
            kinds = [rng.choice(made.good if at % 5 else made.bad) for at in range(requests // 4)]
            outcomes = Counter(threads.map(attempt, [(k, rng.randrange(inputs)) for k in kinds]))
            while daemon.metric(r'wakeful_in_flight\{kind="(request|live|wyoming)'):
                time.sleep(0.1)
            time.sleep(rest)
            process = daemon.process
            others = len(process.net_connections("all"))  # these clients' own, kept alive
            row = {
                "5xx": daemon.metric(r'wakeful_requests_total.*status="5'),
                "files": process.num_fds() - others,
            }
            rows.append(
                {**outcomes, **row, "sockets": others, "MB": process.memory_info().rss >> 20}
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    models = "--model", "tiny", "--llm", "HuggingFaceTB/SmolLM2-135M-Instruct"
    with RunningDaemon(*models, "--wyoming-port", 0) as daemon:
        print(*soak(daemon, options.requests, options.clients), sep="\n")
        time.sleep(6)
        print(f"descriptors at the end: {daemon.process.num_fds()}", daemon.log, sep="\n")


if __name__ == "__main__":
    main()
