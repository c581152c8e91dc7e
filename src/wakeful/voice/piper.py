"""Piper's voices, run by ONNX Runtime. The library is GPL, and comes with the `voice` extra."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from wakeful.graph.structure import Floats
from wakeful.voice.downloads import settings_file


class PiperVoice:
    def __init__(self, network: Path, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        import piper

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        config = piper.PiperConfig.from_dict(json.loads(settings_file(network).read_bytes()))
        self._piper = piper.PiperVoice(onnxruntime.InferenceSession(network, options), config)
        self.rate = config.sample_rate

    def speak(self, clause: str, speed: float = 1.0) -> Iterator[Floats]:
        import piper

        for chunk in self._piper.synthesize(clause, piper.SynthesisConfig(length_scale=1 / speed)):
            yield chunk.audio_float_array
