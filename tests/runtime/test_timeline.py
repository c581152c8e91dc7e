"""The modelled time of a schedule."""

import pytest

from wakeful.runtime.scheduler import Task
from wakeful.runtime.timeline import busy_seconds


def alternating(chunks, steps):
    """Each chunk is a chain of one-second tasks, on the CPU and the NPU in turn."""
    return [
        Task(("cpu", "npu")[step % 2], 1, frozenset([chunk * steps + step - 1] if step else []))
        for chunk in range(chunks)
        for step in range(steps)
    ]


@pytest.mark.parametrize(
    ("chunks", "overlap_speed", "seconds"),
    [(1, 0.8, 10), (2, 1, 11), (2, 0.8, 13.25), (2, 0.5, 20)],
)
def test_only_what_overlaps_is_slowed(chunks, overlap_speed, seconds):
    found, busy = busy_seconds(alternating(chunks, 10), overlap_speed)
    assert found == pytest.approx(seconds)
    assert busy["cpu"] == pytest.approx(busy["npu"])


def test_a_device_runs_one_task_at_a_time():
    tasks = [Task("cpu", 2, frozenset()), Task("cpu", 3, frozenset()), Task("npu", 1, frozenset())]
    assert busy_seconds(tasks, 1) == (5, {"cpu": 5, "npu": 1})
