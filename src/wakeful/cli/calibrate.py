"""`wakeful calibrate`."""

from wakeful.api.prefill import calibrate
from wakeful.api.text_engines import read_spec
from wakeful.cli.commands import CalibrateCommand
from wakeful.cli.outputs import print_text
from wakeful.text_files import read_text
from wakeful.weights import calibration
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate

_MAX_TEXT_BYTES = 16 << 20


def run(command: CalibrateCommand) -> None:
    text = command.text
    sample = read_text(text, str(text), _MAX_TEXT_BYTES) if text else None
    checkpoint = Checkpoint(locate(command.model, {}))
    described = read_spec(checkpoint.folder)
    checkpoint.require(described.graph.tensors)
    found = calibrate(checkpoint, described, command.threads, sample, command.budget)
    calibration.save(checkpoint, found.scales)
    kept = sum(scale.shadowed for scale in found.scales.values())
    print_text(
        f"{kept} of {len(found.scales)} products keep their shadow.\n"
        f"KL divergence from the CPU's int8, on held-out passages: {found.divergence:.4f}; "
        f"with every shadow, {found.full_divergence:.4f}.\n"
        f"Stored in {calibration.path_of(checkpoint)}\n"
    )
