"""Times `listen --once --server`: from its start to recording, and from a turn's end to text.

The microphone is a stand-in that plays a recording at its own pace. With sounddevice installed,
that library and PortAudio are loaded too, so only the opening of a real device is left out.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import command_line, corpus, report
from benchmarks.audio import read_pcm16
from benchmarks.serving import RunningDaemon
from benchmarks.workspace import BenchmarkError

# It follows sounddevice's RawInputStream, and tells standard error when it starts.
_LAUNCHER = """
import contextlib, sys, threading, time, types
module = types.ModuleType("sounddevice")
with contextlib.suppress(ImportError, OSError):
    import sounddevice as module

@contextlib.contextmanager
def stream(*, samplerate, blocksize, callback, **_):
    def play():
        for count in range(10**9):
            time.sleep(max(0, began + (count + 1) * blocksize / samplerate - time.monotonic()))
            data = sound[2 * count * blocksize :][: 2 * blocksize].ljust(2 * blocksize, bytes(1))
            callback(data, blocksize, None, types.SimpleNamespace(input_overflow=False))

    began, sound = time.monotonic(), open(path, "rb").read()
    print("recording", began, "numpy" in sys.modules, file=sys.stderr)
    threading.Thread(target=play, daemon=True).start()
    yield

module.RawInputStream, module.query_devices = stream, lambda *_: {"default_samplerate": 16000}
sys.modules["sounddevice"], path = module, sys.argv.pop(1)
from wakeful.cli import main
main()
"""


@dataclass(frozen=True)
class Dictated:
    text: str
    start_seconds: float  # from the command's start until it records
    text_seconds: float  # from the end of the turn, in the sound, until the text is printed
    was_numpy_loaded: bool  # before it recorded


def with_stand_in_microphone(path: Path) -> list[object]:
    """The `wakeful` command, with a microphone that plays this file of 16 kHz samples."""
    return [sys.executable, "-c", _LAUNCHER, path]


def dictate(pcm: bytes, *flags: object) -> Dictated:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "sound")).write_bytes(pcm)
        command = [*with_stand_in_microphone(path), "listen", "--once", "--json", *flags]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        began = time.monotonic()
        with subprocess.Popen(list(map(str, command)), text=True, **pipes) as child:
            timed = [(json.loads(line), time.monotonic()) for line in child.stdout]
            told = child.stderr.read()
    if child.returncode:
        raise BenchmarkError(told)
    _, recording, has_numpy = told.split()[:3]
    stopped = [event["seconds"] for event, _ in timed if event["type"] == "speech_stopped"][-1]
    final, printed = timed[-1]
    delay = printed - float(recording) - stopped
    return Dictated(final["text"], float(recording) - began, delay, has_numpy == "True")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dictation", description=__doc__)
    parser.add_argument("--model", default="base")
    parser.add_argument("--clips", type=command_line.at_least(1), default=10)
    options = parser.parse_args()
    with RunningDaemon("--model", options.model) as daemon:
        sounds = (read_pcm16(clip.path).tobytes() for clip in corpus.short_clips()[: options.clips])
        runs = [dictate(sound, "--server", daemon.url) for sound in sounds]
    delays = {
        "start to recording": [run.start_seconds for run in runs],
        "end of the turn to text": [run.text_seconds for run in runs],
    }
    rows = [[name, f"{1e3 * median(s):.0f}", f"{1e3 * max(s):.0f}"] for name, s in delays.items()]
    print(report.markdown_table(["Milliseconds", "Median", "Worst"], rows))


if __name__ == "__main__":
    command_line.run(main)
