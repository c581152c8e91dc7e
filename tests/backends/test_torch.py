"""The torch back end: on `torch:cpu` everywhere, and on a GPU where there is one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.serving import RunningDaemon
from support import op_table, parakeet_checkpoints
from support.language_checkpoints import (
    FAMILIES,
    PREFILL_ERROR,
    SMOL,
    random_tokens,
    write_model,
    write_untokenized,
)
from support.speech import SENTENCES, join
from support.whisper_checkpoints import write_checkpoint
from wakeful import DeviceError, LanguageModel, Transcriber, WakefulWarning
from wakeful.backends import devices
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch

pytestmark = pytest.mark.comparison


@pytest.fixture(params=["torch:cpu", "gpu"])
def device(request):
    import torch

    if request.param == "gpu" and not torch.accelerator.is_available():
        pytest.skip("PyTorch finds no GPU")
    return request.param


@pytest.fixture
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    return torch.cuda


def test_the_op_table(device):
    backend = devices.open_accelerator(device, "f32")
    for name in op_table.CASES:
        if name.startswith(("operand", "epilogue", "merge_rows")):
            assert backend.declines(op_table.make(name)[1].nodes[0])
        else:
            op_table.check(name, backend)


@pytest.mark.parametrize(
    "name",
    [
        "depthwise_conv-7-20-17-9-relu",
        "relative_attention-1-64-1-1",
        "transducer-17-40-2-3-True-9-1-14",
    ],
)
def test_the_steps_of_a_batch_keep_to_their_own_rows(device, name):
    made, segment, weights = op_table.make(name)
    program = devices.open_accelerator(device, "f32").compile(segment, weights)
    (step,) = made.steps
    first = segment.inputs[0].name
    steps = [step, step | {first: -step[first]}]
    for own, found in zip(steps, program.run_batch(steps, {}), strict=True):
        for output, expected in program.run(own, {}, Scratch()).items():
            assert op_table.relative_error(found[output].cpu().numpy(), expected) <= op_table.F32


@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-4), ("f16", 2**-7), ("bf16", 2**-4)])
def test_parakeet_gives_the_cpus_rows_and_tokens(device, precision, bound, tmp_path):
    folder = parakeet_checkpoints.write_checkpoint(tmp_path, "biased")
    found, exact = (
        Transcriber(folder, *on)._model.recognizer for on in ((device, precision), ("cpu", "f32"))
    )
    assert [program.devices for program in found.programs] == [["cpu"], *[[device]] * 3]
    windows = parakeet_checkpoints.windows(35, 1, 12)
    rows, expected = (on.encode_all(windows, Scratch()) for on in (found, exact))
    assert max(map(op_table.relative_error, rows, expected)) < bound
    tokens, wanted = (parakeet_checkpoints.emissions(on, expected) for on in (found, exact))
    # In fewer bits a close contest may go either way, and all after it differs.
    compared = slice(None if precision == "f32" else 2)
    assert wanted[0] and [own[compared] for own in tokens] == [own[compared] for own in wanted]


def test_beside_an_npu_it_runs_what_that_declines_of_parakeet(device, tmp_path):
    folder, (samples,) = (
        parakeet_checkpoints.write_checkpoint(tmp_path),
        parakeet_checkpoints.windows(9),
    )
    found = Transcriber(folder, "xdna-sim:npu1", decode_device=device)
    network = found._model.recognizer
    assert (network.encoder.devices, network.decoder.devices) == (
        [device, "cpu", "xdna-sim:npu1"],
        [device],
    )
    exact = Transcriber(folder, "cpu", "f32").encode(samples)
    assert op_table.relative_error(found.encode(samples), exact) < 2**-6


@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-4), ("f16", 2**-7), ("bf16", 2**-4)])
@pytest.mark.parametrize("family", ["llama-biased", "qwen3", "lfm2-biased"])
def test_language_models_give_the_cpus_logits(device, family, precision, bound, tmp_path):
    folder, tokens = write_model(tmp_path, family), random_tokens(300)
    found, exact = (
        LanguageModel(folder, *on).logits(tokens) for on in ((device, precision), ("cpu", "f32"))
    )
    assert op_table.relative_error(found, exact) < bound


@pytest.mark.parametrize("family", FAMILIES)
def test_replayed_steps_give_the_cpus_tokens_with_drafts_and_neighbours(device, family, tmp_path):
    folder, prompts = write_model(tmp_path, family), [random_tokens(n, n) * 2 for n in (3, 20, 41)]

    def replies(mind):
        made = [mind.generate(p, 12, ignore_eos=True, prompt_lookup=len(p) > 9) for p in prompts]
        return list(zip(*made, strict=True))

    assert replies(LanguageModel(folder, device, "f32")) == replies(
        LanguageModel(folder, "cpu", "f32")
    )


def test_a_cache_grows_as_it_fills_and_a_prompt_needs_no_mask(device, tmp_path, monkeypatch):
    from wakeful.backends.torch import cache

    folder, prompt, lengths = write_model(tmp_path, "qwen3"), random_tokens(500), []
    attend, causal, unmasked = cache.TorchCache.attend, cache.causal_lower_right, []

    def noting(self, *arguments):
        unmasked.clear()
        mixed = attend(self, *arguments)
        lengths.extend(self.length for _ in unmasked)
        return mixed

    monkeypatch.setattr(cache, "FIRST_LENGTH", 64)
    monkeypatch.setattr(cache.TorchCache, "attend", noting)
    monkeypatch.setattr(cache, "causal_lower_right", lambda *s: unmasked.append(s) or causal(*s))
    found, expected = (
        list(LanguageModel(folder, on, "f32").generate(prompt, 20, ignore_eos=True))
        for on in (device, "cpu")
    )
    assert found == expected and sorted(set(lengths)) == [256, 512]


def test_smollm2_gives_the_cpus_words_and_reuses_its_prefix(device, smol):
    mind, messages = LanguageModel(SMOL, device), []
    for question in ("What is the capital of France?", "And what is the capital of Italy?"):
        messages.append({"role": "user", "content": question})
        reply = mind.chat(messages, 7)
        messages.append({"role": "assistant", "content": "".join(reply)})
        assert messages[-1]["content"] == "".join(smol.chat(messages[:-1], 7))
    assert (reply.devices, reply.cached_tokens > 30) == ([device], True)


@pytest.mark.parametrize("beam_size", [None, 3])
def test_whisper_gives_the_cpus_words_and_times_from_batched_windows(
    device, beam_size, load, monkeypatch
):
    transcriber, batches = load("tiny", device), []
    run_batch = transcriber._model.recognizer.encoder.run_batch
    monkeypatch.setattr(
        transcriber._model.recognizer.encoder,
        "run_batch",
        lambda steps, state: batches.append(len(steps)) or run_batch(steps, state),
    )
    samples, options = (
        join(SENTENCES[0], 16.0, "command", 16.0, "digits"),
        {"beam_size": beam_size, "pooled_padding": True},
    )
    found, expected = (
        e.transcribe(samples, "en", True, **options)
        for e in (transcriber, load("tiny", precision="f32"))
    )
    assert (found.text, found.devices, max(batches) > 1) == (expected.text, ["cpu", device], True)
    starts = ([w.start for s in result.segments for w in s.words] for result in (found, expected))
    np.testing.assert_allclose(*starts, atol=0.021)


@pytest.mark.parametrize("kind", ["whisper", "lfm2"])
def test_a_replayed_step_has_fixed_shapes_and_buffers_and_reads_nothing_back(
    kind, tmp_path, monkeypatch
):
    """A trace of a shape's first step stands in for its CUDA graph. Tracing refuses to read a
    tensor's value, and keeps whatever else the first step decided."""
    from torch.fx.experimental.proxy_tensor import make_fx

    from wakeful.backends.torch.replay import Replay

    def outcome():
        if kind == "lfm2":
            mind = LanguageModel(write_model(tmp_path, "lfm2"), "torch:cpu")
            return list(mind.generate(random_tokens(5), 30, ignore_eos=True))
        transcriber = Transcriber(write_checkpoint(tmp_path, max_target_positions=32), "torch:cpu")
        options = {"vad": False, "temperature": (0, 1), "best_of": 2, "no_speech_threshold": None}
        return transcriber.transcribe(join("thanks"), "en", **options).segments

    expected, start, run, traces, steps = outcome(), Replay.__init__, Replay.run, [], []

    class Tracer:
        def captured(self, work):
            traces.append(make_fx(lambda: work())())
            return traces[-1]

    def traced(self, device, example, compute, _capturer):
        start(self, device, example, compute, Tracer())

    monkeypatch.setattr(Replay, "__init__", traced)
    monkeypatch.setattr(Replay, "run", lambda self, arrays: steps.append(1) or run(self, arrays))
    assert outcome() == expected and len(expected)
    assert len(steps) > 3 * len(traces) > 0
    used = {str(node.target) for trace in traces for node in trace.graph.nodes}
    assert not [
        name
        for name in used
        for sign in ("scalar_dense", "nonzero", "masked_select", "lift_fresh")
        if sign in name
    ]


def test_on_a_gpu_more_shapes_of_step_take_little_more_memory(cuda, tmp_path):
    mind, held = LanguageModel(write_model(tmp_path, "qwen3"), "gpu"), []
    for count in (2, 3, 5, 9, 17, 33):
        list(mind.generate(random_tokens(count, count), 3, ignore_eos=True))
        held.append(cuda.memory_allocated())
    assert held[-1] - held[0] < 16e6


def test_on_a_gpu_replays_outlast_pytorch_freeing_its_workspaces(cuda, tmp_path):
    import torch

    # So deep a product is split, and its parts are summed in cuBLAS's workspace.
    folder = write_model(tmp_path, hidden_size=1280, intermediate_size=5120)
    mind, prompt = LanguageModel(folder, "gpu"), random_tokens(3)
    *_, expected = (list(mind.generate(prompt, 8, ignore_eos=True)) for _ in range(3))
    torch._C._cuda_clearCublasWorkspaces()  # as torch.compile does
    cuda.empty_cache()
    assert list(mind.generate(prompt, 8, ignore_eos=True)) == expected


def test_on_a_gpu_a_prompt_of_a_new_length_does_not_wait_for_cudnn(cuda, tmp_path):
    import torch

    mind = LanguageModel(write_model(tmp_path, "qwen3"), "gpu")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        mind.logits(random_tokens(100))
    used = [event.key for event in profile.key_averages() if "attention" in event.key]
    assert used and not [name for name in used if "cudnn" in name]
    assert torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.filterwarnings("ignore:.*calibrated on random tokens")
def test_beside_an_npu_it_takes_the_cpus_role(device, tmp_path):
    folder, tokens = write_untokenized(tmp_path, "llama"), random_tokens(300)
    mind = LanguageModel(folder, "xdna-sim:npu1", decode_device=device)
    placed = {
        (on.name, type(node.op))
        for on, part in mind._model.engine.prefill.program.segments
        for node in part.nodes
    }
    assert {name for name, _ in placed} == {"xdna-sim:npu1", "cpu", device}
    assert {op for name, op in placed if name == "cpu"} == {ops.Operand, ops.Epilogue}
    assert {(device, ops.CachedAttention), (device, ops.Quantize)} < placed
    exact = LanguageModel(folder, "cpu", "f32").logits(tokens)
    assert op_table.relative_error(mind.logits(tokens), exact) < PREFILL_ERROR


def test_running_out_of_memory_lowers_the_batch_size_or_is_a_clear_error(monkeypatch, tiny):
    import torch

    from wakeful.backends.torch import backend, lowering, program

    def limited(function, fits):
        def call(*arguments, **named):
            if not fits(*arguments):
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            return function(*arguments, **named)

        return call

    monkeypatch.setattr(
        backend, "TorchCache", limited(backend.TorchCache, lambda _, slots, *__: slots <= 20)
    )
    run_batch, attention = program.TorchProgram.run_batch, lowering.fused_attention

    def run_limited(self, steps, state):
        with monkeypatch.context() as patch:
            patch.setattr(
                lowering, "fused_attention", limited(attention, lambda *_: len(steps) < 2)
            )
            return run_batch(self, steps, state)

    monkeypatch.setattr(program.TorchProgram, "run_batch", run_limited)
    samples = join("command", 16.0, "thanks", 16.0, "command")
    with pytest.warns(WakefulWarning) as warned:
        assert (
            Transcriber("tiny", "torch:cpu").transcribe(samples, "en").text
            == tiny.transcribe(samples, "en").text
        )
    said = " ".join(str(warning.message) for warning in warned)
    assert "decoded together go from 8 to 4" in said and "encoded together go from" in said
    monkeypatch.setattr(backend, "TorchCache", limited(None, lambda *_: False))
    with (
        pytest.warns(WakefulWarning),
        pytest.raises(DeviceError, match="out of memory for the cross cache"),
    ):
        Transcriber("tiny", "torch:cpu").transcribe(samples)


def test_a_missing_device_is_named():
    with pytest.raises(DeviceError, match="torch:nonsense cannot be used"):
        Transcriber("tiny", "torch:nonsense")


def test_only_the_heavy_models_process_imports_torch(device, caller):
    def has_torch(process):
        return any("libtorch" in area.path for area in process.memory_maps())

    with RunningDaemon(
        "--model", "tiny", "--heavy-llm", caller, "--heavy-device", device
    ) as daemon:
        asked = {"model": "auto", "messages": [{"role": "user", "content": "Hello"}]}
        assert daemon.http.post("/v1/chat/completions", json=asked).json()["devices"] == [device]
        assert list(map(has_torch, [daemon.process, *daemon.process.children()])) == [False, True]


@pytest.mark.slow
def test_the_benchmark_runs_with_no_network():
    command = (
        "-m benchmarks.gpu toy-whisper toy-qwen --device torch:cpu --threads 1 --tokens 3 --runs 1"
    )
    printed = subprocess.check_output(
        [sys.executable, *command.split()], cwd=Path(__file__).parents[2], text=True
    )
    assert (printed.count("random weights"), printed.count("the best peer")) == (2, 6)
