"""Text in the encodings that people save it in."""

import codecs
import warnings

from wakeful.errors import OptionError, WakefulWarning


def decode_text(data: bytes, source: str) -> str:
    """With every line ending as a newline."""
    try:
        is_wide = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
        if "\0" not in text:
            message = f"{source} is not UTF-8; reading it as Windows-1252"
            warnings.warn(message, WakefulWarning, stacklevel=2)
    if "\0" in text:
        raise OptionError(f"{source} is not plain text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
