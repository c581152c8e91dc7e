"""OpenVINO GenAI on the CPU."""

from openvino_genai import WhisperPipeline

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import read_samples


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    pipeline = WhisperPipeline(
        model, "CPU", INFERENCE_NUM_THREADS=threads, PERFORMANCE_HINT="LATENCY"
    )
    decoding = {"num_beams": beam_size or 1} | settings

    def transcribe(path: str, language: str | None) -> str:
        # An English-only model refuses to be given a language.
        given = language and pipeline.get_generation_config().is_multilingual
        prompt = {"language": f"<|{language}|>", "task": "transcribe"} if given else {}
        return pipeline.generate(read_samples(path), **prompt | decoding).texts[0]

    return transcribe
