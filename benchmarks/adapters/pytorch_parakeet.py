"""Parakeet in transformers."""

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoProcessor, ParakeetForTDT

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import SAMPLE_RATE, read_windows


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    torch.set_num_threads(threads)
    processor = AutoProcessor.from_pretrained(model)
    network = ParakeetForTDT.from_pretrained(model, dtype=settings["dtype"])

    @torch.inference_mode()
    def recognise(window: NDArray[np.float32]) -> str:
        inputs = processor(window, sampling_rate=SAMPLE_RATE).to(network.dtype)
        most = 2 * inputs.input_features.shape[1]  # more than the decoder can give
        tokens = network.generate(**inputs, max_new_tokens=most).sequences[0]
        return processor.decode(tokens, skip_special_tokens=True)

    return lambda path, language: " ".join(map(recognise, read_windows(path, settings["window"])))
