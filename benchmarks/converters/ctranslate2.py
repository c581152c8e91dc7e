"""A CTranslate2 folder with int8 weights, by CTranslate2's own converter."""

import sys

from ctranslate2.converters import TransformersConverter


def convert(checkpoint: str, target: str) -> None:
    copied = ["tokenizer.json", "preprocessor_config.json"]
    TransformersConverter(checkpoint, copy_files=copied).convert(target, quantization="int8")


if __name__ == "__main__":
    convert(*sys.argv[1:])
