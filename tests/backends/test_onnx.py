"""The ONNX graphs, on two runtimes' CPU devices and on Qualcomm's simulator."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import corpus as recordings
from benchmarks.scoring import score
from support import op_table, parakeet_checkpoints
from support.language_checkpoints import PREFILL_ERROR, SMOL, random_tokens, write_untokenized
from support.media import clip_path, load_clip
from support.whisper_checkpoints import write_checkpoint
from wakeful import DeviceError, LanguageModel, Transcriber
from wakeful.backends import devices
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.onnx import runtimes
from wakeful.backends.reference import ReferenceBackend
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.runtime.planner import plan
from wakeful.text.options import ChatOptions

pytestmark = pytest.mark.npu


class OnnxRuntimeCpu(runtimes.OnnxRuntime):
    def __init__(self, static_input=np.float32):
        super().__init__("pip install onnxruntime")
        self.static_input = static_input
        self.chip += static_input.__name__

    def _open(self, model):
        options = self._ort.SessionOptions()
        options.intra_op_num_threads = 1
        # Or it would round an integer matmul's input again, to 8 bits in blocks.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        return self._ort.InferenceSession(model, options, ["CPUExecutionProvider"])


RUNTIMES = {
    "onnxruntime-cpu": OnnxRuntimeCpu,
    # With VNNI it too would round an integer matmul's input again, unless its groups are off.
    "openvino-cpu": lambda: runtimes.OpenVino(
        "CPU",
        INFERENCE_PRECISION_HINT="f32",
        INFERENCE_NUM_THREADS="1",
        DYNAMIC_QUANTIZATION_GROUP_SIZE="0",
    ),
}
KINDS = ("layer_norm", "linear", "multi_linear", "conv1d", "attention", "cache", "chain", "shadow")
KINDS += ("gated_linear", "sigmoid_gated_linear", "silu_over_its_whole_range")
KINDS += ("depthwise_in_windows", "relative_attention")
CASES = [name for name in op_table.CASES if name.partition("-")[0] in KINDS]
GELU = 2e-4  # the graphs' own is off by up to 3e-5, on results of about 0.3
F16 = 16 * op_table.HALF  # every intermediate result is rounded


def onnx_backend(name, _, runtime):
    from wakeful.backends.onnx.backend import OnnxBackend

    return OnnxBackend(name, runtime())


@pytest.fixture(autouse=True)
def cpu_devices(monkeypatch):
    for name, runtime in RUNTIMES.items():
        opener = partial(onnx_backend, runtime=runtime)
        monkeypatch.setitem(devices.ACCELERATORS, name, devices.Accelerator("", opener))


def check(name, backend, bound, typical_rows=None):
    made, graph, weights = op_table.make(name)
    rows = {axis: count + 5 for axis, count in graph.rows(made.steps[0]).items()}  # to be padded
    graph = replace(graph, typical_rows=typical_rows or rows)
    program = Executable(plan(graph, [backend, CpuBackend("f32", 1)], weigh_costs=False), weights)
    assert backend.name in program.devices
    state = {spec.name: allocate_cache(spec, op_table.SLOTS, [program]) for spec in graph.caches}
    wanted = op_table.run(ReferenceBackend(), graph, weights, made.steps)
    for step, expected in zip(made.steps, wanted, strict=False):
        for output, found in program.run(step, state, Scratch()).items():
            error = op_table.relative_error(found, expected[output])
            assert error <= max(bound, made.exact_bound), f"{output} is off by {error:.2g}"


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("device", RUNTIMES)
def test_the_op_table(device, name):
    nodes = op_table.make(name)[1].nodes
    has_gelu = any(getattr(node.op, "activation", "") == "gelu" for node in nodes)
    check(name, devices.open_accelerator(device), GELU if has_gelu else op_table.F32)


@pytest.mark.parametrize(
    ("name", "longest"),
    [("relative_attention-2-128-140-130-1-65", 130), ("depthwise_in_windows-64-9-100-1-49", 100)],
)
@pytest.mark.parametrize("device", RUNTIMES)
def test_more_rows_than_a_graph_has_are_cut_between_windows(device, name, longest):
    backend = devices.open_accelerator(device)
    check(name, backend, op_table.F32, {"rows": longest})
    with pytest.raises(DeviceError, match=f"more than the {longest - 1} rows"):
        check(name, backend, op_table.F32, {"rows": longest - 1})


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("shadow")])
def test_qualcomm_s_form_of_the_static_product(name):
    check(name, onnx_backend("wide", None, partial(OnnxRuntimeCpu, np.uint16)), op_table.F32)


def test_intel_s_npu_is_given_no_16_bit_integers():
    import onnx

    from wakeful.backends.onnx import static

    _, graph, weights = op_table.make("shadow-9-100-False")
    op = next(node.op for node in graph.nodes if isinstance(node.op, ops.StaticLinear))
    model = onnx.load_from_string(static.lower(op, 4, weights, runtimes.OpenVino.static_input)[0])
    types = {port.type.tensor_type.elem_type for port in (*model.graph.input, *model.graph.output)}
    types |= {tensor.data_type for tensor in model.graph.initializer}
    assert set(map(onnx.TensorProto.DataType.Name, types)) == {"UINT8", "INT8", "FLOAT"}


def report(**ops_by_device):
    """As the section "Operator Assignment Report" of Ryzen AI's manual gives it."""
    rows = {"all": [op for own in ops_by_device.values() for op in own], **ops_by_device}
    rows = [{"name": n, "nodeNum": len(own), "supportedOpType": own} for n, own in rows.items()]
    return json.dumps({"deviceStat": rows})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("written", "outcome"),
    [
        (report(NPU=["::MatMul"]), nullcontext),
        (report(NPU=["::MatMul"], CPU=["::Gather"]), partial(pytest.warns, match="CPU: Gather")),
        (report(CPU=["::MatMul"]), partial(pytest.raises, DeviceError, match="Strix")),
        ("", partial(pytest.warns, match="did not report")),
    ],
)
def test_what_vitis_ai_leaves_on_the_cpu_is_told(written, outcome, tmp_path, monkeypatch):
    ort, provider = runtimes.require("onnxruntime", ""), "VitisAIExecutionProvider"

    def session(model, options, providers, settings, **_):
        assert settings[0]["enable_cache_file_io_in_mem"] == "0"
        (folder := Path(settings[0]["cache_dir"], settings[0]["cache_key"])).mkdir(parents=True)
        (folder / os.environ["XLNX_ONNX_EP_REPORT_FILE"]).write_text(written)
        return SimpleNamespace(get_providers=lambda: providers, get_inputs=list, get_outputs=list)

    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path))
    monkeypatch.setattr(ort, "get_available_providers", lambda: [provider])
    monkeypatch.setattr(ort, "InferenceSession", session)
    with outcome():
        runtimes.VitisAi().load(b"a model")


def test_a_window_that_outruns_the_table_of_distances_is_refused():
    made, graph, weights = op_table.make("relative_attention-2-7-20-17-1-5")
    backend, graph = (
        devices.open_accelerator("onnxruntime-cpu"),
        replace(graph, typical_rows={"rows": 32}),
    )
    with pytest.raises(DeviceError, match="window is longer"):
        op_table.run(backend, graph, weights, [made.steps[0] | {"windows": [0] * 23}])


def test_an_unknown_activation_is_not_ignored():
    made, graph, weights = op_table.make("linear-1-64-64-none")
    (node,) = graph.nodes
    nodes = (replace(node, op=replace(node.op, activation="mish")),)
    graph = replace(graph, nodes=nodes, typical_rows={"rows": 1})
    for backend in (
        devices.open_accelerator("onnxruntime-cpu"),
        ReferenceBackend(),
        CpuBackend("f32", 1),
    ):
        with pytest.raises((DeviceError, AssertionError, ValueError), match=r"mish|not in tuple"):
            op_table.run(backend, graph, weights, made.steps)
    assert devices.open_accelerator("xdna-sim").decoder.declines(nodes[0])


@pytest.mark.parametrize(
    ("device", "bound"), [*((device, 1e-4) for device in RUNTIMES), ("qnn-sim", F16)]
)
def test_parakeet_has_its_whole_encoder_there(device, bound, tmp_path):
    folder = parakeet_checkpoints.write_checkpoint(tmp_path, "biased")
    found, exact = (Transcriber(folder, *on)._model.recognizer for on in ([device], ["cpu", "f32"]))
    assert (found.encoder.devices, found.decoder.devices) == ([device], ["cpu"])
    declined = [p.reason for p in found.subsampler.plan.placements if p.backend.name == "cpu"]
    assert declined == [f"{device}: it has no graph for a strided depthwise convolution"] * 2
    windows = parakeet_checkpoints.windows(*([9, 1, 20] if device == "qnn-sim" else [300, 1, 120]))
    for rows in zip(*(on.encode_all(windows, Scratch()) for on in (found, exact)), strict=True):
        assert op_table.relative_error(*rows) < bound


@pytest.mark.parametrize(
    "name",
    [
        "multi_linear-3",
        "conv1d-9-5-3-2-1",
        "attention-17-2-64-1",
        "cache-70-5",
        "chain-5",
        "linear-9-70-17-silu",
        "sigmoid_gated_linear-7-96-33",
        "depthwise_in_windows-17-9-3-1-12",
        "relative_attention-2-7-20-17-1-5",
    ],
)
def test_the_op_table_on_the_simulator(name):
    check(name, devices.open_accelerator("qnn-sim"), F16)


class Inspected(runtimes.Qnn):
    """Notes each compiled graph's nodes and tensor types, from Qualcomm's own dump of it."""

    def __init__(self, folder):
        super().__init__("SC8380XP")
        self._settings |= {"dump_json_qnn_graph": "1", "json_qnn_graph_dir": str(folder)}
        self.folder, self.nodes, self.types = folder, [], set()

    def compile(self, model):
        for path in self.folder.glob("*.json"):
            path.unlink()
        compiled = super().compile(model)
        for path in self.folder.glob("*.json"):
            graph = json.loads(path.read_text()).get("graph", {"nodes": {}, "tensors": {}})
            self.nodes += [node["type"] for node in graph["nodes"].values()]
            self.types |= {tensor["data_type"] for tensor in graph["tensors"].values()}
        return compiled


FIXED_POINT = {0x0308, 0x0416}  # QNN's signed 8 bits and unsigned 16 bits


def qnn_backend(runtime):
    return onnx_backend("qnn-sim", None, lambda: runtime)


def test_static_products_are_integer_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path / "cache"))
    check("shadow-80-70-True", qnn_backend(runtime := Inspected(tmp_path)), 2e-3)
    assert (runtime.nodes, runtime.types) == (["FullyConnected"] * 3, FIXED_POINT)


def test_contexts_build_for_two_chips_and_are_kept_for_each(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path))
    _, graph, weights = op_table.make("shadow-9-100-False")
    product = next(node for node in graph.nodes if isinstance(node.op, ops.StaticLinear))
    layer = op_table.make("chain-5")
    parts = [(replace(graph, nodes=(product,), outputs=product.outputs), weights), layer[1:]]

    def compile_all():
        for chip in ("SC8380XP", "SM8650"):
            for segment, own in parts:
                qnn_backend(runtimes.Qnn(chip)).compile(
                    replace(segment, typical_rows={"rows": 16}), own
                )

    compile_all()
    assert len({path.read_bytes() for path in tmp_path.glob("packed/*qnn-sim*.bin")}) == 4
    monkeypatch.setattr(runtimes.Qnn, "compile", None)
    compile_all()
    with pytest.raises(DeviceError, match="QCS6490"):
        runtimes.Qnn("QCS6490")


def test_the_runtime_may_not_fall_back_by_itself():
    from wakeful.backends.onnx.writer import OnnxWriter

    graph = OnnxWriter(17)
    graph.output(graph.op("Det", graph.input("x", 1, 3, 3)), "y", 1)
    OnnxRuntimeCpu().load(graph.finish())
    with pytest.raises(Exception, match="fallback to CPU EP has been explicitly disabled"):
        runtimes.Qnn("SC8380XP").compile(graph.finish())


@pytest.mark.filterwarnings("ignore:.*calibrated on random tokens")
def test_small_models_on_the_simulator(tmp_path):
    folder, tokens = write_untokenized(tmp_path / "lfm2", "lfm2"), random_tokens(300)
    found, exact = (
        LanguageModel(folder, *on).logits(tokens) for on in (["qnn-sim"], ["cpu", "f32"])
    )
    assert op_table.relative_error(found, exact) < PREFILL_ERROR
    folder, clip = (
        write_checkpoint(tmp_path / "whisper", max_source_positions=100),
        load_clip("thanks")[:16000],
    )
    found, exact = (Transcriber(folder, *on).encode(clip) for on in (["qnn-sim"], ["cpu", "f32"]))
    assert op_table.relative_error(found, exact) < F16


@pytest.mark.parametrize(
    "options",
    [
        {"word_timestamps": True},
        {"beam_size": 3, "initial_prompt": "A note of thanks, read aloud.", "language": "en"},
        {"temperature": 0.2, "best_of": 2, "pooled_padding": False, "without_timestamps": True},
    ],
)
@pytest.mark.parametrize(
    ("device", "decode_device"), [("onnxruntime-cpu", None), ("openvino-cpu", "openvino-cpu")]
)
def test_whisper_and_its_options(device, decode_device, options, load):
    options = {"pooled_padding": True} | options
    expected = load("tiny", "cpu", "f32").transcribe(clip_path("thanks"), **options)
    found = load("tiny", device, decode_device=decode_device).transcribe(
        clip_path("thanks"), **options
    )
    assert (found.text, found.devices) == (expected.text, ["cpu", device])
    times = (
        [word.start for s in result.segments for word in s.words] for result in (found, expected)
    )
    np.testing.assert_allclose(*times, atol=0.05)


def test_devices_says_what_is_here_with_telemetry_off():
    script = (
        "import os, sys; from wakeful.cli import main\n"
        "names = 'ORT_DISABLE_TELEMETRY', 'OPENVINO_TELEMETRY_OPTOUT'\n"
        "def watch(event, arguments):\n"
        "    if event == 'import' and arguments[0].startswith(('onnxruntime', 'openvino')):\n"
        "        [os.environ.get(name) for name in names] == ['1', '1'] or os._exit(9)\n"
        "    event not in ('socket.connect', 'socket.getaddrinfo') or os._exit(8)\n"
        "sys.addaudithook(watch); main()"
    )
    clean = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    clean.pop("PYTHONUNBUFFERED", None)  # which would hide a library's buffered printing
    command = [sys.executable, "-c", script, "devices", "--json"]
    found = json.loads(subprocess.run(command, env=clean, capture_output=True, check=True).stdout)
    statuses = {device["name"]: device["status"] for device in found}
    assert statuses.pop("gpu") in ("missing", "ready")
    assert statuses == {
        "cpu": "ready",
        "qnn": "missing",
        "openvino": "missing",
        "vitisai": "missing",
        "xdna": "missing",
        **dict.fromkeys(["qnn-sim", "xdna-sim", "xdna-sim:npu1"], "simulator"),
    }
    with pytest.raises(DeviceError, match=r"qnn cannot be used: no Snapdragon NPU.*driver"):
        Transcriber("tiny", "qnn")


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("decode_device", [None, "qnn-sim"])
def test_whisper_tiny_on_the_simulator(decode_device, tiny, corpus):
    clip = min(recordings.short_clips(), key=lambda recording: recording.seconds)
    expected = tiny.transcribe(clip.path, "en").text
    found = Transcriber("tiny", "qnn-sim", decode_device=decode_device).transcribe(clip.path, "en")
    print(f"{clip.name}: {found.text!r}, and on the CPU {expected!r}")
    assert (score(expected, found.text).errors, found.devices) == (0, ["cpu", "qnn-sim"])


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_smollm2_on_the_simulator(smol, tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path / "cache"))
    runtime = Inspected(tmp_path)
    monkeypatch.setattr(devices, "open_accelerator", lambda *_: qnn_backend(runtime))
    ask = [
        {
            "role": "user",
            "content": "What is the capital of France, and which river runs through it?",
        }
    ]
    prompt = smol._model.tokenizer.chat_prompt(ask, ChatOptions(), 999).tokens
    prompt += smol.generate(prompt, 5)
    found, expected = LanguageModel(SMOL, "qnn-sim").logits(prompt), smol.logits(prompt)
    agreed = (found.argmax(axis=1) == expected.argmax(axis=1)).mean()
    print(f"the same next token at {agreed:.0%} of {len(prompt)} positions")
    np.testing.assert_array_equal(found[-6:].argmax(axis=1), expected[-6:].argmax(axis=1))
    assert (runtime.nodes, runtime.types) == (["FullyConnected"] * 118, FIXED_POINT)
