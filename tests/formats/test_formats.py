"""bf16 and BFP16: the bytes, and the CPU's imitation of them."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from support import op_table
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.devices import open_accelerator
from wakeful.formats import bf16, bfp16
from wakeful.formats.operands import OperandLayout
from wakeful.graph.builder import dense
from wakeful.weights.checkpoint import ArrayWeights

matrices = arrays(
    np.float32,
    st.tuples(st.integers(1, 3), st.integers(1, 20)),
    elements=st.floats(-(2.0**100), 2.0**100, width=32),
)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, -1, 0.5, -0.5, 0.25, 1.5, 0, 1.984375], "7F 40 C0 20 E0 10 60 00 7F"),
        ([0.1, -0.1, 0.2, -0.2, 0.3, -0.3, 0.7, -0.7], "7E 0C F3 19 E6 26 D9 59 A6"),
        ([100, -100, 3.14159, -3.14159, 0.4, -0.4, 1e-12, -1e-12], "85 64 9C 03 FC 00 FF 00 FF"),
        # MLIR-AIE's own encoder makes FF of the negative zero, which is a fault of its own.
        (
            np.array([127.936, -127.936, 0, -0.0, 1.5, -1.5, 2.5, -2.5]) / 64,
            "7F 7F 80 00 00 01 FE 02 FD",
        ),
        ([0] * 8, "00" * 9),
    ],
)
def test_bfp16_has_upstreams_layout(values, expected):
    """Upstream rounds down, and so can reach a mantissa of -128, which we never write."""
    values, theirs = np.array([values], "f4"), np.frombuffer(bytes.fromhex(expected), "u1")
    step = 2.0 ** (int(theirs[0]) - 133)
    floored = np.floor(values.astype("f8") / step) * step
    np.testing.assert_array_equal(bfp16.decode(theirs[None, None]), floored)
    ours = bfp16.encode(np.maximum(floored, -127 * step).astype("f4"))
    assert ours.tobytes() == bytes([theirs[0], *np.where(theirs[1:] == 0x80, 0x81, theirs[1:])])


def shuffle(blocks, width):
    """MLIR-AIE's order: within each tile, the 8 x 8 sub-tiles of BFP16 blocks lie end to end."""
    across = blocks.shape[1] * 8 // width
    # [band of 8 rows, row, tile, block] -> [band, tile, block, row], and back into the rectangle.
    bands = blocks.reshape(-1, 8, across, width // 8, 9).transpose(0, 2, 3, 1, 4)
    return bands.reshape(-1, across, 8, width // 8, 9).swapaxes(1, 2).reshape(blocks.shape)


def test_the_shuffle_gives_upstreams_order():
    numbered = np.repeat(np.arange(256, dtype=np.uint8), 9).reshape(16, 16, 9)
    shuffled = shuffle(numbered, 64)[..., 0]
    first = np.array([0, 16, 32, 48, 64, 80, 96, 112, 8, 24, 40, 56, 72, 88, 104, 120])
    np.testing.assert_array_equal(shuffled[[0, 1, 8, 15]], [first + n for n in (0, 1, 128, 135)])


@given(st.integers(1, 3), st.integers(1, 3))
def test_a_bfp16_operand_is_its_shuffled_tiles_in_order(down, across):
    x = np.random.default_rng(0).standard_normal((64 * down, 64 * across), np.float32)
    tiles = x.reshape(down, 64, across, 64).swapaxes(1, 2).reshape(-1, 64)
    found = OperandLayout("bfp16", 64 * across, 1, 8).encode(x)
    np.testing.assert_array_equal(found.ravel(), shuffle(bfp16.encode(tiles), 64).ravel())


@given(matrices)
def test_bfp16_comes_back_within_a_step_and_then_stays(rows):
    decoded = bfp16.decode(bfp16.encode(rows))
    padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 8))).reshape(-1, 8)
    steps = np.maximum(np.abs(padded).max(axis=1, keepdims=True) / 64, 2.0**-133)
    assert (np.abs(decoded.reshape(-1, 8) - padded) <= steps).all()
    np.testing.assert_array_equal(bfp16.decode(bfp16.encode(decoded)), decoded)


def test_bfp16_holds_a_gaussian_matrix_within_one_percent_and_refuses_infinity():
    rows = op_table.normal(np.random.default_rng(0), 64, 512)
    assert op_table.relative_error(bfp16.decode(bfp16.encode(rows)), rows) < 0.01
    for bad in (np.inf, -np.inf, np.nan):
        with pytest.raises(ValueError, match="infinity or NaN"):
            bfp16.encode(np.array([[1, bad]], "f4"))


@given(matrices)
def test_bf16_rounds_to_even(rows):
    np.testing.assert_array_equal(bf16.encode(rows), rows.astype(ml_dtypes.bfloat16).view("u2"))


@pytest.mark.parametrize("format", [bf16, bfp16])
def test_the_cpu_rounds_both_sides_of_a_product_as_the_format_does(format):
    rng = np.random.default_rng(0)
    x, matrix = (
        op_table.normal(rng, n, 75) * 10 ** rng.uniform(-2, 2, (n, 75)).astype("f4")
        for n in (90, 20)
    )
    graph = op_table.single(lambda g, x: g.linear(x, dense("w", 20, 75, bias=False)), x=75).finish()
    backend = CpuBackend(format.__name__.rpartition(".")[2], 2)
    (found,) = op_table.run(backend, graph, ArrayWeights("w", {"w.weight": matrix}), [{"x": x}])
    order = bfp16.channel_order(matrix)
    x, matrix = x[:, order], matrix[:, order]
    expected = format.decode(format.encode(x)) @ format.decode(format.encode(matrix)).T
    assert op_table.relative_error(found["y"], expected) < op_table.F32


def test_the_cpu_and_the_array_agree_on_a_square_bfp16_products_two_terms():
    rng = np.random.default_rng(0)
    step, matrix = {"x": op_table.normal(rng, 9, 72)}, op_table.normal(rng, 72, 72)
    graph = op_table.single(lambda g, x: g.linear(x, dense("w", 72, 72, bias=False)), x=72).finish()
    cpu, array = (
        op_table.run(backend, graph, ArrayWeights("w", {"w.weight": matrix}), [step])[0]["y"]
        for backend in (CpuBackend("bfp16", 1), open_accelerator("xdna-sim", "bfp16"))
    )
    order = bfp16.channel_order(matrix)
    unrounded_input = step["x"][:, order] @ bfp16.rounded(matrix[:, order]).T
    assert op_table.relative_error(array, cpu) < op_table.F32
    assert op_table.relative_error(cpu, unrounded_input) < 1e-4
