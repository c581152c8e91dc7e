"""The interfaces that need no daemon: Python, and the command as a whole process."""

import json
import subprocess
import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import wakeful
from benchmarks.interfaces.inputs import Tools
from benchmarks.workspace import BenchmarkError

MAX_REPLY_TOKENS = 16


class Python:
    """Each model is loaded on first use, which is the warm-up's."""

    def __init__(self, model: str, llm: str) -> None:
        self._model, self._llm = model, llm

    @cached_property
    def _transcriber(self) -> wakeful.Transcriber:
        return wakeful.Transcriber(self._model)

    @cached_property
    def _language_model(self) -> wakeful.LanguageModel:
        return wakeful.LanguageModel(self._llm)

    @cached_property
    def _voice(self) -> wakeful.Voice:
        return wakeful.Voice()

    def transcribe(self, path: Path, language: str | None) -> str:
        return self._transcriber.transcribe(path, language).text

    def timed_words(self, path: Path) -> str:
        result = self._transcriber.transcribe(path, "en", word_timestamps=True)
        return "".join(word.word for segment in result.segments for word in segment.words)

    def broadcast_subtitles(self, path: Path) -> str:
        result = self._transcriber.transcribe(path, "en", word_timestamps=True)
        return result.format("srt", subtitle_style="broadcast")

    def labelled(self, path: Path) -> str:
        return self._transcriber.transcribe(path, "en", speakers=True).format()

    def transcribe_many(self, paths: Sequence[Path]) -> list[str]:
        results = self._transcriber.transcribe_many(paths, language="en")
        return [own.text if isinstance(own, wakeful.Transcript) else "" for own in results]

    def speak(self, text: str) -> bytes:
        return self._voice.speak(text).tobytes()

    def chat(self, question: str, tools: Tools | None = None) -> str:
        reply = self._language_model.chat(question, MAX_REPLY_TOKENS, tools=tools)
        return "".join(reply) + "".join(call.name for call in reply.tool_calls)


class Command:
    def __init__(self, model: str, llm: str) -> None:
        self._transcribe, self._chat = ("transcribe", "--model", model), ("chat", "--model", llm)

    def transcribe(self, path: Path, language: str | None) -> str:
        return _run(*self._transcribe, path, *(("--language", language) if language else ()))

    def timed_words(self, path: Path) -> str:
        flags = "--language", "en", "--word-timestamps", "-f", "json"
        segments = json.loads(_run(*self._transcribe, path, *flags))["segments"]
        return "".join(word["word"] for segment in segments for word in segment["words"])

    def broadcast_subtitles(self, path: Path) -> str:
        flags = "--language", "en", "-f", "srt", "--subtitle-style", "broadcast"
        return _run(*self._transcribe, path, *flags)

    def labelled(self, path: Path) -> str:
        return _run(*self._transcribe, path, "--language", "en", "--speakers")

    def transcribe_many(self, paths: Sequence[Path]) -> list[str]:
        with TemporaryDirectory() as folder:
            _run(*self._transcribe, *paths, "--language", "en", "-f", "txt", "-o", folder)
            return [Path(folder, f"{path.stem}.txt").read_text("utf-8") for path in paths]

    def speak(self, text: str) -> bytes:
        with TemporaryDirectory() as folder:
            _run("say", text, "-o", path := Path(folder, "speech.wav"))
            return path.read_bytes()

    def chat(self, question: str) -> str:
        return _run(*self._chat, question, "--max-tokens", MAX_REPLY_TOKENS)


def _run(*arguments: object) -> str:
    command = [sys.executable, "-P", "-m", "wakeful", *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise BenchmarkError(f"wakeful {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout
