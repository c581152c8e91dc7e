"""Spreads recordings over a Ray cluster, whose machines all see them at the same paths."""

import logging
import os
import warnings
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from wakeful.audio.source import open_audio
from wakeful.backends.devices import is_torch
from wakeful.errors import AudioError, DeviceError, WakefulError, warn
from wakeful.speech.transcript import Transcript

_MOST_TRIES = 3
_THREADS = 4  # of a worker, by default: more workers scale better than more threads
_BYTES_PER_SECOND = 16_000  # guessed, of a file that does not say how long it is
_PATIENCE_SECONDS = 60


class _RayWorker:
    def load(self, loading: Mapping[str, Any]) -> None:
        from wakeful.api.transcriber import Transcriber

        self._transcriber = Transcriber(**loading)

    def transcribe(self, path: str, options: Mapping[str, Any]) -> Transcript | AudioError:
        with warnings.catch_warnings(action="ignore"):  # the transcript holds them
            (result,) = self._transcriber.transcribe_many([path], **options)
        return result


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
    """For starting a cluster that reaches nothing beyond this machine. Yields its settings."""
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system: use the loopback address
    # Even with the dashboard and the reports off, the dashboard's process starts, and asks the
    # clouds' metadata services where it is. So would finding a TPU, which /dev/accel passes for.
    with patch.object(_ray()._private.node.Node, "start_api_server"):
        yield {"include_dashboard": False, "resources": {"TPU": 0}}


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        with ExitStack() as starting:
            settings = starting.enter_context(private_head()) if address == "local" else {}
            (ray := _ray()).init(
                address, logging_level=logging.ERROR, log_to_driver=False, **settings
            )
    except (OSError, ValueError, RuntimeError) as error:
        raise DeviceError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _needs(ray: Any, loading: Mapping[str, Any]) -> tuple[dict[str, int], int]:
    """What a worker takes, and how many the cluster has room for."""
    wants_gpu = is_torch(loading["device"]) and loading["device"] != "torch:cpu"
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    nodes = [node for node in nodes if node.get("CPU") and (node.get("GPU") or not wants_gpu)]
    threads = loading["threads"] or int(min([_THREADS, *(node["CPU"] for node in nodes)]))
    needs = {"CPU": threads, "GPU": 1} if wants_gpu else {"CPU": threads}
    if not (
        room := sum(
            int(min(node[name] // count for name, count in needs.items())) for node in nodes
        )
    ):
        raise DeviceError(f"no machine of the Ray cluster has {needs} for a worker")
    return {f"num_{name.lower()}s": count for name, count in needs.items()}, room


def transcribe_on_cluster(
    address: str, paths: Sequence[str], loading: Mapping[str, Any], options: Mapping[str, Any]
) -> Generator[tuple[str, Transcript | AudioError], None, None]:
    """They are started in the order given, and come as they finish."""
    with _connected(address) as ray:
        needs, room = _needs(ray, loading)
        loading = {**loading, "threads": needs["num_cpus"]}
        if Path(loading["model"]).is_dir():
            loading["model"] = str(Path(loading["model"]).absolute())
        actors, waiting, tries = (
            ray.remote(**needs)(_RayWorker),
            deque(paths),
            Counter[str | None](),
        )
        # A worker gets a file only when it has answered, so one that cannot be placed holds none.
        running: dict[Any, tuple[Any, str | None]] = {}

        def start() -> None:
            worker = actors.remote()
            running[worker.load.remote(loading)] = worker, None

        for _ in range(min(room, len(paths))):
            start()
        while waiting or any(path for _, path in running.values()):
            if not (done := ray.wait(list(running), timeout=_PATIENCE_SECONDS)[0]):
                if not any(path for _, path in running.values()):
                    warn("still waiting for a worker to start")
                continue
            worker, path = running.pop(done[0])
            try:
                result = ray.get(done[0])
            except ray.exceptions.RayError as error:
                if isinstance(cause := getattr(error, "cause", error), WakefulError):
                    raise cause from None
                ray.kill(worker)
                tries[path] += 1
                said = str(cause).strip().partition("\n")[0]
                if path is None and tries[None] >= _MOST_TRIES * room:
                    raise DeviceError(f"the workers cannot start: {said}") from error
                if path and tries[path] == _MOST_TRIES:
                    yield path, AudioError(f"{path}: {_MOST_TRIES} workers were lost on it: {said}")
                elif path:
                    warn(f"a worker was lost; {path} is tried again")
                    waiting.appendleft(path)
                start()
                continue
            if waiting:
                following = waiting.popleft()
                running[worker.transcribe.remote(str(Path(following).absolute()), options)] = (
                    worker,
                    following,
                )
            if path:
                yield path, result
