"""FLAC's units (RFC 9639). A frame states no length: it ends where the next one begins."""

from collections.abc import Iterator
from functools import cache

from wakeful.audio.framing import Framing, begins_file
from wakeful.audio.signatures import HEAD_BYTES, tag_bytes

_FIXED_BLOCKS, _VARIABLE_BLOCKS = b"\xff\xf8", b"\xff\xf9"  # a frame's sync code
_MAX_BLOCK_SAMPLES = 65_535
_HEADER_BYTES = 11  # of a frame, up to the end of the longest number
_CRC_POLYNOMIAL = 0x18005


def flac_framing(head: bytes) -> Framing:
    block_samples = int.from_bytes(head[10:12]) or _MAX_BLOCK_SAMPLES
    sample_format = int.from_bytes(head[20:22])
    channels, bits = 1 + (sample_format >> 9 & 7), 1 + (sample_format >> 4 & 31)
    # An encoder stores the plain samples if it cannot compress them. A side channel has a bit more.
    frame_bytes = max(block_samples * channels * (bits + 1) // 8 + 64, int.from_bytes(head[15:18]))
    return Framing(_FlacUnits(frame_bytes), len(b"fLaC"), frame_bytes + HEAD_BYTES)


class _FlacUnits:
    def __init__(self, max_frame_bytes: int) -> None:
        self._max_frame_bytes = max_frame_bytes
        self._is_in_metadata = True

    def __call__(self, data: bytes, at: int) -> int:
        if self._is_in_metadata:
            self._is_in_metadata = data[at] < 0x80
            return 4 + int.from_bytes(data[at + 1 : at + 4])
        if not data.startswith((_FIXED_BLOCKS, _VARIABLE_BLOCKS), at):
            return 0
        return (self._next_frame(data, at) or self._end_of_last_frame(data, at)) - at

    def _next_frame(self, data: bytes, at: int) -> int | None:
        sync, limit = data[at : at + 2], at + self._max_frame_bytes + 2
        rate_and_depth, number = _header_fields(data, at)
        step = 1 if sync == _FIXED_BLOCKS else _MAX_BLOCK_SAMPLES  # it counts frames, or samples
        while (at := data.find(sync, at + 2, limit)) >= 0:
            next_rate_and_depth, next_number = _header_fields(data, at)
            if next_rate_and_depth == rate_and_depth and 0 < next_number - number <= step:
                return at
        return None

    def _end_of_last_frame(self, data: bytes, at: int) -> int:
        """Where its checksum fits, or `at` if it is damaged. One place in 65,536 fits by chance."""
        ends = [at + size for size in _sizes_with_valid_crc(data[at : at + self._max_frame_bytes])]
        for end in ends:
            rest = data[end : end + HEAD_BYTES]
            if not any(rest[:16]) or tag_bytes(rest) or begins_file(rest):
                return end
        return ends[0] if ends else at


def _header_fields(data: bytes, at: int) -> tuple[int, int]:
    """The codes of a frame's sample rate and bit depth, and its number, which is coded as UTF-8."""
    header = data[at : at + _HEADER_BYTES].ljust(_HEADER_BYTES, b"\0")
    leading_ones = 8 - (header[4] ^ 0xFF).bit_length()
    number = header[4] & 0x7F >> leading_ones
    for byte in header[5 : 4 + leading_ones]:
        number = number << 6 | byte & 0x3F
    return (header[2] & 15) << 4 | header[3] & 15, number


def _sizes_with_valid_crc(data: bytes) -> Iterator[int]:
    table, crc = _crc_table(), 0
    for size, byte in enumerate(data, 1):
        crc = table[crc >> 8 ^ byte] ^ (crc & 0xFF) << 8
        if not crc:
            yield size


@cache
def _crc_table() -> list[int]:
    table = [byte << 8 for byte in range(256)]
    for _ in range(8):
        table = [crc << 1 ^ (_CRC_POLYNOMIAL if crc & 0x8000 else 0) for crc in table]
    return table
