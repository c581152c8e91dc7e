"""What the daemon costs while it waits, and how quickly it answers a command."""

import argparse
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

import wakeful
from benchmarks import corpus
from benchmarks.audio import read_pcm16, write_flac
from benchmarks.serving import RunningDaemon, append


def seconds(work: Callable[[], object], rest: float = 0.3) -> float:
    time.sleep(rest)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def waiting(daemon: RunningDaemon) -> None:
    before = daemon.cpu_seconds()
    time.sleep(60)
    print(f"an idle minute: {1e3 * (daemon.cpu_seconds() - before):.2f} ms of CPU")
    # Each is a new connection to a daemon that has idled.
    times = [1e3 * seconds(lambda: _health(daemon.socket), rest=2) for _ in range(7)]
    print(f"a trivial request: {np.median(times):.2f} ms, at worst {max(times):.2f}")
    noise = np.random.default_rng(0).normal(0, 10, 24_000 * 20).astype("<i2")
    for milliseconds in (20, 100):
        with daemon.realtime() as live:
            append(live, noise[:24_000].tobytes())
            time.sleep(1)
            before, start = daemon.cpu_seconds(), time.perf_counter()
            for index, chunk in enumerate(noise.reshape(-1, 24 * milliseconds)):
                time.sleep(max(0, start + index * milliseconds / 1e3 - time.perf_counter()))
                append(live, chunk.tobytes())
            share = (daemon.cpu_seconds() - before) / (time.perf_counter() - start)
        print(f"streaming silence, {milliseconds} ms at a time: {share:.1%} of a core")


def _health(path: Path) -> None:

    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.sendall(b"GET /health HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")
        assert b'"ready"' in b"".join(iter(lambda: client.recv(4096), b""))


def commands(daemon: RunningDaemon, model: str) -> None:
    clips = sorted(corpus.short_clips(), key=lambda clip: abs(clip.seconds - 3))[:8]
    transcriber = wakeful.Transcriber(model)

    def own(clip: corpus.Recording) -> float:
        return seconds(lambda: transcriber.transcribe(clip.path, "en"))

    def served(clip: corpus.Recording) -> float:
        audio = clip.path.read_bytes()
        return seconds(lambda: daemon.transcribe(audio, language="en").raise_for_status())

    own(clips[0]), served(clips[0])
    alone, quiet = np.median([[(own(c), served(c)) for c in clips] for _ in range(3)], axis=0).T
    print(
        f"a 3 s command: {1e3 * alone.mean():.0f} ms in process, "
        f"{quiet.mean() / alone.mean():.2f}x that served"
    )
    with tempfile.TemporaryDirectory() as folder:
        hour = np.resize(read_pcm16(corpus.benchmark_recording().path), 3600 * 16_000)
        write_flac(path := Path(folder, "hour.flac"), hour)
        fields = {
            "data": {"model": "whisper-1", "stream": "true"},
            "files": {"file": path.read_bytes()},
        }
    request = daemon.http.build_request("POST", "/v1/audio/transcriptions", **fields)
    with closing(daemon.http.send(request, stream=True)):
        time.sleep(2)
        ratios = np.array([[served(c) for c in clips] for _ in range(3)]) / alone
        assert daemon.metric('wakeful_in_flight{kind="request"}') == 1
        print(f"beside an hour-long file: {ratios.mean():.2f}x, at worst {ratios.max():.2f}x")
    left = last = time.perf_counter()
    for _ in range(60):  # until the first rest: a second later the daemon tidies its memory, once
        before = daemon.cpu_seconds()
        time.sleep(0.05)
        if daemon.cpu_seconds() - before <= 0.005:
            break
        last = time.perf_counter()
    print(f"its work stopped {1e3 * (last - left):.0f} ms after its client left")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    with RunningDaemon(
        "--model", options.model, "--llm", options.llm, "--wyoming-port", 0
    ) as daemon:
        commands(daemon, options.model)
        waiting(daemon)


if __name__ == "__main__":
    main()
