"""The back end on its simulator. WAKEFUL_TEST_XDNA=xdna takes a real chip."""

import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks import corpus as recordings
from benchmarks.audio import read_samples
from benchmarks.scoring import score, total
from support import op_table, parakeet_checkpoints
from support.caches import read_cache
from support.language_checkpoints import PREFILL_ERROR, SMOL, random_tokens, write_untokenized
from support.laptop import DEVICES
from support.media import load_clip
from wakeful import DeviceError, LanguageModel, OptionError, Transcriber, WakefulWarning
from wakeful.api.plans import estimate_performance
from wakeful.backends import devices
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.reference import ReferenceBackend
from wakeful.backends.xdna.matmul import Matmul
from wakeful.backends.xdna.simulator import SimulatedArray
from wakeful.graph import ops
from wakeful.graph.builder import dense
from wakeful.graph.protocols import Scratch
from wakeful.loading import Placement
from wakeful.models import mel
from wakeful.recognizers.parakeet.session import Encode
from wakeful.recognizers.whisper.features import Pooling, log_mel
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import plan
from wakeful.weights.checkpoint import ArrayWeights

CASES = ["linear-1-64-64-none", "linear-9-96-129-gelu", "linear-5-1280-40-relu", "multi_linear-60"]
CASES += ["conv1d-101-180-3-2-1", "chain-110", "shadow-9-100-False", "shadow-80-70-True"]
CASES += ["linear-9-70-17-silu", "gated_linear-72-70-900", "sigmoid_gated_linear-49-70-130"]
FORMATS = [*((device, "bf16") for device in DEVICES), (DEVICES[-1], "bfp16")]
BOUNDS = {"bf16": 2**-7, "bfp16": 2**-5}
ENCODER_ERROR = 0.05


def beside_f32(device, precision=None, threads=1):
    """The device and its CPU, whose passes then add no error."""
    try:
        backend = devices.open_accelerator(device, precision)
    except OptionError as error:
        pytest.skip(str(error))
    backend.host = CpuBackend("f32", threads)
    return [backend, backend.host]


def compiled(name, backends):
    made, graph, weights = op_table.make(name)
    graph = replace(graph, typical_rows=graph.rows(made.steps[0]))
    return made, Executable(plan(graph, backends, weigh_costs=False), weights)


@pytest.fixture
def jobs(monkeypatch):
    """Every job that a simulator runs, each of which must be a dispatch of its own."""
    seen, run = [], SimulatedArray.run

    def recording(array, chain):
        (job,) = chain
        seen.append(job)
        run(array, chain)

    monkeypatch.setattr(SimulatedArray, "run", recording)
    return seen


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("device", "precision"), FORMATS)
def test_the_op_table(device, precision, name):
    made, program = compiled(name, beside_f32(device, precision, threads=3))
    assert program.devices == ["cpu", device]
    (expected,) = op_table.run(ReferenceBackend(), *op_table.make(name)[1:], made.steps)
    for output, found in program.run(made.steps[0], {}, Scratch()).items():
        error = op_table.relative_error(found, expected[output])
        assert error <= (made.exact_bound if "shadow" in name else BOUNDS[precision])


def test_a_run_is_a_dispatch_for_each_product_and_one_pass_between_two():
    _, program = compiled("chain-5", beside_f32("xdna-sim"))
    assert {placement.backend.name for placement in program.plan.placements} == {"xdna-sim"}
    assert [on.name for on, _ in program.segments] == ["cpu", "xdna-sim"] * 8 + ["cpu"]
    between = [type(node.op) for node in program.segments[2][1].nodes]
    assert between == [ops.Epilogue, ops.Attention, ops.Operand]


def test_steps_keep_to_the_same_buffers_whatever_their_rows(jobs):
    made, program = compiled("chain-110", beside_f32("xdna-sim"))
    x = made.steps[0]["x"]
    alone = program.run({"x": x[:7]}, {}, Scratch())["y"]
    program.run({"x": np.tile(x, (3, 1))}, {}, Scratch())  # for which they grow
    jobs.clear()
    for rows in (110, 0, 7, 110, 7):
        found = program.run({"x": x[:rows]}, {}, Scratch())["y"]
        assert len(found) == rows
    np.testing.assert_array_equal(found, alone)
    assert len({id(job.buffers[1]) for job in jobs}) == 8
    assert len({id(job.buffers[0]) for job in jobs}) == 2


def test_the_cpu_works_on_one_step_while_the_array_works_on_another(monkeypatch):
    made, program = compiled("chain-110", beside_f32("xdna-sim"))
    steps = [{"x": made.steps[0]["x"][:rows]} for rows in (110, 60, 9)]
    in_turn = [program.run(step, {}, Scratch()) for step in steps]
    passes, run = threading.Semaphore(0), SimulatedArray.run

    def wait_for_every_steps_first_pass(array, chain):
        monkeypatch.setattr(SimulatedArray, "run", run)
        assert all(passes.acquire(timeout=30) for _ in steps)
        run(array, chain)

    monkeypatch.setattr(SimulatedArray, "run", wait_for_every_steps_first_pass)
    scratch = Scratch(observer=lambda *_: passes.release())
    np.testing.assert_equal(program.run_chunks(steps, {}, scratch, {}), in_turn)


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("poison", [np.nan, -np.inf])
def test_a_step_that_is_not_finite_is_refused_and_spoils_no_other(precision, poison):
    made, program = compiled("multi_linear-60", beside_f32("xdna-sim", precision))
    x = made.steps[0]["x"]
    expected = program.run({"x": x[:5]}, {}, Scratch())
    x[59, 79] = poison
    with pytest.raises(DeviceError, match="infinity or NaN"):
        program.run({"x": x}, {}, Scratch())
    np.testing.assert_equal(program.run({"x": x[:5]}, {}, Scratch()), expected)


def test_a_run_whose_array_fails_moves_whole_to_the_cpu(monkeypatch):
    made, graph, weights = op_table.make("chain-5")
    backends = beside_f32("xdna-sim")
    graph = replace(graph, typical_rows={"rows": 5})
    program = Executable(replace(plan(graph, backends, False), recovers=True), weights)

    def fail(*_):
        raise DeviceError("error 1002")

    monkeypatch.setattr(SimulatedArray, "run", fail)
    with pytest.warns(WakefulWarning, match="error 1002; its work moves to cpu"):
        found = program.run(made.steps[0], {}, Scratch())
    np.testing.assert_equal([found], op_table.run(backends[1], graph, weights, made.steps))
    assert program.devices == ["cpu"]


def test_a_product_too_wide_for_a_dispatch_goes_part_by_part(monkeypatch):
    monkeypatch.setattr(Matmul, "max_outputs", 512)
    backends, rng = beside_f32("xdna-sim:npu1"), np.random.default_rng(0)

    def graph_of(*widths):
        parts = [dense(f"w{at}", width, 8) for at, width in enumerate(widths)]
        builder = op_table.single(lambda g, x: g.multi_linear(x, *parts)[-1], x=8)
        return replace(builder.finish(), typical_rows={"rows": 3})

    assert "larger than one dispatch" in backends[0].declines(graph_of(1, 513).nodes[0])
    graph, step = graph_of(400, 200), {"x": op_table.normal(rng, 3, 8)}
    weights = ArrayWeights("wide", op_table.random_arrays(rng, graph))
    program = Executable(plan(graph, backends, weigh_costs=False), weights)
    assert [on.name for on, _ in program.segments].count("xdna-sim:npu1") == 2
    (expected,) = op_table.run(ReferenceBackend(), graph, weights, [step])
    assert op_table.relative_error(program.run(step, {}, Scratch())["y"], expected["y"]) < 2**-7


def test_split_operands_keep_the_spectrograms_range():
    backend, (graph, weights) = devices.open_accelerator(DEVICES[0]), mel.spectrogram(80)
    loud, faint = (np.sin(np.arange(3200) * step) for step in (0.1, 2.0))
    step = {"samples": (loud + 1e-3 * faint).reshape(-1, mel.CHUNK)}

    def features(*backends):
        program = Executable(plan(graph, [*backends, CpuBackend("f32", 1)], False), weights)
        return log_mel(program.run(step, {}, Scratch())["power"])

    assert np.abs(features(backend.exact) - features()).max() < 0.01


@pytest.mark.filterwarnings("ignore:.*calibrated on random tokens")
def test_a_small_lfm2_prefills_through_it(tmp_path):
    folder, tokens = write_untokenized(tmp_path, "lfm2"), random_tokens(300)
    found, exact = (
        LanguageModel(folder, *on).logits(tokens) for on in (DEVICES[-1:], ["cpu", "f32"])
    )
    assert op_table.relative_error(found, exact) < PREFILL_ERROR


def test_a_format_that_the_chip_lacks_is_refused():
    with pytest.raises(OptionError, match="npu1 has no bfp16"):
        Transcriber("tiny", "xdna-sim:npu1", "bfp16")


@pytest.fixture(scope="module")
def small_parakeet(tmp_path_factory):
    return parakeet_checkpoints.write_checkpoint(tmp_path_factory.mktemp("parakeet"), "biased")


@pytest.mark.parametrize(("device", "precision"), FORMATS)
def test_a_small_parakeet_gives_the_cpus_rows(device, precision, small_parakeet, monkeypatch):
    monkeypatch.setenv("WAKEFUL_DISABLE", "integer_attention")
    found, exact = (
        Transcriber(small_parakeet, *on)._model.recognizer
        for on in ((device, precision), ("cpu", "f32"))
    )
    found.subsampler = exact.subsampler  # the CPU's int8 would hide the array's error
    windows = parakeet_checkpoints.windows(35, 1, 12)
    rows, expected = (on.encode_all(windows, Scratch()) for on in (found, exact))
    assert max(map(op_table.relative_error, rows, expected)) < BOUNDS[precision]
    np.testing.assert_equal(rows, [found.encode(window) for window in windows])
    assert found.encoder.devices == ["cpu", device]


@pytest.mark.parametrize(("windows", "steps"), [(4, 1), (8, 1), (9, 2)])
def test_parakeets_windows_share_dispatches_of_one_design(windows, steps, small_parakeet, jobs):
    recognizer = Transcriber(small_parakeet, "xdna-sim")._model.recognizer
    needs = dict(enumerate(map(Encode, parakeet_checkpoints.windows(*[375] * windows))))
    jobs.clear()
    encoded = recognizer.new_session(windows, 1, None).step(needs)
    assert [len(encoded[lane]) for lane in needs] == [375] * windows
    assert len(jobs) == steps * 8 * recognizer.config.encoder.layers
    assert {job.stream.design.name for job in jobs} == {"npu2-bfp16"}


@pytest.mark.corpus
@pytest.mark.parametrize("device", ["xdna-sim", "xdna-sim:npu1"])
def test_parakeet_takes_under_250_dispatches_a_step(device, corpus):
    counts = {
        found.graph.name: sum(on.name == device for on, _ in found.segments())
        for found in estimate_performance("parakeet", Placement(device)).plans
    }
    assert counts.pop("encoder") == 192
    assert not any(counts.values())


@pytest.mark.corpus
@pytest.mark.parametrize(("device", "precision"), FORMATS)
def test_whisper_tiny_hears_the_cpus_words(device, precision, tiny, corpus, monkeypatch):
    designs, run = set(), SimulatedArray.run

    def noting(array, jobs):
        designs.update(job.stream.design.name for job in jobs)
        run(array, jobs)

    monkeypatch.setattr(SimulatedArray, "run", noting)
    clip = min(recordings.short_clips(), key=lambda recording: recording.seconds)
    transcriber = Transcriber("tiny", device, precision)
    found, expected = (model.transcribe(clip.path, "en") for model in (transcriber, tiny))
    assert (score(expected.text, found.text).errors, found.devices) == (0, ["cpu", device])
    assert len(designs) == 1  # so the array is never switched


@pytest.mark.corpus
def test_whispers_waiting_windows_are_in_flight_together(corpus, monkeypatch):
    network = Transcriber("tiny", "xdna-sim", "bf16")._model.recognizer
    session, counts = network.new_session(3, 1, None), []

    def counting(steps, *others):
        counts.append(len(steps))
        return Executable.run_chunks(network.encoder, steps, *others)

    monkeypatch.setattr(network.encoder, "run_chunks", counting)
    first, second = np.split(load_clip("sample")[:32_000], 2)
    layout = network.layout(first, Pooling(64, 6))
    for lanes, windows in (((0, 1), (first, second)), ((2,), (second,))):
        for lane, samples in zip(lanes, windows, strict=True):
            session.lanes[lane].hold(samples, layout)
        session.encode_waiting()
    cross, (spec,) = session.state["cross"], network.cross_keys.graph.caches
    other, together, alone = (read_cache(cross, spec, at, 3, layout.rows) for at in range(3))
    np.testing.assert_equal(together, alone)
    assert counts == [2, 1] and not np.array_equal(other[0], alone[0])


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("device", "precision"), FORMATS)
@pytest.mark.parametrize("model", ["parakeet", "turbo"])
def test_a_large_encoder_is_near_f32_and_hears_the_cpus_words(model, device, precision, corpus):
    """No format keeps turbo within 5%, so its line is the error of the CPU's own int8."""
    samples, transcriber = load_clip("sample"), Transcriber(model, device, precision)
    rows, int8_error, text = on_the_cpu(model)
    error = op_table.relative_error(transcriber.encode(samples), rows)
    print(
        f"{model} on {device} in {precision}: an error of {error:.2%}; int8's is {int8_error:.2%}"
    )
    assert error < (ENCODER_ERROR if model == "parakeet" else int8_error)
    found = transcriber.transcribe(samples, "en")
    assert (score(text, found.text).errors, found.devices) == (0, ["cpu", device])


@cache
def on_the_cpu(model):
    """The sample's rows in f32, and the default precision's error and words."""
    samples, default = load_clip("sample"), Transcriber(model, "cpu")
    rows = Transcriber(model, "cpu", "f32").encode(samples)
    error = op_table.relative_error(default.encode(samples), rows)
    return rows, error, default.transcribe(samples, "en").text


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("device", DEVICES)
def test_smollm2_prefills_through_it(device, smol):
    ask = "What is the capital of France?"
    reply = LanguageModel(SMOL, device).chat(ask, 7)
    assert ("".join(reply), reply.devices) == ("".join(smol.chat(ask, 7)), ["cpu", device])


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_base_in_bf16_and_bfp16_is_as_accurate_as_f32(corpus):
    clips, rates, encoded = recordings.transcribed("english"), {}, {}
    for precision in ("f32", "bfp16", "bf16"):
        transcriber = Transcriber("base", "cpu", precision)
        found = np.array([transcriber.encode(read_samples(c.path)) for c in clips[::20]])
        encoded[precision] = found = found.reshape(len(found), -1).astype(np.float64)
        norms = [np.linalg.norm(each, axis=1) for each in (found, encoded["f32"])]
        cosine = ((found * encoded["f32"]).sum(axis=1) / norms[0] / norms[1]).min()
        error = (np.linalg.norm(found - encoded["f32"], axis=1) / norms[1]).max()
        print(
            f"{precision}: at worst a cosine of {cosine:.5f} and an error of {error:.2%}",
            flush=True,
        )
        assert cosine > 0.999 and error < 0.03
        heard = zip(
            clips, transcriber.transcribe_many([c.path for c in clips], language="en"), strict=True
        )
        rates[precision] = total(score(clip.text, result.text) for clip, result in heard).percent
        print(f"{precision}: WER {rates[precision]:.2f}", flush=True)
        assert abs(rates[precision] - rates["f32"]) <= 0.3
