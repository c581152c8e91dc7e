"""The fuzz targets, on the inputs that once broke them and on a few seeded ones."""

import numpy as np
import pytest

from fuzz.targets import TARGETS

FOUND = {
    "packed_weights": [b"\x00999999"],
    "calibration_file": [b"A\nA`", b"\x00\x01\x03", b"\x00\x02\x0f"],
    "bfp16_buffer": [b"", b"\xff" + b"\x7f" * 8, b"\xfe" + b"\x80" * 8],
    # Early words are asked for in a turn that has some held back, which must still come first.
    "realtime_events": [bytes.fromhex("0100572740f057402ff0da11572a2a2a2e")],
}


@pytest.mark.parametrize("name", TARGETS)
def test_no_input_is_a_fault(name):
    rng = np.random.default_rng(0)
    for data in [*FOUND.get(name, ()), *(rng.bytes(size % 40) for size in range(120))]:
        TARGETS[name](data)
