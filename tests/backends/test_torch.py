"""The torch back end: on `torch:cpu` everywhere, and on a GPU where there is one."""

import json
import sys

import numpy as np
import pytest

from benchmarks.serving import RunningDaemon
from support import op_table, parakeet_checkpoints, speaker_cases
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
from wakeful.backends.reference import ReferenceBackend
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch
from wakeful.graph.selection import Query
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.search import Search
from wakeful.recognizers.whisper.session import DecoderInput, WhisperSession

pytestmark = [pytest.mark.comparison, pytest.mark.filterwarnings("error:Triton cannot be used")]


@pytest.fixture(params=["torch:cpu", "gpu"])
def device(request):
    import torch

    if request.param == "gpu" and not torch.accelerator.is_available():
        pytest.skip("PyTorch finds no GPU")
    return request.param


@pytest.fixture
def without_triton(monkeypatch):
    monkeypatch.delenv("WAKEFUL_TRITON", raising=False)


@pytest.fixture
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    return torch.cuda


SHARES = 16  # of the op table, so that a GPU's kernels can be compiled side by side


@pytest.mark.parametrize("share", range(SHARES))
def test_the_op_table(device, share):
    backend = devices.open_accelerator(device, "f32")
    for name in list(op_table.CASES)[share::SHARES]:
        if name.startswith(("operand", "epilogue", "merge_rows", *speaker_cases.KINDS)):
            assert backend.declines(op_table.make(name)[1].nodes[0])
        else:
            op_table.check(name, backend)


@pytest.mark.parametrize(
    "name",
    [
        "attention-200-2-64-1",
        "attention-65-2-64-1",
        "attention-70-2-128-1",
        "cache-150-64",
        "chain-110",
        "depthwise_conv-200-49-256-9-none",
        "gated_linear-1-64-3100",
        "long_cache-1-64-1500",
        "long_cache-3-128-2100",
        "relative_attention-2-128-140-130-1-65",
    ],
)
def test_ops_in_f16_whose_tiles_differ(device, name):
    made, segment, weights = op_table.make(name)
    found, expected = (
        op_table.run(backend, segment, weights, made.steps)
        for backend in (devices.open_accelerator(device, "f16"), ReferenceBackend())
    )
    for own, wanted in zip(found, expected, strict=True):
        assert max(op_table.relative_error(own[key], wanted[key]) for key in wanted) < 2**-8


@pytest.mark.parametrize(
    "name", ["conv1d-9-5-3-2-1", "conv1d-10-80-5-2-0", "attention-65-2-64-1", "take_rows-7-100-33"]
)
def test_the_steps_of_a_batch_keep_to_their_own_rows(device, name):
    made, segment, weights = op_table.make(name)
    program = devices.open_accelerator(device, "f32").compile(segment, weights)
    (step,) = made.steps
    shorter = {key: rows[1:] // 2 if key == "at" else -rows[1:] for key, rows in step.items()}
    steps = [step, shorter, step]
    for own, found in zip(steps, program.run_batch(steps, {}, Scratch()), strict=True):
        for output, expected in program.run(own, {}, Scratch()).items():
            assert op_table.relative_error(found[output].cpu().numpy(), expected) <= op_table.F32


@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-4), ("f16", 2**-7), ("bf16", 2**-4)])
def test_parakeet_gives_the_cpus_rows_and_tokens(device, precision, bound, tmp_path):
    folder = parakeet_checkpoints.write_checkpoint(tmp_path, "biased")
    found, exact = (
        Transcriber(folder, *on)._model.recognizer for on in ((device, precision), ("cpu", "f32"))
    )
    assert [program.devices for program in found.programs] == [[device]] * 4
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


def test_a_cache_grows_as_it_fills_and_a_prompt_needs_no_mask(
    device, without_triton, tmp_path, monkeypatch
):
    from wakeful.backends.torch import cache, seating

    folder, prompt, lengths = write_model(tmp_path, "qwen3"), random_tokens(500), []
    attend, causal, unmasked = seating.Seated.attend, seating.causal_lower_right, []

    def noting(self, *arguments):
        unmasked.clear()
        mixed = attend(self, *arguments)
        lengths.extend(self.cache.length for _ in unmasked)
        return mixed

    monkeypatch.setattr(cache, "FIRST_LENGTH", 64)
    monkeypatch.setattr(seating.Seated, "attend", noting)
    monkeypatch.setattr(seating, "causal_lower_right", lambda *s: unmasked.append(s) or causal(*s))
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
        lambda steps, *memory: batches.append(len(steps)) or run_batch(steps, *memory),
    )
    samples, options = (
        join(SENTENCES[0], 16.0, "command", 16.0, "digits"),
        {"beam_size": beam_size, "pooled_padding": True},
    )
    found, expected = (
        e.transcribe(samples, "en", True, **options)
        for e in (transcriber, load("tiny", precision="f32"))
    )
    assert (found.text, found.devices, max(batches) > 1) == (expected.text, [device], True)
    starts = ([w.start for s in result.segments for w in s.words] for result in (found, expected))
    np.testing.assert_allclose(*starts, atol=0.021)


ONE_ATTEMPT = {"temperature": 0, "no_speech_threshold": None, "logprob_threshold": None}
CLIPS = "command", "thanks", "digits"


def random_whisper(folder, device):
    return Transcriber(write_checkpoint(folder, max_target_positions=48), device, "f32")


@pytest.mark.parametrize("options", [{}, {"without_timestamps": True}], ids=["timed", "plain"])
def test_whisper_running_ahead_gives_what_single_steps_do(device, options, tmp_path, monkeypatch):
    """Three windows make a padded step."""
    transcriber, found, rows = random_whisper(tmp_path, device), [], []
    greedy, run_ahead = Search.greedy, WhisperSession._run_ahead

    def noting(*call):
        found.append((yield from greedy(*call)))
        return found[-1]

    def hypotheses():
        found.clear()
        list(transcriber.transcribe_many(map(join, CLIPS), language="en", **ONE_ATTEMPT, **options))
        return sorted((own.tokens, own.attention_peaks, own.logprobs) for own in found)

    monkeypatch.setattr(Search, "greedy", noting)
    monkeypatch.setattr(
        WhisperSession,
        "_run_ahead",
        lambda self, step: rows.append(len(step["tokens"])) or run_ahead(self, step),
    )
    ahead, calls = hypotheses(), len(rows)
    monkeypatch.setattr(Rules, "has_steady_bans", False)
    for own, expected in zip(ahead, hypotheses(), strict=True):
        assert own[:2] == expected[:2]
        np.testing.assert_allclose(own[2], expected[2], atol=1e-4)
    assert 3 in rows and len(rows) == calls


def test_whispers_steps_give_the_cpus_answers(device, tmp_path):
    """Two windows' prompts, and then one's token. It is small enough for Triton's interpreter."""
    folder = write_checkpoint(tmp_path, max_source_positions=40, max_target_positions=32)

    def answers(on):
        session = Transcriber(folder, on, "f32", batch_size=2)._model.new_session(1)
        tokens = session.network.tokens
        query = Query((0, tokens.end, tokens.first_timestamp, tokens.size), banned=np.int32([3]))
        for lane, count in zip(session.lanes, (5000, 11_000), strict=True):
            lane.hold(samples := join("command")[-count:], session.network.layout(samples, None))
        feeds = [DecoderInput(on, 0, 0, [1, 2, 4], [(2, query)], [2]) for on in session.lanes]
        following = DecoderInput(session.lanes[1], 0, 3, [5], [(0, query)], [0])
        return [*session.decode(feeds), *session.decode([following])]

    for found, expected in zip(answers(device), answers("cpu"), strict=True):
        (own,), (wanted,) = found.answers, expected.answers
        assert (own.ids, found.attention_peaks) == (wanted.ids, expected.attention_peaks)
        np.testing.assert_allclose(own.logprobs, wanted.logprobs, atol=1e-3)


def test_a_language_model_that_ran_past_its_end_keeps_only_what_it_said(device, tmp_path):
    folder, prompt = write_model(tmp_path, "qwen3"), random_tokens(9)
    exact = LanguageModel(folder, "cpu", "f32")
    whole = list(exact.generate(prompt, 21, ignore_eos=True))
    end = next(at for at in range(3, 8) if whole[at] not in whole[:at])
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": whole[end]}))
    mind, steps = LanguageModel(folder, device, "f32"), []
    engine = mind._model.engine
    step, engine.step = engine.step, lambda inputs: steps.append(1) or step(inputs)
    assert (list(mind.generate(prompt, 21)), len(steps)) == (whole[:end], 2)
    following = [*prompt, *whole[:end], *random_tokens(3, 1)]
    found, expected = (list(on.generate(following, 21, ignore_eos=True)) for on in (mind, exact))
    assert found == expected


@pytest.mark.parametrize("kind", ["whisper", "lfm2", "qwen3", "parakeet"])
def test_a_replayed_step_has_fixed_shapes_and_buffers_and_reads_nothing_back(
    kind, tmp_path, monkeypatch
):
    """A trace of a shape's first step stands in for its CUDA graph. Tracing refuses to read a
    tensor's value, and keeps whatever else the first step decided."""
    from torch.fx.experimental.proxy_tensor import make_fx

    from wakeful.backends.torch.replay import Replay

    def outcome():
        if kind == "parakeet":
            folder = parakeet_checkpoints.write_checkpoint(tmp_path, "biased")
            network = Transcriber(folder, "torch:cpu")._model.recognizer
            rows = network.encode_all(parakeet_checkpoints.windows(35, 12, 20), Scratch())
            return parakeet_checkpoints.emissions(network, rows)
        if kind != "whisper":
            mind = LanguageModel(write_model(tmp_path, kind), "torch:cpu")
            return list(mind.generate(random_tokens(5), 40, ignore_eos=True))
        options = {"vad": False, "temperature": (0, 1), "best_of": 2, "no_speech_threshold": None}
        transcriber = Transcriber(write_checkpoint(tmp_path, max_target_positions=32), "torch:cpu")
        return transcriber.transcribe(join("thanks"), "en", **options).segments

    expected, start, traces, launches = outcome(), Replay.__init__, [], []

    class Tracer:
        def captured(self, work):
            traces.append(trace := make_fx(lambda: work())())
            return lambda: launches.append(1) or trace()

    def traced(self, arrays, example, compute, _capturer):
        start(self, arrays, example, compute, Tracer())

    monkeypatch.setattr(Replay, "__init__", traced)
    assert outcome() == expected and len(expected)
    assert len(launches) > (1 if kind == "parakeet" else 3) * len(traces) > 0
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


def test_on_a_gpu_a_prompt_of_a_new_length_does_not_wait_for_cudnn(cuda, without_triton, tmp_path):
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


def run_out_of_memory(monkeypatch, name, fits):
    """In each step of the graph with this name whose inputs do not fit."""
    import torch

    from wakeful.backends.torch.program import TorchProgram

    compute = TorchProgram._compute

    def limited(self, run):
        if self._segment.name == name and not fits(run.inputs):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return compute(self, run)

    monkeypatch.setattr(TorchProgram, "_compute", limited)


def one_window(name):
    return lambda inputs: len(inputs[name].unique()) == 1


@pytest.mark.parametrize(
    ("model", "name", "fits", "halved"),
    [
        ("whisper", "mel", lambda inputs: len(inputs["samples"]) < 1300, "encoded"),
        ("whisper", "cross", one_window("slots"), "encoded"),
        ("whisper", "decoder", one_window("windows"), "decoded"),
        ("parakeet", "encoder", one_window("windows"), "encoded"),
        ("parakeet", "decoder", one_window("windows"), "decoded"),
    ],
)
def test_running_out_of_memory_in_any_stage_halves_its_batch(
    model, name, fits, halved, tmp_path, monkeypatch
):
    def text():
        if model == "whisper":
            transcriber, options = random_whisper(tmp_path, "torch:cpu"), ONE_ATTEMPT
        else:
            folder, options = parakeet_checkpoints.write_checkpoint(tmp_path, "biased"), {}
            transcriber = Transcriber(folder, "torch:cpu")
        found = transcriber.transcribe_many(map(join, CLIPS), language="en", **options)
        return [transcript.text for transcript in found]

    expected = text()
    run_out_of_memory(monkeypatch, name, fits)
    with pytest.warns(WakefulWarning, match=f"windows {halved} together go from 3 to 1"):
        assert text() == expected and any(expected)


def test_running_out_of_memory_in_a_prompt_halves_its_steps(tmp_path, monkeypatch):
    folder, prompt = write_model(tmp_path, "qwen3"), random_tokens(200)
    expected = list(LanguageModel(folder, "cpu", "f32").generate(prompt, 5, ignore_eos=True))
    mind = LanguageModel(folder, "torch:cpu")
    with monkeypatch.context() as patch:
        run_out_of_memory(patch, "language", lambda _: False)
        with pytest.raises(DeviceError, match="ran out of memory in language"):
            list(mind.generate(prompt, 5))
    run_out_of_memory(monkeypatch, "language", lambda inputs: len(inputs["tokens"]) <= 64)
    with pytest.warns(WakefulWarning, match="tokens read together go from 256 to 64"):
        assert list(mind.generate(prompt, 5, ignore_eos=True)) == expected


def test_running_out_of_memory_for_a_cache_lowers_the_batch_size_or_is_a_clear_error(
    monkeypatch, tiny
):
    import torch

    from wakeful.backends.torch import backend

    def allow(most, allocate=backend.TorchCache):
        def limited(spec, slots, *rest):
            if slots > most:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
            return allocate(spec, slots, *rest)

        monkeypatch.setattr(backend, "TorchCache", limited)

    samples = join("command", 16.0, "thanks")
    allow(20)
    with pytest.warns(WakefulWarning, match="decoded together go from 8 to 4"):
        found = Transcriber("tiny", "torch:cpu").transcribe(samples, "en")
    assert found.text == tiny.transcribe(samples, "en").text
    allow(0)
    with pytest.raises(DeviceError, match="out of memory for the cross cache"):
        Transcriber("tiny", "torch:cpu").transcribe(samples)


@pytest.mark.parametrize(("gigabytes", "lanes"), [(0.1, 1), (6, 16), (79, 128)])
def test_the_batch_is_sized_by_the_devices_free_memory(gigabytes, lanes, tmp_path, monkeypatch):
    from wakeful.backends.torch.backend import TorchBackend

    monkeypatch.setattr(TorchBackend, "free_memory", lambda _: int(gigabytes * 2**30))
    assert len(random_whisper(tmp_path, "torch:cpu")._model.new_session(1).lanes) == lanes


def test_without_triton_it_says_so_and_runs_pytorchs_kernels(monkeypatch):
    monkeypatch.setenv("WAKEFUL_TRITON", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", "unused")
    monkeypatch.setitem(sys.modules, "wakeful.backends.torch.fused.kernels", None)
    with pytest.warns(WakefulWarning, match="Triton cannot be used .* PyTorch's slower kernels"):
        backend = devices.open_accelerator("torch:cpu")
    op_table.check("chain-5", backend)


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
