"""A timeline of which segment ran on which device, in the trace format that Perfetto opens."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wakeful.files import atomic_write

_MAX_EVENTS = 500_000
_Span = tuple[str, str, int, float, float]  # device, segment, chunk, start and end
_recordings: list[list[_Span]] = []


def record(device: str, segment: str, chunk: int, start: float) -> None:
    """Note a run that began at `start` on the performance counter, and has just ended."""
    for spans in _recordings:
        if len(spans) < _MAX_EVENTS:
            spans.append((device, segment, chunk, start, time.perf_counter()))


@contextmanager
def tracing(path: Path | None) -> Iterator[None]:
    """Record a trace to `path`. It is written even if the work fails, when it is wanted most."""
    if path is None:
        yield
        return
    failure = None
    with atomic_write(path) as file:  # opened first, so that a bad path is refused before the work
        _recordings.append([])
        try:
            yield
        except BaseException as error:
            failure = error
        file.write(json.dumps({"traceEvents": _events(_recordings.pop())}).encode())
    if failure:
        raise failure


def _events(spans: list[_Span]) -> list[dict[str, Any]]:
    """A device is a process, whose runs take as few tracks as keep them from overlapping."""
    origin = min((span[3] for span in spans), default=0.0)
    tracks: dict[str, list[float]] = {}  # per device: when each track is next free
    events: list[dict[str, Any]] = []
    for device, segment, chunk, start, end in sorted(spans, key=lambda span: span[3]):
        ends = tracks.setdefault(device, [])
        track = next((at for at, free in enumerate(ends) if free <= start), len(ends))
        ends[track : track + 1] = [end]
        place = {"pid": 1 + list(tracks).index(device), "tid": 1 + track}
        times = {"ts": (start - origin) * 1e6, "dur": (end - start) * 1e6}
        events.append({"ph": "X", "name": segment, **place, **times, "args": {"chunk": chunk}})
    names = enumerate(tracks, 1)
    return events + [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for pid, name in names
    ]
