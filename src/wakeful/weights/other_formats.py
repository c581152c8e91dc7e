"""Names the formats of other programs, which are not read, and says what to give instead."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from wakeful.errors import ModelError

_ORIGINAL = "give the Hugging Face model that it was converted from"
# File names, what they are, and the way out. The first that matches is taken.
_FORMATS = (
    (
        "adapter_config.json adapter_model.*",
        "a LoRA adapter",
        "merge it into its base model with PEFT's merge_and_unload(), and save_pretrained() that",
    ),
    (
        "model.bin",
        "a CTranslate2 (faster-whisper) model",
        f"{_ORIGINAL}, or a name such as 'small'",
    ),
    (
        "pytorch_model*.bin",
        "a pickled PyTorch checkpoint",
        "load it in transformers and save_pretrained() it, which writes safetensors",
    ),
    ("*.gguf", "a GGUF (llama.cpp) model", f"{_ORIGINAL}; --precision int4 makes that small"),
    ("ggml*.bin *.ggml", "a ggml (whisper.cpp) model", f"{_ORIGINAL}, or a name such as 'small'"),
    (
        "*.nemo",
        "a NeMo archive",
        "give 'parakeet', or convert it with transformers' convert_nemo_to_hf.py",
    ),
    (
        "*.pt *.pth",
        "a pickled PyTorch checkpoint, as openai-whisper's are",
        "give a name such as 'small', or convert it with transformers' convert_openai_to_hf.py",
    ),
    ("*.onnx", "an ONNX export", _ORIGINAL),
    ("openvino*.xml", "an OpenVINO export", _ORIGINAL),
)


def refuse_other_format(model: str, file_names: Collection[str]) -> None:
    """Raise if these files, which make up `model`, are of a known format that is not ours."""
    names = [Path(name).name.lower() for name in file_names]
    if any(fnmatchcase(name, "model*.safetensors*") for name in names):
        return
    for patterns, format, way_out in _FORMATS:
        if any(fnmatchcase(name, pattern) for name in names for pattern in patterns.split()):
            raise ModelError(f"{model} is {format}, and only safetensors are read; {way_out}")
