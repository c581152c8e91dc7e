"""How much memory a model may still take."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from wakeful.cgroups import memory_limits
from wakeful.errors import DeviceMemoryError, warn

T = TypeVar("T")


def free_memory() -> int:
    """The free bytes: the least that the system, a container and an address-space limit allow."""
    import psutil

    limits = [psutil.virtual_memory().available, *memory_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append(cap - process.memory_info().vms)
    return max(0, int(min(limits)))


def describe_size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"


def halved(count: int, what: str, error: DeviceMemoryError) -> int:
    if count == 1:
        raise error
    cause = str(error).partition(";")[0]
    warn(f"{cause}, so the {what} go from {count} to {count // 2}")
    return count // 2


def with_as_many_as_fit(make: Callable[[int], T], count: int, what: str) -> T:
    while True:
        try:
            return make(count)
        except DeviceMemoryError as error:
            count = halved(count, what, error)


def give_back_freed_memory() -> None:
    """Trim glibc's heaps, in which a burst of requests would otherwise stay resident."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
