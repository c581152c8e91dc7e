"""The op table on every tier that this processor runs, and what the kernels promise besides."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import op_table
from support.replay import VNNI_TIERS
from wakeful import _native
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.reference import ReferenceBackend
from wakeful.formats import int4, int8
from wakeful.graph import ops
from wakeful.graph.builder import Builder
from wakeful.graph.protocols import Scratch
from wakeful.graph.selection import Query, query_inputs
from wakeful.graph.structure import window_slices
from wakeful.runtime.shadow import products, rewrite
from wakeful.weights.calibration import Scale
from wakeful.weights.checkpoint import ArrayWeights


@pytest.fixture(params=_native.tiers())
def tier(request, monkeypatch):
    monkeypatch.setenv("WAKEFUL_ISA", request.param)
    return request.param


@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, p) for p in op_table.PRECISIONS for name in op_table.names_for(p)],
)
def test_op_matches_its_definition(name, precision, tier):
    backend = CpuBackend(precision, 3)
    assert backend.tier == tier
    op_table.check(name, backend)


def test_the_table_holds_every_activation():
    for kind in (ops.Linear, ops.DepthwiseConv):
        nodes = (node for name in op_table.CASES for node in op_table.make(name)[1].nodes)
        tested = {node.op.activation for node in nodes if isinstance(node.op, kind)}
        assert tested == set(get_args(ops.Activation))


def test_the_table_holds_every_op():
    tested = {type(node.op) for name in op_table.CASES for node in op_table.make(name)[1].nodes}
    assert tested == set(get_args(ops.Op))


@pytest.mark.parametrize("precision", op_table.PRECISIONS)
@pytest.mark.parametrize(
    "name",
    [
        "chain-110",
        "int7_product-73-1024-70",
        "gated_linear-72-70-900",
        "cache-150-64",
        "top_tokens-26-700-700",
        "depthwise_in_windows-64-9-100-1-49",
        "line_conv-60-640-3-20-288-96-192-10-32-relu",
        "instance_norm-589-60",
        "bi_lstm-48-16-3-1-7-2-2-5-9-30",
        "relative_attention-2-128-140-130-1-65",
        "transducer-96-2100-2-10-True-30-7-1-22-9-3-3-12",
    ],
)
def test_bits_do_not_depend_on_the_thread_count(name, precision, tier):
    made, segment, weights = op_table.make(name)
    alone, *others = (
        op_table.run(CpuBackend(precision, threads), segment, weights, made.steps)
        for threads in (1, 2, 7)
    )
    for other in others:
        np.testing.assert_equal(other, alone)


@pytest.mark.skipif("avx512_vnni" not in _native.tiers(), reason="needs AVX-512 VNNI")
@pytest.mark.parametrize("threads", [1, 3])
def test_winograd_and_amx_give_the_plain_tiles_bits(threads):
    tiers = [tier for tier in VNNI_TIERS if tier in _native.tiers()]
    op_table.check_same_bits(CpuBackend("int8", threads), tiers)


def test_a_row_reads_a_cache_to_the_same_bits_alone_as_in_company(tier):
    made, segment, weights = op_table.make("cache-150-64")
    counts = np.array([1, 63, 64, 65, 128, 129, 150])
    rows = {"q": made.steps[0]["q"][:7], "from": np.full(7, 2), "n": counts}
    each = [{name: column[at : at + 1] for name, column in rows.items()} for at in range(7)]
    steps = [made.steps[0] | asked for asked in (rows, *each)]
    together, *alone, _ = op_table.run(CpuBackend("int8", 1), segment, weights, steps)
    np.testing.assert_array_equal(np.vstack([found["y1"] for found in alone]), together["y1"])


@pytest.mark.parametrize("precision", ["f32", "int8"])
@pytest.mark.parametrize(
    "name",
    [
        "relative_attention-2-128-140-130-1-65",
        "transducer-64-130-1-2-False-40-3-17",
        "bi_lstm-48-16-3-1-7-2-2-5-9-30",
    ],
)
def test_a_window_has_the_same_bits_alone_as_in_company(name, precision, tier):
    made, segment, weights = op_table.make(name)
    (step,) = made.steps
    by_row = [value.name for value in segment.inputs if value.axis == "rows"]
    each = [{key: step[key][rows] for key in by_row} for rows in window_slices(step["windows"])]
    steps = [step, *(step | own for own in each)]
    together, *alone = op_table.run(CpuBackend(precision, 2), segment, weights, steps)
    for output, found in together.items():
        np.testing.assert_array_equal(np.vstack([own[output] for own in alone]), found)


def test_a_transducer_follows_its_predictor(tier):
    """The table's tokens are decided by the rows, so that int8 agrees. These are not."""
    made, segment, _ = op_table.make("transducer-17-40-2-3-True-9-1-14")
    arrays = op_table.random_arrays(np.random.default_rng(0), segment)
    weights = ArrayWeights("predictor", {name: 4 * array for name, array in arrays.items()})
    found, expected = (
        op_table.run(backend, segment, weights, made.steps)[0]
        for backend in (CpuBackend("f32", 2), ReferenceBackend())
    )
    assert any(len(set(row) - {-1}) > 1 for row in expected["tokens"].tolist())
    for output in expected:
        assert op_table.relative_error(found[output], expected[output]) <= op_table.F32


@given(st.integers(0, 2**32 - 1), st.integers(1, 700), st.sampled_from([0, 1, 1000]))
def test_no_16_bit_sum_can_overflow(seed, width, outlier):
    rows = np.random.default_rng(seed).standard_normal((4, width)).astype(np.float32)
    rows[0, 0], rows[1] = outlier, outlier
    rotated = int8.rotate(rows)
    np.testing.assert_allclose(
        rotated @ rotated.T, rows @ rows.T, atol=1e-5 * np.square(rows).sum()
    )
    levels = int8.quantize(rotated)[0].astype(np.float32)
    assert np.abs(levels).max() <= int8.LIMIT
    assert int8.half_norms(levels).max() ** 2 < 2**15


@pytest.mark.parametrize("name", [name for name in op_table.CASES if "extreme" in name])
def test_int4_sums_at_extreme_levels(name, tier, monkeypatch):
    # Channel scales would take the input off the whole levels that the case puts it on.
    monkeypatch.setattr(int4, "channel_scales", lambda parts: np.ones(parts[0].shape[1], "f4"))
    # The weights are whole too, and full of ties, which the rotation's last bit must not decide:
    # BLAS may round it one way for the reference and another for the packer's padded rows.
    quantize = int4.quantize
    monkeypatch.setattr(int4, "quantize", lambda rows: quantize(np.rint(rows)))
    op_table.check(name, CpuBackend("int4", 3, on_disk=False))


def test_a_sigmoid_gate_is_not_rewritten_as_a_silu_one():
    made, segment, weights = op_table.make("sigmoid_gated_linear-7-96-33")
    static = rewrite(segment, dict.fromkeys(products(segment), Scale(2.5, 9, (), True)))
    found, expected = (
        op_table.run(ReferenceBackend(), graph, weights, made.steps)[0]["y"]
        for graph in (static, segment)
    )
    assert op_table.relative_error(found, expected) < made.int8_bound


def test_int4_rounds_gaussian_weights_within_its_bound():
    rows = op_table.normal(np.random.default_rng(0), 64, 1024)
    rows[1] = 0
    assert op_table.relative_error(int4.quantize(rows).values(), rows) < 0.085
    assert np.abs(int4.LEVELS).max() ** 2 * 32 <= 2**15


@pytest.mark.parametrize("needs_mass", [True, False])
@pytest.mark.parametrize("sharpness", [0.1, 1, 3, 8])
def test_the_screen_leaves_the_result_unchanged(sharpness, needs_mass, tier, monkeypatch):
    rng, size = np.random.default_rng(1), 6000
    graph = Builder("screen")
    table = ops.Tensor("t", (size, 128))
    graph.top_tokens(graph.floats("x", "rows", 128), table, 6, 5800, needs_mass)
    weights = ArrayWeights("screen", {"t": op_table.normal(rng, size, 128) / 128**0.5})
    banned = np.arange(0, size, 7, dtype=np.int32)
    queries = [
        Query((0, 5801, 5900, size), 1 if needs_mass else 1 + row % 6, banned, 1 + 7 * row)
        for row in range(30)
    ]
    step = query_inputs(queries) | {"x": op_table.normal(rng, 30, 128) * sharpness}

    def result():
        return CpuBackend("int8", 2).compile(graph.finish(), weights).run(step, {}, Scratch())

    screened = result()
    monkeypatch.setenv("WAKEFUL_DISABLE", "vocabulary_screen")
    full = result()
    np.testing.assert_array_equal(screened["ids"], full["ids"])
    if not needs_mass:
        for found in (screened, full):
            found["summary"][:, 1:] -= found["logprobs"][:, :1]
            found["logprobs"] -= found["logprobs"][:, :1].copy()
    np.testing.assert_allclose(screened["logprobs"], full["logprobs"], atol=0.02, rtol=0)
    np.testing.assert_allclose(
        screened["summary"][:, 1:], full["summary"][:, 1:], atol=0.02, rtol=0
    )
