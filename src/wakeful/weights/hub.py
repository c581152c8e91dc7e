"""Turns a model's name into a folder, and downloads it only if it is not already here."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from wakeful.errors import ModelError, WakefulError
from wakeful.weights.checkpoint import SHARD_INDEX, SINGLE_FILE, weight_files
from wakeful.weights.other_formats import refuse_other_format

Model = str | os.PathLike[str]

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_SMALL_FILES = [
    "config.json",
    "generation_config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    SHARD_INDEX,
]

logger = logging.getLogger(__name__)


def locate(
    model: Model,
    short_names: Mapping[str, str],
    download_dir: str | os.PathLike[str] | None = None,
    vet: Callable[[Path], object] = lambda _: None,
    part: str | None = None,
) -> Path:
    """Find the folder of a short name, a path or a Hugging Face id, tried in that order.

    `vet` sees a download before its weights are fetched, and may refuse it. `part` is a folder
    within it that holds another checkpoint, which is fetched too if the model has it.
    """
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"a model is a name or a folder, not {type(model).__name__}")
    name = os.fspath(model)
    if isinstance(model, str) and name in short_names:
        name = short_names[name]
    elif name and os.path.isdir(os.path.expanduser(name)):  # noqa: PTH111, PTH112 (never raise)
        folder = Path(name).expanduser()
        with suppress(OSError):  # whoever reads it will say why
            refuse_other_format(name, [path.name for path in folder.iterdir()])
        return folder
    elif os.path.isfile(os.path.expanduser(name)):  # noqa: PTH111, PTH113
        refuse_other_format(name, [name])
        raise ModelError(f"{name} is a file; give the folder that holds it and its config.json")
    elif not isinstance(model, str) or not _REPOSITORY.fullmatch(name):
        names = f", or one of {', '.join(short_names)}" if short_names else ""
        raise ModelError(f"unknown model {name!r}: give a folder or a Hugging Face id{names}")
    cache = downloads_folder(download_dir)
    cached = _cached(name, cache)
    if cached and (not part or (cached / part / SINGLE_FILE).is_file()):
        return cached
    return _download(name, cache, vet, part)


def find_here(model: str, download_dir: str | os.PathLike[str] | None) -> Path | None:
    """The folder of a path, or of a Hugging Face id that has been downloaded."""
    if model and os.path.isdir(os.path.expanduser(model)):  # noqa: PTH111, PTH112 (never raise)
        return Path(model).expanduser()
    return _cached(model, downloads_folder(download_dir)) if _REPOSITORY.fullmatch(model) else None


def downloads_folder(chosen: str | os.PathLike[str] | None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    from huggingface_hub import constants

    return Path(chosen or constants.HF_HUB_CACHE).expanduser()


def _is_complete(folder: Path) -> bool:
    has_tokens = (folder / "tokenizer.json").is_file() or (folder / "vocab.json").is_file()
    needed = [folder / "config.json", *weight_files(folder)]
    return has_tokens and all(path.is_file() for path in needed)


def _cached(repository: str, cache: Path) -> Path | None:
    """Find a download by the hub cache's documented layout: its lookup takes 0.5 s to import."""
    root = cache / f"models--{repository.replace('/', '--')}"
    try:
        folder = root / "snapshots" / (root / "refs" / "main").read_text().strip()
    except (OSError, ValueError):
        return None
    return folder if _is_complete(folder) else None


def _download(
    repository: str, cache: Path, vet: Callable[[Path], object], part: str | None
) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        # The weights come last, so that their presence vouches for the optional files.
        folder = Path(snapshot_download(repository, cache_dir=cache, allow_patterns=_SMALL_FILES))
        try:
            vet(folder)
        except ModelError:
            refuse_other_format(repository, _files_on_the_hub(repository))
            raise
        logger.info("Downloading %s; this is done once", repository)
        names = [path.name for path in weight_files(folder)]
        names += [f"{part}/{name}" for name in ("config.json", SINGLE_FILE) if part]
        snapshot_download(repository, cache_dir=cache, allow_patterns=[*_SMALL_FILES, *names])
    except WakefulError:
        raise
    except errors.GatedRepoError as error:
        raise ModelError(
            f"model {repository!r} is gated: ask for access on its page at huggingface.co, "
            "and log in with: hf auth login"
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise ModelError(
            f"unknown model {repository!r}: it is no folder here, and no model on huggingface.co "
            "that you have access to"
        ) from error
    except Exception as error:  # the HTTP library, and so the errors, differ between versions
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"model {repository!r} is not on this machine and could not be downloaded "
            f"({cause}); fetch it with: hf download {repository}"
        ) from error
    if not _is_complete(folder):
        refuse_other_format(repository, _files_on_the_hub(repository))
        raise ModelError(
            f"model {repository!r} lacks config.json, a tokenizer or {SINGLE_FILE}; "
            f"if its download was cut short, finish it with: hf download {repository}"
        )
    return folder


def _files_on_the_hub(repository: str) -> list[str]:
    from huggingface_hub import list_repo_files

    with suppress(Exception):  # they would only have made a refusal clearer
        return list_repo_files(repository)
    return []
