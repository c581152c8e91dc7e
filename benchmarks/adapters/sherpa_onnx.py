"""Parakeet on ONNX Runtime, through sherpa-onnx."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sherpa_onnx
from numpy.typing import NDArray

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import SAMPLE_RATE, read_windows


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    with TemporaryDirectory() as folder:
        # Each of the three sessions has a pool, whose spinning would take cores from the next.
        options = Path(folder, "session-options")
        options.write_text(
            f"SessionConfig.session.force_spinning_stop={int(settings['stop_spinning'])}\n"
        )
        engine = sherpa_onnx.OfflineRecognizer.from_transducer(
            **{part: f"{model}/{part}.int8.onnx" for part in ("encoder", "decoder", "joiner")},
            tokens=f"{model}/tokens.txt",
            model_type="nemo_transducer",
            num_threads=threads,
            provider=f"cpu:{options}",
        )

    def recognize(samples: NDArray[np.float32]) -> str:
        stream = engine.create_stream()
        stream.accept_waveform(SAMPLE_RATE, samples)
        engine.decode_stream(stream)
        return stream.result.text

    return lambda path, language: " ".join(map(recognize, read_windows(path, settings["window"])))
