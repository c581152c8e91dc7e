"""How far each precision's predictions lie from f32's, beside llama.cpp's Q4_0 rounding."""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

import wakeful
from benchmarks import command_line, corpus, report
from wakeful.models import language
from wakeful.models.config import ModelConfig
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate

PASSAGE_TOKENS = 512


class Result(NamedTuple):
    perplexity: float
    divergence: float  # the mean of KL(f32 || this), in nats


def manual() -> str:
    """Part of Python's language reference, which comes with Python."""
    from pydoc_data.topics import topics

    return "\n".join(topics[name] for name in ("execmodel", "objects", "exceptions", "types"))


def novel() -> str:
    """The corpus's chapters, which it holds without case or punctuation."""
    return " ".join(r.text for r in corpus.transcribed("english") if r.whole_chapter).lower()


def round_as_q4_0(matrix: np.ndarray) -> np.ndarray:
    """Each 32 weights get 16 even levels, with the largest weight at level -8 and an f16 step."""
    blocks = matrix.reshape(-1, 32)
    steps = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1)[:, None], axis=1) / -8
    levels = np.minimum(np.floor(blocks / np.where(steps == 0, 1, steps) + 0.5), 7)
    return (levels * steps.astype(np.float16)).reshape(matrix.shape)


def write_q4_0(checkpoint: Checkpoint, target: Path) -> Path:
    """Only the layers are rounded. llama.cpp rounds the embedding and the activations too."""
    graph = language.describe(ModelConfig(checkpoint.config, "config.json")).graph
    arrays = {tensor.name: checkpoint.read(tensor) for tensor in graph.tensors}
    layers = (name for name, array in arrays.items() if array.ndim == 2 and ".layers." in name)
    save_file(arrays | {n: round_as_q4_0(arrays[n]) for n in layers}, target / "model.safetensors")
    shutil.copy(checkpoint.folder / "config.json", target)
    return target


def passages(folder: Path, text: str, count: int) -> np.ndarray:
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids[:count]
    whole = len(tokens) - len(tokens) % PASSAGE_TOKENS
    return np.reshape(tokens[:whole], (-1, PASSAGE_TOKENS))


def log_probabilities(language_model: wakeful.LanguageModel, passages: np.ndarray) -> np.ndarray:
    logits = np.concatenate([language_model.logits(passage[:-1]) for passage in passages])
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def compare(found: np.ndarray, exact: np.ndarray, passages: np.ndarray) -> Result:
    surprise = -found[np.arange(len(found)), passages[:, 1:].ravel()].mean()
    return Result(float(np.exp(surprise)), float(np.vecdot(np.exp(exact), exact - found).mean()))


def measure(model: str, text: str, count: int, scratch: Path) -> dict[str, Result]:
    checkpoint = Checkpoint(locate(model, {}))
    tokens = passages(checkpoint.folder, text, count)
    exact = log_probabilities(wakeful.LanguageModel(model, "cpu", "f32"), tokens)
    others = {
        "int8": wakeful.LanguageModel(model, "cpu", "int8"),
        "int4": wakeful.LanguageModel(model, "cpu", "int4"),
        "Q4_0's rounding": wakeful.LanguageModel(write_q4_0(checkpoint, scratch), "cpu", "f32"),
    }
    found = {
        name: compare(log_probabilities(m, tokens), exact, tokens) for name, m in others.items()
    }
    return {"f32": compare(exact, exact, tokens), **found}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.divergence", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=command_line.at_least(PASSAGE_TOKENS), default=2048)
    options = parser.parse_args()
    rows = []
    for text in (manual, novel):
        with tempfile.TemporaryDirectory() as scratch:
            found = measure(options.model, text(), options.tokens, Path(scratch))
        rows += [
            [f"{text.__name__}, {name}", f"{result.perplexity:.2f}", f"{result.divergence:.4f}"]
            for name, result in found.items()
        ]
    print(report.markdown_table([options.model, "Perplexity", "KL divergence"], rows))


if __name__ == "__main__":
    command_line.run(main)
