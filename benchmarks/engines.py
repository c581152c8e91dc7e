"""The engines that can be compared: their settings, environments and converted models."""

import ast
import json
import re
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks import environments
from benchmarks.adapters import Settings
from benchmarks.environments import Environment
from benchmarks.workspace import BenchmarkError, build_once, work_folder

REPOSITORIES = {
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
    "turbo": "openai/whisper-large-v3-turbo",
}


@dataclass(frozen=True)
class Peer:
    environment: Environment
    converter: str | None  # a module of `converters`; None if it reads the checkpoint itself
    converter_environment: Environment
    builds_on: "Peer | None" = None  # one whose converted model the converter takes parts from

    def model_path(self, model: str) -> Path:
        if self.converter is None:
            return _checkpoint_folder(model)

        def convert(target: Path) -> None:
            parts = [self.builds_on.model_path(model)] if self.builds_on else []
            python = self.converter_environment.python()
            module = f"benchmarks.converters.{self.converter}"
            environments.run_step(
                f"converting {model} to {self.converter}",
                [python, "-m", module, _checkpoint_folder(model), target, *parts],
            )

        name = re.sub(r"[^\w.-]+", "--", model)
        return build_once(work_folder() / "models" / self.converter / name, convert)


@dataclass(frozen=True)
class Engine:
    name: str
    adapter: str  # a module of `adapters`
    packages: tuple[str, ...]  # those whose versions decide the result
    peer: Peer | None = None  # None for Wakeful
    settings: Settings = field(default_factory=dict)

    def python(self) -> Path:
        return self.peer.environment.python() if self.peer else Path(sys.executable)

    def versions(self) -> dict[str, str]:
        script = (
            "import importlib.metadata as m, json, sys;"
            "print(json.dumps({name: m.version(name) for name in sys.argv[1:]}))"
        )
        done = subprocess.run([self.python(), "-c", script, *self.packages], capture_output=True)
        if done.returncode:
            raise BenchmarkError(f"{self.python()} lacks one of: {', '.join(self.packages)}")
        return json.loads(done.stdout)

    def prepare_model(self, model: str) -> str:
        """What this engine loads for `model`, which is converted on first use."""
        return str(self.peer.model_path(model)) if self.peer else model


def _checkpoint_folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model).resolve()
    from huggingface_hub import snapshot_download

    repository = model if "/" in model else REPOSITORIES.get(model, f"openai/whisper-{model}")
    try:
        files = ["*.json", "merges.txt", "model.safetensors", "model-*.safetensors"]
        return Path(snapshot_download(repository, allow_patterns=files))
    except Exception as error:
        raise BenchmarkError(f"cannot download {repository}: {error}") from error


def is_parakeet(model: str) -> bool:
    """A folder is known by its configuration, and anything else by its name."""
    config = Path(model) / "config.json"
    return "parakeet" in (config.read_text(encoding="utf-8") if config.is_file() else model.lower())


_FASTER_WHISPER = Engine(
    "faster-whisper",
    "faster_whisper",
    ("faster-whisper", "ctranslate2"),
    Peer(environments.FASTER_WHISPER, "ctranslate2", environments.CTRANSLATE2_CONVERTER),
    {"compute_type": "int8", "temperature": 0.0, "condition_on_previous_text": False},
)

# No peer decodes a window again at a higher temperature, or feeds the previous window's text back
# in. Both cost time, and the first is random.
ENGINES = {
    engine.name: engine
    for engine in (
        Engine("wakeful", "wakeful", ("wakeful",)),
        replace(
            _FASTER_WHISPER,
            name="faster-whisper-batched",
            settings=_FASTER_WHISPER.settings | {"batch_size": 8, "vad_filter": True},
        ),
        _FASTER_WHISPER,
        Engine(
            "openvino",
            "openvino",
            ("openvino-genai",),
            Peer(environments.OPENVINO, "openvino", environments.OPENVINO_CONVERTER),
        ),
        Engine(
            "whisper.cpp",
            "whisper_cpp",
            ("pywhispercpp",),
            Peer(environments.WHISPER_CPP, "ggml", environments.GGML_CONVERTER),
            {"flash_attn": True, "temperature_inc": 0.0, "n_max_text_ctx": 0},
        ),
        Engine(
            "openai-whisper",
            "openai_whisper",
            ("openai-whisper", "torch"),
            Peer(environments.OPENAI_WHISPER, "openai_whisper", environments.OPENAI_WHISPER),
            {"fp16": False, "temperature": 0.0, "condition_on_previous_text": False},
        ),
    )
}
DEFAULT_ENGINES = ("wakeful", "faster-whisper-batched", "faster-whisper")

_ONNX_ASR = Peer(environments.ONNX_ASR, "onnx_asr", environments.ONNX_ASR_CONVERTER)


def _onnx_asr(name: str, quantization: str | None) -> Engine:
    settings = {"quantization": quantization, "window": 20}
    return Engine(name, "onnx_asr", ("onnx-asr", "onnxruntime"), _ONNX_ASR, settings)


def _transcribe_cpp(format: str) -> Engine:
    peer = Peer(
        environments.TRANSCRIBE_CPP, "transcribe_cpp", environments.TRANSCRIBE_CPP_CONVERTER
    )
    settings = {"format": format, "flash_attn": False, "window": 20}
    packages = ("transcribe-cpp-native",)
    return Engine(f"transcribe.cpp-{format}", "transcribe_cpp", packages, peer, settings)


# `window` is the most seconds that a peer is given at once.
PARAKEET_ENGINES = {
    engine.name: engine
    for engine in (
        ENGINES["wakeful"],
        _onnx_asr("onnx-asr-int8", "int8"),
        _onnx_asr("onnx-asr-f32", None),
        Engine(
            "sherpa-onnx-int8",
            "sherpa_onnx",
            ("sherpa-onnx",),
            Peer(
                environments.SHERPA_ONNX, "sherpa_onnx", _ONNX_ASR.converter_environment, _ONNX_ASR
            ),
            {"stop_spinning": True, "window": 20},
        ),
        _transcribe_cpp("Q8_0"),
        _transcribe_cpp("BF16"),  # the faster of the two on a processor with AVX-512 BF16
        Engine(
            "transformers",
            "pytorch_parakeet",
            ("torch", "transformers"),
            Peer(environments.PYTORCH_PARAKEET, None, environments.PYTORCH_PARAKEET),
            {"dtype": "float32", "window": 30},
        ),
    )
}
DEFAULT_PARAKEET_ENGINES = ("wakeful", "onnx-asr-int8", "onnx-asr-f32")


def _llama_cpp(format: str) -> Engine:
    peer = Peer(environments.LLAMA_CPP, "gguf_models", environments.LLAMA_CPP)
    settings = {"format": format, "flash_attn": True, "ubatch": 512}
    return Engine(f"llama.cpp-{format}", "llama_cpp", ("llama-cpp-python",), peer, settings)


LANGUAGE_ENGINES = {
    engine.name: engine
    for engine in (
        Engine("wakeful", "wakeful_language", ("wakeful",)),
        _llama_cpp("Q8_0"),
        Engine("wakeful-int4", "wakeful_language", ("wakeful",), settings={"precision": "int4"}),
        _llama_cpp("Q4_0"),
        Engine(
            "pytorch",
            "pytorch",
            ("torch", "transformers"),
            Peer(environments.PYTORCH, None, environments.PYTORCH),
            {"dtype": "float32"},
        ),
    )
}


def parse_engines(specs: list[str], known: dict[str, Engine] = ENGINES) -> list[Engine]:
    """Each spec is `all`, a name, or `name:key=value,key=value`. Repeats are dropped."""
    expanded = [name for spec in specs for name in (known if spec == "all" else [spec])]
    return [_parse_engine(spec, known) for spec in dict.fromkeys(expanded)]


def _parse_engine(spec: str, known: dict[str, Engine]) -> Engine:
    name, _, assignments = spec.partition(":")
    if name not in known:
        raise BenchmarkError(f"unknown engine {name!r}: choose from all, {', '.join(known)}")
    settings = dict(known[name].settings)
    # Only a comma before `key=` separates, so that a value may be a tuple or a list.
    for assignment in filter(None, re.split(r",(?=\w+=)", assignments)):
        key, equals, value = assignment.partition("=")
        if not equals:
            raise BenchmarkError(f"expected key=value in {spec!r}")
        settings[key] = _literal_or_text(value)
    return replace(known[name], name=spec, settings=settings)


def _literal_or_text(value: str) -> Any:
    try:
        return ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return value
