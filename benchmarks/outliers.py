"""What static int8 costs a language model, with and without shadow outliers.

The NPU's part runs on the CPU, with the NPU's rounding. The scales come from the built-in text.
"""

import argparse
from dataclasses import replace

import numpy as np

import wakeful
from benchmarks import command_line, divergence, report
from wakeful.api.prefill import calibrate, host_compiler
from wakeful.formats.static import INPUT_LIMIT
from wakeful.models import language
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import CHUNK
from wakeful.runtime import shadow
from wakeful.text import calibrate as calibrating
from wakeful.weights.calibration import Scale
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate


def shares(scales: dict[str, Scale], inputs: dict[str, np.ndarray]) -> list[float]:
    """Of one chunk's values, and of its channels, those that the CPU multiplies."""
    over = [
        (np.abs(inputs[name]) > scale.step * INPUT_LIMIT) & scale.shadowed
        for name, scale in scales.items()
    ]
    return [np.hstack(over).mean(), np.hstack(over)[:CHUNK].any(axis=0).mean()]


def measure(name: str, text: str, count: int) -> dict[str, tuple]:
    """Per variant: its perplexity, its KL divergence, its shadows, and `shares`."""
    checkpoint = Checkpoint(locate(name, {}))
    model = language.describe(ModelConfig(checkpoint.config, name))
    tokens = divergence.passages(checkpoint.folder, text, count)
    exact = divergence.log_probabilities(wakeful.LanguageModel(name, "cpu", "f32"), tokens)
    default, compile = calibrate(checkpoint, model, None).scales, host_compiler(checkpoint, None)
    variants = {
        "plain static int8": {n: replace(scale, shadowed=False) for n, scale in default.items()},
        "shadow outliers": {n: replace(scale, shadowed=True) for n, scale in default.items()},
        "pruned (the default)": default,
    }
    inputs = calibrating.product_inputs(model, compile)(tokens[0, :CHUNK])
    found = {"f32": (*divergence.compare(exact, exact, tokens), 0, 0, 0)}
    for variant, scales in variants.items():
        program = compile(shadow.rewrite(model.graph, scales))
        guessed = calibrating.log_probabilities(program, model, tokens[:, :-1])
        kept = sum(scale.shadowed for scale in scales.values())
        found[variant] = *divergence.compare(guessed, exact, tokens), kept, *shares(scales, inputs)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outliers", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=command_line.at_least(512), default=2048)
    parser.add_argument("--text", choices=["manual", "novel"], default="manual")
    options = parser.parse_args()
    found = measure(options.model, getattr(divergence, options.text)(), options.tokens)
    formats = ("{:.2f}", "{:.4f}", "{}", "{:.2%}", "{:.1%}")
    rows = [[name, *map(str.format, formats, values)] for name, values in found.items()]
    header = [options.model, "Perplexity", "KL", "Shadows", "Values on the CPU", "Channels"]
    print(report.markdown_table(header, rows))


if __name__ == "__main__":
    command_line.run(main)
