"""Finds the speaker networks' checkpoints, and downloads them only if they are not already here."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wakeful.errors import ModelError, StorageError
from wakeful.files import atomic_write
from wakeful.system.sizes import describe_size
from wakeful.weights.hub import Model, failure_cause
from wakeful.weights.packed import cache_folder

_ANSWER_SECONDS = 30

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublishedFile:
    name: str
    credit: str
    size: int
    sha256: str
    hub: str
    mirror_variable: str  # which names another address for the hub
    route: str

    @property
    def url(self) -> str:
        return (os.environ.get(self.mirror_variable) or self.hub).rstrip("/") + self.route


SEGMENTATION = PublishedFile(
    name="pytorch_model.bin",
    credit="pyannote's segmentation-3.0, by Hervé Bredin and Alexis Plaquet (CNRS), MIT licence",
    size=5_905_440,
    sha256="da85c29829d4002daedd676e012936488234d9255e65e86dfab9bec6b1729298",
    hub="https://huggingface.co",
    mirror_variable="HF_ENDPOINT",
    # Its makers' own copy needs an account.
    route="/csukuangfj/pyannote-models/resolve/main/segmentation-3.0/pytorch_model.bin",
)
EMBEDDING = PublishedFile(
    name="campplus_cn_en_common.pt",
    credit="CAM++, by Alibaba's 3D-Speaker project, Apache 2.0 licence",
    size=28_044_640,
    sha256="92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
    hub="https://www.modelscope.cn",
    mirror_variable="MODELSCOPE_ENDPOINT",
    route="/api/v1/models/iic/speech_campplus_sv_zh_en_16k-common_advanced/repo"
    "?Revision=v1.0.0&FilePath=campplus_cn_en_common.pt",
)


class SpeakerCheckpoints(NamedTuple):
    segmentation: Path
    embedding: Path


def locate(
    folder: Model | None, download_dir: str | os.PathLike[str] | None = None
) -> SpeakerCheckpoints:
    """The files in a folder, at any depth; or with no folder, the published ones."""
    if folder is None:
        here = Path(download_dir or cache_folder()).expanduser() / "speakers"
        return SpeakerCheckpoints(*(_downloaded(file, here) for file in (SEGMENTATION, EMBEDDING)))
    if not isinstance(folder, str | os.PathLike):
        raise ModelError(f"a speaker model is a folder, not {type(folder).__name__}")
    name = os.path.expanduser(folder)  # noqa: PTH111 (never raises)
    if not os.path.isdir(name):  # noqa: PTH112 (never raises)
        raise ModelError(
            f"the speaker model {name!r} is no folder; give one that holds {SEGMENTATION.name} "
            f"and {EMBEDDING.name}"
        )
    return SpeakerCheckpoints(*(_found(file, Path(name)) for file in (SEGMENTATION, EMBEDDING)))


def _is_published(file: PublishedFile, path: Path) -> bool:
    try:
        if path.stat().st_size != file.size:
            return False
        with path.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest() == file.sha256
    except OSError:
        return False


def _found(file: PublishedFile, folder: Path) -> Path:
    """It may have other weights than the published file, unless that leaves a choice."""
    named = [Path(root, file.name) for root, _, names in os.walk(folder) if file.name in names]
    found = sorted(filter(os.path.isfile, named))
    if not found:
        raise ModelError(f"the speaker model {folder} lacks {file.name}; it is at {file.url}")
    for path in found:
        if len(found) == 1 or _is_published(file, path):
            return path
    raise ModelError(
        f"the speaker model {folder} has {len(found)} files named {file.name}, and none is the "
        "published one; give a folder with just one"
    )


def _downloaded(file: PublishedFile, folder: Path) -> Path:
    path = folder / file.name
    if _is_published(file, path):
        return path
    from filelock import FileLock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_published(file, path):  # or another process has fetched it
                _download(file, path)
    except OSError as error:
        raise StorageError(f"cannot write to {folder}: {error.strerror or error}") from error
    return path


def _download(file: PublishedFile, path: Path) -> None:
    import httpx
    from huggingface_hub import constants

    state = "is damaged" if path.exists() else "is not on this machine"

    def failure(cause: str) -> ModelError:
        return ModelError(
            f"the speaker model's {file.name} {state} and could not be downloaded ({cause}); save "
            f"{file.url} as {path}, or name a folder that holds it in WAKEFUL_SPEAKER_MODEL"
        )

    if constants.HF_HUB_OFFLINE:
        raise failure("HF_HUB_OFFLINE is set")
    size = describe_size(file.size)
    logger.info("%s %s; downloading it (%s). It is %s", file.name, state, size, file.credit)
    digest = hashlib.sha256()
    try:
        with (
            httpx.stream("GET", file.url, follow_redirects=True, timeout=_ANSWER_SECONDS) as reply,
            atomic_write(path, staging=path.with_suffix(".partial")) as written,
        ):
            if not reply.is_success:
                raise failure(f"the hub answered {reply.status_code} {reply.reason_phrase}")
            for block in reply.iter_bytes():
                digest.update(block)
                written.write(block)
                if written.tell() > file.size:
                    break
            if digest.hexdigest() != file.sha256:
                raise failure(f"what the hub sent does not have the SHA-256 {file.sha256}")
    # A proxy's variable can hold a bad address, or call for a package that is missing.
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, ImportError) as error:
        raise failure(failure_cause(error)) from error
