"""How many threads to use: the physical cores, capped by affinity and the cgroup's quota."""

import os
from collections.abc import Iterator
from pathlib import Path

from wakeful.errors import OptionError

MAX_THREADS = 1024


def thread_count(asked: int | None) -> int:
    if asked is None:
        return default_threads()
    if isinstance(asked, bool) or not isinstance(asked, int) or not 1 <= asked <= MAX_THREADS:
        raise OptionError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {asked!r}")
    return asked


def default_threads(root: Path = Path("/")) -> int:
    return max(1, min(_physical_cores(root), MAX_THREADS, *_quotas(root)))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _physical_cores(root: Path) -> int:
    if not hasattr(os, "sched_getaffinity"):
        import psutil

        return int(psutil.cpu_count(logical=False) or 1)
    processors = root / "sys/devices/system/cpu"
    return len(
        {
            _read(processors / f"cpu{cpu}/topology/thread_siblings_list") or cpu
            for cpu in os.sched_getaffinity(0)
        }
    )


def _quotas(root: Path) -> Iterator[int]:
    """Whole CPUs allowed by this process's cgroups and by each of their ancestors."""
    mount = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for level in (Path(group), *Path(group).parents):
            folder = mount / controllers / str(level).lstrip("/")
            if not controllers:  # version 2
                quota, _, period = _read(folder / "cpu.max").partition(" ")
            elif "cpu" in controllers.split(","):
                quota, period = (_read(folder / f"cpu.cfs_{n}_us") for n in ("quota", "period"))
            else:
                break
            if quota.isdigit() and period.isdigit():
                yield int(quota) // int(period)
