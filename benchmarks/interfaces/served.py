"""Clients of a running daemon: HTTP, Realtime and Wyoming."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import httpx
from websockets.sync.client import ClientConnection
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.tts import Synthesize

from benchmarks.audio import SAMPLE_RATE, read_pcm16
from benchmarks.interfaces.inputs import Tools
from benchmarks.interfaces.local import MAX_REPLY_TOKENS
from benchmarks.serving import RunningDaemon, append, send
from benchmarks.workspace import BenchmarkError

_CONCURRENT_UPLOADS = 8
_REALTIME_RATE = 24_000  # the protocol's default
_CHUNKS_PER_SECOND = 10
_TIMEOUT_SECONDS = 600


@cache
def _chunks(path: Path, rate: int) -> list[bytes]:
    """What a microphone would give. It is cached, since decoding is no part of a stream's cost."""
    pcm, step = read_pcm16(path, rate), rate // _CHUNKS_PER_SECOND
    return [pcm[start : start + step].tobytes() for start in range(0, len(pcm), step)]


def prepare_streams(path: Path) -> None:
    for rate in (SAMPLE_RATE, _REALTIME_RATE):
        _chunks(path, rate)


class Http:
    def __init__(self, daemon: RunningDaemon) -> None:
        self._daemon = daemon

    def _post(self, route: str, **content: Any) -> httpx.Response:
        answer = self._daemon.http.post(f"/v1/{route}", **content)
        if answer.is_error:
            raise BenchmarkError(f"{route} gave {answer.status_code}: {answer.text}")
        return answer

    def _upload(self, path: Path, fields: dict[str, str]) -> Any:
        files = {"file": (path.name, path.read_bytes())}
        data = {"model": "whisper-1"} | fields
        return self._post("audio/transcriptions", data=data, files=files).json()

    def transcribe(self, path: Path, language: str | None) -> str:
        return self._upload(path, {"language": language} if language else {})["text"]

    def timed_words(self, path: Path) -> str:
        fields = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
        words = self._upload(path, {"language": "en"} | fields)["words"]
        return " ".join(word["word"] for word in words)

    def labelled(self, path: Path) -> str:
        body = self._upload(path, {"language": "en", "response_format": "diarized_json"})
        return "".join(f"{own['speaker']}: {own['text']}\n" for own in body["segments"])

    def transcribe_many(self, paths: Sequence[Path]) -> list[str]:
        with ThreadPoolExecutor(_CONCURRENT_UPLOADS) as pool:
            return list(pool.map(lambda path: self.transcribe(path, "en"), paths))

    def speak(self, text: str) -> bytes:
        body = {"model": "tts-1", "voice": "alloy", "input": text}
        return self._post("audio/speech", json=body).content

    def chat(self, question: str, tools: Tools | None = None) -> str:
        messages = [{"role": "user", "content": question}]
        body = {"model": "auto", "messages": messages, "max_tokens": MAX_REPLY_TOKENS}
        answer = self._post("chat/completions", json=body | ({"tools": tools} if tools else {}))
        message = answer.json()["choices"][0]["message"]
        calls = message.get("tool_calls") or []
        return (message["content"] or "") + "".join(call["function"]["name"] for call in calls)


class Realtime:
    """Audio is sent as fast as it is taken, and the daemon finds the turns."""

    def __init__(self, daemon: RunningDaemon) -> None:
        self._daemon = daemon

    def transcribe(self, path: Path, language: str | None) -> str:
        given = {"transcription": {"language": language}} if language else {}
        # Events pile up while the audio is sent, and a full queue would hold back the pings.
        with self._daemon.realtime(max_queue=None) as live:
            send(live, "session.update", session={"audio": {"input": given}})
            for chunk in _chunks(path, _REALTIME_RATE):
                append(live, chunk)
            send(live, "input_audio_buffer.commit")
            send(live, "session.update", session={})  # its answer follows the last commit
            updates, turns, texts, events = 0, 0, [], _events(live)
            while updates < 2 or len(texts) < turns:
                event = next(events)
                updates += event["type"] == "session.updated"
                turns += event["type"] == "input_audio_buffer.committed"
                texts += [event["transcript"]] if "transcript" in event else []
        return " ".join(texts)

    def chat(self, question: str, tools: Tools | None = None) -> str:
        content = [{"type": "input_text", "text": question}]
        item = {"type": "message", "role": "user", "content": content}
        settings = {
            "output_modalities": ["text"],
            "max_output_tokens": MAX_REPLY_TOKENS,
            "tools": [{"type": "function"} | tool["function"] for tool in tools or []],
        }
        with self._daemon.realtime("model=gpt-realtime") as live:
            send(live, "conversation.item.create", item=item)
            send(live, "response.create", response=settings)
            done = next(event for event in _events(live) if event["type"] == "response.done")
        output = done["response"]["output"]
        return "".join(own.get("name") or own["content"][0]["text"] for own in output)


def _events(live: ClientConnection) -> Iterator[dict[str, Any]]:
    while True:
        event = json.loads(live.recv(_TIMEOUT_SECONDS))
        # A commit is empty if the daemon has just ended the last turn by itself.
        if event["type"] == "error" and event["error"]["code"] != "input_audio_buffer_commit_empty":
            raise BenchmarkError(f"Realtime gave an error: {event['error']['message']}")
        yield event


class Wyoming:
    def __init__(self, daemon: RunningDaemon) -> None:
        self._daemon = daemon

    def transcribe(self, path: Path, language: str | None) -> str:
        format = SAMPLE_RATE, 2, 1
        audio = (AudioChunk(*format, chunk) for chunk in _chunks(path, SAMPLE_RATE))
        events = Transcribe(language=language), AudioStart(*format), *audio, AudioStop()
        with self._daemon.wyoming(*events) as answers:
            return next(answers).data["text"]

    def speak(self, text: str) -> bytes:
        with self._daemon.wyoming(Synthesize(text)) as answers:
            audio = takewhile(lambda event: not AudioStop.is_type(event.type), answers)
            return b"".join(event.payload or b"" for event in audio)

    def chat(self, question: str) -> str:
        """The protocol cannot limit the reply's length."""
        with self._daemon.wyoming(Transcript(question)) as answers:
            return next(answers).data["text"]
