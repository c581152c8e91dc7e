"""How many performance cores there are. A matmul waits for its slowest thread."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from wakeful.system import cgroups

_MIN_CAPACITY_SHARE = 0.5  # of the quickest core's. Arm's little cores have about a third


def performance_cores() -> int:
    """Physical performance cores, or all physical cores if the system does not tell them apart."""
    if count := _count():
        return count
    import psutil

    return int(psutil.cpu_count(logical=False) or 1)


def _count() -> int:
    if sys.platform == "win32":
        from wakeful.system import windows

        # AMD's and Qualcomm's lower classes are whole cores at a lower clock.
        is_intel = "GenuineIntel" in os.environ.get("PROCESSOR_IDENTIFIER", "")
        return count_on_windows(windows.core_records()) if is_intel else 0
    if sys.platform == "darwin":
        return count_on_macos(_sysctl)
    return _count_on_linux() if sys.platform == "linux" else 0


def count_on_windows(records: bytes) -> int:
    """A record has its relation, size, flags and efficiency class, which rises with speed."""
    classes, at = [], 0
    while at < len(records):
        _, size, _, efficiency_class = struct.unpack_from("<IIBB", records, at)
        classes.append(efficiency_class)
        at += size
    return classes.count(max(classes, default=0))


def count_on_macos(sysctl: Callable[[str], bytes]) -> int:
    def number(name: str) -> int:
        return int.from_bytes(sysctl(name), "little")

    levels = (f"hw.perflevel{level}" for level in range(number("hw.nperflevels")))
    quick = (level for level in levels if not sysctl(f"{level}.name").startswith(b"Efficiency"))
    return sum(number(f"{level}.physicalcpu") for level in quick)


def _sysctl(name: str) -> bytes:
    value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    no_new_value = None, ctypes.c_size_t(0)
    failed = ctypes.CDLL(None).sysctlbyname(name.encode(), value, ctypes.byref(size), *no_new_value)
    return b"" if failed else value.raw[: size.value]


def _count_on_linux() -> int:
    """Count only the cores in this process's affinity mask."""
    assert sys.platform == "linux"
    devices, allowed = cgroups.ROOT / "sys/devices", os.sched_getaffinity(0)

    def read(cpu: int, name: str) -> str:
        return cgroups.read_line(devices / f"system/cpu/cpu{cpu}" / name)

    cpus = allowed.difference(_listed(devices / "cpu_atom/cpus")) or allowed  # Intel's small ones
    capacities = {cpu: int(read(cpu, "cpu_capacity") or 1) for cpu in cpus}
    least = _MIN_CAPACITY_SHARE * max(capacities.values())
    quick = (cpu for cpu in cpus if capacities[cpu] >= least)
    return len({read(cpu, "topology/thread_siblings_list") or cpu for cpu in quick})


def _listed(path: Path) -> Iterator[int]:
    """The CPU numbers in a file that holds a list such as 0-3,8."""
    for span in filter(None, cgroups.read_line(path).split(",")):
        first, _, last = span.partition("-")
        yield from range(int(first), int(last or first) + 1)
