"""The engine's scheduling, on a session that answers each need with its double."""

from types import SimpleNamespace

import pytest

from wakeful.speech.engine import SingleJobTask, SpeechEngine, SpeechTask, WindowJob, finished_job


def engine_of(lanes, steps):
    def step(needs):
        steps.append(sorted(needs.values()))
        return {lane: 2 * need for lane, need in needs.items()}

    return SpeechEngine(SimpleNamespace(lanes=range(lanes), step=step, share_done=lambda *_: 0.5))


def doubling(number, times=1):
    def work(_lane):
        value = number
        for _ in range(times):
            value = yield value
        return value

    return work


def task_of(*numbers):
    return SpeechTask(iter([WindowJob(doubling(number)) for number in numbers]))


def until_idle(engine):
    while engine.step():
        pass


def test_a_task_that_is_alone_fills_the_batch_before_a_step():
    jobs = [WindowJob(doubling(1)), finished_job(None), *(WindowJob(doubling(n)) for n in (2, 3))]
    engine = engine_of(2, steps := [])
    engine.add(SpeechTask(iter(jobs)))
    until_idle(engine)
    assert steps == [[1, 2], [3]] and [job.result for job in jobs] == [2, None, 4, 6]


def test_tasks_take_turns_at_a_lane():
    engine = engine_of(1, steps := [])
    engine.add(task_of(1, 2, 3))
    engine.add(task_of(10, 20))
    until_idle(engine)
    assert steps == [[1], [10], [2], [20], [3]]


def test_a_cancelled_task_frees_its_lane_and_starts_again_in_another_engine():
    first, task = engine_of(1, []), SingleJobTask(doubling(1, times=3))
    first.add(task)
    assert first.step() and first.step() and first.is_busy
    first.cancel(task)
    assert not first.is_busy and list(first.run(SingleJobTask(doubling(5)))) == [10]
    assert list(engine_of(1, steps := []).run(task)) == [8] and steps == [[1], [2], [4]]


def test_a_step_that_fails_is_the_error_of_only_the_tasks_in_it():
    engine, failing, waiting = engine_of(1, []), task_of(None), task_of(1)
    engine.add(failing)
    engine.add(waiting)
    engine.step()
    assert isinstance(failing.error, TypeError) and waiting.error is None
    with pytest.raises(TypeError):
        list(engine_of(1, []).run(SingleJobTask(doubling(None))))
