"""The limits that Linux's control groups put on this process. Elsewhere there are none."""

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


def memory_limits() -> Iterator[int]:
    for folder in _folders("memory"):
        limit = read_line(folder / "memory.max") or read_line(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            yield int(limit)
