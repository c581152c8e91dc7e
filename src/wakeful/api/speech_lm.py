"""Finds a speech language model, and loads it once for any number of roles."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeful.errors import ModelError
from wakeful.models.lfm2_audio.detokenizer import FOLDER
from wakeful.speech_lm import SHORT_NAMES, is_speech_lm
from wakeful.weights.checkpoint import read_json
from wakeful.weights.hub import Model, find_here, has_part, locate

if TYPE_CHECKING:
    from wakeful.api.local_chat import LocalChatModel

_ROLE_CONTEXT = 2048  # for a window or a clause, and what is made of it


def can_speak(model: str, download_dir: Model | None) -> bool:
    """Whether it is a speech language model with a detokenizer, which may be still to fetch."""
    name = SHORT_NAMES.get(model, model)
    if name in SHORT_NAMES.values():
        return True
    folder = find_here(name, download_dir)
    with suppress(ModelError):  # whoever loads it will say why
        if not folder or is_speech_lm(read_json(folder / "config.json")):
            return has_part(name, FOLDER, download_dir)
    return False


def is_same_model(first: str | None, second: str | None) -> bool:
    if not (first and second):
        return False
    return Path(SHORT_NAMES.get(first, first)) == Path(SHORT_NAMES.get(second, second))


def locate_speech_lm(model: Model, download_dir: Model | None, speaks: bool) -> Path:
    def vet(folder: Path) -> None:
        if not is_speech_lm(read_json(folder / "config.json")):
            raise ModelError(f"{model} is no model that speaks, such as {next(iter(SHORT_NAMES))}")

    part = FOLDER if speaks else None
    vet(folder := locate(model, SHORT_NAMES, download_dir, vet, part, for_chat=True))
    return folder


def load_for_role(
    folder: Path, loaded: "LocalChatModel | None", **placing: Any
) -> "LocalChatModel":
    """`loaded`, if it is this checkpoint in a precision that will do, or else one of its own."""
    from wakeful.api.local_chat import LocalChatModel

    is_loaded = loaded and loaded.speech_lm and loaded.speech_lm.checkpoint.folder.samefile(folder)
    if loaded and is_loaded and placing.get("precision") in (None, loaded.precision):
        return loaded
    positions = read_json(folder / "config.json")["lfm"].get("max_position_embeddings")
    context = _ROLE_CONTEXT if isinstance(positions, int) and positions > _ROLE_CONTEXT else None
    return LocalChatModel(folder, context_length=context, **placing)
