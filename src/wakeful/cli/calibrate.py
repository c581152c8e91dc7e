"""`wakeful calibrate`."""

from pathlib import Path

from wakeful.api.prefill import calibrate
from wakeful.api.text_engines import read_spec
from wakeful.arguments import number
from wakeful.cli.outputs import print_text
from wakeful.text_files import read_text
from wakeful.weights import calibration
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate

_MAX_TEXT_BYTES = 16 << 20


def run(model: str, text: Path | None, budget: float, threads: int | None) -> None:
    budget = number("budget", budget, float, 0, 100)
    sample = read_text(text, str(text), _MAX_TEXT_BYTES) if text else None
    checkpoint = Checkpoint(locate(model, {}))
    described = read_spec(checkpoint.folder)
    checkpoint.require(described.graph.tensors)
    found = calibrate(checkpoint, described, threads, sample, budget)
    calibration.save(checkpoint, found.scales)
    kept = sum(scale.shadowed for scale in found.scales.values())
    print_text(
        f"{kept} of {len(found.scales)} products keep their shadow.\n"
        f"KL divergence from the CPU's int8, on held-out passages: {found.divergence:.4f}; "
        f"with every shadow, {found.full_divergence:.4f}.\n"
        f"Stored in {calibration.path_of(checkpoint)}\n"
    )
