"""Plays audio on the default output device."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Self

import av
import numpy as np

from wakeful.audio.resampling import float_frame
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats

_BLOCK_SECONDS = 0.01
_LATENCY_SECONDS = 0.04  # the callback is Python, and may have to wait some turns for the GIL
# A conversation keeps one stream, because an echo canceller must learn the delay of each anew.
_LINGER_SECONDS = 10
STALL_SECONDS = 5
_UNPLUGGED = "the loudspeaker has stopped; was it unplugged?"


class Loudspeaker:
    """Plays what it is given, in order and with no gaps. Any thread may call it.

    Its stream ends after some seconds of silence, and then nothing runs.
    """

    def __init__(self) -> None:
        """Raises `AudioError` if there is none."""
        try:
            import sounddevice
        except (ImportError, OSError) as error:
            fix = "pip install 'wakeful[voice]', and on Linux the package libportaudio2"
            raise AudioError(f"a loudspeaker needs sounddevice ({error}); {fix}") from error
        self._sounddevice = sounddevice
        # Both are called on the device's thread, and must not block.
        self.on_played: Callable[[Floats, float], None] = lambda samples, monotonic: None
        self.on_failure: Callable[[AudioError], None] = lambda error: None
        self._control = threading.RLock()  # of the stream and the resampler; no callback takes it
        self._changed = threading.Condition()
        self._stream: Any = None
        self._is_running = self._has_failed = False
        self._queued = deque[Floats]()
        self._silent_samples = self._callbacks = 0
        self._resamplers: dict[int, av.AudioResampler] = {}  # by the rate that they take
        try:
            self.rate: int = round(sounddevice.query_devices(None, "output")["default_samplerate"])
            self._open().close()
        except (sounddevice.PortAudioError, ValueError) as error:
            raise _cannot_open(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def queued_seconds(self) -> float:
        with self._changed:
            return sum(map(len, self._queued)) / self.rate

    def play(self, samples: Floats, rate: int) -> None:
        """Queue mono samples, and return at once."""
        if not len(samples):
            return
        frame = float_frame(samples, rate)
        with self._control:
            if rate not in self._resamplers:
                self._resamplers[rate] = av.AudioResampler(format="flt", rate=self.rate)
            self._queue(self._resamplers[rate].resample(frame))
            self.prepare()

    def prepare(self) -> None:
        """Start the stream, or keep it going, because sound may soon follow."""
        with self._control:
            with self._changed:
                if self._has_failed:
                    raise AudioError(_UNPLUGGED)
                self._silent_samples = 0
                if self._is_running:
                    return
            self._close_stream()
            try:
                self._stream, self._is_running = self._open(), True
                self._stream.start()
            except (self._sounddevice.PortAudioError, ValueError) as error:
                self._is_running = False
                raise _cannot_open(error) from error

    def pause(self, seconds: float) -> None:
        """Put that much silence before what is queued, if anything is."""
        with self._changed:
            if self._queued:
                self._queued.appendleft(np.zeros(round(seconds * self.rate), np.float32))

    def stop(self) -> None:
        """Drop all that the device has not yet taken."""
        with self._control, self._changed:
            self._queued.clear()
            self._resamplers.clear()
            self._changed.notify_all()

    def wait(self) -> None:
        """Block until all the queued audio has been played."""
        with self._control:
            while self._resamplers:  # each holds back a millisecond or so
                self._queue(self._resamplers.popitem()[1].resample(None))
            if self._queued:
                self.prepare()
            latency = self._stream.latency if self._stream else 0
        with self._changed:
            while self._queued and not self._has_failed:
                callbacks = self._callbacks
                if not self._changed.wait(STALL_SECONDS) and callbacks == self._callbacks:
                    self._has_failed = True
            if self._has_failed:
                raise AudioError(_UNPLUGGED)
        time.sleep(latency + _BLOCK_SECONDS)

    def close(self) -> None:
        with self._control:
            self.stop()
            self._close_stream()

    def _queue(self, frames: list[av.AudioFrame]) -> None:
        blocks = [np.asarray(frame.to_ndarray()[0], np.float32) for frame in frames]
        with self._changed:
            self._queued += blocks

    def _open(self) -> Any:
        return self._sounddevice.RawOutputStream(
            samplerate=self.rate,
            blocksize=round(self.rate * _BLOCK_SECONDS),
            channels=1,
            dtype="float32",
            latency=_LATENCY_SECONDS,
            callback=self._fill,
            finished_callback=self._finished,
        )

    def _close_stream(self) -> None:
        with self._changed:
            stream, self._stream, self._is_running = self._stream, None, False
        if stream:
            stream.close()

    def _fill(self, buffer: Any, frames: int, _time: object, _status: object) -> None:
        block, filled = np.zeros(frames, np.float32), 0
        with self._changed:
            while self._queued and filled < frames:
                part, rest = np.split(self._queued.popleft(), [frames - filled])
                block[filled : filled + len(part)] = part
                filled += len(part)
                if len(rest):
                    self._queued.appendleft(rest)
                elif not self._queued:
                    self._changed.notify_all()
            self._callbacks += 1
            self._silent_samples = 0 if filled else self._silent_samples + frames
            if is_idle := self._silent_samples > _LINGER_SECONDS * self.rate:
                self._is_running = False
        buffer[:] = block.tobytes()
        self.on_played(block, time.monotonic())
        if is_idle:
            raise self._sounddevice.CallbackStop

    def _finished(self) -> None:
        with self._changed:
            if not self._is_running:  # it was meant to end
                return
            self._is_running, self._has_failed = False, True
            self._changed.notify_all()
        self.on_failure(AudioError(_UNPLUGGED))


def _cannot_open(error: Exception) -> AudioError:
    return AudioError(f"cannot open the loudspeaker: {error}; `python -m sounddevice` lists them")
