"""The transcribed recordings in the folder that WAKEFUL_CORPUS names.

Each of its folders has a `manifest.jsonl` with one object a file: `audio`, `text` (or null),
`language` and `seconds`, and in `english/` also `subset`, `chapter` and `whole_chapter`.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.audio import read_pcm16, write_flac
from benchmarks.workspace import BenchmarkError, build_once, work_folder

SHORT_CLIP_SECONDS = 6
_EUROPEAN = "de", "es", "fr", "it", "pt", "ru"  # the other languages here that Parakeet knows


@dataclass(frozen=True)
class Recording:
    name: str
    path: Path
    text: str
    language: str
    seconds: float
    subset: str | None = None
    whole_chapter: str | None = None  # the chapter's name, where the corpus has all of its files


def corpus_folder() -> Path:
    if not (folder := os.environ.get("WAKEFUL_CORPUS")):
        raise BenchmarkError("set WAKEFUL_CORPUS to the folder of speech recordings")
    return Path(folder).resolve()


def read_manifest(folder: str) -> list[dict]:
    """Every entry of one of the corpus's folders, in name order."""
    manifest = corpus_folder() / folder / "manifest.jsonl"
    if not manifest.is_file():
        raise BenchmarkError(f"{manifest} is missing: check WAKEFUL_CORPUS")
    lines = manifest.read_text(encoding="utf-8").split("\n")
    return sorted((json.loads(line) for line in lines if line), key=lambda entry: entry["audio"])


def transcribed(folder: str) -> list[Recording]:
    return [
        Recording(
            name=entry["audio"],
            path=corpus_folder() / folder / entry["audio"],
            text=entry["text"],
            language=entry["language"],
            seconds=entry["seconds"],
            subset=entry.get("subset"),
            whole_chapter=entry["chapter"] if entry.get("whole_chapter") else None,
        )
        for entry in read_manifest(folder)
        if entry["text"]
    ]


def join(name: str, parts: Sequence[Recording]) -> Recording:
    """The parts with nothing between them, as 16 kHz 16-bit FLAC in the work folder."""
    if not parts:
        raise BenchmarkError(f"the corpus has no files for {name}")
    digest = hashlib.sha256(b"".join(part.path.read_bytes() for part in parts)).hexdigest()
    path = build_once(
        work_folder() / "audio" / f"{name}-{digest[:8]}.flac",
        lambda target: write_flac(target, np.concatenate([read_pcm16(p.path) for p in parts])),
    )
    text = " ".join(part.text for part in parts)
    return Recording(name, path, text, parts[0].language, sum(part.seconds for part in parts))


def _difficult_utterances() -> list[Recording]:
    return [r for r in transcribed("english") if r.subset == "test-other"]


def benchmark_recording() -> Recording:
    return join("test-other", _difficult_utterances())


def rotations() -> list[Recording]:
    """The benchmark recording begun at every fourth utterance, which moves every engine's cuts."""
    parts = _difficult_utterances()
    return [join(f"from-{at}", parts[at:] + parts[:at]) for at in range(0, len(parts), 4)]


def conversations() -> list[Recording]:
    """Unscripted English: all of conversation/, and the calls among the long recordings."""
    calls = [r for r in transcribed("longform") if r.name.startswith(("earnings", "telephone"))]
    return transcribed("conversation") + calls


def shifts(recordings: Sequence[Recording]) -> list[Recording]:
    """Each recording behind several lengths of silence, which moves every engine's frames."""

    def shifted(recording: Recording, milliseconds: int) -> Recording:
        name = f"{recording.path.stem}+{milliseconds}"
        pcm = np.pad(read_pcm16(recording.path), (milliseconds * 16, 0))
        path = build_once(work_folder() / "audio" / f"{name}.flac", lambda to: write_flac(to, pcm))
        return replace(recording, name=name, path=path)

    return [shifted(r, ms) for r in recordings for ms in (0, 7, 45, 370, 1210, 3300)]


def chapters() -> list[Recording]:
    english = transcribed("english")
    names = sorted({r.whole_chapter for r in english if r.whole_chapter})
    return [join(name, [r for r in english if r.whole_chapter == name]) for name in names]


def short_clips() -> list[Recording]:
    return [r for r in transcribed("english") if r.seconds < SHORT_CLIP_SECONDS]


GROUPS: dict[str, Callable[[], list[Recording]]] = {
    "recording": lambda: [benchmark_recording()],
    "rotations": rotations,
    "chapters": chapters,
    "longform": lambda: transcribed("longform"),
    "shifts": lambda: shifts(transcribed("longform")),
    "conversation": conversations,
    "conversation-shifts": lambda: shifts(conversations()),
    "multilingual": lambda: transcribed("multilingual"),
    "european": lambda: [r for r in transcribed("multilingual") if r.language in _EUROPEAN],
    "english": lambda: transcribed("english"),
    "short": short_clips,
}
