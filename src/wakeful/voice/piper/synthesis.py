"""Text to speech with Piper: phonemes, the network, a steady loudness, and the pauses."""

import json
import logging
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import piper

from wakeful.audio.tempo import at_speed
from wakeful.errors import ModelError
from wakeful.graph.structure import Floats
from wakeful.voice.comparisons import with_comparisons_in_words
from wakeful.voice.piper.downloads import settings_file
from wakeful.voice.piper.network import VitsNetwork
from wakeful.weights.hub import downloads_folder

_MAX_PHONEMES = 500  # of one run, since attention's cost is their square
_SAMPLE_TEXT = "1 2 3 4 5."  # which can be read in any language
_SAMPLE_PEAK = 0.45  # it leaves room for louder words
_MAX_GAIN = 8.0
_SILENCE_PEAK = 0.01
_MARGIN_SECONDS = 0.02  # of silence that is kept on either side of the words
_PAUSE_SECONDS = dict.fromkeys(".!?", 0.25) | dict.fromkeys(",;:", 0.12)
_UNREADABLE = re.compile(r"[\x00-\x1f\ud800-\udfff\[\]]")  # [[ would begin raw phonemes

_phonemizing = threading.Lock()  # espeak-ng has one state for the whole process


class PiperVoice:
    def __init__(
        self, network: Path, threads: int, download_dir: str | os.PathLike[str] | None
    ) -> None:
        logging.getLogger("piper").setLevel(logging.ERROR)  # it quotes what it cannot say
        try:
            self._config = piper.PiperConfig.from_dict(
                json.loads(settings_file(network).read_bytes())
            )
            self.rate = int(self._config.sample_rate)
            self._speaker = self._config.default_speaker_id
            # The library is used for its phonemes alone, and so is given no session.
            folder = downloads_folder(download_dir)
            self._phonemizer = piper.PiperVoice(None, self._config, download_dir=folder)
            self._network = VitsNetwork(network, threads)
            self._gain = self._measure_gain()
        except Exception as error:  # each of the libraries has errors of its own
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(
                f"cannot load the voice {network} ({type(error).__name__}: {cause})"
            ) from error

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        # The network's own scale of lengths rounds each one up, and so falls short of a speed.
        return at_speed(self._sound(clause), self.rate, speed)

    def _measure_gain(self) -> float:
        """A stream's peak is unknown, so the gain comes from a sample text. This also warms up."""
        scales = 0, self._config.length_scale, 0
        ids = self._phonemizer.phonemes_to_ids(next(self._runs(_SAMPLE_TEXT)))
        blocks = self._network.decode(
            self._network.encode(ids, scales, self._speaker), self._speaker
        )
        peak = max(float(np.abs(block).max()) for block, _ in blocks)
        return _SAMPLE_PEAK / max(peak, _SAMPLE_PEAK / _MAX_GAIN)

    def _runs(self, clause: str) -> Iterator[list[str]]:
        """The phonemes of each sentence, with a very long one cut between words."""
        clause = with_comparisons_in_words(clause, self._config.espeak_voice)
        with _phonemizing:
            sentences = self._phonemizer.phonemize(_UNREADABLE.sub(" ", clause))
        for phonemes in sentences:
            while len(phonemes) > _MAX_PHONEMES:
                spaces = (at for at in range(_MAX_PHONEMES, 0, -1) if phonemes[at] == " ")
                cut = next(spaces, _MAX_PHONEMES)
                yield phonemes[:cut]
                phonemes = phonemes[cut:]
            if "".join(phonemes).strip():
                yield phonemes

    def _sound(self, clause: str) -> Iterator[Floats]:
        """The network's own silences are trimmed, and the punctuation's pause follows instead."""
        config, margin = self._config, round(_MARGIN_SECONDS * self.rate)
        scales = config.noise_scale, config.length_scale, config.noise_w_scale
        for phonemes in self._runs(clause):
            ids = self._phonemizer.phonemes_to_ids(phonemes)
            latent = self._network.encode(ids, scales, self._speaker)
            pause = _PAUSE_SECONDS.get("".join(phonemes).rstrip()[-1], 0)
            has_begun = False
            for raw, is_last in self._network.decode(latent, self._speaker):
                block = np.clip(raw * np.float32(self._gain), -1, 1)
                loud = np.flatnonzero(np.abs(block) > _SILENCE_PEAK)
                if not (has_begun or len(loud)):
                    continue
                if is_last:
                    end = (loud[-1] if len(loud) else 0) + margin
                    block = np.pad(block[:end], (0, round(pause * self.rate)))
                yield block if has_begun else block[max(0, loud[0] - margin) :]
                has_begun = True
