"""A device that fails while threads share a program."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from support import op_table
from wakeful import DeviceError, WakefulWarning
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.reference import ReferenceBackend
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import plan


class Npu(ReferenceBackend):
    """A mock NPU that takes all but attention. Its hooks may wait, or raise."""

    name = "npu"

    def __init__(self):
        self.on_estimate = self.on_run = lambda: None

    def declines(self, node):
        return "no kernel" if isinstance(node.op, ops.Attention) else None

    def estimate(self, segment):
        self.on_estimate()
        return 0.0

    def compile(self, segment, weights):
        program = super().compile(segment, weights)

        def run(*arguments):
            self.on_run()
            return program.run(*arguments)

        return SimpleNamespace(run=run)


def fail():
    raise DeviceError("error 1002")


@pytest.fixture
def shared():
    made, graph, weights = op_table.make("chain-5")
    graph.typical_rows.update(rows=100, new=100)
    npu, cpu = Npu(), CpuBackend("f32", 1)
    executable = Executable(plan(graph, [npu, cpu]), weights)
    (expected,) = op_table.run(cpu, graph, weights, made.steps)

    def check(_=None):
        (found,) = executable.run_chunks(made.steps, {}, Scratch(), {})
        assert op_table.relative_error(found["y"], expected["y"]) < op_table.F32

    return SimpleNamespace(npu=npu, executable=executable, check=check)


def test_tasks_made_for_the_old_plan_are_not_used_with_the_new(shared):
    def let_another_thread_fail_first():
        shared.npu.on_estimate, shared.npu.on_run = lambda: None, fail
        with ThreadPoolExecutor() as threads:
            threads.submit(shared.check).result()
        shared.npu.on_run = lambda: None

    shared.npu.on_estimate = let_another_thread_fail_first
    with pytest.warns(WakefulWarning, match="its work moves to cpu"):
        shared.check()
    shared.check()
    assert shared.executable.devices == ["cpu"]


def test_threads_that_fail_together_move_the_work_once(shared):
    together = threading.Barrier(4, timeout=60)
    shared.npu.on_run = lambda: (together.wait(), fail())
    with (
        warnings.catch_warnings(record=True, action="always") as said,
        ThreadPoolExecutor(4) as threads,
    ):
        list(threads.map(shared.check, range(4)))
    (warning,) = said
    assert "its work moves to cpu" in str(warning.message)
