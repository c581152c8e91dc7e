"""The decoder's tile kernels, built for the host and run by the simulator, and their cost model."""

import json
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks import corpus as recordings
from benchmarks.scoring import score
from support import op_table
from support.language_checkpoints import (
    PREFILL_ERROR,
    random_tokens,
    write_model,
    write_untokenized,
)
from support.laptop import DEVICES, STAND_INS
from wakeful import DeviceError, LanguageModel, Transcriber, WakefulWarning
from wakeful.api.placement import assign_roles
from wakeful.backends import devices
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.reference import ReferenceBackend
from wakeful.backends.self_test import check_decoder, decoder_layer, time_decoder
from wakeful.backends.xdna import host_build, limits, simulator
from wakeful.backends.xdna.chips import CHIPS, CORE
from wakeful.backends.xdna.decoder.design import decoder_design, kernel
from wakeful.backends.xdna.decoder.pages import CoreProgram
from wakeful.backends.xdna.design import KERNELS, KernelCall, flattened, kernel_sources
from wakeful.cli.app import app
from wakeful.graph import ops
from wakeful.graph.builder import Builder, dense
from wakeful.graph.selection import Query, query_inputs
from wakeful.loading import Placement
from wakeful.weights.checkpoint import ArrayWeights

CASES = ["linear-1-64-64-none", "linear-9-96-129-gelu", "linear-2-64-2100-none", "multi_linear-3"]
CASES += ["gated_linear-7-96-33", "gated_linear-1-64-3100", "gated_linear-13-320-130"]
CASES += ["cache-1-64", "cache-65-64", "cache-70-5", "cache-70-80", "grouped_cache-40-8-3"]
CASES += ["top_tokens-1-10-0", "top_tokens-3-100-64", "top_tokens-7-1000-900"]
CASES += ["linear-5-70-64-silu"]


@pytest.fixture(params=DEVICES)
def decoder(request):
    return devices.open_accelerator(request.param).decoder


def compare(decoder, graph, weights, steps, bound):
    wanted = op_table.run(ReferenceBackend(), graph, weights, steps)
    for found, expected in zip(op_table.run(decoder, graph, weights, steps), wanted, strict=True):
        if "ids" in expected:
            op_table.settle_near_ties(found, expected)
        for name in expected:
            assert op_table.relative_error(found[name], expected[name]) <= bound, name


def random_weights(graph):
    return ArrayWeights("w", op_table.random_arrays(np.random.default_rng(1), graph))


@pytest.mark.parametrize("name", CASES)
def test_the_op_table(decoder, name):
    made, graph, weights = op_table.make(name)
    # That case's one huge channel is 50 deviations, which the rotation spreads over the rest.
    compare(decoder, graph, weights, made.steps, 0.1 if "grouped" in name else op_table.INT8)


@pytest.mark.parametrize(
    "name",
    [
        "linear-5-63-40-relu",
        "sigmoid_gated_linear-7-96-33",
        "depthwise_conv-7-20-17-9-relu",
        "relative_attention-1-64-1-1",
        "transducer-8-3-1-1-False-1",
    ],
)
def test_what_has_no_kernel_is_declined(name):
    (node,), backend = op_table.make(name)[1].nodes, devices.open_accelerator("xdna-sim")
    assert backend.decoder.declines(node)


def block(kind, width, inner):
    def build(graph, x):
        if kind == "deep":
            return graph.linear(x, dense("a", inner, width))
        first = dense("a", inner, width)
        if kind == "gelu":
            hidden = graph.linear(x, first, "gelu")
        else:
            hidden = graph.gated_linear(x, first, dense("b", inner, width))
        return graph.linear(hidden, dense("c", width, inner))

    return replace(op_table.single(build, x=width).finish(), typical_rows={"rows": 5})


@pytest.mark.parametrize(
    "shape", [("gelu", 384, 1536), ("gated", 130, 100), ("gated", 70, 9000), ("deep", 3200, 9)]
)
def test_blocks_are_fused_and_counted_as_they_run(decoder, shape, monkeypatch):
    graph, runs, run = block(*shape), [], simulator.run
    monkeypatch.setattr(simulator, "run", lambda *given: (runs.append(given[1]), run(*given)))
    x = 3 * op_table.normal(np.random.default_rng(0), 5, shape[1])
    compare(decoder, graph, random_weights(graph), [{"x": x}], op_table.INT8)
    dispatches, cost = [count for _, count in decoder.stages(graph)], decoder.cost(graph)
    assert dispatches == [2] * (1 + (shape[0] == "deep"))
    weights = sum(np.prod(tensor.shape) for tensor in graph.tensors if len(tensor.shape) == 2)
    assert cost.operations >= 2 * len(x) * weights
    if runs:  # on the simulator
        assert sum(dispatches) == len(runs)
        moved = sum(len(buffer) for buffers in runs for buffer in buffers)
        assert cost.bytes_moved == moved


def test_more_rows_than_one_chain_holds(decoder):
    graph, x = block("gelu", 64, 64), op_table.normal(np.random.default_rng(0), 101, 64)
    compare(decoder, graph, random_weights(graph), [{"x": x}], op_table.INT8)


def test_a_long_cache_is_merged_across_pages_cores_and_sheets(decoder):
    rng, spec = np.random.default_rng(0), ops.CacheSpec("self", 2, 6, 64, 1500)
    graph = Builder("case")
    k, v = (graph.floats(name, "new", 384) for name in "kv")
    graph.cache_write(spec, 1, k, v, graph.ints("slots", "new"), graph.ints("positions", "new"))
    asked = graph.floats("q", "rows", 384), graph.ints("from", "rows"), graph.ints("n", "rows")
    graph.output("y", graph.cached_attention(spec, 1, *asked))
    graph.output("weights", graph.attention_weights(spec, 1, (5, 0), *asked))
    step = {name: op_table.normal(rng, 1500, 384) for name in "kv"}
    step |= {"slots": np.full(1500, 2), "positions": np.arange(1500), "from": np.full(5, 2)}
    step |= {"q": 2 * op_table.normal(rng, 5, 384), "n": np.array([1, 256, 257, 1400, 1500])}
    compare(decoder, graph.finish(), ArrayWeights("none", {}), [step], op_table.INT8)


def test_the_shortlist_holds_the_best_of_a_large_vocabulary(decoder):
    graph, size = Builder("case"), 30_000
    graph.top_tokens(graph.floats("x", "rows", 200), ops.Tensor("table", (size, 200)), 4, size - 99)
    queries = [Query((low, size - 99, size - 50, size), 4) for low in (0, 9000, size - 101)] * 2
    step = query_inputs(queries) | {"x": 9 * op_table.normal(np.random.default_rng(0), 6, 200)}
    compare(decoder, graph := graph.finish(), random_weights(graph), [step], 0.01)


def test_its_self_test_catches_a_wrong_scale(decoder, monkeypatch):
    assert check_decoder(decoder) > 0
    monkeypatch.setattr("wakeful.backends.xdna.decoder.cache.CacheLayout.rotation", 2 * np.eye(64))
    with pytest.raises(DeviceError, match="failed its self-test"):
        check_decoder(decoder)


@pytest.mark.parametrize("chip", CHIPS.values(), ids=CHIPS)
def test_each_core_holds_one_program_and_an_eighth_of_its_memory_is_free(chip):
    design = decoder_design(chip)
    for core in design.cores:
        (call,) = (step for step in flattened(core.steps) if isinstance(step, KernelCall))
        assert design.kernels[call.kernel].flags == ("-O1",)
        assert limits.data_bytes(design, core) < CORE.memory * 7 / 8
    assert len({kernel.source for kernel in design.kernels.values()}) == 4


def test_the_aie_version_of_the_vectors_gives_the_hosts_results(monkeypatch):
    """It is built against a stand-in, which has only the calls that link on both chips."""
    decoder, (graph, step) = devices.open_accelerator("xdna-sim:npu1").decoder, decoder_layer()
    weights = random_weights(graph)
    expected = op_table.run(decoder, graph, weights, [step])
    flags = "-std=c++20", "-O1", "-shared", "-fPIC", f"-I{STAND_INS}"
    key = (STAND_INS / "aie_api/aie.hpp").read_text()
    monkeypatch.setattr(host_build, "FLAGS", flags)
    monkeypatch.setattr(host_build, "built_function", cache(host_build.built_function.__wrapped__))
    monkeypatch.setattr(host_build, "kernel_sources", lambda: [key, *kernel_sources()])
    found = op_table.run(decoder, graph, weights, [step])
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("program", CoreProgram)
def test_a_program_builds_without_a_warning(program):
    made = kernel(program)
    defines = [f"-D{name}={value}" for name, value in made.constants.items()]
    checks = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", *host_build.FLAGS, *defines]
    subprocess.run(["c++", *checks, KERNELS / made.source], check=True)


def test_a_missing_compiler_is_named(monkeypatch):
    made = kernel(CoreProgram.PROJECTION)
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(DeviceError, match=r"needs a C\+\+ compiler"):
        host_build.host_function(made.symbol, made.source, {"OTHER": 1})()


@pytest.mark.filterwarnings("ignore:.*calibrated on random tokens")
def test_a_small_lfm2_prefills_and_decodes_through_it(tmp_path):
    folder, prompt, device = write_untokenized(tmp_path, "lfm2"), random_tokens(70), DEVICES[0]
    mind, exact = (
        LanguageModel(folder, device, decode_device=device),
        LanguageModel(folder, "cpu", "f32"),
    )
    engine = mind._model.engine
    for program in (engine.prefill.program, engine.program):
        on_array = {
            type(n.op) for on, part in program.segments for n in part.nodes if on.name == device
        }
        assert {ops.CacheWrite, ops.CachedAttention} < on_array
    assert {ops.Linear, ops.GatedLinear, ops.TopTokens} < on_array
    assert op_table.relative_error(mind.logits(prompt), exact.logits(prompt)) < PREFILL_ERROR
    reply = list(mind.generate(prompt, 8, ignore_eos=True))
    logits = exact.logits(prompt + reply)[len(prompt) - 1 : -1]
    assert (logits.max(axis=1) - logits[np.arange(8), reply]).max() < 2 * PREFILL_ERROR


def planned(*arguments):
    found = json.loads(CliRunner().invoke(app, ["plan", *map(str, arguments), "--json"]).stdout)
    return {graph["graph"]: graph for graph in found["graphs"]} | {"modelled": found["modelled"]}


def test_qwens_cache_stays_on_the_cpu_with_a_reason(tmp_path):
    graph = planned(write_model(tmp_path, "qwen2"), "--decode-device", "xdna-sim")["decode"]
    (place,) = {(op["device"], op["reason"]) for op in graph["ops"] if "Cache" in op["op"]}
    assert place == ("cpu", "xdna-sim: these keys need more than int8")


def test_the_plan_counts_each_stages_traffic():
    slow, quick = (
        planned("tiny", "--device", name, "--decode-device", name)
        for name in ("xdna-sim:npu1", "xdna-sim")
    )
    assert [quick[name]["modelled_array"]["switches"] for name in ("encoder", "decoder")] == [0, 0]
    assert quick["decoder"]["modelled_array"]["bytes_moved"] > 384 * 50_257 / 2
    rates = [plan["modelled"]["times real time"] for plan in (slow, quick)]
    assert 0 < rates[0] < rates[1]


@pytest.mark.parametrize(
    ("cpu_seconds", "slowness", "measured", "decodes"),
    [(1e-9, 1, 0.5, False), (1, 1, 0.5, True), (1, 1e9, 0.5, False), (1, 1, 2, False)],
)
def test_the_planner_chooses_by_the_model_and_then_by_real_timings(
    cpu_seconds, slowness, measured, decodes, monkeypatch
):
    roles, graph = assign_roles(Placement("xdna-sim", threads=1)), block("gelu", 64, 64)
    roles.accelerator.is_simulator = False
    monkeypatch.setattr(CpuBackend, "estimate", lambda *_: cpu_seconds)
    monkeypatch.setattr("wakeful.backends.self_test.check_decoder", lambda _: slowness)
    timings = {roles.host: 1, roles.accelerator.decoder: measured}
    monkeypatch.setattr("wakeful.backends.self_test.time_decoder", timings.get)
    assert (
        roles.with_decoder_for(graph).for_decoding(graph).placements[0].backend is not roles.host
    ) == decodes


def test_the_cpu_runs_the_layer_that_the_decoder_is_timed_against():
    assert time_decoder(assign_roles(Placement("cpu", threads=1)).host) > 0


def test_a_decoder_that_fails_its_check_is_passed_over_with_a_warning(monkeypatch):
    roles = assign_roles(Placement("xdna-sim", threads=1))
    roles.accelerator.is_simulator = False
    monkeypatch.setattr(CpuBackend, "estimate", lambda *_: 1)
    monkeypatch.setattr(simulator, "run", lambda *_: None)
    with pytest.warns(WakefulWarning, match="does not decode"):
        assert roles.with_decoder_for(block("gelu", 64, 64)).decoder is roles.host


@pytest.mark.corpus
@pytest.mark.parametrize(
    "device", [*(pytest.param(d, marks=pytest.mark.slow) for d in DEVICES[:-1]), DEVICES[-1]]
)
def test_whisper_tiny_hears_the_cpus_words_with_the_decoder_there(device, tiny, corpus):
    clip = min(recordings.short_clips(), key=lambda recording: recording.seconds)
    transcriber = Transcriber("tiny", device, decode_device=device)
    found, expected = (model.transcribe(clip.path, "en", True) for model in (transcriber, tiny))
    assert (
        score(expected.text, found.text).errors,
        device in transcriber._model.recognizer.decoder.devices,
    ) == (
        0,
        True,
    )
    starts = [[word.start for word in result.segments[0].words] for result in (found, expected)]
    np.testing.assert_allclose(*starts, atol=0.1)
