"""Finds the recordings that the arguments name, and gives each an output name of its own."""

import os
import stat
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from wakeful.audio.pipe import Pipe
from wakeful.cli.folders import media_in
from wakeful.speech.output.provenance import Fingerprint
from wakeful.system.file_system import expand_wildcards

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Input:
    source: str
    output: Path  # within the output folder, and without the format's suffix
    fingerprint: Fingerprint
    pipe: Pipe | None  # if the source is one
    done_formats: frozenset[str] = frozenset()  # which --skip-existing has found


def find_inputs(arguments: Sequence[str], complain: Callable[[str], None]) -> list[Input]:
    found: dict[str, tuple[str, Path]] = {}
    for argument in chain.from_iterable(map(expand_wildcards, arguments)):
        if argument == STANDARD_INPUT:
            found[argument] = argument, Path("stdin")
        elif os.path.isdir(argument):  # noqa: PTH112 (this one never raises)
            for path in media_in(Path(argument), complain):
                found.setdefault(os.path.abspath(path), (str(path), path.relative_to(argument)))  # noqa: PTH100
        else:
            name = Path(Path(argument).name or "input")
            found.setdefault(os.path.abspath(argument), (argument, name))  # noqa: PTH100
    names = _distinct_names({key: relative for key, (_, relative) in found.items()})
    return [_input(source, names[key]) for key, (source, _) in found.items()]


def _input(source: str, output: Path) -> Input:
    path = None if source == STANDARD_INPUT else source
    try:
        mode = os.stat(0 if path is None else path).st_mode  # noqa: PTH116
    except (OSError, ValueError):  # whoever opens it will say why
        mode = 0
    is_pipe = stat.S_ISFIFO(mode) or (path is None and stat.S_ISSOCK(mode))
    return Input(source, output, Fingerprint(path), Pipe(path) if is_pipe else None)


def _distinct_names(relatives: dict[str, Path]) -> dict[str, Path]:
    """The stem where that is enough; else with its suffix; else with the folders above it."""

    def choices(location: str, relative: Path) -> list[Path]:
        parts = Path(location).parts[1:]
        longer = [Path(*parts[-count:]) for count in range(len(relative.parts) + 1, len(parts) + 1)]
        return [relative.with_name(relative.stem), relative, *longer]

    def folded(name: Path) -> str:  # as the most forgiving file system compares names
        return unicodedata.normalize("NFC", str(name)).casefold()

    remaining = {location: choices(location, relative) for location, relative in relatives.items()}
    while True:
        counts = Counter(folded(names[0]) for names in remaining.values())
        clashing = [n for n in remaining.values() if counts[folded(n[0])] > 1 and len(n) > 1]
        if not clashing:
            break
        for names in clashing:
            names.pop(0)
    chosen, taken = {}, set()
    for location, (name, *_) in remaining.items():
        while folded(name) in taken:
            name = name.with_name(f"{name.name}_")
        taken.add(folded(name))
        chosen[location] = name
    return chosen
