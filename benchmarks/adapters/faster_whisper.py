"""faster-whisper, batched where the settings have a `batch_size`."""

from faster_whisper import BatchedInferencePipeline, WhisperModel

from benchmarks.adapters import Settings, Transcribe


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    decoding = {"beam_size": beam_size or 1} | settings
    compute_type = decoding.pop("compute_type")
    engine = WhisperModel(model, device="cpu", compute_type=compute_type, cpu_threads=threads)
    if "batch_size" in decoding:
        engine = BatchedInferencePipeline(engine)

    def transcribe(path: str, language: str | None) -> str:
        segments, _ = engine.transcribe(path, **{"language": language} | decoding)
        return "".join(segment.text for segment in segments)

    return transcribe
