"""Feeds `wakeful listen` at the pace of speech, and measures its delay, words and memory."""

import argparse
import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

import numpy as np
import psutil

import wakeful
from benchmarks import corpus
from benchmarks.audio import SAMPLE_RATE, read_pcm16
from benchmarks.scoring import score
from wakeful.speech.live.events import ListenEvent

_CHUNK, _BLOCK = 512, 1600  # samples that go at once to the command, and to Python
_PRELUDE = 10  # seconds of silence, while the models load


class Listening:
    """Each event gets `at`: the place in the sound that had been reached when it came."""

    def __init__(
        self, pcm: np.ndarray, *flags: str, pace: float = 1, stall_at: float = np.inf
    ) -> None:
        command = [sys.executable, "-m", "wakeful", "listen", "--json", "--language", "en", *flags]
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._child.stdin.write(bytes(2 * _PRELUDE * SAMPLE_RATE))  # more than a pipe holds
        time.sleep(1)
        self._start, self._pace, self.events = time.perf_counter(), pace, []
        threading.Thread(target=self._feed, args=(pcm,)).start()
        if stall_at < np.inf:
            threading.Timer(stall_at / pace, self._stall).start()
        process = psutil.Process(self._child.pid)
        for line in self._child.stdout:
            at = _PRELUDE + (time.perf_counter() - self._start) * pace
            self.events.append(json.loads(line) | {"at": at, "rss": process.memory_info().rss})
        assert self._child.wait() == 0

    def _feed(self, pcm: np.ndarray) -> None:
        for first in range(0, len(pcm), _CHUNK):
            due = self._start + (first + _CHUNK) / SAMPLE_RATE / self._pace
            time.sleep(max(0, due - time.perf_counter()))
            self._child.stdin.write(pcm[first : first + _CHUNK].tobytes())
        self._child.stdin.close()

    def _stall(self) -> None:
        self._child.send_signal(signal.SIGSTOP)
        time.sleep(10)
        self._child.send_signal(signal.SIGCONT)

    def delays(self, kind: str) -> np.ndarray:
        """Per turn: where its end was detected, the seconds from then to the first such event, and
        the megabytes in use."""
        ends = {e["turn"]: e["seconds"] for e in self.events if e["type"] == "speech_stopped"}
        firsts = {e["turn"]: e for e in reversed(self.events) if e["type"] == kind}
        rows = [
            (ends[t], (e["at"] - ends[t]) / self._pace, e["rss"] / 1e6) for t, e in firsts.items()
        ]
        return np.array(sorted(rows))

    @property
    def text(self) -> str:
        finals = [event for event in self.events if event["type"] == "final"]
        for final in finals:
            own = (e for e in self.events if e["type"] == "words" and e["turn"] == final["turn"])
            assert "".join(event["committed"] for event in own) == final["text"]
        return " ".join(final["text"] for final in finals)


def spread(seconds: np.ndarray) -> str:
    figures = 1e3 * np.percentile(seconds, [50, 95, 100])
    return (
        "median {:.0f} ms, 95% {:.0f} ms, worst {:.0f} ms".format(*figures) + f", of {len(seconds)}"
    )


def words(options: argparse.Namespace) -> None:
    recording = corpus.benchmark_recording()
    heard = Listening(read_pcm16(recording.path), "--model", options.model, pace=options.pace)
    print("from the detected end of speech to the final text:", spread(heard.delays("final")[:, 1]))
    whole = wakeful.Transcriber(options.model).transcribe(recording.path, "en").text
    print(
        "WER: {:.2f} live, {:.2f} as a file".format(
            *(score(recording.text, t).percent for t in (heard.text, whole))
        )
    )


def _in_python(
    ears: wakeful.Transcriber, pcm: np.ndarray, pace: float, **options: bool
) -> tuple[float, list[tuple[float, ListenEvent]]]:
    """The processor time of listening, and each event with the sound's place when it came."""
    start, processor = time.perf_counter(), time.process_time()

    def blocks() -> Iterator[np.ndarray]:
        for first in range(0, len(pcm), _BLOCK):
            time.sleep(max(0, start + (first + _BLOCK) / SAMPLE_RATE / pace - time.perf_counter()))
            yield pcm[first : first + _BLOCK]

    events = [((time.perf_counter() - start) * pace, e) for e in ears.listen(blocks(), **options)]
    return time.process_time() - processor, events


def cost(options: argparse.Namespace) -> None:
    """Processor time beside a file's, with early words and with only the final text."""
    pcm = read_pcm16(corpus.benchmark_recording().path)[: round(options.seconds * SAMPLE_RATE)]
    ears, as_file = wakeful.Transcriber(options.model), []
    for _ in range(4):
        processor = time.process_time()
        whole = ears.transcribe(pcm).text
        as_file.append(time.process_time() - processor)
    for name, asked in (("early words", {}), ("only final", {"only_final": True})):
        seconds, events = _in_python(ears, pcm, options.pace, **asked)
        text = " ".join(event.text for _, event in events if event.type == "final")
        print(
            f"{name}: {seconds / np.median(as_file[1:]):.2f} times a file's processor time, "
            f"{seconds * SAMPLE_RATE / len(pcm):.1%} of a core; "
            f"{score(whole, text).percent:.2f}% of words differ from the file's"
        )
        for title, since, kinds in (
            ("first word", "speech_started", ("committed", "tentative")),
            ("first committed word", "speech_started", ("committed",)),
            ("final text", "speech_stopped", ("text",)),
        ):
            starts = {e.turn: e.seconds for _, e in events if e.type == since}
            shown = [(at, e) for at, e in events if any(getattr(e, kind, "") for kind in kinds)]
            delays = {e.turn: at - starts[e.turn] for at, e in reversed(shown)}
            print(f"  from {since} to the {title}:", spread(np.array(list(delays.values()))))


def answers(options: argparse.Namespace) -> None:
    pause = np.zeros(3 * SAMPLE_RATE, np.int16)
    pcm = np.concatenate([p for c in corpus.short_clips()[:8] for p in (read_pcm16(c.path), pause)])
    heard = Listening(
        pcm, "--model", options.model, "--answer", "--llm", options.llm, "--max-tokens", "24"
    )
    print(
        "from the detected end of speech to the first token:",
        spread(heard.delays("answer_text")[:, 1]),
    )


def hour(options: argparse.Namespace) -> None:
    """The recording over and over, with a minute's pause between, and one stall of 10 s."""
    once = np.append(
        read_pcm16(corpus.benchmark_recording().path), np.zeros(60 * SAMPLE_RATE, "i2")
    )
    pcm = np.resize(once, 3600 * SAMPLE_RATE)
    rows = Listening(pcm, "--model", options.model, pace=options.pace, stall_at=1850).delays(
        "final"
    )
    for start in range(0, 3600, 600):
        own = rows[(rows[:, 0] - _PRELUDE) // 600 == start // 600]
        print(f"from minute {start // 60}: {spread(own[:, 1])}; {own[:, 2].max():.0f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (words, cost, answers, hour)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--model", default="base")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--pace", type=float, default=1, help="times real time")
    parser.add_argument("--seconds", type=float, default=120, help="of speech, for cost")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
