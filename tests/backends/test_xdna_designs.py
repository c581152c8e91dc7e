"""The matmul's designs and streams, their limits, and the simulator."""

import numpy as np
import pytest

from wakeful.backends.xdna.chips import CHIPS, NPU2
from wakeful.backends.xdna.design import Job
from wakeful.backends.xdna.matmul import Matmul
from wakeful.backends.xdna.simulator import SimulatedArray

MATMULS = [Matmul(chip, format) for chip in CHIPS.values() for format in chip.instructions]
MATMULS.append(Matmul(NPU2, "bf16", through_bfp16=True))
every_matmul = pytest.mark.parametrize("matmul", MATMULS, ids=lambda matmul: matmul.design.name)


def operands(rows, depth, outputs):
    """Whole numbers, which every format holds exactly."""
    rng = np.random.default_rng(0)
    return [rng.integers(-32, 32, (count, depth)).astype("f4") for count in (rows, outputs)]


def multiply(matmul, x, weights, stream=None):
    array, stream = SimulatedArray(), stream or matmul.stream(*x.shape, len(weights))
    a, b = (array.allocate(block.bytes) for block in stream.buffers[:2])
    c = array.allocate(stream.buffers[2].bytes, is_result=True)
    a.bytes[:], b.bytes[:] = matmul.encode_input(x), matmul.encode_weights(weights)
    a.changed()
    b.changed()
    array.run([Job(stream, (a, b, c))])
    return matmul.decode_result(c.bytes, len(x), len(weights))


@every_matmul
@pytest.mark.parametrize("shape", [(1, 1, 1), (513, 129, 513), (255, 1100, 255)])
def test_one_design_multiplies_every_shape_exactly(matmul, shape):
    x, weights = operands(*shape)
    assert matmul.stream(*shape).design is matmul.design
    assert np.array_equal(multiply(matmul, x, weights), x @ weights.T)
