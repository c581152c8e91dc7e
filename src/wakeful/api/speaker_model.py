"""The speaker networks of a speech model. Nothing of them is loaded until labels are asked for."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from wakeful.api.placement import DeviceRoles
from wakeful.errors import OptionError
from wakeful.weights.hub import Model

if TYPE_CHECKING:
    from wakeful.speakers.networks import SpeakerNetworks
    from wakeful.speech.diarization import SpeakerRequest
    from wakeful.speech.options import Options

_VARIABLE = "WAKEFUL_SPEAKER_MODEL"


def speaker_folder(given: Model | None) -> Path | None:
    """None means the downloaded networks. A folder is looked into only when it is used."""
    if not isinstance(given, str | os.PathLike | None):
        raise OptionError(f"speaker_model must be a folder's path, not {given!r:.80}")
    if not (name := os.environ.get(_VARIABLE) if given is None else given):
        return None
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (never raises)


class SpeakerModel:
    def __init__(self, folder: Path | None, download_dir: Model | None, roles: DeviceRoles) -> None:
        self._folder, self._download_dir, self._roles = folder, download_dir, roles
        self._networks: SpeakerNetworks | None = None
        self._loading = threading.Lock()

    def request(self, options: "Options") -> "SpeakerRequest":
        from wakeful.speech.diarization import SpeakerRequest

        return SpeakerRequest(options, self._loaded)

    def _loaded(self) -> "SpeakerNetworks":
        from wakeful.speakers.checkpoints import locate
        from wakeful.speakers.networks import SpeakerNetworks

        with self._loading:
            if self._networks is None:
                checkpoints = locate(self._folder, self._download_dir)
                self._networks = SpeakerNetworks(checkpoints, self._roles.for_speakers)
            return self._networks
