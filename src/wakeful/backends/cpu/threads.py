"""How many threads to use: the physical cores, capped by affinity and the cgroup's quota."""

import os
from pathlib import Path

from wakeful.arguments import number
from wakeful.cgroups import cpu_quotas, read_line

MAX_THREADS = 1024


def thread_count(asked: int | None) -> int:
    if asked is None:
        return default_threads()
    return int(number("threads", asked, int, 1, MAX_THREADS))


def default_threads(root: Path = Path("/")) -> int:
    return max(1, min(_physical_cores(root), MAX_THREADS, *cpu_quotas(root)))


def _physical_cores(root: Path) -> int:
    if not hasattr(os, "sched_getaffinity"):
        import psutil

        return int(psutil.cpu_count(logical=False) or 1)
    processors = root / "sys/devices/system/cpu"
    return len(
        {
            read_line(processors / f"cpu{cpu}/topology/thread_siblings_list") or cpu
            for cpu in os.sched_getaffinity(0)
        }
    )
