"""Text to speech."""

import os
from collections.abc import Generator
from pathlib import Path

import numpy as np

from wakeful import defaults
from wakeful.api.loader import Loader
from wakeful.api.owner import ModelOwner
from wakeful.arguments import number
from wakeful.errors import OptionError
from wakeful.graph.structure import Floats
from wakeful.loading import Placement
from wakeful.voice.clauses import sentences
from wakeful.voice.protocol import Synthesizer
from wakeful.voice.reading import check_text, spoken
from wakeful.weights.hub import Model


class Voice(ModelOwner[Synthesizer]):
    """A loaded text-to-speech model. Several threads may use one at the same time.

    Args:
        name: What `wakeful say --voice` takes: a name from the hub's piper-voices, an .onnx file,
            or a language model that speaks. Piper's voices need the `voice` extra.
        threads: By default, the performance cores that may be used.
        download_dir: Where downloaded models are kept.
    """

    def __init__(
        self,
        name: Model = defaults.VOICE,
        *,
        threads: int | None = None,
        download_dir: Model | None = None,
    ) -> None:
        if not isinstance(name, str | os.PathLike | None):
            raise OptionError(f"a voice is a name or a path, not {type(name).__name__}")
        loader = Loader(download_dir)
        super().__init__(loader, loader.voice(os.fspath(name or ""), Placement(threads=threads)))

    @property
    def sample_rate(self) -> int:
        """That of the samples that `speak` and `stream` give."""
        return self._model.rate

    def speak(self, text: str, speed: float = 1.0) -> Floats:
        """The text as mono float32 samples. Markdown is left out. `speed` is from 0.25 to 4."""
        return np.concatenate([np.zeros(0, np.float32), *self.stream(text, speed)])

    def stream(self, text: str, speed: float = 1.0) -> Generator[Floats, None, None]:
        """The samples that `speak` would give, in blocks, each as soon as it is made."""
        speed = number("speed", speed, float, defaults.MIN_SPEED, defaults.MAX_SPEED)
        if not isinstance(text, str):
            raise OptionError(f"the text to speak must be a str, not {type(text).__name__}")
        check_text(text)
        return spoken(self._model, sentences(text), speed)

    def save(self, text: str, path: str | os.PathLike[str], speed: float = 1.0) -> None:
        """Write the speech as a .wav, .flac, .mp3, .opus or .m4a file, by the path's suffix."""
        from wakeful.audio.encoding import sound_file  # which loads FFmpeg

        blocks = self.stream(text, speed)
        with sound_file(Path(path)) as write:
            write(blocks, self.sample_rate)
