import numpy as np
import pytest

import wakeful
from support import op_table
from support.caches import read_cache
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.reference import ReferenceBackend
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.runtime.planner import plan


class Picky(ReferenceBackend):
    """A mock device: free once it is reached, and unable to run some ops."""

    name = "picky"

    def __init__(self, refused, trip_seconds=0.0):
        self.refused, self.trip_seconds = refused, trip_seconds

    def declines(self, node):
        return "no kernel" if isinstance(node.op, self.refused) else None

    def estimate(self, segment):
        return self.trip_seconds


@pytest.fixture
def cpu():
    return CpuBackend("f32", 1)


def case(name):
    made, graph, weights = op_table.make(name)
    graph.typical_rows.update(rows=100, new=100)
    return made, graph, weights


def test_declined_ops_fall_back_and_the_result_is_the_same(cpu):
    made, graph, weights = case("chain-5")
    planned = plan(graph, [Picky(ops.Attention), cpu])
    assert [backend.name for backend, _ in planned.segments()] == ["picky", "cpu"] * 2 + ["picky"]
    assert {p.reason for p in planned.placements if p.backend is cpu} == {"picky: no kernel"}
    executable = Executable(planned, weights)
    assert executable.devices == ["picky", "cpu"]
    (expected,) = op_table.run(cpu, graph, weights, made.steps)
    found = executable.run(made.steps[0], {}, Scratch())
    assert op_table.relative_error(found["y"], expected["y"]) < op_table.F32


def test_a_small_island_goes_back_unless_the_device_was_named(cpu):
    _, graph, _ = case("chain-5")
    costs = [cpu.estimate(s) for _, s in plan(graph, [Picky(ops.Attention), cpu]).segments()]
    assert costs[0] < min(costs[2], costs[4])
    backends = [Picky(ops.Attention, trip_seconds=costs[0] * 1.1), cpu]
    weighed = plan(graph, backends)
    assert [backend.name for backend, _ in weighed.segments()] == ["cpu", "picky"] * 2
    assert "too little work" in weighed.placements[0].reason
    assert plan(graph, backends, weigh_costs=False).placements[0].backend.name == "picky"


def test_a_cache_stays_on_one_device(cpu):
    _, graph, weights = case("cache-1-64")
    split = plan(graph, [Picky(ops.AttentionWeights), cpu], weigh_costs=False)
    assert {placement.backend.name for placement in split.placements} == {"cpu"}
    assert split.placements[0].reason == "the self cache is on cpu"
    users = [Executable(plan(graph, [backend]), weights) for backend in (cpu, Picky(()))]
    (spec,) = graph.caches
    assert np.all(read_cache(allocate_cache(spec, 1, users[:1]), spec, 0, 0, 1)[0] == 0)
    with pytest.raises(wakeful.DeviceError, match="one device"):
        allocate_cache(graph.caches[0], 1, users)


def test_an_op_that_no_device_takes_is_named():
    with pytest.raises(wakeful.DeviceError, match=r"Attention.*picky: no kernel"):
        plan(case("chain-5")[1], [Picky(ops.Attention)])
