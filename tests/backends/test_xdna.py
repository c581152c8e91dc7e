"""The designs, and the back end on their simulator. WAKEFUL_TEST_XDNA=xdna takes a real chip."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import corpus as recordings
from benchmarks.audio import read_pcm16
from benchmarks.scoring import score, total
from support import op_table
from support.language_checkpoints import PREFILL_ERROR, SMOL, random_tokens, write_untokenized
from support.laptop import DEVICES
from wakeful import DeviceError, LanguageModel, OptionError, Transcriber
from wakeful.backends import devices
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.reference import ReferenceBackend, sigmoid
from wakeful.backends.xdna import old_limits as limits
from wakeful.backends.xdna import old_simulator as simulator
from wakeful.backends.xdna.chips import CHIPS, NPU1, NPU2
from wakeful.backends.xdna.multiply import Multiplier, encode_weights, verify
from wakeful.backends.xdna.old_design import Tile
from wakeful.backends.xdna.old_matmul import DEPTHS, Matmul
from wakeful.graph.protocols import Scratch
from wakeful.models import mel
from wakeful.recognizers.whisper.features import log_mel
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import plan
from wakeful.runtime.unfuse import unfuse

FORMATS = [(chip, format) for chip in CHIPS.values() for format in chip.instructions]
CASES = ["linear-1-64-64-none", "linear-9-96-129-gelu", "linear-5-1280-40-relu", "multi_linear-60"]
CASES += ["conv1d-101-180-3-2-1", "chain-5", "shadow-9-100-False", "shadow-80-70-True"]
CASES += ["linear-9-70-17-silu"]


@pytest.mark.parametrize(("chip", "format"), FORMATS)
def test_every_design_fits_and_multiplies_exactly(chip, format):
    matmuls = [Matmul.for_width(chip, format, depth) for depth in DEPTHS]
    assert {len(matmul.design.cores) for matmul in matmuls} == {4 * chip.columns}
    verify(simulator.SimulatedArray(), matmuls[1])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("device", "precision", "bound"),
    [*((device, "bf16", 2**-7) for device in DEVICES), (DEVICES[-1], "bfp16", 2**-5)],
)
def test_the_op_table(device, precision, bound, name):
    try:
        backend = devices.open_accelerator(device, precision)
    except OptionError as error:
        pytest.skip(str(error))
    made, graph, weights = op_table.make(name)
    graph = replace(graph, typical_rows=graph.rows(made.steps[0]))
    backends = [backend, CpuBackend("f32", 1)]
    program = Executable(plan(unfuse(graph, backend), backends, weigh_costs=False), weights)
    assert device in program.devices
    (expected,) = op_table.run(ReferenceBackend(), graph, weights, made.steps)
    for output, found in program.run(made.steps[0], {}, Scratch()).items():
        error = op_table.relative_error(found, expected[output])
        assert error <= (made.exact_bound if "shadow" in name else bound)


def changed(design, fifo=None, transfer=None, **fields):
    if fifo:
        return replace(design, fifos={**design.fifos, fifo: replace(design.fifos[fifo], **fields)})
    transfers = list(design.transfers)
    transfers[transfer] = transfers[transfer]._replace(**fields)
    return replace(design, transfers=tuple(transfers))


SMALL = Matmul.for_width(NPU1, "bf16", 128)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda _: replace(SMALL, tile=(64, 64, 64)).design, "needs 68,864 bytes"),
        (lambda _: replace(SMALL, depth=8192).design, "cannot have the stride"),
        (lambda d: changed(d, "a0", walk=((16, 256), (8, 8), (4, 62), (8, 1))), "do not cover"),
        (lambda d: changed(d, "b0", consumers=(Tile(4, 2),)), "which npu1 lacks"),
        (lambda d: changed(d, "b0", consumers=(Tile(1, 2),)), "3 channels in"),
        (lambda d: changed(d, transfer=1, offset=1), "within a word"),
        (lambda d: changed(d, transfer=1, offset=512 * 128 - 2), "leave its buffer"),
        (
            lambda d: changed(d, transfer=1, walk=((65, 0), (2, 64), (64, 128), (64, 1))),
            "64 is the",
        ),
        (lambda d: changed(d, transfer=1, walk=((1, 0), (2, 0), (64, 128), (64, 1))), "stride 0"),
        (lambda d: replace(d, transfers=d.transfers * 3), "too many transfers"),
    ],
)
def test_a_design_past_a_limit_is_refused(spoil, fault):
    with pytest.raises(DeviceError, match=fault):
        limits.check(spoil(SMALL.design))


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda d: changed(d, transfer=1, walk=((1, 0), (2, 64), (64, 126), (64, 1))), "is off by"),
        (lambda d: replace(d, transfers=d.transfers[:1] + d.transfers[2:]), "deadlocks"),
        (lambda d: replace(d, transfers=(*d.transfers, d.transfers[2])), "leaves objects in b0"),
    ],
)
def test_a_legal_design_that_is_wrong_is_caught(spoil, fault):
    matmul = replace(SMALL)
    vars(matmul)["design"] = spoil(SMALL.design)
    limits.check(matmul.design)
    with pytest.raises(DeviceError, match=fault):
        verify(simulator.SimulatedArray(), matmul)


def multiplier(matmul, matrix):
    blocks = encode_weights(matmul, matrix)
    return Multiplier(simulator.SimulatedArray(), matmul, blocks, len(matrix))


def test_sums_kept_in_f32_remove_the_error_of_writing_back_in_bf16():
    rng = np.random.default_rng(0)
    x, matrix = op_table.normal(rng, 8, 2048), op_table.normal(rng, 128, 2048)
    kept = Matmul.for_width(NPU1, "bf16", 1024)
    written_back = np.zeros((len(x), len(matrix)), "f4")
    for tile in np.split(np.arange(2048), 2048 // 64):
        bits = (written_back + x[:, tile] @ matrix[:, tile].T).view("u4")
        written_back = ((bits + (bits >> 31) * 0xFFFF) & 0xFFFF0000).view("f4")  # a core floors
    found = multiplier(kept, matrix)(x), written_back
    errors = [op_table.relative_error(sums, x @ matrix.T) for sums in found]
    assert errors[0] < 0.004 and errors[1] > 0.02


def test_split_operands_keep_the_spectrograms_range():
    backend, (graph, weights) = devices.open_accelerator(DEVICES[0]), mel.spectrogram(80)
    loud, faint = (np.sin(np.arange(3200) * step) for step in (0.1, 2.0))
    step = {"samples": (loud + 1e-3 * faint).reshape(-1, mel.CHUNK)}

    def features(*backends):
        program = Executable(plan(graph, [*backends, CpuBackend("f32", 1)], False), weights)
        return log_mel(program.run(step, {}, Scratch())["power"])

    assert np.abs(features(backend.exact) - features()).max() < 0.01


@pytest.mark.slow
def test_a_whole_feed_forward_block_in_bf16():
    rng, matmul = np.random.default_rng(0), Matmul.for_width(NPU2, "bf16", 2048)
    gate, up = (op_table.normal(rng, 8192, 2048) / 45 for _ in range(2))
    down, x = op_table.normal(rng, 2048, 8192) / 90, op_table.normal(rng, 64, 2048)

    def block(multiply):
        gates = multiply(gate, x)
        return multiply(down, gates * sigmoid(gates) * multiply(up, x))

    found = block(lambda matrix, rows: multiplier(matmul, matrix)(rows))
    print(error := op_table.relative_error(found, block(lambda matrix, rows: rows @ matrix.T)))
    assert error < 0.01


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


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("device", "precision"), [*((d, None) for d in DEVICES), ("xdna-sim", "bfp16")]
)
def test_whisper_tiny_hears_the_cpus_words(device, precision, tiny, corpus):
    clip = min(recordings.short_clips(), key=lambda recording: recording.seconds)
    transcriber = Transcriber("tiny", device, precision)
    found, expected = (model.transcribe(clip.path, "en") for model in (transcriber, tiny))
    assert (score(expected.text, found.text).errors, found.devices) == (0, ["cpu", device])
    assert len(transcriber._model.roles.accelerator._trusted) == 1  # so the array is never switched


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_smollm2_prefills_through_it(smol):
    ask = "What is the capital of France?"
    reply = LanguageModel(SMOL, DEVICES[-1]).chat(ask, 7)
    assert ("".join(reply), reply.devices) == ("".join(smol.chat(ask, 7)), ["cpu", DEVICES[-1]])


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_base_in_bf16_and_bfp16_is_as_accurate_as_f32(corpus):
    clips, rates, encoded = recordings.transcribed("english"), {}, {}
    for precision in ("f32", "bfp16", "bf16"):
        transcriber = Transcriber("base", "cpu", precision)
        found = np.array(
            [transcriber.encode(read_pcm16(c.path) / np.float32(32768)) for c in clips[::20]]
        )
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
