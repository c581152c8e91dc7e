"""How long whole commands take, with the model cached and with a daemon."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import command_line
from benchmarks.environments import REPOSITORY
from benchmarks.serving import RunningDaemon

_SENTENCE = "The capital of France is Paris, and about two million people live there."


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "wakeful", *map(str, arguments)]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.start_up", description=__doc__)
    parser.add_argument("--runs", type=command_line.at_least(1), default=10)
    parser.add_argument("--model", default="base")
    parser.add_argument("--say", action="store_true", help="time `say` too: needs the voice extra")
    options = parser.parse_args()
    transcribe = "transcribe", REPOSITORY / "tests/clips/command.flac"
    with RunningDaemon("--model", options.model) as daemon, TemporaryDirectory() as folder:
        commands = {
            "--help": ["--help"],
            "a 3 s clip": [*transcribe, "--model", options.model],
            "the same with --server": [*transcribe, "--server", daemon.url],
        }
        if options.say:
            commands["a spoken sentence"] = ["say", _SENTENCE, "-o", Path(folder, "said.wav")]
        for name, arguments in commands.items():
            seconds(*arguments)
            print(f"{name}: {median(seconds(*arguments) for _ in range(options.runs)):.2f} s")


if __name__ == "__main__":
    command_line.run(main)
