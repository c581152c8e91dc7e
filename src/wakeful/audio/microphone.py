"""The microphone. It imports nothing heavy, so that it can record while the rest is loaded."""

import queue
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from wakeful.errors import AudioError, warn

if TYPE_CHECKING:
    from wakeful.graph.structure import Floats

_BLOCK_SECONDS = 0.032


class Microphone:
    """Records from construction until `close`, or until the iterator from `blocks` is closed."""

    def __init__(self, name: str | None) -> None:
        try:
            import sounddevice
        except (ImportError, OSError) as error:
            fix = "pip install 'wakeful[mic]', and on Linux the package libportaudio2"
            raise AudioError(f"a microphone needs sounddevice ({error}); {fix}") from error
        device = int(name) if name and name.isdigit() else name
        self._blocks, self._resources = queue.SimpleQueue[bytes | None](), ExitStack()
        self._was_ended = False
        try:
            self._rate = round(sounddevice.query_devices(device, "input")["default_samplerate"])
            stream = sounddevice.RawInputStream(
                samplerate=self._rate,
                blocksize=round(self._rate * _BLOCK_SECONDS),
                device=device,
                channels=1,
                dtype="int16",
                callback=self._take,
                finished_callback=lambda: self._blocks.put(None),
            )
            self._resources.enter_context(stream)
        except (sounddevice.PortAudioError, ValueError) as error:
            fix = "`python -m sounddevice` lists them"
            raise AudioError(f"cannot open the microphone: {error}; {fix}") from error

    def blocks(self) -> "Iterator[Floats]":
        from wakeful.audio.pcm import Pcm

        pcm = Pcm("s16le", self._rate)
        with self._resources:
            yield from map(pcm.convert, iter(self._blocks.get, None))
        if not self._was_ended:
            raise AudioError("the microphone has stopped; was it unplugged?")
        last = [self._blocks.get() for _ in range(self._blocks.qsize())]  # given as it stopped
        yield pcm.convert(b"".join(filter(None, last)))
        yield pcm.flush()

    def end(self) -> None:
        """End the blocks after what has been recorded. A signal handler may call it."""
        self._was_ended = True
        self._blocks.put(None)

    def close(self) -> None:
        self._resources.close()

    def _take(self, data: Any, _frames: int, _time: object, status: Any) -> None:
        if status.input_overflow:
            warn("the microphone dropped some sound")
        self._blocks.put(bytes(data))
