"""Tasks on several devices: any order that is allowed, and no way to get stuck."""

import random
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import scheduling
from wakeful.runtime.scheduler import Schedule, Task, TaskError, run_tasks

DEVICES = ("cpu", "npu", "gpu")


def random_tasks(seed, count):
    rng = random.Random(seed)
    needs = (frozenset(rng.sample(range(at), min(at, rng.randrange(4)))) for at in range(count))
    return [Task(rng.choice(DEVICES), rng.choice([0, 1e-4, 3e-4]), own) for own in needs]


def run(tasks, perform, timeout_seconds=60):
    run_tasks(tasks, perform, "cpu", dict.fromkeys(DEVICES[1:], timeout_seconds))


@given(st.integers(), st.integers(1, 40))
def test_every_dependency_holds_and_a_device_does_one_thing_at_a_time(seed, count):
    tasks, events = random_tasks(seed, count), []

    def perform(index):
        events.append(("start", index))
        time.sleep(tasks[-index].seconds)  # not what was estimated
        events.append(("end", index))

    run(tasks, perform)
    assert len(events) == len(set(events)) == 2 * count
    for index, task in enumerate(tasks):
        assert all(events.index(("end", n)) < events.index(("start", index)) for n in task.needs)
    for device in DEVICES:
        own = [kind for kind, index in events if tasks[index].device == device]
        assert own == ["start", "end"] * (len(own) // 2)


@given(st.integers(), st.integers(1, 30), st.data())
def test_a_failure_ends_the_run_before_anything_that_needs_it(seed, count, data):
    tasks, doomed, started = random_tasks(seed, count), data.draw(st.integers(0, count - 1)), []

    def perform(index):
        started.append(index)
        if index == doomed:
            raise OSError("the driver is gone")

    with pytest.raises(TaskError) as caught:
        run(tasks, perform)
    assert (caught.value.index, str(caught.value.cause)) == (doomed, "the driver is gone")
    assert not any(doomed in tasks[index].needs for index in started)


def test_no_thread_outlives_the_run():
    used = set()
    for seed in range(20):
        run(random_tasks(seed, 9), lambda _: used.add(threading.current_thread()))
        assert not any(thread.is_alive() for thread in used)


def test_a_hang_is_an_error():
    never = threading.Event()
    with pytest.raises(TaskError) as caught:
        run(
            [Task("npu", 0, frozenset()), Task("cpu", 0, frozenset([0]))],
            lambda _: never.wait(),
            0.05,
        )
    never.set()
    assert isinstance(caught.value.cause, TimeoutError)


def test_the_task_with_the_longest_chain_behind_it_goes_first():
    tasks = [Task("cpu", 1, frozenset())] * 3
    tasks += [Task("npu", seconds, frozenset([at])) for at, seconds in [(0, 2), (1, 1), (4, 2)]]
    schedule = Schedule(tasks)
    assert [schedule.take("cpu") for _ in range(4)] == [1, 0, 2, None]


def test_out_of_order_prefill_keeps_the_npu_busy():
    tasks = scheduling.prefill_tasks(chunks=4, busy_seconds=1)
    in_order = scheduling.modelled_seconds(scheduling.in_order(tasks, 4))
    assert 1 - 1 / in_order == pytest.approx(0.37, abs=0.002)
    assert scheduling.modelled_seconds(tasks) <= 0.82 * in_order
