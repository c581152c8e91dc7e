"""How many threads to use: the physical cores, capped by affinity and the cgroup's quota."""

import os

from wakeful import cgroups
from wakeful.arguments import number

MAX_THREADS = 1024


def thread_count(asked: int | None) -> int:
    if asked is None:
        return max(1, min(physical_cores(), MAX_THREADS, *cgroups.cpu_quotas()))
    return int(number("threads", asked, int, 1, MAX_THREADS))


def physical_cores() -> int:
    if not hasattr(os, "sched_getaffinity"):
        import psutil

        return int(psutil.cpu_count(logical=False) or 1)
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    paths = {cpu: cgroups.ROOT / siblings.format(cpu) for cpu in os.sched_getaffinity(0)}
    return len({cgroups.read_line(path) or cpu for cpu, path in paths.items()})
