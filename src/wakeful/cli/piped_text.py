"""The text on standard input."""

import sys
import threading
import unicodedata

from wakeful.cli.console import tell
from wakeful.errors import OptionError
from wakeful.text_files import decode_text

_MAX_PIPED_BYTES = 16 << 20
_QUIET_SECONDS = 5  # a pipe that nobody closes would otherwise look like a hang


def piped_text() -> str:
    notice = threading.Timer(_QUIET_SECONDS, tell, ["waiting for piped text to end"])
    notice.start()
    try:
        data = sys.stdin.buffer.read(_MAX_PIPED_BYTES + 1)
    except OSError as error:
        raise OptionError(f"cannot read standard input: {error.strerror}") from error
    finally:
        notice.cancel()
    if len(data) > _MAX_PIPED_BYTES:
        raise OptionError(f"the piped text is larger than {_MAX_PIPED_BYTES >> 20} MB")
    return unicodedata.normalize("NFC", decode_text(data, "the piped text")).strip("\n\x1a\ufeff")
