"""The limits that Linux's control groups put on this process. Elsewhere there are none."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")


def read_line(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _folders(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of their ancestors, in either version."""
    for line in read_line(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            for level in (Path(group), *Path(group).parents):
                yield ROOT / "sys/fs/cgroup" / controllers / str(level).lstrip("/")


def cpu_quotas() -> Iterator[int]:
    """The quota of each group that has one, in whole CPUs."""
    for folder in _folders("cpu"):
        quota, _, period = read_line(folder / "cpu.max").partition(" ")
        if not quota:
            quota, period = (read_line(folder / f"cpu.cfs_{n}_us") for n in ("quota", "period"))
        if quota.isdigit() and period.isdigit():
            yield int(quota) // int(period)


def memory_headroom() -> Iterator[int]:
    """The bytes that each group with a limit may still take."""
    for folder in _folders("memory"):
        limit = read_line(folder / "memory.max") or read_line(folder / "memory.limit_in_bytes")
        usage = read_line(folder / "memory.current") or read_line(folder / "memory.usage_in_bytes")
        if limit.isdigit():
            yield int(limit) - max(0, int(usage or 0) - _reclaimable_bytes(folder))


def _reclaimable_bytes(folder: Path) -> int:
    """The part of a group's usage that the kernel can drop at no harm.

    That is the page cache on the file lists, which leave out tmpfs and locked pages. Mapped files
    do not count: they hold a loaded model's weights, which would be read again at every step.
    """
    lines = map(str.split, read_line(folder / "memory.stat").splitlines())
    stat = Counter({name: int(count) for name, count in lines})
    if "total_inactive_file" in stat:  # version 1, whose plain names leave out the groups below
        cache = stat["total_inactive_file"] + stat["total_active_file"]
        return max(0, cache - stat["total_mapped_file"])
    cache = stat["inactive_file"] + stat["active_file"]
    return max(0, cache - stat["file_mapped"]) + stat["slab_reclaimable"]
