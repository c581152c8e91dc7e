"""Turns a model's name into a folder, and downloads it only if it is not already here."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from wakeful.errors import ModelError, WakefulError, warn
from wakeful.system.sizes import describe_size
from wakeful.weights import snapshots
from wakeful.weights.checkpoint import SHARD_INDEX, SINGLE_FILE, read_json, weight_files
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
# Nearly every model has these. Where one is not here, another program has fetched only a part.
_USUAL_FILES = ["generation_config.json", "tokenizer.json", "tokenizer_config.json"]
_ANSWER_SECONDS = 10

logger = logging.getLogger(__name__)


def locate(
    model: Model,
    short_names: Mapping[str, str],
    download_dir: str | os.PathLike[str] | None = None,
    vet: Callable[[Path], object] = lambda _: None,
    part: str | None = None,
    for_chat: bool = False,
) -> Path:
    """Find the folder of a short name, a path or a Hugging Face id, tried in that order.

    `vet` sees a download before its weights are fetched, and may refuse it. `part` is a folder
    within it that holds another checkpoint, which is fetched too if the model has it. With
    `for_chat`, a missing chat template is fetched too.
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
    if not (here := snapshots.loadable_snapshots(name, cache)):
        return _download(name, cache, vet, part)
    for snapshot in here:
        if not _missing(snapshot, part, for_chat):
            return snapshot
    _fetch_missing(name, here[0], cache, part, _missing(here[0], part, for_chat))
    return here[0]


def find_here(model: str, download_dir: str | os.PathLike[str] | None) -> Path | None:
    """The folder of a path, or of a Hugging Face id that has been downloaded."""
    if model and os.path.isdir(os.path.expanduser(model)):  # noqa: PTH111, PTH112 (never raise)
        return Path(model).expanduser()
    if not _REPOSITORY.fullmatch(model):
        return None
    return next(iter(snapshots.loadable_snapshots(model, downloads_folder(download_dir))), None)


def has_part(model: str, part: str, download_dir: str | os.PathLike[str] | None) -> bool:
    """Whether a model has this folder, here or on the hub. Nothing is downloaded."""
    folder = find_here(model, download_dir)
    if folder and (folder / part).is_dir():
        return True
    if os.path.isdir(os.path.expanduser(model)) or not _REPOSITORY.fullmatch(model):  # noqa: PTH111, PTH112
        return False
    if folder and not snapshots.not_fetched(folder, _part_files(part)):
        return False
    listed = _files_on_the_hub(model, folder.name if folder else "main")
    if folder and listed:
        snapshots.record_absent(folder, set(_part_files(part)).difference(listed))
    return set(_part_files(part)).issubset(listed)


def downloads_folder(chosen: str | os.PathLike[str] | None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when the library is imported
    from huggingface_hub import constants

    return Path(chosen or constants.HF_HUB_CACHE).expanduser()


def _part_files(part: str | None) -> list[str]:
    return [f"{part}/{name}" for name in ("config.json", SINGLE_FILE) if part]


def _missing(snapshot: Path, part: str | None, for_chat: bool) -> list[str]:
    expected = [*_USUAL_FILES, *_part_files(part)]
    if for_chat and not (snapshot / "chat_template.json").is_file():
        settings = snapshot / "tokenizer_config.json"
        if not (settings.is_file() and read_json(settings).get("chat_template")):
            expected.append("chat_template.jinja")
    return snapshots.not_fetched(snapshot, expected)


def _fetch_missing(
    repository: str, snapshot: Path, cache: Path, part: str | None, missing: list[str]
) -> None:
    """Complete a snapshot from its own commit, so that its weights are not downloaded again."""
    from huggingface_hub import snapshot_download

    names = [*_SMALL_FILES, *_part_files(part)]
    try:
        # With no network, the download would retry for long, or give what is here as if whole.
        listed = _listing(repository, snapshot.name)
        logger.info("Downloading the rest of %s; this is done once", repository)
        snapshot_download(repository, revision=snapshot.name, cache_dir=cache, allow_patterns=names)
    except Exception as error:  # the HTTP library, and so the errors, differ between versions
        message = (
            f"model {repository!r} is here without {' or '.join(missing)}, and the rest could not "
            f"be downloaded ({failure_cause(error)}); fetch it with: hf download {repository}"
        )
        if set(missing).intersection(_part_files(part)):
            raise ModelError(message) from error
        warn(message)
    else:
        snapshots.record_absent(snapshot, set(names).difference(listed))


def _download(
    repository: str, cache: Path, vet: Callable[[Path], object], part: str | None
) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        folder = Path(snapshot_download(repository, cache_dir=cache, allow_patterns=_SMALL_FILES))
        try:
            vet(folder)
        except ModelError:
            refuse_other_format(repository, _files_on_the_hub(repository))
            raise
        weights = [path.name for path in weight_files(folder)]
        logger.info("Downloading %s%s; this is done once", repository, _size(repository, weights))
        names = [*_SMALL_FILES, *weights, *_part_files(part)]
        folder = Path(snapshot_download(repository, cache_dir=cache, allow_patterns=names))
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
        raise ModelError(
            f"model {repository!r} is not on this machine and could not be downloaded "
            f"({failure_cause(error)}); fetch it with: hf download {repository}"
        ) from error
    if not snapshots.is_loadable(folder):
        refuse_other_format(repository, _files_on_the_hub(repository))
        raise ModelError(
            f"model {repository!r} lacks config.json, a tokenizer or {SINGLE_FILE}; "
            f"if its download was cut short, finish it with: hf download {repository}"
        )
    snapshots.record_absent(folder, names)
    return folder


def _size(repository: str, names: list[str]) -> str:
    """The files' size in brackets, or nothing if one is missing, as the download will then say."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    with suppress(errors.EntryNotFoundError):
        files = (get_hf_file_metadata(hf_hub_url(repository, name)) for name in names)
        return f" ({describe_size(sum(file.size or 0 for file in files))})"
    return ""


def failure_cause(error: Exception) -> str:
    """One line that says why a download failed."""
    return str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__


def _listing(repository: str, revision: str) -> list[str]:
    from huggingface_hub import model_info

    info = model_info(repository, revision=revision, timeout=_ANSWER_SECONDS)
    return [file.rfilename for file in info.siblings or ()]


def _files_on_the_hub(repository: str, revision: str = "main") -> list[str]:
    """The repository's file names, or an empty list if the hub cannot be asked."""
    with suppress(Exception):
        return _listing(repository, revision)
    return []
