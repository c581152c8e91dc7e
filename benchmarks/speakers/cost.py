"""The tables of time and memory. Each engine runs in a process of its own, and they take turns."""

import json
import statistics
import sysconfig
import time
import wave
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import environments, senko_wheel
from benchmarks.audio import SAMPLE_RATE
from benchmarks.corpus import Recording
from benchmarks.engines import Engine, Peer
from benchmarks.report import markdown_table
from benchmarks.speakers import conversations
from benchmarks.speakers.conversations import Conversation
from benchmarks.speakers.labelling import count_speakers, load_networks
from benchmarks.speakers.scoring import diarization_error
from benchmarks.worker import Worker
from benchmarks.worker_main import peak_memory_bytes
from benchmarks.workspace import build_once, work_folder
from wakeful.graph.protocols import Scratch
from wakeful.loading import Placement
from wakeful.speakers.diarizer import Diarizer
from wakeful.speakers.turns import SpeakerTurn

_READERS = 4


def _senko(threads: int) -> Worker:
    peer = Peer(environments.SENKO, None, environments.SENKO)
    settings = {"pytorch_folder": sysconfig.get_path("purelib")}
    engine = Engine("senko", "senko", ("senko",), peer, settings)
    return Worker(engine, str(senko_wheel.models()), threads, None)


def _as_wav(conversation: Conversation) -> Recording:
    def write(target: Path) -> None:
        with wave.open(str(target), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes(np.rint(conversation.samples * 32768).astype("<i2").tobytes())

    path = build_once(work_folder() / "speakers" / f"{conversation.key}.wav", write)
    return Recording(conversation.name, path, "", "en", conversation.seconds)


def speed(threads: int, minutes: float, runs: int) -> str:
    models = str(senko_wheel.models())
    labelled = {"speaker_model": models, "speakers": True}
    workers = [
        Worker(Engine("Wakeful's diarizer", "wakeful_speakers", ()), models, threads, None),
        _senko(threads),
        Worker(Engine("Parakeet", "wakeful", ()), "parakeet", threads, None),
        Worker(
            Engine("Parakeet with speakers", "wakeful", (), None, labelled),
            "parakeet",
            threads,
            None,
        ),
    ]
    warm_up, recording = (_as_wav(conversations.joined(_READERS, m)) for m in (0.5, minutes))
    with ExitStack() as stack:
        for worker in workers:
            stack.enter_context(worker).transcribe(warm_up)
        rounds = [[worker.transcribe(recording) for worker in workers] for _ in range(runs)]
    rows = []
    for worker, own in zip(workers, zip(*rounds, strict=True), strict=True):
        seconds = [run.seconds for run in own]
        rows.append(
            [
                worker.engine.name,
                f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})",
                f"{recording.seconds / statistics.median(seconds):.0f}",
                f"{own[-1].peak_memory_bytes / 1e6:.0f}",
            ]
        )
    return markdown_table(["Engine", "Seconds", "Times real time", "Peak memory, MB"], rows)


def senko_error(threads: int) -> str:
    with _senko(threads) as worker:
        texts = [(c, worker.transcribe(_as_wav(c)).text) for c in conversations.meetings()]
    results = [(c, [SpeakerTurn(*turn) for turn in json.loads(text)]) for c, text in texts]
    return markdown_table(["Engine", "Error, %"], [["senko", f"{diarization_error(results):.1f}"]])


def _length_row(threads: int, minutes: float) -> list[str]:
    conversation = conversations.joined(10, minutes)
    diarizer = Diarizer(load_networks(Placement(threads=threads)), Scratch())
    before, start = peak_memory_bytes(), time.perf_counter()
    for block in conversation.blocks:
        diarizer.add(block)
    heard = time.perf_counter()
    turns = diarizer.finish()
    end = time.perf_counter()
    seconds = [f"{end - start:.1f}", f"{end - heard:.1f}"]
    added = f"{(peak_memory_bytes() - before) / 1e6:.0f}"
    return [f"{minutes:g} min", *seconds, added, f"{count_speakers(turns)} of 10"]


def lengths(threads: int, all_minutes: list[float]) -> str:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [pool.submit(_length_row, threads, minutes).result() for minutes in all_minutes]
    header = ["Recording", "Seconds", "Of which after the end", "Added memory, MB", "Speakers"]
    return markdown_table(header, rows)
