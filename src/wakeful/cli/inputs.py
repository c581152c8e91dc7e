"""Finds the recordings that the arguments name, and gives each an output name of its own."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeful.cli.encodings import read_text
from wakeful.errors import warn

STANDARD_INPUT = "-"
_MEDIA = """3g2 3gp aac ac3 aif aifc aiff amr ape asf au avi caf dts eac3 flac flv m2ts m4a m4b m4v
mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf oga ogg ogv opus spx ts vob w64 wav wave weba webm
wma wmv wv"""
_MEDIA_SUFFIXES = {f".{suffix}" for suffix in _MEDIA.split()}
_MAX_TERM_FILE_BYTES = 8 << 20


@dataclass(frozen=True)
class Input:
    source: str
    output: Path  # within the output folder, and without the format's suffix


def find_inputs(arguments: Sequence[str], complain: Callable[[str], None]) -> list[Input]:
    found: dict[str, tuple[str, Path]] = {}
    for argument in arguments:
        if argument == STANDARD_INPUT:
            found[argument] = argument, Path("stdin")
        elif os.path.isdir(argument):  # noqa: PTH112 (this one never raises)
            if not (files := list(_media_in(Path(argument), complain))):
                complain(f"{argument}: the folder holds no audio or video files")
            for path in files:
                found.setdefault(os.path.abspath(path), (str(path), path.relative_to(argument)))  # noqa: PTH100
        else:
            name = Path(Path(argument).name or "input")
            found.setdefault(os.path.abspath(argument), (argument, name))  # noqa: PTH100
    names = _distinct_names({key: relative for key, (_, relative) in found.items()})
    return [Input(source, names[key]) for key, (source, _) in found.items()]


def _media_in(folder: Path, complain: Callable[[str], None]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        complain(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.suffix.lower() in _MEDIA_SUFFIXES)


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


def read_terms(path: Path) -> list[str]:
    """Terms between line breaks, commas, semicolons or tabs. A line with # first is a note."""
    text = read_text(path, f"the vocabulary {path}", _MAX_TERM_FILE_BYTES)
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    cells = (cell for line in lines for cell in re.findall(r'\s*"[^"]*"|[^,;\t]+', line))
    terms = (" ".join(cell.strip().strip('"\ufeff\x1a').split()) for cell in cells)
    found = [unicodedata.normalize("NFC", term) for term in terms if term]
    if not found:
        warn(f"the vocabulary {path} holds no terms")
    return found
