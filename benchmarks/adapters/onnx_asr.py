"""Parakeet on ONNX Runtime, through onnx-asr."""

from concurrent.futures import ThreadPoolExecutor

import onnx_asr
import onnxruntime

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import read_windows


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    side_by_side = settings.get("side_by_side", False)  # a window for each thread
    options.intra_op_num_threads = 1 if side_by_side else threads
    # Each session has a pool of its own, whose spinning would take cores from the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    engine = onnx_asr.load_model(
        "nemo-conformer-tdt",
        model,
        quantization=settings["quantization"],
        sess_options=options,
        providers=["CPUExecutionProvider"],
    )
    each = ThreadPoolExecutor(threads).map if side_by_side else map
    return lambda path, language: " ".join(
        each(engine.recognize, read_windows(path, settings["window"]))
    )
