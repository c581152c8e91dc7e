"""How Wakeful scales: with threads, beside a busy process, and with the length of a recording."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import av
import numpy as np

import wakeful
from benchmarks import command_line, corpus, report
from benchmarks.audio import read_pcm16

RATE = 16_000
MEASURE = """
import json, sys, wakeful
source = sys.stdin.buffer if sys.argv[1] == "-" else sys.argv[1]
result = wakeful.Transcriber(sys.argv[2], threads=2).transcribe(source, "en")
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([result.duration, result.processing_time, int(peak.split()[1]) * 1024]))
"""


def threads(model: str, runs: int, seconds: int) -> str:
    samples = read_pcm16(corpus.benchmark_recording().path)[: seconds * RATE] / np.float32(32768)
    one, two = (wakeful.Transcriber(model, threads=count) for count in (1, 2))

    def timed(transcriber: wakeful.Transcriber) -> float:
        return transcriber.transcribe(samples, "en").processing_time

    def beside_a_busy_process() -> float:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                return timed(two)
            finally:
                busy.kill()

    for transcriber in (one, two):
        transcriber.transcribe(samples[: 5 * RATE], "en")
    times = [(timed(one), timed(two), beside_a_busy_process()) for _ in range(runs)]
    return (
        f"Two threads are {median(a / b for a, b, _ in times):.2f} times as fast as one. Beside "
        f"one busy process their speed falls by {median(1 - b / c for _, b, c in times):.0%}."
    )


def cores(model: str, runs: int) -> str:
    """The whole job on 1, 2, 4 and more threads, up to one for each processor."""
    recording = corpus.benchmark_recording()
    clip = read_pcm16(recording.path)[: 3 * RATE] / np.float32(32768)
    counts = [1 << power for power in range(os.cpu_count().bit_length())]
    transcribers = [wakeful.Transcriber(model, threads=count) for count in counts]

    def seconds(source: Path | np.ndarray) -> np.ndarray:
        turns = [
            [transcriber.transcribe(source, "en").processing_time for transcriber in transcribers]
            for _ in range(runs + 1)
        ]
        return np.median(turns[1:], axis=0)

    long, short = seconds(recording.path), seconds(clip)
    rows = [
        [str(count), f"{recording.seconds / a:.1f}", f"{long[0] / a:.2f}", f"{1000 * b:.0f} ms"]
        for count, a, b in zip(counts, long, short, strict=True)
    ]
    return report.markdown_table(["Threads", "Times real time", "Gain", "3 s of speech"], rows)


def sparse_speech(minutes: int) -> Iterator[np.ndarray]:
    """Five minutes of speech in every hour, at its start, and silence otherwise."""
    speech = read_pcm16(corpus.benchmark_recording().path)[: 300 * RATE].reshape(5, -1)
    for minute in range(minutes):
        yield speech[minute % 60] if minute % 60 < len(speech) else np.zeros_like(speech[0])


def write_long_flac(path: Path, minutes: int) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("flac", rate=RATE, layout="mono", format="s16")
        stream.codec_context.options = {"frame_size": "4096"}  # as the reference encoder writes
        for pcm in sparse_speech(minutes):
            frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
            frame.sample_rate = RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def lengths(model: str, all_minutes: list[int]) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for minutes in all_minutes:
            write_long_flac(path := Path(folder, "long.flac"), minutes)
            for source, piped in ((str(path), b""), ("-", path.read_bytes())):
                time.sleep(0.3)
                output = subprocess.check_output(
                    [sys.executable, "-c", MEASURE, source, model], input=piped
                )
                duration, seconds, peak = json.loads(output)
                how = "pipe" if piped else "file"
                rows.append(
                    [f"{duration / 60:.0f} min, {how}", f"{seconds:.1f} s", f"{peak / 1e6:.0f} MB"]
                )
    return report.markdown_table(["Recording", "Time", "Peak memory"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("what", choices=["threads", "cores", "lengths"])
    parser.add_argument("--model", default="base")
    parser.add_argument("--runs", type=command_line.at_least(1), default=5)
    parser.add_argument("--seconds", type=command_line.at_least(1), default=220)
    parser.add_argument(
        "--minutes", type=command_line.at_least(1), nargs="+", default=[20, 60, 600]
    )
    options = parser.parse_args()
    if options.what == "threads":
        print(threads(options.model, options.runs, options.seconds))
    elif options.what == "cores":
        print(cores(options.model, options.runs))
    else:
        print(lengths(options.model, options.minutes))


if __name__ == "__main__":
    command_line.run(main)
