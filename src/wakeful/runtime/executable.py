"""A plan, compiled and ready to replay."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from wakeful.errors import DeviceError
from wakeful.graph.ops import CacheSpec
from wakeful.graph.protocols import Buffer, Scratch, State, Weights
from wakeful.graph.structure import Step
from wakeful.runtime.planner import Plan


class Executable:
    def __init__(self, plan: Plan, weights: Weights) -> None:
        self.graph = plan.graph
        self.segments = plan.segments()
        self.devices = list(dict.fromkeys(backend.name for backend, _ in self.segments))
        self._programs = [backend.compile(segment, weights) for backend, segment in self.segments]

    def run(self, step: Step, state: State, scratch: Scratch) -> dict[str, NDArray[Any]]:
        values = dict(step)
        for program in self._programs:
            values |= program.run(values, state, scratch)
        return {value.name: values[value.name] for value in self.graph.outputs}


def allocate_cache(spec: CacheSpec, slots: int, users: Iterable[Executable]) -> Buffer:
    """Allocate a cache on the device that its ops were placed on."""
    homes = {
        backend.name: backend
        for user in users
        for backend, segment in user.segments
        if spec in segment.caches
    }
    if len(homes) != 1:
        raise DeviceError(f"the {spec.name} cache must be on one device, not on {sorted(homes)}")
    return homes.popitem()[1].allocate(spec, slots)
