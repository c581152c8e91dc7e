"""Spreads recordings over a Ray cluster, whose machines all see them at the same paths."""

import logging
import os
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from wakeful.api.loader import Loader
from wakeful.api.speaker_model import speaker_folder
from wakeful.audio.source import open_audio
from wakeful.backends.devices import is_torch
from wakeful.errors import AudioError, DeviceError, WakefulError, warn
from wakeful.loading import Placement
from wakeful.speech.options import Options
from wakeful.speech.transcript import Transcript
from wakeful.weights.hub import Model

_MAX_TRIES = 3
_DEFAULT_THREADS = 4  # of a worker: more workers scale better than more threads
_BYTES_PER_SECOND = 16_000  # guessed, of a file that does not say how long it is
_WARNING_SECONDS = 60  # between warnings that no worker has started


@dataclass(frozen=True)
class WorkerModel:
    """What each worker loads."""

    name: str
    placement: Placement
    batch_size: int | None
    draft_model: str | None
    download_dir: Path | None
    speaker_model: Model | None = None


class _RayWorker:
    def load(self, model: WorkerModel) -> None:
        self._model = Loader(model.download_dir).speech(
            model.name,
            model.placement,
            batch_size=model.batch_size,
            draft_model=model.draft_model,
            speaker_model=model.speaker_model,
        )

    def transcribe(self, path: str, options: Options) -> Transcript | AudioError:
        *_, result = self._model.events([path], options)  # a transcript holds its warnings
        assert isinstance(result, Transcript | AudioError)
        return result


class _Assignment(NamedTuple):
    worker: Any
    path: str | None  # None while the worker loads the model


def expected_seconds(path: str) -> float:
    try:
        with open_audio(path, warn=lambda _: None) as audio:
            return audio.expected_seconds or Path(path).stat().st_size / _BYTES_PER_SECOND
    except (AudioError, OSError):
        return 0  # its worker will say why


def _ray() -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        return import_module("ray")
    except ImportError:
        raise DeviceError("--ray needs Ray: pip install 'wakeful[ray]'") from None


@contextmanager
def private_head() -> Iterator[dict[str, Any]]:
    """Yield the settings with which to start a cluster that reaches no other machine."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system: use the loopback address
    # Even with the dashboard and the reports off, the dashboard's process starts, and asks the
    # clouds' metadata services where it is. So would finding a TPU, which /dev/accel passes for.
    # Ray has no switch for that process, so the method that starts it is replaced meanwhile.
    node = _ray()._private.node.Node
    start_api_server = node.start_api_server
    node.start_api_server = lambda *_, **__: None
    try:
        yield {"include_dashboard": False, "resources": {"TPU": 0}}
    finally:
        node.start_api_server = start_api_server


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        with ExitStack() as starting:
            settings = starting.enter_context(private_head()) if address == "local" else {}
            ray = _ray()
            # Any other kind of job makes its workers import from the working folder first.
            settings["job_config"] = ray.job_config.JobConfig(_client_job=True)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
    except (OSError, ValueError, RuntimeError) as error:
        raise DeviceError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _worker_resources(ray: Any, placement: Placement) -> tuple[dict[str, int], int]:
    """The resources that a worker takes, and how many workers the cluster has room for."""
    wants_gpu = is_torch(placement.device) and placement.device != "torch:cpu"
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [node for node in nodes if node.get("CPU") and (node.get("GPU") or not wants_gpu)]
    threads = placement.threads or int(min([_DEFAULT_THREADS, *(node["CPU"] for node in nodes)]))
    needs = {"CPU": threads, "GPU": 1} if wants_gpu else {"CPU": threads}
    room = sum(int(min(node[name] // count for name, count in needs.items())) for node in nodes)
    if not room:
        raise DeviceError(f"no machine of the Ray cluster has {needs} for a worker")
    return {f"num_{name.lower()}s": count for name, count in needs.items()}, room


def transcribe_on_cluster(
    address: str, paths: Sequence[str], model: WorkerModel, options: Options
) -> Generator[tuple[str, Transcript | AudioError], None, None]:
    """Start the recordings in the order given, and yield each one's result as it finishes."""
    with _connected(address) as ray:
        resources, room = _worker_resources(ray, model.placement)
        model = replace(model, placement=replace(model.placement, threads=resources["num_cpus"]))
        model = replace(model, speaker_model=speaker_folder(model.speaker_model))
        if Path(model.name).is_dir():
            model = replace(model, name=str(Path(model.name).absolute()))
        worker_class = ray.remote(**resources)(_RayWorker)
        waiting = deque(paths)
        running: dict[Any, _Assignment] = {}  # by Ray's reference to the call
        losses = Counter[str | None]()  # of workers, by their assignment's path

        def start_worker() -> None:
            worker = worker_class.remote()
            running[worker.load.remote(model)] = _Assignment(worker, None)

        def is_transcribing() -> bool:
            return any(assignment.path for assignment in running.values())

        for _ in range(min(room, len(paths))):
            start_worker()
        while waiting or is_transcribing():
            finished, _ = ray.wait(list(running), timeout=_WARNING_SECONDS)
            if not finished:
                if not is_transcribing():
                    warn("still waiting for a worker to start")
                continue
            worker, path = running.pop(finished[0])
            try:
                result = ray.get(finished[0])
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                if isinstance(cause, WakefulError):
                    raise cause from None
                ray.kill(worker)
                losses[path] += 1
                reason = str(cause).strip().partition("\n")[0]
                if path is None:
                    if losses[None] >= _MAX_TRIES * room:
                        raise DeviceError(f"the workers cannot start: {reason}") from error
                elif losses[path] < _MAX_TRIES:
                    warn(f"a worker was lost; {path} is tried again")
                    waiting.appendleft(path)
                else:
                    yield (
                        path,
                        AudioError(f"{path}: {_MAX_TRIES} workers were lost on it: {reason}"),
                    )
                start_worker()
                continue
            # A worker gets a file only when it has answered, so one that cannot be placed has none.
            if waiting:
                next_path = waiting.popleft()
                call = worker.transcribe.remote(str(Path(next_path).absolute()), options)
                running[call] = _Assignment(worker, next_path)
            if path:
                yield path, result
