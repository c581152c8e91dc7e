"""Hybrid processors, as Windows and macOS describe them. Linux's are in test_native.py."""

import ctypes
import os
import sys

import pytest

from wakeful.system import cores


class CoreRecord(ctypes.Structure):
    """SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX with a PROCESSOR_RELATIONSHIP, as in winnt.h."""

    _fields_ = (
        ("Relationship", ctypes.c_uint32),
        ("Size", ctypes.c_uint32),
        ("Flags", ctypes.c_uint8),
        ("EfficiencyClass", ctypes.c_uint8),
        ("Reserved", ctypes.c_uint8 * 20),
        ("GroupCount", ctypes.c_uint16),
        ("GroupMask", ctypes.c_uint64 * 2),
    )


@pytest.mark.parametrize(("classes", "expected"), [([1] * 6 + [0] * 10, 6), ([0] * 4, 4), ([], 0)])
def test_windows(classes, expected):
    records = (CoreRecord(0, ctypes.sizeof(CoreRecord), 1, own) for own in classes)
    assert cores.count_on_windows(b"".join(map(bytes, records))) == expected


@pytest.mark.parametrize(
    ("levels", "expected"),
    [({"Performance": 8, "Efficiency": 4}, 8), ({"Super": 6, "Performance": 12}, 18), ({}, 0)],
)
def test_macos(levels, expected):
    values = {"hw.nperflevels": len(levels).to_bytes(4, "little")}
    for level, (name, count) in enumerate(levels.items()):
        values[f"hw.perflevel{level}.name"] = f"{name}\0".encode()
        values[f"hw.perflevel{level}.physicalcpu"] = count.to_bytes(4, "little")
    assert cores.count_on_macos(values.__getitem__) == expected


def test_this_machine():
    assert 1 <= cores.performance_cores() <= os.cpu_count()
    if sys.platform == "win32":
        from wakeful.system import windows

        assert 1 <= cores.count_on_windows(windows.core_records()) <= os.cpu_count()
