"""Virtual environments for the peers and their converters, filled from PyPI on first use."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from benchmarks.workspace import BenchmarkError, progress, work_folder

REPOSITORY = Path(__file__).resolve().parent.parent

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NNCF_CI": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}

# whisper.cpp's default build leaves out the tiled matrix kernels that llama.cpp uses.
NATIVE_BUILD = {"GGML_NATIVE": "ON", "GGML_LLAMAFILE": "ON", "CMAKE_BUILD_PARALLEL_LEVEL": "2"}
NATIVE_BUILD["CMAKE_ARGS"] = "-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF"


@dataclass(frozen=True)
class Environment:
    """Environments of one name share a folder, to which each adds its own packages."""

    name: str
    installs: tuple[str, ...]  # the arguments of each `pip install`, in order

    def python(self) -> Path:
        """The interpreter, after any install that has not been done yet."""
        folder = work_folder() / "environments" / self.name
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        folder.mkdir(parents=True, exist_ok=True)
        for arguments in self.installs:
            stamp = folder / f"installed-{hashlib.sha256(arguments.encode()).hexdigest()[:12]}"
            if stamp.exists():
                continue
            with FileLock(folder / "lock"):
                if not any(folder.glob("installed-*")):
                    run_step(
                        f"creating the {self.name} venv", [sys.executable, "-m", "venv", folder]
                    )
                command = [python, "-m", "pip", "install", *shlex.split(arguments)]
                run_step(f"installing {arguments}", command, NATIVE_BUILD)
                stamp.touch()
        return python


def run_step(
    title: str, command: list[str | Path], variables: dict[str, str] | None = None
) -> None:
    """Runs a set-up command at low priority, and shows its output only if it fails."""
    progress(f"{title} ...")
    nice = ["nice"] if shutil.which("nice") else []
    done = subprocess.run(
        [*nice, *command],
        cwd=REPOSITORY,
        env=os.environ | NO_TELEMETRY | (variables or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode:
        progress(done.stdout[-6000:])
        raise BenchmarkError(f"{title} failed")


# Installed first and pinned, so that no later package chooses a PyTorch build of its own.
_TORCH = "torch==2.13.0"
# The newest that optimum-intel accepts.
_TRANSFORMERS = "transformers<5.6"
# Earlier releases ignore OPENVINO_TELEMETRY_OPTOUT.
_OPENVINO_TELEMETRY = "openvino-telemetry>=2026.5.1"

# These hold no PyTorch: CTranslate2 imports it where it can, which would count as its memory.
# faster-whisper 1.2.1 opens files with an argument that PyAV 19.2 no longer takes.
FASTER_WHISPER = Environment("faster-whisper", ("faster-whisper av<19",))
OPENVINO = Environment("openvino", (f"openvino-genai av {_OPENVINO_TELEMETRY}",))
# `--no-cache-dir`, because a cached wheel may have been built with other flags.
WHISPER_CPP = Environment(
    "whisper-cpp", ("--no-cache-dir --no-binary pywhispercpp pywhispercpp av",)
)
LLAMA_CPP = Environment(
    "llama-cpp",
    ("--no-cache-dir --no-binary llama-cpp-python llama-cpp-python", "gguf ml-dtypes safetensors"),
)
CASCADE = Environment("llama-cpp", (*LLAMA_CPP.installs, "faster-whisper piper-tts"))
GGUF_WRITER = Environment("gguf", ("gguf ml-dtypes safetensors",))
ONNX_ASR = Environment("onnx-asr", ("onnx-asr[cpu] av",))
SHERPA_ONNX = Environment("sherpa-onnx", ("sherpa-onnx av numpy",))
TRANSCRIBE_CPP = Environment(
    "transcribe-cpp", ("--no-cache-dir --no-binary transcribe-cpp-native transcribe-cpp av",)
)

# Parakeet TDT needs a later transformers than optimum-intel accepts.
_PARAKEET = (_TORCH, "transformers>=5.27 av librosa")
PYTORCH_PARAKEET = Environment("pytorch-parakeet", _PARAKEET)
ONNX_ASR_CONVERTER = Environment("pytorch-parakeet", (*_PARAKEET, "onnx onnxruntime"))
TRANSCRIBE_CPP_CONVERTER = Environment("transcribe-cpp", ("gguf safetensors",))

PYTORCH = Environment("pytorch", (_TORCH, _TRANSFORMERS))
# `--no-deps` leaves out Triton, which only a GPU uses.
OPENAI_WHISPER = Environment(
    "pytorch",
    (_TORCH, "av more-itertools numba safetensors tiktoken tqdm", "--no-deps openai-whisper"),
)
CTRANSLATE2_CONVERTER = Environment("pytorch", (_TORCH, _TRANSFORMERS, "ctranslate2"))
GGML_CONVERTER = Environment("pytorch", (_TORCH, _TRANSFORMERS, "gguf"))
# `--no-deps` leaves out torchvision, which Whisper does not need and which would replace PyTorch.
OPENVINO_CONVERTER = Environment(
    "pytorch",
    (
        _TORCH,
        _TRANSFORMERS,
        f"{_TRANSFORMERS} huggingface-hub<1.22 optimum~=2.3.0 nncf openvino openvino-tokenizers "
        f"pillow requests {_OPENVINO_TELEMETRY}",
        "--no-deps optimum-intel~=2.2.0",
    ),
)

# `--no-deps` leaves out PyTorch: senko's adapter borrows the one that the benchmark runs with.
SENKO = Environment(
    "senko",
    (
        "scikit-learn umap-learn hdbscan pyyaml soundfile termcolor colour-science",
        "--no-deps senko==0.2.2 silero-vad",
    ),
)
