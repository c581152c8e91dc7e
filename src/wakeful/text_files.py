"""Text in the encodings that people save it in."""

import math
from pathlib import Path

import charset_normalizer

from wakeful.errors import OptionError, warn


def read_text(path: Path, source: str, max_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise OptionError(f"cannot read {source}: {error.strerror}") from error
    if len(data) > max_bytes:
        raise OptionError(f"{source} is larger than {max_bytes >> 20} MB")
    return decode_text(data, source)


def decode_text(data: bytes, source: str) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, and make every line ending a newline."""
    # The library's scores are not used: they take the UTF-8 of "€100 to £" for Windows-1252.
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in str(match):
        raise OptionError(f"{source} is not plain text; save it as UTF-8")
    if match.encoding == "cp1252":
        warn(f"{source} is not UTF-8; reading it as Windows-1252")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")
