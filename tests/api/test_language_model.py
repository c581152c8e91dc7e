"""However a sequence is cut up, cached, batched or drafted, its tokens are the same."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from support.language_checkpoints import END, FAMILIES, SMOL, VOCABULARY, random_tokens, write_model
from support.op_table import relative_error
from support.whisper_checkpoints import save_weights
from wakeful import LanguageModel, WakefulWarning
from wakeful.api.loader import Loader
from wakeful.loading import Placement
from wakeful.models.language.decoder import CHUNK
from wakeful.text.options import ChatOptions

KINDS = ["qwen3", "lfm2"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: write_model(tmp_path_factory.mktemp(name), name) for name in FAMILIES}


def load(folder, precision=None, **loading):
    """The model that `LanguageModel` wraps, whose engine can be observed."""
    return Loader().chat(folder, Placement(precision=precision), **loading)


def generate(mind, prompt, count, **options):
    return mind.generate(prompt, ChatOptions(max_tokens=count, **options), ignore_eos=True)


def tokens_after(mind, prompt, count=12, **options):
    return list(generate(mind, prompt, count, **options))


def step_sizes(mind):
    """A list that grows by each step's number of rows."""
    sizes = []
    mind.engine.scratch.observer = lambda _, step, __: sizes.append(len(step["tokens"]))
    return sizes


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cpu_agrees_with_the_reference(family, folders):
    tokens = random_tokens(70)
    expected = LanguageModel(folders[family], "reference").logits(tokens)
    assert (expected.shape, expected.dtype) == ((70, VOCABULARY), np.float32)
    for precision, bound in (("f32", 1e-5), ("int8", 0.12), ("int4", 0.6)):
        found = LanguageModel(folders[family], precision=precision).logits(tokens)
        assert relative_error(found, expected) < bound


@pytest.mark.parametrize("precision", ["f32", "int8", "int4"])
@pytest.mark.parametrize("family", KINDS)
def test_whole_chunked_and_single_rows_have_the_same_bits(family, precision, folders, monkeypatch):
    mind, tokens = load(folders[family], precision=precision), random_tokens(2 * CHUNK + 1)
    sizes, chunked = step_sizes(mind), mind.logits(tokens)
    assert sizes == [CHUNK, CHUNK, 1]
    for rows in (len(tokens), 1, 37):
        monkeypatch.setattr("wakeful.text.engine.TextEngine.rows_per_step", rows)
        np.testing.assert_array_equal(mind.logits(tokens), chunked)
        assert sizes[-2 if rows < len(tokens) else -1] == rows


@pytest.mark.parametrize("length", [1, 2, CHUNK - 1, CHUNK, CHUNK + 1, 2 * CHUNK])
@pytest.mark.parametrize("family", KINDS)
def test_fresh_cached_and_drafted_runs_agree(family, length, folders):
    prompt = (random_tokens(90) * 6)[:length]
    mind = load(folders[family])
    expected = tokens_after(mind, prompt, 20)
    assert expected == mind.logits(prompt + expected[:-1])[length - 1 :].argmax(axis=1).tolist()

    again = generate(mind, prompt, 20)
    assert list(again) == expected
    assert again.cached_tokens >= length - (32 if family == "lfm2" else 1)
    assert tokens_after(load(folders[family]), prompt, 20, prompt_lookup=True) == expected
    for draft in (family, "llama"):
        drafted = load(folders[family], draft_model=folders[draft])
        sizes = step_sizes(drafted)
        assert tokens_after(drafted, prompt, 20) == expected
        assert len(sizes) <= 6 or draft != family  # a model's own guesses are all right


@pytest.mark.parametrize("family", KINDS)
def test_a_partly_right_draft_leaves_a_seeded_sample_unchanged(family, folders):
    options = {"temperature": 0.1, "seed": 5}
    expected = tokens_after(load(folders[family]), [1, 2], 80, **options)
    drafted = load(folders[family], draft_model=folders[family])
    sizes = step_sizes(drafted)
    assert tokens_after(drafted, [1, 2], 80, **options) == expected
    assert 80 / 5 < len(sizes) < 70


@pytest.mark.parametrize("family", KINDS)
def test_conversations_share_a_system_prompt_and_keep_their_own_turns(family, folders):
    mind, system = load(folders[family], conversations=3), random_tokens(320)
    talks = [system + random_tokens(40, seed) for seed in (1, 2, 3)]
    for turn in range(3):
        for number, talk in enumerate(talks):
            reply = generate(mind, talk, 5)
            answer = list(reply)
            assert answer == tokens_after(load(folders[family]), talk, 5)
            assert reply.cached_tokens == (len(talk) - 8 if turn else 320 if number else 0)
            talk += answer + random_tokens(7, turn)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 2), st.integers(0, 30)), max_size=7))
@pytest.mark.parametrize("family", KINDS)
def test_any_interleaving_gives_each_reply_its_own_tokens(family, folders, requests):
    """Replies are left half read, and there are more of them than slots."""
    mind = load(folders[family], conversations=2)
    alone = load(folders[family], conversations=1)
    prompts = [random_tokens(300)[:shared] + random_tokens(9, seed) for shared, seed, _ in requests]
    replies = [generate(mind, prompt, 40) for prompt in prompts]
    starts = [list(islice(r, read)) for r, (*_, read) in zip(replies, requests, strict=True)]
    for prompt, start, reply in zip(prompts, starts, replies, strict=True):
        assert start + list(reply) == tokens_after(alone, prompt, 40)


@pytest.mark.parametrize("family", KINDS)
def test_replies_read_together_decode_in_one_batch(family, folders):
    mind, prompts = load(folders[family]), [random_tokens(9, seed) for seed in range(3)]
    expected = [tokens_after(mind, prompt, 30) for prompt in prompts]
    sizes, replies = step_sizes(mind), [generate(mind, p, 30) for p in prompts]
    assert list(zip(*replies, strict=True)) == list(zip(*expected, strict=True))
    assert len(sizes) == 32


def test_more_threads_than_slots(folders):
    mind = load(folders["lfm2"], conversations=2)
    prompts = [random_tokens(5 + 30 * seed, seed) for seed in range(12)]
    expected = [tokens_after(mind, prompt, 25) for prompt in prompts]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda prompt: tokens_after(mind, prompt, 25), prompts)) == expected


def test_an_interrupted_step_spoils_nothing(folders):
    mind, prompt = load(folders["lfm2"], conversations=2), random_tokens(300)
    other = generate(mind, [5], 30)
    start = next(other)

    def interrupt(*_):
        raise KeyboardInterrupt

    mind.engine.scratch.observer = interrupt
    with pytest.raises(KeyboardInterrupt):
        tokens_after(mind, prompt)
    mind.engine.scratch.observer = None
    fresh = load(folders["lfm2"])
    assert [start, *other] == tokens_after(fresh, [5], 30)
    assert tokens_after(mind, prompt) == tokens_after(fresh, prompt)


def test_a_dropped_reply_stops_its_work(folders):
    mind = load(folders["llama"])
    next(generate(mind, [1], None))
    sizes = step_sizes(mind)
    tokens_after(mind, [2], 3)
    assert sizes == [1, 1, 1]


def test_how_a_reply_ends(folders, tmp_path):
    mind = LanguageModel(folders["llama3"], context_length=30)
    expected = list(mind.generate([3], 12, ignore_eos=True))
    assert END not in expected
    reply = mind.generate([3], 4)
    assert (list(reply), reply.finish_reason, reply.devices) == (expected[:4], "length", ["cpu"])
    assert list(mind.generate([3], 0)) == []
    with pytest.warns(WakefulWarning, match="context of 30"):
        assert len(list(mind.generate(random_tokens(25), ignore_eos=True))) == 5

    folder = write_model(tmp_path, "llama3")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, expected[5]]}))
    reply = LanguageModel(folder).generate([3])
    assert (list(reply), reply.finish_reason) == (expected[: expected.index(expected[5])], "stop")


@pytest.mark.parametrize(("read", "reason"), [(0, "cancelled"), (2, "cancelled"), (4, "length")])
def test_a_cancelled_reply_says_so_unless_it_was_whole(read, reason, folders):
    mind = LanguageModel(folders["llama3"])
    for reply in (mind.generate([3], 4, ignore_eos=True), mind.chat("Hi", 4)):
        while reply.generated_tokens < read:
            next(reply)
        reply.cancel()
        list(reply)
        assert reply.finish_reason == reason


def test_lfm2_audio_loads_as_its_text_backbone(folders, tmp_path):
    source = folders["lfm2"]
    arrays = load_file(source / "model.safetensors")
    arrays = {name.replace("model.", "lfm.", 1): array for name, array in arrays.items()}
    save_weights(tmp_path, arrays | {"conformer.steps": np.zeros(1, np.int64)})
    config = {"architectures": ["Lfm2AudioForConditionalGeneration"], "codebooks": 8}
    config["lfm"] = json.loads((source / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config))
    tokens = random_tokens(9)
    found, expected = (LanguageModel(folder).logits(tokens) for folder in (tmp_path, source))
    np.testing.assert_array_equal(found, expected)


def test_a_real_model_answers(smol):
    assert "Paris" in "".join(smol.chat("What is the capital of France?", 30))


def test_prompt_lookup_speeds_a_quotation_through():
    smol, options = load(SMOL), ChatOptions(max_tokens=16)
    ask = "Repeat this exactly: The grey heron stood in the shallow river until the evening came."
    expected = "".join(smol.chat(ask, options))
    sizes = step_sizes(smol)
    assert "".join(smol.chat(ask, replace(options, prompt_lookup=True))) == expected
    assert len(sizes) < 10
