"""Any engine of `benchmarks.gpu`, which times its own jobs. Each answer is JSON."""

import json
import traceback
from collections.abc import Callable
from pathlib import Path

from benchmarks.adapters import Settings
from benchmarks.gpu.jobs import Setup
from benchmarks.shapes import SHAPES, is_speech, random_checkpoint


def _actions(name: str, folder: Path, setup: Setup) -> dict[str, Callable[..., object]]:
    if setup.engine != "wakeful":
        from benchmarks.gpu import peer

        jobs = peer.load_jobs(SHAPES[name]["model_type"], folder, setup)
        actions = {"settle": peer.settle}
    else:
        from benchmarks.gpu import ours

        if is_speech(name):
            speech = ours.OurSpeech(folder, setup)
            jobs, actions = speech.jobs, {"compare batches": speech.compare_batches}
        else:
            jobs, actions = ours.our_decoding(folder, setup), {}
    return actions | {
        "list": lambda: [(job.task, job.variant) for job in jobs],
        "run": lambda index: jobs[index].run(),
    }


def load(model: str, threads: int, size: None, settings: Settings) -> Callable[..., str]:
    actions = _actions(model, random_checkpoint(model), Setup(**settings))

    def answer(action: str, *arguments: object) -> str:
        try:
            return json.dumps({"result": actions[action](*arguments)})
        except Exception as error:  # the worker's other jobs may still work
            traceback.print_exc(limit=-8)
            return json.dumps({"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]})

    return answer
