"""The models on this machine: their downloads, and what has been made from them."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wakeful.errors import ModelError, StorageError
from wakeful.system import file_system
from wakeful.weights.checkpoint import read_json
from wakeful.weights.hub import downloads_folder
from wakeful.weights.packed import cache_folder, tag_of


class Stored(NamedTuple):
    name: str
    config: dict[str, object]
    folder: Path
    made: list[Path]


def size_of(*paths: Path) -> int:
    """The bytes under the paths. Links are not followed, so a download's files count once."""
    files = (file for path in paths for file in ([path] if path.is_file() else path.rglob("*")))
    return sum(file.lstat().st_size for file in files if not file.is_dir())


def made_files(*checkpoints: Path) -> list[Path]:
    """The packed weights and calibrations made from these checkpoints, or by default from any."""
    tags = [tag_of(str(folder.resolve())) for folder in checkpoints] or [""]
    folders = (cache_folder() / kind for kind in ("packed", "calibration"))
    made = [file for folder in folders for tag in tags for file in folder.glob(f"*{tag}.*")]
    # AMD's runtime names its own files, so nothing says which model they belong to.
    return made + ([] if checkpoints else list((cache_folder() / "vitisai").glob("*")))


def stored_models(download_dir: str | os.PathLike[str] | None) -> list[Stored]:
    found = []
    for folder in sorted(downloads_folder(download_dir).glob("models--*")):
        configs = sorted(folder.glob("snapshots/*/config.json"))
        with suppress(ModelError, IndexError):
            name = folder.name.removeprefix("models--").replace("--", "/", 1)
            made = made_files(*(own.parent for own in folder.glob("snapshots/**/config.json")))
            found.append(Stored(name, read_json(configs[-1]), folder, made))
    return found


def remove(*paths: Path) -> int:
    """Remove files and folders, and return the bytes that this freed."""
    try:
        size = size_of(*paths)
        for path in paths:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                file_system.remove(path)
    except OSError as error:
        raise StorageError(f"cannot remove {error.filename}: {error.strerror}") from error
    return size
