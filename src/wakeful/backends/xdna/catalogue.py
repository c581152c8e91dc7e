"""Every design, by name."""

from collections.abc import Iterator

from wakeful.backends.xdna import old_matmul as matmul
from wakeful.backends.xdna.chips import CHIPS
from wakeful.backends.xdna.decoder.design import decoder_design
from wakeful.backends.xdna.old_design import Design


def all_designs() -> Iterator[Design]:
    for chip in CHIPS.values():
        yield decoder_design(chip)
        for format in chip.instructions:
            for depth in matmul.DEPTHS:
                yield matmul.Matmul.for_width(chip, format, depth).design


def design_named(name: str) -> Design:
    return next(design for design in all_designs() if design.name == name)
