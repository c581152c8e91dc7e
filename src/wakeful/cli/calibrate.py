"""`wakeful calibrate`."""

from pathlib import Path

from wakeful.api.prefill import calibrate
from wakeful.arguments import number
from wakeful.cli.encodings import decode_text
from wakeful.cli.outputs import print_text
from wakeful.errors import OptionError
from wakeful.models import language
from wakeful.models.language.settings import Settings
from wakeful.weights import calibration
from wakeful.weights.checkpoint import Checkpoint
from wakeful.weights.hub import locate

_MAX_TEXT_BYTES = 16 << 20


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > _MAX_TEXT_BYTES:
        raise OptionError(f"{path} is larger than {_MAX_TEXT_BYTES >> 20} MB; 40 kB is enough")
    return decode_text(data, str(path))


def run(model: str, text: Path | None, budget: float, threads: int | None) -> None:
    budget, sample = number("budget", budget, float, 0, 100), _read(text) if text else None
    checkpoint = Checkpoint(locate(model, {}))
    described = language.describe(Settings(checkpoint.config, str(checkpoint.folder)))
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
