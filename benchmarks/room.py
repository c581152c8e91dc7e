"""A simulated room, with a loudspeaker, a microphone and a person, that stands in for sounddevice.

`Room` is the module: put it in `sys.modules`. It moves on by `tick`, in simulated time, or by
`keep_time`, at the real pace. `converse` runs a whole `wakeful` command in one, in a subprocess.
What it leaves out: clocks that drift apart, and people and things that move.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np

TICK_SECONDS = 0.01
AUDIBLE = 1e-3  # of full scale


@dataclass(frozen=True)
class Acoustics:
    echo_db: float | None = None  # from the loudspeaker to the microphone; None is headphones
    delay_seconds: float = 0.02  # beyond the latency that the output stream asks for
    reverberation_seconds: float = 0.3  # to fall by 60 dB. It has a third of the echo's energy.
    drive: float = 0.5  # the loudspeaker gives tanh(drive * x) / drive: 2% distortion at full scale
    noise_db: float = -65  # of full scale
    rate: int = 48_000
    seed: int = 0

    def impulse_response(self) -> np.ndarray:
        length = round(self.reverberation_seconds * self.rate)
        tail = np.random.default_rng(self.seed).standard_normal(length)
        tail *= np.logspace(0, -3, length)
        response = np.concatenate([[1], tail / np.linalg.norm(tail) / np.sqrt(2)])
        return response / np.linalg.norm(response) * 10 ** (self.echo_db / 20)


@dataclass(frozen=True)
class Line:
    """What the person says, and when: `wait` seconds `after` something.

    That is the end of their last "line", or the "start" or the "end" of the answer to it.
    """

    samples: np.ndarray  # at 16 kHz
    after: str = "end"
    wait: float = 1.5  # after an "end", longer than any pause within an answer


@dataclass
class Log:
    """Times are seconds of the room's clock, which is also the index into its sound."""

    rate: int
    began: float = 0.0  # on the monotonic clock
    blocks: list[np.ndarray] = field(default_factory=list)  # as they left the loudspeaker
    lines: list[tuple[float, float]] = field(default_factory=list)  # when each began and ended
    underflows: list[float] = field(default_factory=list)  # when a callback came too late
    events: list[tuple[float, str]] = field(default_factory=list)  # by class, as they were made
    # When each block of sound was handed over, and the seconds that were then still to be played.
    handed: list[tuple[float, float]] = field(default_factory=list)

    @property
    def played(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.float32), *self.blocks])

    def sounds(self, pause: float = 1.0) -> list[tuple[float, float]]:
        """When the loudspeaker was audible, without the pauses that are shorter than this."""
        times = np.flatnonzero(np.abs(self.played) > AUDIBLE) / self.rate
        runs = np.split(times, np.flatnonzero(np.diff(times) > pause) + 1)
        return [(float(run[0]), float(run[-1])) for run in runs if len(run)]


def resampled(samples: np.ndarray, rate: int, to: int) -> np.ndarray:
    frame = av.AudioFrame.from_ndarray(samples.astype("f4")[None], format="flt", layout="mono")
    frame.sample_rate = rate
    resampler = av.AudioResampler(format="flt", rate=to)
    return np.concatenate([f.to_ndarray()[0] for x in (frame, None) for f in resampler.resample(x)])


class PortAudioError(Exception):
    pass


class CallbackStop(Exception):
    pass


class _Stream:
    def __init__(self, room, kind, *, samplerate, blocksize, channels, dtype, callback, **more):
        room.query_devices(more.pop("device", None), kind)
        if (samplerate, channels) != (room.rate, 1):
            raise PortAudioError("Error opening stream: Invalid sample rate or number of channels")
        self._room, self.kind, self.blocksize, self.dtype = room, kind, blocksize, np.dtype(dtype)
        self.callback, self._finished = callback, more.pop("finished_callback", None)
        self.latency = more.pop("latency", 0.035)
        self.buffered = np.zeros(0, np.float32)
        assert not more, more

    def start(self):
        with self._room.lock:
            if self.kind == "output":  # PortAudio fills its buffers with silence first
                self.buffered = np.zeros(round(self.latency * self._room.rate), np.float32)
            self._room.streams.append(self)

    def close(self):
        with self._room.lock:
            if self in self._room.streams:
                self._room.streams.remove(self)
                if self._finished:
                    self._finished()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.close()


class Room:
    PortAudioError, CallbackStop = PortAudioError, CallbackStop

    def __init__(self, acoustics: Acoustics | None = None, lines: Sequence[Line] = ()) -> None:
        self.acoustics = acoustics = acoustics or Acoustics()
        self.rate, self.log = acoustics.rate, Log(acoustics.rate)
        self.lock, self.streams = threading.RLock(), []
        self.devices = {"input", "output"}
        self.seconds = 0.0
        self.patience_seconds = 30.0  # for an answer, after which the person goes on
        self._size = round(TICK_SECONDS * self.rate)
        self._random = np.random.default_rng(acoustics.seed)
        self.lines = deque((line, resampled(line.samples, 16_000, self.rate)) for line in lines)
        self._saying = np.zeros(0, np.float32)
        self._line_ended = 0.0
        self._answer: tuple[float, float] | None = None  # its first sound, and its latest
        self._delay = round(acoustics.delay_seconds * self.rate)
        self._fft = 1 << int(acoustics.reverberation_seconds * self.rate + self._size).bit_length()
        self._air = np.zeros(self._delay + self._fft)  # the echo that is still to come
        if acoustics.echo_db is not None:
            self._response = np.fft.rfft(acoustics.impulse_response(), self._fft)

    def query_devices(self, device=None, kind=None):
        if isinstance(device, str):
            raise ValueError(f"No {kind} device matching {device!r}")
        if kind not in self.devices:
            raise PortAudioError("Error querying device -1")
        return {"name": "room", "default_samplerate": float(self.rate)}

    def RawInputStream(self, **settings):
        return _Stream(self, "input", **settings)

    def RawOutputStream(self, **settings):
        return _Stream(self, "output", **settings)

    def unplug(self, kind: str) -> None:
        self.devices.discard(kind)
        for stream in self._streams(kind):
            stream.close()

    def is_due(self, after: str, wait: float) -> bool:
        if len(self._saying):
            return False
        if after == "line" or not self.log.lines:
            return self.seconds >= self._line_ended + wait
        if not self._answer:
            return self.seconds >= self._line_ended + self.patience_seconds
        return self.seconds >= self._answer[after == "end"] + wait

    def is_over(self, wait: float = 3.0) -> bool:
        """Whether every line has been said, and the last answer has ended."""
        return bool(self.log.lines) and not self.lines and self.is_due("end", wait)

    def tick(self, late_seconds: float = 0.0) -> np.ndarray:
        """Move on by one tick, and return what reached the microphone."""
        with self.lock:
            played = np.zeros(self._size, np.float32)
            for stream in self._streams("output"):
                played += self._pull(stream, late_seconds)
            self.log.blocks.append(played)
            if np.abs(played).max() > AUDIBLE and not len(self._saying):
                self._answer = (self._answer[0] if self._answer else self.seconds, self.seconds)
            noise = self._random.standard_normal(self._size) * 10 ** (self.acoustics.noise_db / 20)
            heard = np.clip(self._echo(played) + self._person() + noise, -1, 32767 / 32768)
            self.seconds = len(self.log.blocks) * TICK_SECONDS
            for stream in self._streams("input"):
                self._push(stream, heard)
            return heard.astype(np.float32)

    def keep_time(self, until) -> None:
        self.log.began = time.monotonic() - self.seconds
        while not until():
            late = time.monotonic() - (self.log.began + self.seconds + TICK_SECONDS)
            time.sleep(max(0, -late))
            if not self._streams("input") and not self.log.lines:
                self._line_ended = self.seconds  # the person waits until it listens
            self.tick(late)

    def _streams(self, kind: str) -> list[_Stream]:
        return [stream for stream in self.streams if stream.kind == kind]

    def _pull(self, stream: _Stream, late_seconds: float) -> np.ndarray:
        is_late = late_seconds > stream.latency
        if is_late:
            self.log.underflows.append(self.seconds)
            stream.buffered = np.pad(stream.buffered, (0, self._size))
        while len(stream.buffered) < round(stream.latency * self.rate) + self._size:
            data = bytearray(stream.blocksize * stream.dtype.itemsize)
            try:
                status = SimpleNamespace(output_underflow=False)
                stream.callback(memoryview(data), stream.blocksize, None, status)
            except CallbackStop:
                stream.close()
                break
            stream.buffered = np.concatenate([stream.buffered, np.frombuffer(data, stream.dtype)])
        block, stream.buffered = np.split(stream.buffered, [self._size])
        return block

    def _push(self, stream: _Stream, heard: np.ndarray) -> None:
        stream.buffered = np.concatenate([stream.buffered, heard])
        while len(stream.buffered) >= stream.blocksize:
            block, stream.buffered = np.split(stream.buffered, [stream.blocksize])
            data = np.round(block * 32768).astype(stream.dtype).tobytes()
            stream.callback(data, stream.blocksize, None, SimpleNamespace(input_overflow=False))

    def _echo(self, played: np.ndarray) -> np.ndarray:
        if self.acoustics.echo_db is not None and played.any():
            driven = np.tanh(self.acoustics.drive * played) / self.acoustics.drive
            self._air[self._delay :] += np.fft.irfft(
                np.fft.rfft(driven, self._fft) * self._response
            )
        echo, rest = np.split(self._air, [self._size])
        self._air = np.concatenate([rest, np.zeros(self._size)])
        return echo

    def _person(self) -> np.ndarray:
        if self.lines and self.is_due(self.lines[0][0].after, self.lines[0][0].wait):
            self._saying, self._answer = self.lines.popleft()[1], None
            self._line_ended = self.seconds + len(self._saying) / self.rate
            self.log.lines.append((self.seconds, self._line_ended))
        said, self._saying = np.split(self._saying, [self._size])
        return np.concatenate([said, np.zeros(self._size - len(said))])


def converse(
    arguments: Sequence[str],
    lines: Sequence[Line] = (),
    acoustics: Acoustics | None = None,
    *,
    unplugged: dict[str, float] | None = None,
    without: Sequence[str] = (),
    **options,
) -> tuple[subprocess.CompletedProcess, Log]:
    """Run `wakeful` with these arguments at the real pace, with Ctrl-C after the last answer.

    `unplugged` says when "input" or "output" goes: that long after the first sound is played, or
    before the start if it is negative. The packages in `without` cannot be imported. `options`
    are for `subprocess.run`.
    """
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "room.pickle")
        path.write_bytes(pickle.dumps((acoustics, lines, unplugged or {}, without)))
        program = "from benchmarks.room import _inside; _inside()"
        command = [sys.executable, "-c", program, str(path), *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, cwd=Path(__file__).parents[1], **options
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        if not path.with_suffix(".log").exists():
            raise RuntimeError(f"it ended with status {done.returncode}: {done.stderr}")
        return done, pickle.loads(path.with_suffix(".log").read_bytes())


def _inside() -> None:
    from wakeful.assistant.answer import AnswerTask
    from wakeful.assistant.conversation import Conversation
    from wakeful.audio.playback import Loudspeaker
    from wakeful.cli import main

    path = Path(sys.argv.pop(1))
    acoustics, lines, unplugged, without = pickle.loads(path.read_bytes())
    room = Room(acoustics, lines)
    sys.modules.update({"sounddevice": room, **dict.fromkeys(without)})
    room.devices -= {kind for kind, seconds in unplugged.items() if seconds < 0}

    def is_over() -> bool:
        for kind in room.devices & set(unplugged):
            if room._answer and room.seconds >= room._answer[0] + unplugged[kind]:
                room.unplug(kind)
        return room.is_over()

    def save() -> None:
        with room.lock:
            path.with_suffix(".log").write_bytes(pickle.dumps(room.log))

    def run() -> None:
        room.keep_time(is_over)
        os.kill(os.getpid(), signal.SIGINT)
        room.keep_time(lambda: False)

    def logged(method):
        def call(owner, event) -> None:
            room.log.events.append((time.monotonic() - room.log.began, type(event).__name__))
            method(owner, event)

        return call

    def play_and_log(loudspeaker: Loudspeaker, samples: np.ndarray, rate: int) -> None:
        room.log.handed.append((time.monotonic() - room.log.began, loudspeaker.queued_seconds))
        play(loudspeaker, samples, rate)

    Conversation.on_event, AnswerTask._send = (
        logged(Conversation.on_event),
        logged(AnswerTask._send),
    )
    play, Loudspeaker.play = Loudspeaker.play, play_and_log
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Thread(target=run, daemon=True).start()
    exit_now = os._exit  # which is how `listen` ends
    os._exit = lambda status: (save(), exit_now(status))
    try:
        main()
    finally:
        save()
