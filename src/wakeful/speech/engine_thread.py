"""A speech engine on a thread of its own, which sleeps when it has no task."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from wakeful.audio.source import AudioSource
from wakeful.errors import OptionError
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.speech.engine import SpeechEngine, SpeechTask
from wakeful.speech.recognizer import Session
from wakeful.speech.recording import Transcription
from wakeful.speech.request import SpeechRequest
from wakeful.threads import Worker

Deliver = Callable[[Any], None]
"""Is given each of a task's outputs, or the exception that ends it, on the engine's thread."""


class _AbandonedError(Exception):
    """Stops an encoder whose caller has left."""


class EngineThread:
    def __init__(
        self,
        session: Session,
        precedence: Precedence,
        rank: Rank,
        overflow: "EngineThread | None" = None,
        allowance_seconds: float = math.inf,
    ) -> None:
        """A task that may move, and takes more of this thread's time than the allowance, moves to
        `overflow`. Lanes cannot move, so its unfinished windows start again there."""
        self.engine, self.rank, self._precedence = SpeechEngine(session), rank, precedence
        self._overflow, self.allowance_seconds = overflow, allowance_seconds
        session.scratch.pause = self._pause
        self._arrivals = deque[tuple[SpeechTask, Deliver]]()
        self._callers: dict[SpeechTask, Deliver] = {}
        self._wake = threading.Event()
        self._is_exiting, self._process = False, os.getpid()
        self._thread = Worker(f"speech-{rank.name}", self._serve, self._stop)
        self._thread.start()

    def submit(self, task: SpeechTask, deliver: Deliver) -> None:
        task.wake, task.pause = self._wake.set, partial(self._precedence.give_way, self.rank)
        self._arrivals.append((task, deliver))
        self._wake.set()

    def transcribe(
        self,
        source: AudioSource,
        request: SpeechRequest,
        deliver: Deliver,
        max_seconds: float = math.inf,
    ) -> SpeechTask:
        if request.options.sequences > (width := self.engine.session.width):
            raise OptionError(f"the daemon takes a beam_size or best_of up to {width}")
        self.submit(task := Transcription([source], request, max_seconds=max_seconds), deliver)
        return task

    def close(self) -> None:
        """End the thread, and with it any work under way, whose callers are told nothing."""
        # A forked child has no such thread, and its locks may stay held for ever.
        if os.getpid() == self._process:
            self._stop()
            if self._thread is not threading.current_thread():
                self._thread.join()
            self.engine.session.scratch.pause = None

    def _stop(self) -> None:
        self._is_exiting = True
        self._wake.set()

    def _pause(self) -> None:
        """Native code calls this between the stages of a step."""
        if self._is_exiting:
            raise SystemExit
        self._precedence.give_way(self.rank)
        if (task := self.engine.running) and task.is_cancelled:
            raise _AbandonedError

    def _serve(self) -> None:
        with suppress(SystemExit):
            while self._wake.wait():
                with self._precedence.holding(self.rank):
                    while self._step() or (self._callers and self._wake.wait()):
                        pass

    def _step(self) -> bool:
        """Step the engine, and deliver what is ready. Returns whether anything moved."""
        self._wake.clear()
        if self._is_exiting:
            raise SystemExit
        while self._arrivals:
            task, deliver = self._arrivals.popleft()
            self._callers[task] = deliver
            self.engine.add(task)
        has_moved = self.engine.step()
        for task, deliver in list(self._callers.items()):
            if not task.is_cancelled:
                _deliver_outputs(task, deliver)
            if task.is_over or task.is_cancelled:
                self._withdraw(task)
                task.close()
            elif self._overflow and task.may_move and task.seconds > self.allowance_seconds:
                self._withdraw(task)
                self._overflow.submit(task, deliver)
            else:
                continue
            has_moved = True
        return has_moved

    def _withdraw(self, task: SpeechTask) -> None:
        self.engine.cancel(task)
        del self._callers[task]


def _deliver_outputs(task: SpeechTask, deliver: Deliver) -> None:
    try:
        if task.error:
            raise task.error
        for output in task.outputs():
            deliver(output)
    except Exception as error:  # it is the caller's to handle, and the thread must go on
        task.is_over = True
        if not task.is_cancelled:
            deliver(error)


class EngineThreads(NamedTuple):
    """The two threads that serve all the callers of a daemon's model."""

    urgent: EngineThread  # live audio and short commands
    bulk: EngineThread  # long recordings
