"""A q8_0 file for whisper.cpp.

The file holds a header, the mel filters, the text tokens, and then the tensors under
openai-whisper's names. Every integer is 32 bits, little-endian, and nothing is padded.
"""

import json
import struct
import sys
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType, quantize
from numpy.typing import NDArray
from transformers import WhisperFeatureExtractor

from benchmarks.converters.openai_whisper import read_dimensions, read_state_dict

MAGIC = 0x67676D6C
FILE_TYPE = 2 * 1000 + 7  # quantisation version 2, mostly q8_0


def convert(checkpoint: Path, target: Path) -> None:
    filters = WhisperFeatureExtractor.from_pretrained(checkpoint).mel_filters.T  # [mels, 201]
    tokens = _text_tokens(checkpoint)
    with target.open("wb") as file:
        file.write(_integers(MAGIC, *read_dimensions(checkpoint).values(), FILE_TYPE))
        file.write(_integers(*filters.shape) + filters.astype("<f4").tobytes())
        file.write(_integers(len(tokens)))
        file.writelines(_integers(len(token)) + token for token in tokens)
        for name, tensor in read_state_dict(checkpoint).items():
            file.write(_tensor_record(name, tensor.numpy()))


def _tensor_record(name: str, values: NDArray[np.float32]) -> bytes:
    if values.ndim == 3:
        kind = GGMLQuantizationType.F16
    elif values.ndim == 2 and not name.endswith("positional_embedding"):
        kind = GGMLQuantizationType.Q8_0
    else:
        kind = GGMLQuantizationType.F32
    shape = (len(values), 1) if ".conv" in name and values.ndim == 1 else values.shape
    header = _integers(len(shape), len(name), kind, *reversed(shape))
    return header + name.encode() + quantize(values, kind).tobytes()


def _text_tokens(checkpoint: Path) -> list[bytes]:
    """The bytes of each token before end-of-text. whisper.cpp makes up the special ones."""
    # Byte-level BPE spells a visible Latin-1 byte as itself, and the others from U+0100 up.
    visible = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    hidden = [byte for byte in range(256) if byte not in visible]
    byte_of = {chr(b): b for b in visible} | {chr(256 + i): b for i, b in enumerate(hidden)}

    tokenizer = json.loads((checkpoint / "tokenizer.json").read_text(encoding="utf-8"))
    ids = tokenizer["model"]["vocab"]
    spellings = sorted(ids.keys() - {"<|endoftext|>"}, key=ids.get)
    return [bytes(byte_of[character] for character in spelling) for spelling in spellings]


def _integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
