"""What a core's compiled program takes of its memories, from the sections of its ELF file."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from wakeful.errors import DeviceError

_MAGIC = b"\x7fELF\x01\x01"  # 32 bits, little-endian
_HEADER = struct.Struct("<32xI10x3H")  # e_shoff, e_shentsize, e_shnum and e_shstrndx
_SECTION = struct.Struct("<I4xI4x2I")  # sh_name, sh_flags, sh_offset and sh_size
_SHF_ALLOC, _SHF_EXECINSTR = 2, 4
_ADDRESS_BYTES = 4


class Footprint(NamedTuple):
    program_bytes: int
    static_bytes: int  # constants and variables, in data memory
    frames: list[int]  # the stack bytes of each function that was built with -fstack-size-section


def _frames(records: bytes) -> Iterator[int]:
    """Each record is a function's address, and then its frame's size in ULEB128."""
    at = 0
    while at < len(records):
        at += _ADDRESS_BYTES
        size, shift = 0, 0
        while records[at] & 0x80:
            size |= (records[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
        yield size | records[at] << shift
        at += 1


def footprint(data: bytes) -> Footprint:
    if not data.startswith(_MAGIC):
        raise DeviceError("a core's program is not a 32-bit ELF file")
    program, static = 0, 0
    frames: list[int] = []
    try:
        table, entry, count, names_index = _HEADER.unpack_from(data)
        sections = [_SECTION.unpack_from(data, table + at * entry) for at in range(count)]
        _, _, names, _ = sections[names_index]
        for name, flags, start, size in sections:
            if flags & _SHF_EXECINSTR:
                program += size
            elif flags & _SHF_ALLOC:
                static += size
            elif data.startswith(b".stack_sizes\0", names + name):
                frames += _frames(data[start : start + size])
    except (struct.error, IndexError):
        raise DeviceError("a core's program is cut short") from None
    return Footprint(program, static, frames)
