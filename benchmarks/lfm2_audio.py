"""LFM2.5-Audio at its real size, beside `liquid-audio`, which writes it random weights.

The first sound is timed from a whole question of 3 s. Frames are timed within an answer, so the
rate pays for the text between them. 12.5 a second is real time.
"""

import argparse
import base64
import json
import re
import time
from pathlib import Path

import numpy as np

from benchmarks import command_line, report
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.environments import REPOSITORY
from benchmarks.lfm2_audio_files import PUBLISHED, run_peer, write_small_files
from benchmarks.room import resampled
from benchmarks.serving import RunningDaemon, append, send
from benchmarks.workspace import BenchmarkError, build_once, progress, work_folder
from wakeful.api.loader import Loader
from wakeful.api.local_chat import LocalChatModel
from wakeful.graph import ops
from wakeful.loading import Placement
from wakeful.text.chat_model import AudioPrompt
from wakeful.text.options import ChatOptions
from wakeful.text.parts import AudioPiece, TurnAudio

_FRAMES = 2 * PUBLISHED["interleaved_n_audio"]  # after the first: two runs, and the text after each
_TOKENS_PER_FRAME = PUBLISHED["interleaved_n_text"] / PUBLISHED["interleaved_n_audio"]


def checkpoint() -> Path:
    def write(folder: Path) -> None:
        progress("liquid-audio is writing random weights ...")
        write_small_files(folder, PUBLISHED)
        run_peer("write", folder)

    return build_once(work_folder() / "models" / "random" / "lfm2.5-audio", write)


def frame_times(model: LocalChatModel, question: np.ndarray) -> list[float]:
    messages = [{"role": role, "content": "..."} for role in ("system", "user")]
    times, start = [], time.perf_counter()
    reply = model.chat(messages, ChatOptions(), AudioPrompt(None, [TurnAudio((question,))]))
    for part in reply.parts():
        if isinstance(part, AudioPiece) and len(part.samples):
            times.append(time.perf_counter() - start)
        if len(times) > _FRAMES:
            break
    reply.close()
    return times


def frames_at_the_limit(model: LocalChatModel) -> float:
    """How many a second the memory's measured rate allows, if nothing is found in a cache."""
    cpu, backbone = model.roles.cpu, model.engine.program.graph
    by_op = [(node.op, cpu.techniques.bytes_read(node.op)) for node in backbone.nodes]
    layers = sum(size for op, size in by_op if not isinstance(op, ops.TopTokens | ops.Logits))
    vocabulary = sum(size for op, size in by_op if isinstance(op, ops.TopTokens))
    network = model.loaded.speech_language_model.network
    sound = sum(cpu.footprint(program.graph) for program in network.speaking_programs)
    per_frame = layers + sound + _TOKENS_PER_FRAME * (layers + vocabulary)
    return cpu.measure_peaks().bytes_read / per_frame


def row(name: str, runs: list[list[float]], limit: float | None = None) -> list[str]:
    first = np.median([times[0] for times in runs])
    rate = np.median([(len(times) - 1) / (times[-1] - times[0]) for times in runs])
    return [name, f"{first:.2f}", f"{rate:.1f}", f"{rate / limit:.0%}" if limit else ""]


def spoken_turn(folder: Path, question: np.ndarray, threads: int) -> str:
    """Through Realtime, with the one model in all three roles."""
    flags = "--model", folder, "--llm", folder, "--threads", threads
    pcm = (resampled(question, SAMPLE_RATE, 24_000) * 32767).astype("<i2").tobytes()
    with RunningDaemon(*flags) as daemon, daemon.realtime("model=gpt-realtime") as socket:
        send(socket, "session.update", session={"type": "realtime", "max_output_tokens": 12})
        append(socket, pcm + bytes(3 * 2 * 24_000))
        size = 0
        while (event := json.loads(socket.recv(300)))["type"] != "response.done":
            if event["type"] == "error":
                raise BenchmarkError(event["error"]["message"])
            if event["type"] == "response.output_audio.delta":
                size += len(base64.b64decode(event["delta"]))
        status = Path(f"/proc/{daemon.child.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
    return f"{size / 48_000:.2f} s of sound, and a peak of {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lfm2_audio", description=__doc__)
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--runs", type=command_line.at_least(1), default=3)
    parser.add_argument("--peers", nargs="*", default=["float32", "bfloat16"])
    options = parser.parse_args()
    folder, rows = checkpoint(), []
    question = read_samples(REPOSITORY / "samples/sample.flac")[: 3 * SAMPLE_RATE]
    print(f"A turn through Realtime: {spoken_turn(folder, question, options.threads)}", flush=True)
    for precision in ("int8", "int4"):
        placement = Placement(precision=precision, threads=options.threads)
        model = Loader(concurrent=True).chat(folder, placement, speaks=True)
        # Each question differs, so that the prefix cache holds only the system prompt.
        runs = [frame_times(model, np.roll(question, run)) for run in range(options.runs)]
        rows.append(row(f"Wakeful, {precision}", runs, frames_at_the_limit(model)))
    np.save(sound := folder.with_name("question.npy"), question)
    for dtype in options.peers:
        lines = run_peer("time", folder, sound, dtype, options.threads, _FRAMES, options.runs)
        rows.append(row(f"liquid-audio, {dtype}", list(map(json.loads, lines.splitlines()))))
    print(f"{report.processor()}, {options.threads} threads")
    header = ["Median", "First sound, s", "Frames a second", "Of the memory's limit"]
    print(report.markdown_table(header, rows))


if __name__ == "__main__":
    command_line.run(main)
