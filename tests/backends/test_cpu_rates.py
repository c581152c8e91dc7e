"""The CPU's modelled time."""

from dataclasses import replace

import pytest

from wakeful.backends.cpu import rates
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense
from wakeful.graph.structure import Graph, Node, Value

WIDTH = 1024


def linear(rows):
    graph = Builder("linear", rows=rows)
    graph.output("y", graph.linear(graph.floats("x", "rows", WIDTH), dense("a", WIDTH, WIDTH)))
    return graph.finish()


def alone(op, *inputs):
    out = Value("y", "rows", WIDTH)
    return Graph("alone", (Node(op, inputs, (out,), "alone"),), (out,), {"rows": 256})


def test_every_tier_has_a_rate_for_every_kind_of_work():
    kinds = [set(rates.thread_rates(tier)) for tier in ("avx512_vnni", "avx2", "neon")]
    assert kinds[0] == kinds[1] == kinds[2]


@pytest.mark.parametrize("tier", ["neon", "i8mm", "portable"])
def test_a_tier_that_was_never_timed_is_not_given_anothers_matmuls(tier):
    cpu = CpuBackend("int8", 1)
    cpu.tier = tier
    assert cpu.estimate(linear(256)) == pytest.approx(2 * 256 * WIDTH**2 / 1.5e11)


def test_one_row_is_bound_by_memory_and_many_by_the_threads():
    two, eight = CpuBackend("int8", 2), CpuBackend("int8", 8)
    two.tier = eight.tier = "avx2"
    assert eight.estimate(linear(1)) == two.estimate(linear(1))
    assert eight.estimate(linear(256)) < two.estimate(linear(256)) / 2


def test_no_op_beside_an_npu_is_free():
    x, product = Value("x", "rows", WIDTH), linear(1).nodes[0].op
    shadow = ops.OutlierLinear((product.parts[0].weight,), 1, ())
    operands = [ops.Operand(product, format, 1, 8) for format in ("bf16", "bfp16", "int8")]
    epilogues = [ops.Epilogue(product), ops.Epilogue(replace(product, activation="silu"))]
    for op in (*operands, *epilogues, shadow, ops.Quantize(1)):
        assert CpuBackend("int8", 1).estimate(alone(op, x)) > 0, op


def test_attention_is_not_costed_at_the_whole_context():
    def seconds(capacity):
        op = ops.CachedAttention(ops.CacheSpec("self", 1, 16, 64, capacity), 0)
        return CpuBackend("int8", 1).estimate(alone(op, Value("x", "rows", WIDTH)))

    assert seconds(256) < seconds(4096) == seconds(131_072)
