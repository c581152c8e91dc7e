"""Whisper's graphs and caches, on small random checkpoints."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import wakeful
from support.media import load_clip
from support.op_table import relative_error
from support.whisper_checkpoints import save_weights, write_checkpoint
from support.whisper_decoder import best_three, feed, lanes_holding
from wakeful.recognizers.whisper.features import Pooling, RowLayout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("whisper"))


@pytest.fixture
def editable(tmp_path):
    return write_checkpoint(tmp_path / "whisper")


TOKENS = np.random.default_rng(0).integers(50000, size=70).tolist()


def decode(transcriber, chunks, with_neighbours=False):
    lane, other = lanes_holding(transcriber, load_clip("command"), load_clip("thanks"))
    answers, start = [], 0
    for count in chunks:
        feeds = [feed(lane, TOKENS[start : start + count], start)]
        if with_neighbours:
            others = TOKENS[::-1][start : start + count]
            feeds = [feed(other, others, start), *feeds, feed(lane, others, start, sequence=1)]
        answers += lane.session.decode(feeds)[with_neighbours].answers
        start += count
    return best_three(answers)


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_a_row_has_the_same_bits_however_it_is_decoded(load, folder, precision):
    transcriber = load(folder, precision=precision, threads=2)
    whole = decode(transcriber, [70])
    np.testing.assert_equal(decode(transcriber, [1] * 70), whole)
    np.testing.assert_equal(decode(transcriber, [7, 1, 55, 2, 5]), whole)
    np.testing.assert_equal(decode(transcriber, [30, 1, 39], with_neighbours=True), whole)
    np.testing.assert_equal(decode(load(folder, precision=precision, threads=5), [70]), whole)


def test_the_cpu_agrees_with_the_reference_device(load, folder):
    cpu, reference = load(folder, precision="f32", threads=2), load(folder, device="reference")
    samples = load_clip("command")
    assert relative_error(cpu.encode(samples), reference.encode(samples)) < 1e-4
    (ids, logprobs), (expected_ids, expected) = decode(cpu, [70]), decode(reference, [30, 40])
    np.testing.assert_array_equal(ids, expected_ids)
    assert relative_error(logprobs, expected) < 1e-5


def test_the_result_names_the_devices_that_ran(folder):
    transcriber = wakeful.Transcriber(folder, decode_device="reference")
    result = transcriber.transcribe(load_clip("thanks"), "en", temperature=0)
    assert result.devices == ["cpu", "reference"]


@pytest.mark.parametrize("samples", [0, 1, 319, 48_000, 478_000, 479_100, 479_999, 480_000])
def test_skipping_the_stem_over_padding_changes_nothing(load, folder, samples):
    engine = load(folder, precision="f32", threads=2)._model.recognizer
    sound = np.random.default_rng(0).standard_normal(samples).astype(np.float32) / 10
    padded = np.pad(sound, (0, 480_000 - samples))
    found, expected = (engine.encode(x) for x in (sound, padded))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("samples", [1, 50_000, 400_000])
def test_pooled_rows_stand_for_every_position_once(samples):
    layout = RowLayout.of(samples, 1500, Pooling(32, 13))
    rows = layout.encoder_rows()
    assert layout.pooled
    assert len(rows["positions"]) == layout.rows < 1500
    assert np.exp(rows["key_bias"]).sum() == pytest.approx(1500)
    np.testing.assert_array_equal(rows["positions"][: layout.kept], np.arange(layout.kept))


@pytest.mark.parametrize(
    ("family", "opening", "first_timestamp"),
    [
        ("multilingual", [50258, 50259, 50359, 50363], 50364),
        ("english", [50257, 50362], 50363),
        ("v3", [50258, 50259, 50360, 50364], 50365),
        ("turbo", [50258, 50259, 50360, 50364], 50365),
    ],
)
def test_special_tokens_come_from_the_checkpoint(tmp_path, family, opening, first_timestamp):
    transcriber = wakeful.Transcriber(write_checkpoint(tmp_path, family))
    tokens = transcriber._model.recognizer.tokens
    assert tokens.opening("en", "transcribe", timestamps=False) == opening
    assert tokens.first_timestamp == first_timestamp
    assert ("yue" in tokens.language_codes) == (family in ("v3", "turbo"))
    result = transcriber.transcribe(load_clip("thanks"), temperature=0)
    assert result.language in tokens.language_codes
    assert result.segments or result.untranscribed


def test_an_english_model_refuses_what_it_cannot_do(tmp_path):
    transcriber = wakeful.Transcriber(write_checkpoint(tmp_path, "english"))
    for options in ({"language": "de"}, {"task": "translate"}, {"multilingual": True}):
        with pytest.raises(wakeful.OptionError, match=r"English.only"):
            transcriber.transcribe(load_clip("thanks"), **options)
    with pytest.raises(wakeful.OptionError, match="validated only"):
        transcriber.transcribe(load_clip("thanks"), pooled_padding=True)
    with pytest.raises(wakeful.ModelError, match="cannot draft"):
        wakeful.Transcriber("tiny", draft_model=tmp_path)


@pytest.mark.parametrize(
    ("dtype", "shards", "bound"), [("f32", 3, 0), ("f16", 1, 2e-3), ("bf16", 2, 2e-2)]
)
def test_other_storage_gives_the_same_model(load, folder, tmp_path, dtype, shards, bound):
    other = wakeful.Transcriber(
        write_checkpoint(tmp_path, dtype=dtype, shards=shards), precision="f32"
    )
    expected = load(folder, precision="f32", threads=2).encode(load_clip("thanks"))
    assert relative_error(other.encode(load_clip("thanks")), expected) <= bound


def test_an_older_tokenizer_layout_gives_the_same_tokens(tiny, tmp_path):
    source = tiny._model.recognizer.tokens._folder
    for name in (
        "config.json",
        "model.safetensors",
        "vocab.json",
        "merges.txt",
        "added_tokens.json",
    ):
        (tmp_path / name).symlink_to(source / name)
    from wakeful.recognizers.whisper.tokens import WhisperTokens
    from wakeful.weights.checkpoint import Checkpoint

    older, text = WhisperTokens(Checkpoint(tmp_path), 51865), " Grüße, 世界 <|endoftext|>"
    assert older.languages == tiny._model.recognizer.tokens.languages
    assert older.encode(text) == tiny._model.recognizer.tokens.encode(text)
    assert max(older.encode(text)) < older.end
    assert older.decode(older.encode(text)) == text


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weight(folder, change):
    arrays, name = load_file(folder / "model.safetensors"), "model.decoder.layers.1.fc1.weight"
    if (changed := change(arrays.pop(name))) is not None:
        arrays[name] = changed
    save_weights(folder, arrays)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


FAULTS = {
    "cannot read .*config.json": lambda f: (f / "config.json").unlink(),
    "not valid JSON": lambda f: cut_short(f / "config.json"),
    "model_type is 'llama'": lambda f: edit_json(f / "config.json", model_type="llama"),
    "scale_embedding is True": lambda f: edit_json(f / "config.json", scale_embedding=True),
    "d_model must be": lambda f: edit_json(f / "config.json", d_model="wide"),
    "does not divide": lambda f: edit_json(f / "config.json", encoder_attention_heads=5),
    "calls for": lambda f: edit_json(f / "config.json", num_mel_bins=128),
    "another Whisper model": lambda f: edit_json(f / "config.json", no_timestamps_token_id=50364),
    "neither tokenizer.json": lambda f: (f / "tokenizer.json").unlink(),
    "not Whisper's": lambda f: edit_json(f / "tokenizer.json", added_tokens=[]),
    "safetensors is missing": lambda f: (f / "model.safetensors").unlink(),
    "damaged": lambda f: cut_short(f / "model.safetensors"),
    "no tensor": lambda f: edit_weight(f, lambda _: None),
    "NaN": lambda f: edit_weight(f, lambda weight: weight * np.float32("nan")),
    "quantised": lambda f: edit_weight(f, lambda weight: weight.astype(np.int8)),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_checkpoint_is_refused_with_its_cause(editable, message):
    FAULTS[message](editable)
    with pytest.raises(wakeful.ModelError, match=message) as caught:
        wakeful.Transcriber(editable)
    assert "\n" not in str(caught.value)


def test_a_shard_index_cannot_point_outside_its_folder(editable):
    (editable / "model.safetensors").rename(editable.parent / "outside.safetensors")
    index = {"weight_map": {"x": "../outside.safetensors"}}
    (editable / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(wakeful.ModelError, match="files beside it"):
        wakeful.Transcriber(editable)
