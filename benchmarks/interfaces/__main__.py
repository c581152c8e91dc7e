"""Times each feature through each interface that users call, with default settings."""

import argparse
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import wakeful
from benchmarks import command_line, report
from benchmarks.interfaces import inputs
from benchmarks.interfaces.cases import NAMES, Case, choose, table, time_in_turn
from benchmarks.interfaces.features import FEATURES, SIZES
from benchmarks.interfaces.local import Command, Python
from benchmarks.interfaces.served import Http, Realtime, Wyoming, prepare_streams
from benchmarks.serving import RunningDaemon
from benchmarks.workspace import BenchmarkError, progress
from wakeful import defaults

_SERVED = {"http": Http, "realtime": Realtime, "wyoming": Wyoming}


def runnable(cases: list[Case]) -> list[Case]:
    """The cases, less those that speak if no voice can be loaded."""
    silent = [case for case in cases if FEATURES[case.feature].role != "voice"]
    if silent == cases:
        return cases
    try:
        with wakeful.Voice():
            return cases
    except wakeful.WakefulError as error:
        if not silent:
            raise BenchmarkError(f"there is no voice: {error}") from error
        progress(f"speaking is left out: {error}")
        return silent


@contextmanager
def clients_for(cases: Sequence[Case], model: str, llm: str) -> Iterator[dict[str, object]]:
    """A daemon runs only if a case calls it, and loads only the models that it is asked for."""
    local: dict[str, object] = {"python": Python(model, llm), "command": Command(model, llm)}
    if not (roles := {FEATURES[c.feature].role for c in cases if c.interface in _SERVED}):
        yield local
        return
    flags = ["--wyoming-port", "0", "--model", model if "speech" in roles else "none"]
    flags += ["--llm", llm] if "llm" in roles else []
    flags += ["--voice", defaults.VOICE] if "voice" in roles else []
    with RunningDaemon(*flags) as daemon:
        yield local | {name: client(daemon) for name, client in _SERVED.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--model", default=defaults.SPEECH_MODEL)
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--runs", type=command_line.at_least(1), default=5)
    parser.add_argument(
        "--case-seconds",
        type=float,
        default=math.inf,
        help="for a quicker look: a slow case gets only the runs that fit in this time, or one",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        metavar="NAME",
        help=f"features, interfaces and sizes, of: {' '.join(NAMES)}",
    )
    options = parser.parse_args()

    cases = runnable(choose(options.only))
    for size in {case.size for case in cases if FEATURES[case.feature].role == "speech"}:
        prepare_streams(inputs.speech(size).flac)  # so that no run includes making its input
    with clients_for(cases, options.model, options.llm) as clients:
        times = time_in_turn(cases, clients, options.runs, options.case_seconds)
    print(table(times, options.runs), end="\n\n")
    print("In brackets is the ratio to Python on the same input: for speech, to `english`.")
    print("The command loads its model in each run, and the other interfaces have it loaded.")
    print(*map(inputs.describe, SIZES), sep="\n")
    print(f"Medians of {options.runs}. {options.model}, {options.llm}. {report.machine()}.")


if __name__ == "__main__":
    command_line.run(main)
