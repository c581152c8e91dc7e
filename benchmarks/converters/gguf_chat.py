"""A SmolLM2 checkpoint as a Q8_0 file with its tokenizer and chat template, for llama-server."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import gguf

from benchmarks.converters.gguf_models import write_f16


def write_tokenizer(source: Path, writer: gguf.GGUFWriter) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def main(source: Path, target: Path) -> None:
    target.mkdir()
    whole = target / "f16.gguf"
    write_f16(source, whole, partial(write_tokenizer, source))
    subprocess.run(["llama-quantize", whole, target / "Q8_0.gguf", "Q8_0"], check=True)
    whole.unlink()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
