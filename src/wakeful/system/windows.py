"""The Win32 calls that Python does not wrap. Only Windows imports this."""

import ctypes
import os
import sys
from pathlib import Path

assert sys.platform == "win32"

import _winapi  # noqa: E402
import msvcrt  # noqa: E402

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_SHARE_READ_WRITE_DELETE, _FILE_BASIC_INFO, _RELATION_PROCESSOR_CORE = 7, 0, 0
_ENABLE_VIRTUAL_TERMINAL_PROCESSING = 4
_TICKS_BEFORE_1970 = 116_444_736_000_000_000  # of 100 ns, from 1601


def _handle(descriptor: int) -> ctypes.c_void_p:
    return ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))


def open_renamable(path: str | Path, _flags: int = 0) -> int:
    """A descriptor for reading, which unlike `os.open`'s lets others rename the file."""
    access, sharing = _winapi.GENERIC_READ, _SHARE_READ_WRITE_DELETE
    handle = _winapi.CreateFile(os.fspath(path), access, sharing, 0, _winapi.OPEN_EXISTING, 0, 0)
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def change_time_ns(path: Path) -> int:
    info = (ctypes.c_int64 * 5)()  # the times of creation, access, writing and change; attributes
    with open(path, "rb", opener=open_renamable) as file:
        handle, size = _handle(file.fileno()), ctypes.sizeof(info)
        if not _kernel32.GetFileInformationByHandleEx(handle, _FILE_BASIC_INFO, info, size):
            raise ctypes.WinError(ctypes.get_last_error())
    return 100 * (int(info[3]) - _TICKS_BEFORE_1970)


def core_records() -> bytes:
    """A SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX for each core."""
    query, size = _kernel32.GetLogicalProcessorInformationEx, ctypes.c_uint32()
    query(_RELATION_PROCESSOR_CORE, None, ctypes.byref(size))
    records = ctypes.create_string_buffer(size.value)
    return records.raw if query(_RELATION_PROCESSOR_CORE, records, ctypes.byref(size)) else b""


def enable_escape_codes(descriptor: int) -> bool:
    handle, mode = _handle(descriptor), ctypes.c_uint32()
    return bool(
        _kernel32.GetConsoleMode(handle, ctypes.byref(mode))
        and _kernel32.SetConsoleMode(handle, mode.value | _ENABLE_VIRTUAL_TERMINAL_PROCESSING)
    )
