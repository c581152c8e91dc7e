"""How much memory a model may still take."""

import weakref
from collections.abc import Callable
from typing import TypeVar

from wakeful.errors import DeviceMemoryError, warn
from wakeful.system.cgroups import memory_headroom

T = TypeVar("T")

_reserved: dict[int, int] = {}  # bytes, by the id of their owner


def reserve_memory(owner: object, count: int) -> None:
    """Note the bytes that a model will take once it runs. Until then, no cgroup counts them."""
    _reserved[id(owner)] = count
    weakref.finalize(owner, _reserved.pop, id(owner))


def free_memory() -> int:
    """The free bytes: the least that the system, a container and an address-space limit allow."""
    import psutil

    process = psutil.Process()
    taken = process.memory_info()
    # What is resident has been charged already, and may all be the models'.
    still_to_come = max(0, sum(_reserved.copy().values()) - taken.rss)
    limits = [psutil.virtual_memory().available]
    limits += [headroom - still_to_come for headroom in memory_headroom()]
    if hasattr(psutil, "RLIMIT_AS"):
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            limits.append(cap - taken.vms)
    return max(0, int(min(limits)))


class BatchLimit:
    """The most that a stage takes at once. Running out of device memory halves it, with a warning.
    If even one does not fit, that is an error, and the limit stays."""

    def __init__(self, most: int, what: str) -> None:
        self.most, self._what = most, what

    def run(self, work: Callable[[int], T], wanted: int) -> T:
        """Do the work on as many as fit, of so many."""
        count = first = min(wanted, self.most)
        while True:
            try:
                result = work(count)
                break
            except DeviceMemoryError as error:
                if count <= 1:
                    raise
                cause, count = str(error).partition(";")[0], count // 2
        if count < first:
            self.most = count
            warn(f"{cause}, so the {self._what} go from {first} to {count}")
        return result


def with_as_many_as_fit(make: Callable[[int], T], count: int, what: str) -> T:
    return BatchLimit(count, what).run(make, count)
