"""LFM2.5-Audio's engine, on small random weights."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from benchmarks.lfm2_audio_files import changed
from support.language_checkpoints import PREFILL_ERROR
from support.lfm2_audio import as_steps, generate, load, made, write_checkpoint
from support.media import load_clip
from support.op_table import relative_error
from support.whisper_checkpoints import save_weights
from wakeful import LanguageModel, Transcriber
from wakeful.api.plans import estimate_performance
from wakeful.backends.cpu.techniques import Format
from wakeful.errors import ModelError
from wakeful.graph.protocols import Scratch
from wakeful.loading import Placement
from wakeful.recognizers.lfm2_audio.frames import FrameSampling
from wakeful.recognizers.lfm2_audio.prompts import CONVERSE
from wakeful.recognizers.lfm2_audio.waveform import WaveformStream
from wakeful.text.jobs import Scoring

pytestmark = pytest.mark.lfm2_audio


def asked(model, *clips, earlier=()):
    heard = model.encode_audio([load_clip(clip) for clip in clips], Scratch())
    return model.prompts.rows(CONVERSE, [*earlier, ("user", heard)]), heard


def logits_of(model, prompt):
    return np.array(list(model.batcher.results(Scoring(prompt))))


def sound_of(model, codes, sizes):
    stream = WaveformStream(model.waveform, Scratch())
    blocks = [stream.add(part) for part in np.split(codes, np.cumsum(sizes))]
    return np.concatenate([*blocks, stream.flush()])


@pytest.mark.parametrize("device", ["cpu", pytest.param("torch:cpu", marks=pytest.mark.comparison)])
def test_a_back_end_gives_the_references_rows_codes_and_sound(device, folder):
    if device != "cpu":
        pytest.importorskip("torch")
    found, expected = load(folder, device), load(folder, "reference")
    (prompt, _), (wanted, _) = asked(found, "command"), asked(expected, "command")
    assert relative_error(logits_of(found, prompt), logits_of(expected, wanted)) < 1e-3
    sampling = FrameSampling(0.8, 64, seed=3)
    steps = as_steps(made(generate(found, prompt, 10, sampling=sampling)))
    assert steps == as_steps(made(generate(expected, wanted, 10, sampling=sampling)))
    assert [step[1] >= 0 for step in steps] == [False] * 6 + [True] * 4
    sounds = (sound_of(model, np.array(steps[6:]), [1]) for model in (found, expected))
    assert relative_error(*sounds) < 1e-3


def test_the_chunks_of_a_sound_are_the_whole(folder):
    model, codes = (
        load(folder, precision="int8"),
        np.random.default_rng(0).integers(2048, size=(14, 8)),
    )
    whole = sound_of(model, codes, [])
    assert len(whole) == 14 * 1920 and whole.std() > 0.01
    for sizes in ([1] * 14, [3, 0, 7]):
        np.testing.assert_array_equal(sound_of(model, codes, sizes), whole)


def test_a_frame_is_one_call_and_its_draws_follow_the_seed(folder):
    model = load(folder)
    prompt = model.prompts.to_read_aloud("Hello.", "US male")
    first, again, other, greedy = (
        as_steps(made(generate(model, prompt, 3, "sequential", sampling)))
        for sampling in (*(FrameSampling(1, 0, seed) for seed in (1, 1, 2)), None)
    )
    assert first == again and other != first != greedy
    assert len(model.frames.depth.segments) == 1


def test_a_new_turn_reads_only_what_is_new(folder):
    model = load(folder, precision="int8")
    prompt, heard = asked(model, "command")
    first = generate(model, prompt, 20)
    earlier = ("user", heard), ("assistant", made(first))
    second = generate(model, asked(model, "digits", earlier=earlier)[0], 9)
    assert second.cached_tokens == len(first.tokens) - 1
    fresh = generate(load(folder, precision="int8"), second.tokens[: second.prompt_length], 9)
    assert as_steps(made(fresh)) == as_steps(made(second))

    # Other sound of the same length is not taken for it.
    backwards = model.encode_audio([load_clip("command")[::-1].copy()], Scratch())
    other = generate(model, model.prompts.rows(CONVERSE, [("user", backwards)]), 1)
    assert other.cached_tokens <= prompt.index(heard[0])


def test_sound_is_read_alike_in_chunks_and_row_by_row(folder):
    model = load(folder)
    prompt, heard = asked(model, *["digits"] * 8)
    assert len(heard) > 256
    whole = generate(model, prompt, 8)
    for length in range(1, len(prompt), 37):
        generate(model := load(folder) if length == 1 else model, prompt[:length], 1)
    assert as_steps(made(generate(model, prompt, 8))) == as_steps(made(whole))


def test_int4_is_for_the_backbone_alone(folder):
    model = load(folder, precision="int4")
    programs = *model.transcribing_programs, *model.speaking_programs
    formats = {p.graph.name: p.plan.host.techniques_for(p.graph).layers for p in programs}
    assert [name for name, format in formats.items() if format is Format.INT4] == ["language"]


def test_two_models_of_one_checkpoint_map_its_weights_once(folder):
    def mappings():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return len({line.split()[0] for line in lines if "/packed/language-" in line})

    if not Path("/proc/self/maps").exists():
        pytest.skip("this system does not list mappings")
    first = LanguageModel(folder)
    count, second = mappings(), Transcriber(folder)
    assert first and second and 0 < mappings() <= count


@pytest.mark.filterwarnings("ignore:.*tokenizer")
@pytest.mark.parametrize("device", ["xdna-sim", "xdna-sim:npu1"])
def test_the_encoder_and_the_prefill_run_on_the_xdna_simulator(device, folder):
    found, exact = load(folder, device, None), load(folder)
    (_, heard), (prompt, wanted) = (asked(model, *["digits"] * 7) for model in (found, exact))
    rows_error = relative_error(*(np.array([r.row for r in rows]) for rows in (heard, wanted)))
    job = Scoring(prompt)
    error = relative_error(np.array(list(found.batcher.results(job))), logits_of(exact, prompt))
    print(f"encoder: {rows_error:.1%}, logits: {error:.1%}")
    assert rows_error < 0.05 and error < PREFILL_ERROR
    assert device in found.conformer.encoder.devices and device in job.devices
    assert len(made(generate(found, prompt, 8))) == 8


def test_the_plan_shows_what_an_npu_takes(folder):
    found = estimate_performance(folder, Placement("xdna"), chip="npu2")
    on_npu = [p.graph.name for p in found.plans if any(on.name == "xdna" for on, _ in p.segments())]
    assert on_npu == ["encoder", "prefill"]
    assert [plan.graph.name for plan in found.plans[-2:]] == ["depth", "detokenizer"]
    assert found.figures["an answer, times real time"] > 0


def speak(folder):
    model = load(folder)
    generate(model, asked(model, "thanks")[0], 8)
    return model.waveform


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("", {"encoder": {"n_layers": 1}}, "no place for conformer.layers.1"),
        ("", {"encoder": {"n_layers": 3}}, "no tensor conformer.layers.2"),
        ("", {"encoder": {"n_heads": 4}}, "pos_bias_u has the shape"),
        ("", {"encoder": {"att_context_size": [70, 13]}}, "att_context_size"),
        ("", {"encoder": {"conv_norm_type": "layer_norm"}}, "conv_norm_type"),
        ("", {"preprocessor": {"n_fft": 1024}}, "n_fft"),
        ("", {"depthformer": {"layers": 1}}, "no place for depthformer.layers.1"),
        ("", {"depthformer": {"dim": 100}}, "dim is 100"),
        ("", {"depthformer": {"tie": False}}, "no tensor depth_embeddings.0.to_logits"),
        ("", {"codebooks": 4}, "no place for depth_embeddings.4"),
        ("", {"interleaved_n_text": 0}, "interleaved_n_text"),
        ("", {"lfm": {"num_hidden_layers": 2}}, "no place for lfm.layers.2"),
        ("audio_detokenizer", {"block_ff_dim": 900}, "w1.weight has the shape"),
        ("audio_detokenizer", {"output_size": 1026}, "output_size"),
    ],
)
def test_a_mismatch_is_named(file, changes, cause, folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "copy") / file / "config.json"
    path.write_text(json.dumps(changed(json.loads(path.read_text()), **changes)))
    with pytest.raises(ModelError, match=cause):
        speak(tmp_path / "copy")


def test_a_tokenizer_with_other_ids_is_refused(tmp_path):
    path = Path(write_checkpoint(tmp_path), "tokenizer.json")
    path.write_text(path.read_text().replace("text_end", "x").replace("audio_start", "text_end"))
    with pytest.raises(ModelError, match=r"<\|text_end\|> is 128, not 130"):
        speak(tmp_path)


def test_tied_tensors_may_be_saved_under_their_other_name(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    arrays = load_file(copy / "model.safetensors")
    for book in range(8):
        name = f"depth_embeddings.{book}.{{}}.weight".format
        arrays[name("to_logits")] = arrays.pop(name("embedding"))
    save_weights(copy, arrays)
    found, expected = (generate(load(own), [1, 128], 2, "sequential") for own in (copy, folder))
    assert as_steps(made(found)) == as_steps(made(expected))
