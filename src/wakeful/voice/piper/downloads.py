"""Turns a voice's name into its files, and downloads them only if they are not already here."""

import json
import logging
import os
import re
from pathlib import Path

from wakeful.errors import ModelError
from wakeful.weights.hub import downloads_folder, failure_cause

REPOSITORY = "rhasspy/piper-voices"
_FOLDER = "models--rhasspy--piper-voices"
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w{1,60})-(x_low|low|medium|high)")

logger = logging.getLogger(__name__)


def settings_file(network: Path) -> Path:
    return network.with_name(f"{network.name}.json")


def locate_voice(name: str, download_dir: str | os.PathLike[str] | None = None) -> Path:
    """The network of a voice, given by its name on the hub or as a file."""
    if name.endswith(".onnx"):
        return Path(os.path.expanduser(name))  # noqa: PTH111 (never raises)
    if not (parts := _NAME.fullmatch(name)):
        raise ModelError(
            f"unknown voice {name!r:.80}: give a name such as en_US-ljspeech-medium, "
            f"from huggingface.co/{REPOSITORY}, or an .onnx file"
        )
    locale, language, speaker, quality = parts.groups()
    file = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
    cache = downloads_folder(download_dir)
    # Each voice lies in the snapshot that was the newest when it was downloaded.
    for network in sorted((cache / _FOLDER / "snapshots").glob(f"*/{file}")):
        if network.is_file() and settings_file(network).is_file():
            return network
    return _download(name, file, cache)


def _download(name: str, file: str, cache: Path) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        settings = Path(hf_hub_download(REPOSITORY, f"{file}.json", cache_dir=cache))
        logger.info(
            "Downloading %s; this is done once. Its terms: huggingface.co/%s/blob/main/%s",
            *(name, REPOSITORY, f"{file.rpartition('/')[0]}/MODEL_CARD"),
        )
        revision = settings.parents[4].name
        return Path(hf_hub_download(REPOSITORY, file, revision=revision, cache_dir=cache))
    except Exception as error:  # the HTTP library, and so the errors, differ between versions
        is_absent = isinstance(error, errors.EntryNotFoundError)
        if is_absent and not isinstance(error, errors.LocalEntryNotFoundError):
            raise ModelError(
                f"unknown voice {name!r}: huggingface.co/{REPOSITORY} lacks it"
            ) from error
        cause = failure_cause(error)
        raise ModelError(
            f"voice {name!r} is not on this machine and could not be downloaded ({cause}); "
            f"fetch it with: hf download {REPOSITORY} {file} {file}.json"
        ) from error


def language_of(name: str) -> str | None:
    """Such as en_US. None if it is a file whose settings cannot be read, or do not say."""
    if parts := _NAME.fullmatch(name):
        return parts[1]
    try:
        settings = json.loads(settings_file(locate_voice(name)).read_bytes())
        return str(settings.get("language", {}).get("code") or settings["espeak"]["voice"])
    except (ModelError, OSError, ValueError, LookupError, AttributeError, TypeError):
        return None
