"""A small and a large input of each kind. No speed-up has been tuned to any of them."""

from dataclasses import dataclass
from functools import cache
from itertools import count, islice, product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benchmarks import corpus, home, speaking
from benchmarks.audio import SAMPLE_RATE, read_pcm16, write_flac, write_stereo_opus
from benchmarks.workspace import build_once, work_folder

Size = Literal["small", "large"]
Tools = list[dict[str, Any]]

QUESTION = "What is the capital of France?"
# The recording in the corpus, the second at which the excerpt starts, and its length.
_EXCERPTS = {
    "small": ("conversation/mfa-cold-corpus3.flac", 0, 6),
    "large": ("longform/bush-columbia-address.wma", 0, 120),
}
_FILES = {"small": 2, "large": 20}
_SENTENCES = {"small": 1, "large": 3}
_TOOLS = {"small": 5, "large": 100}
_list_numbers = count(1)


@dataclass(frozen=True)
class Speech:
    """The same audio in several forms."""

    flac: Path  # mono, at 16 kHz
    opus: Path  # stereo, at 48 kHz
    pieces: list[Path]  # short files of equal length


@cache
def speech(size: Size) -> Speech:
    name, start, seconds = _EXCERPTS[size]

    def excerpt() -> NDArray[np.int16]:
        pcm = read_pcm16(corpus.corpus_folder() / name)
        return pcm[start * SAMPLE_RATE : (start + seconds) * SAMPLE_RATE]

    def write(folder: Path) -> None:
        folder.mkdir()
        write_flac(folder / "whole.flac", pcm := excerpt())
        write_stereo_opus(folder / "whole.opus", pcm)
        for number, piece in enumerate(np.array_split(pcm, _FILES[size])):
            write_flac(folder / f"piece-{number:02}.flac", piece)

    label = f"{Path(name).stem}-{start}+{seconds}-in-{_FILES[size]}"
    folder = build_once(work_folder() / "audio" / "interfaces" / label, write)
    return Speech(folder / "whole.flac", folder / "whole.opus", sorted(folder.glob("piece-*")))


def text(size: Size) -> str:
    return " ".join(speaking.TEXT.splitlines()[: _SENTENCES[size]])


def new_tools(size: Size) -> Tools:
    """Each list has names of its own, so that no cache holds its prompt or its grammar."""
    number = next(_list_numbers)
    devices = product(range(1, _TOOLS[size] + 1), home.ROOMS)
    return [
        home.function_tool(
            f"lamp_{number}_{index}", f"Switch {room} lamp {lamp}.", on={"type": "boolean"}
        )
        for index, (lamp, room) in enumerate(islice(devices, _TOOLS[size]))
    ]


def describe(size: Size) -> str:
    return (
        f"{size.title()}: {_EXCERPTS[size][2]} s of speech, whole or in {_FILES[size]} files; "
        f"{len(text(size).split())} words to speak; {_TOOLS[size]} tools."
    )
