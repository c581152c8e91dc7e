"""What a misbehaving client costs the others in delay, and the daemon in memory. For Linux."""

import argparse
import multiprocessing
import re
import time
from collections.abc import Callable
from multiprocessing.synchronize import Event
from pathlib import Path

import numpy as np

from benchmarks import command_line
from benchmarks.audio import read_pcm16
from benchmarks.bad_clients import BAD_CLIENTS, COMMAND_PATH, Act
from benchmarks.report import markdown_table
from benchmarks.serving import RunningDaemon
from benchmarks.soak import wav
from benchmarks.workspace import BenchmarkError, progress

_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_HEAVY_LLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
_REST_SECONDS = 0.1  # between the good client's requests, and between the bad one's acts
_SETTLING_SECONDS = 2  # the daemon gives back freed memory a second after its last request
_HEADER = ["Client", "Acts", "Command", "at worst", "Chat", "at worst", "Peak MB", "MB after"]
_AT_WORK = r'wakeful_in_flight\{kind="(request|live|wyoming)'
_UNRESTING = "huge_event_ids_unread", "sound_far_faster_than_real_time"


def delays(daemon: RunningDaemon, llm: str, seconds: float) -> np.ndarray:
    """[rounds, 2]: the seconds that a 3 s command takes, and then a short chat."""
    audio = COMMAND_PATH.read_bytes()
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    question = {"model": llm, "messages": messages, "max_tokens": 6, "temperature": 0}
    requests = (
        lambda: daemon.transcribe(audio, language="en"),
        lambda: daemon.unix.post("/v1/chat/completions", json=question),
    )
    found, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        for request in requests:
            time.sleep(_REST_SECONDS)
            start = time.perf_counter()
            request().raise_for_status()
            found.append(time.perf_counter() - start)
    return np.reshape(found, (-1, 2))


def megabytes(daemon: RunningDaemon, name: str) -> float:
    status = Path(f"/proc/{daemon.child.pid}/status").read_text()
    return int(re.search(rf"{name}:\s*(\d+) kB", status)[1]) * 1024 / 1e6


def reset_peak_memory(daemon: RunningDaemon) -> float:
    """Start VmHWM afresh, and return the megabytes that are resident now."""
    Path(f"/proc/{daemon.child.pid}/clear_refs").write_text("5")
    return megabytes(daemon, "VmRSS")


def _repeat(prepare: Callable, daemon: RunningDaemon, ready: Event, acts) -> None:
    daemon.connect()  # the parent's connections are not to be shared
    act: Act = prepare(daemon)
    ready.set()
    while True:
        acts.value += 1
        act()
        time.sleep(0 if prepare.__name__ in _UNRESTING else _REST_SECONDS)


def measure(daemon: RunningDaemon, prepare: Callable, options: argparse.Namespace) -> list[str]:
    """The bad client has a process of its own, so that it holds no lock of the good one's."""
    usual = np.median(delays(daemon, options.llm, 2), axis=0)
    before = reset_peak_memory(daemon)
    context = multiprocessing.get_context("fork")
    ready, acts = context.Event(), context.RawValue("q")
    client = context.Process(target=_repeat, args=(prepare, daemon, ready, acts))
    client.start()
    try:
        if not ready.wait(60):
            raise BenchmarkError(f"{prepare.__name__} did not start")
        ratios = delays(daemon, options.llm, options.seconds) / usual
        if not client.is_alive():
            raise BenchmarkError(f"{prepare.__name__} failed")
    finally:
        client.kill()
        client.join()
    _wait_until_idle(daemon)
    figures = [f"{f(column):.2f}x" for column in ratios.T for f in (np.median, np.max)]
    figures += [f"{megabytes(daemon, name) - before:+.0f}" for name in ("VmHWM", "VmRSS")]
    return [prepare.__name__.replace("_", " "), str(acts.value), *figures]


def _wait_until_idle(daemon: RunningDaemon) -> None:
    deadline, used = time.monotonic() + 60, 0.0
    while (now := sum(daemon.process.cpu_times()[:2])) > used + 0.02 or daemon.metric(_AT_WORK):
        if time.monotonic() > deadline:
            raise BenchmarkError("the daemon is still at work a minute after its client left")
        used = now
        time.sleep(0.3)
    time.sleep(_SETTLING_SECONDS)


def main() -> None:
    names = [client.__name__ for client in BAD_CLIENTS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.abuse", description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--llm", default=_LLM)
    parser.add_argument("--heavy-llm", default=_HEAVY_LLM)
    parser.add_argument("--seconds", type=float, default=6, help="for each client")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="CLIENT")
    options = parser.parse_args()
    models = "--model", options.model, "--llm", options.llm, "--heavy-llm", options.heavy_llm
    rows = []
    with RunningDaemon(*models, "--wyoming-port", 0) as daemon:
        # The thread for long files touches its working memory once, and then keeps it.
        daemon.transcribe(wav(read_pcm16(COMMAND_PATH).tobytes() * 12)).raise_for_status()
        command, chat = 1e3 * np.median(delays(daemon, options.llm, 3), axis=0)
        for prepare in (client for client in BAD_CLIENTS if client.__name__ in options.only):
            rows.append(measure(daemon, prepare, options))
            progress(", ".join(rows[-1]))
    print(f"Alone, a command takes {command:.0f} ms and a chat {chat:.0f} ms.")
    print("Beside each bad client, the median and the worst of those delays, and memory's growth:")
    print(markdown_table(_HEADER, rows))


if __name__ == "__main__":
    command_line.run(main)
