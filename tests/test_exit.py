"""A program may end at any moment: it neither aborts nor hangs, and says nothing."""

import subprocess
import sys

import pytest

from support.language_checkpoints import write_model
from support.media import write_audio
from support.speech import SENTENCES, join

pytestmark = pytest.mark.whole

# Exit handlers run last to first, so `report` follows Wakeful's. Shutdown is then drawn out, which
# gives a thread that is still in native code the time to come back for the GIL.
PRELUDE = """
import atexit, sys, threading, time

awaited = []

def report():
    for thread in awaited:
        thread.join()
    print(*sorted(t.name for t in threading.enumerate() if t.daemon and t.name != "own"))

class SlowToFree:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)

atexit.register(report)
sys.modules["slow"] = SlowToFree()
import numpy as np, wakeful
path = sys.argv[1]

def for_ever_on_a_daemon_thread(work):
    has_begun = threading.Event()
    def repeat():
        while True:
            for _ in work():
                has_begun.set()
    threading.Thread(target=repeat, name="own", daemon=True).start()
    has_begun.wait()
"""


def threads_left_by(program, path=""):
    command = [sys.executable, "-c", PRELUDE + program, str(path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"))


def test_a_schedulers_thread_that_is_slow_to_end_is_waited_for(llama):
    """It may hold the last reference to the model, and abort the process as it frees that."""
    program = """
from wakeful.recognizers.options import parse_options
from wakeful.speech.options import Options
from wakeful.runtime.scheduler import _TaskRunner
serve = _TaskRunner.serve
_TaskRunner.serve = lambda self, device: serve(self, device) or time.sleep(0.3)
list(wakeful.LanguageModel(path, "xdna-sim").chat("Hello", 1))
"""
    assert threads_left_by(program, llama) == []


@pytest.mark.parametrize("device", ["cpu", "xdna-sim"])
def test_exit_during_a_reply_on_a_daemon_thread(device, llama):
    program = f"""
model, rng = wakeful.LanguageModel(path, {device!r}), np.random.default_rng(0)
for_ever_on_a_daemon_thread(lambda: model.generate(rng.integers(256, size=600), 1, 0, True))
time.sleep(0.05)
"""
    threads_left_by(program, llama)  # it may have begun another step since


@pytest.mark.parametrize("pause", ["None", "lambda: time.sleep(0.1)"])
def test_exit_during_a_native_step_on_a_daemon_thread(pause, tiny):
    program = f"""
from wakeful.graph.protocols import Scratch
Scratch.pause = property(lambda _: {pause}, lambda *_: None)
model, sound = wakeful.Transcriber("tiny", threads=2), np.zeros(480_000, np.float32)
for_ever_on_a_daemon_thread(lambda: [model.encode(sound)])
time.sleep(0.15)
"""
    assert threads_left_by(program) == []


@pytest.fixture(scope="module")
def talk(tmp_path_factory, tiny):
    """A recording that is far longer than its reader reads ahead."""
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    write_audio(path, join(*SENTENCES * 40))
    return path


def test_exit_with_a_stream_half_read(talk):
    program = """
segments = wakeful.Transcriber("tiny", batch_size=1).stream(path, "en")
next(segments)
"""
    assert threads_left_by(program, talk) == []


def test_a_thread_whose_recording_is_stopped_at_exit_ends_quietly(talk):
    """An exit handler that is older than Wakeful's may even wait for it."""
    program = """
model = wakeful.Transcriber("tiny", batch_size=1)
for_ever_on_a_daemon_thread(lambda: model.stream(path, "en"))
awaited += [thread for thread in threading.enumerate() if thread.name == "own"]
"""
    assert threads_left_by(program, talk) == []


def test_a_programs_exit_handler_can_still_finish_a_transcription(talk):
    program = """
atexit.register(lambda: print(list(segments)[-1].end > 80))
model = wakeful.Transcriber("tiny", batch_size=1)
next(segments := model.stream(path, "en", clip_timestamps=(0, 90)))
"""
    assert threads_left_by(program, talk) == ["True"]


def test_exit_while_one_engine_thread_works_and_the_other_sleeps(talk):
    program = """
from wakeful.api.loader import Loader
from wakeful.speech.options import Options
model, has_begun = Loader().speech("tiny"), threading.Event()
model.engine_threads().bulk.transcribe(path, model.request(Options()), lambda _: has_begun.set())
has_begun.wait()
"""
    assert threads_left_by(program, talk) == []


def test_a_hung_device_does_not_hold_up_the_exit():
    program = """
from wakeful.runtime.scheduler import Task, TaskError, run_tasks
try:
    run_tasks([Task("npu", 0, frozenset())], lambda _: time.sleep(3600), "cpu", {"npu": 0.01})
except TaskError:
    pass
"""
    assert threads_left_by(program) == ["npu"]


def test_a_device_that_answers_late_is_waited_for():
    program = """
from wakeful.runtime.scheduler import Task, TaskError, run_tasks
exiting = threading.Event()
atexit.register(exiting.set)
try:
    late = lambda _: exiting.wait() and time.sleep(0.1)
    run_tasks([Task("npu", 0, frozenset())], late, "cpu", {"npu": 0.01})
except TaskError:
    pass
"""
    assert threads_left_by(program) == []
