"""A pipe that Ctrl-C can end without losing the audio that has already arrived."""

import io
import os

from wakeful.system.file_system import BINARY_FLAG
from wakeful.system.streams import is_readable_within

_POLL_SECONDS = 0.1
_MAX_PIPE_BYTES = 1 << 20  # the most that Linux lets one hold


class Pipe(io.RawIOBase):
    """A read gives what has arrived. A named pipe is opened by the first read, which may wait."""

    def __init__(self, path: str | None = None) -> None:
        """With no path, it is standard input."""
        self.name = path or "standard input"
        self.has_begun = False
        self._descriptor = None if path else 0
        self.was_ended = False
        self._last: io.BytesIO | None = None  # what it held when it was ended

    def end(self) -> None:
        """End after what has already arrived. A signal handler may call it."""
        self.was_ended = True

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        if size <= 0:
            return self.readall() if size else b""
        if self._descriptor is None:
            self._descriptor = os.open(self.name, os.O_RDONLY | BINARY_FLAG)
        while self._last is None:
            is_last = self.was_ended  # noted before the wait, in which a recorder writes its last
            is_ready = is_readable_within(self._descriptor, _POLL_SECONDS)
            if is_last:
                rest = os.read(self._descriptor, _MAX_PIPE_BYTES) if is_ready else b""
                self._last = io.BytesIO(rest)
            elif is_ready:
                data = os.read(self._descriptor, size)
                self.has_begun = True
                return data
        return self._last.read(size)

    def close(self) -> None:
        if self._descriptor:
            os.close(self._descriptor)
            self._descriptor = None
        super().close()
