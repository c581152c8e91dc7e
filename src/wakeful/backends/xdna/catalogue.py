"""Every design, each with a stream."""

from collections.abc import Iterator

from wakeful.backends.xdna.chips import CHIPS, Chip
from wakeful.backends.xdna.decoder.design import ColumnWork, decoder_stream
from wakeful.backends.xdna.decoder.pages import CoreProgram
from wakeful.backends.xdna.design import InstructionStream
from wakeful.backends.xdna.matmul import Matmul

SAMPLE_SHAPE = 768, 1024, 1024  # three task groups, and more than one sweep


def matmuls(chip: Chip) -> list[Matmul]:
    found = [Matmul(chip, format) for format in chip.instructions]
    if "bfp16" in chip.instructions:
        found.append(Matmul(chip, "bf16", through_bfp16=True))
    return found


def all_streams() -> Iterator[InstructionStream]:
    for chip in CHIPS.values():
        yield from (matmul.stream(*SAMPLE_SHAPE) for matmul in matmuls(chip))
        yield decoder_stream(
            chip, ColumnWork(CoreProgram.PROJECTION, results=3, pages_per_result=4)
        )
