"""How many threads to use: the performance cores, capped by affinity and the cgroup's quota."""

from wakeful.arguments import number
from wakeful.loading import MAX_THREADS
from wakeful.system import cgroups
from wakeful.system.cores import performance_cores


def thread_count(asked: int | None) -> int:
    if asked is None:
        return max(1, min(performance_cores(), MAX_THREADS, *cgroups.cpu_quotas()))
    return int(number("threads", asked, int, 1, MAX_THREADS))
