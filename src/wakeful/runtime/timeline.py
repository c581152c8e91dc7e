"""A plan's modelled time, found by running the real scheduler against a simulated clock."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from wakeful.graph.protocols import Modelled
from wakeful.runtime.executable import MAX_OVERLAPPED_STEPS, Carried, tasks_of
from wakeful.runtime.planner import Plan
from wakeful.runtime.scheduler import Schedule, Task

HOST_BUSY = "% of the time on the host's threads"
WORKER_BUSY = "% of the time in handing work over"
_NO_GAIN = 0.5  # two devices at half speed take as long as they would in turn


@dataclass(frozen=True)
class Timeline:
    seconds: float = 0
    host_seconds: float = 0  # for which the host's threads work
    overhead_seconds: float = 0  # for which one more thread hands work to a device

    def __add__(self, other: "Timeline") -> "Timeline":
        return Timeline(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __mul__(self, times: float) -> "Timeline":
        return Timeline(*(seconds * times for seconds in astuple(self)))

    def figures(self, rate: str, amount: float) -> dict[str, float]:
        """The named rate at which it does an amount of work, and how busy that keeps the CPU."""
        return {
            rate: amount / self.seconds,
            HOST_BUSY: 100 * self.host_seconds / self.seconds,
            WORKER_BUSY: 100 * self.overhead_seconds / self.seconds,
        }


def busy_seconds(tasks: Sequence[Task], overlap_speed: float) -> tuple[float, dict[str, float]]:
    """When the last task ends, and for how long each device works. Together they are slower."""
    schedule, now = Schedule(tasks), 0.0
    busy = dict.fromkeys((task.device for task in tasks), 0.0)
    left: dict[int, float] = {}  # by running task, the seconds that it would still take alone
    while schedule.unfinished:
        for device in busy:
            is_idle = all(tasks[index].device != device for index in left)
            if is_idle and (taken := schedule.take(device)) is not None:
                left[taken] = tasks[taken].seconds
        done = min(left.values())
        elapsed = done / (overlap_speed if len(left) > 1 else 1)
        now += elapsed
        for index in list(left):
            busy[tasks[index].device] += elapsed
            left[index] -= done
            if left[index] <= 0:
                del left[index]
                schedule.finish(index)
    return now, busy


def timeline(plan: Plan, chunks: int = 1, carried: Carried | None = None) -> Timeline:
    """Steps that `Executable.run_chunks` has in flight together, all of the typical size."""
    segments = plan.segments()
    modelled = [(on, segment) for on, segment in segments if isinstance(on, Modelled)]
    overlap_speed = min((on.overlap_speed for on, _ in modelled), default=_NO_GAIN)
    seconds, busy = busy_seconds(tasks_of(segments, chunks, carried or {}), overlap_speed)
    overhead = chunks * sum(on.cost(segment).overhead_seconds for on, segment in modelled)
    return Timeline(seconds + chunks * sum(plan.switches()), busy.get("cpu", 0), overhead)


def steps_timeline(plan: Plan, steps: int) -> Timeline:
    """Independent steps, which overlap a few at a time where a device takes turns with the CPU."""
    together = min(steps, MAX_OVERLAPPED_STEPS) if plan.is_assisted else 1
    return timeline(plan, together) * (steps / together)
