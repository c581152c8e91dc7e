"""Text in the encodings that people save it in."""

import codecs
from pathlib import Path

from wakeful.errors import OptionError, warn


def read_text(path: Path, source: str, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise OptionError(f"cannot read {source}: {error.strerror}") from error
    if len(data) > most_bytes:
        raise OptionError(f"{source} is larger than {most_bytes >> 20} MB")
    return decode_text(data, source)


def decode_text(data: bytes, source: str) -> str:
    """With every line ending as a newline."""
    try:
        is_wide = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
        if "\0" not in text:
            message = f"{source} is not UTF-8; reading it as Windows-1252"
            warn(message)
    if "\0" in text:
        raise OptionError(f"{source} is not plain text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
