"""A model's downloads in the Hugging Face cache, which other programs also fill.

The cache is read by its documented layout, since the library's own lookup takes 0.5 s to import.
A *snapshot* is the folder of one commit, and holds only the files that someone has asked for.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wakeful.errors import ModelError
from wakeful.weights.checkpoint import weight_files


def is_loadable(folder: Path) -> bool:
    has_tokens = (folder / "tokenizer.json").is_file() or (folder / "vocab.json").is_file()
    needed = [folder / "config.json", *weight_files(folder)]
    return has_tokens and all(path.is_file() for path in needed)


def loadable_snapshots(repository: str, cache: Path) -> list[Path]:
    """The main branch's complete snapshots: its latest commit, then the rest, newest first."""
    root = cache / f"models--{repository.replace('/', '--')}"
    try:
        main = (root / "refs" / "main").read_text().strip()
        refs = {ref.read_text().strip() for ref in (root / "refs").rglob("*") if ref.is_file()}
        every = sorted((root / "snapshots").iterdir(), key=lambda s: -s.stat().st_mtime_ns)
    except (OSError, ValueError):
        return []
    found = []
    for snapshot in sorted(every, key=lambda snapshot: snapshot.name != main):
        with suppress(ModelError):  # its index of shards is damaged
            if (snapshot.name == main or snapshot.name not in refs) and is_loadable(snapshot):
                found.append(snapshot)
    return found


def not_fetched(snapshot: Path, names: Iterable[str]) -> list[str]:
    """The files that are not here, but for those that the commit is known not to have."""
    return [n for n in names if not ((snapshot / n).is_file() or _absence(snapshot, n).exists())]


def record_absent(snapshot: Path, names: Iterable[str]) -> None:
    """Note that the commit has no such files, as the library does, so that none is asked again."""
    for name in not_fetched(snapshot, names):
        with suppress(OSError):
            _absence(snapshot, name).parent.mkdir(parents=True, exist_ok=True)
            _absence(snapshot, name).touch()


def _absence(snapshot: Path, name: str) -> Path:
    return snapshot.parent.parent / ".no_exist" / snapshot.name / name
