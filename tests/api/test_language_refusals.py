"""Bad input to a language model is refused before the work starts, with the cause."""

import numpy as np
import pytest

from support.language_checkpoints import change_config, write_model, write_tokenizer
from wakeful import DeviceError, LanguageModel, ModelError, OptionError, Transcriber


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def no_packing(monkeypatch, tmp_path):
    monkeypatch.setenv("WAKEFUL_CACHE", str(cache := tmp_path / "cache"))
    yield
    assert not [path for path in cache.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("llama", {"model_type": "gemma3"}, "model_type is 'gemma3'"),
        ("llama", {"model_type": ["llama"]}, "model_type"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "SequenceClass"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ("llama", {"sliding_window": 64}, "sliding_window"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ("llama", {"rope_scaling": {"type": "yarn", "factor": 4}}, "rope_scaling: type is 'yarn'"),
        ("llama", {"rope_scaling": {"rope_type": "llama3"}}, "factor"),
        ("llama", {"rope_scaling": 2}, "rope_scaling"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("llama", {"num_key_value_heads": 3}, "num_key_value_heads is 3"),
        ("llama", {"hidden_size": "48"}, "hidden_size"),
        ("llama", {"rms_norm_eps": -1}, "rms_norm_eps"),
        ("llama", {"intermediate_size": 101}, r"\[100, 48\], but .* \[101, 48\]"),
        ("llama", {"tie_word_embeddings": False}, "no tensor lm_head.weight"),
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window"),
        ("qwen3", {"layer_types": ["full_attention", "sliding_attention"]}, "sliding_attention"),
        ("lfm2", {"full_attn_idxs": [9]}, "full_attn_idxs"),
        ("lfm2", {"block_use_swiglu": False}, "block_use_swiglu"),
        ("lfm2", {"block_ff_dim": 1}, "a width of 0"),
    ],
)
def test_a_setting_is_honoured_or_named(family, changes, cause, tmp_path, no_packing):
    change_config(write_model(tmp_path, family), **changes)
    with pytest.raises(ModelError, match=cause):
        LanguageModel(tmp_path)


@pytest.mark.parametrize(("kept", "cause"), [(20_000, "20,000 of its"), (100, "100 bytes, and")])
def test_a_truncated_checkpoint(kept, cause, folder, no_packing):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ModelError, match=f"cut short: it has {cause}"):
        LanguageModel(folder)


def test_only_safetensors_are_read(folder):
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="pickled PyTorch checkpoint, and only safetensors"):
        LanguageModel(folder)


def test_a_model_that_will_not_fit(folder, no_packing):
    change_config(folder, hidden_size=65536, intermediate_size=1 << 20, head_dim=64)
    change_config(folder, num_hidden_layers=200)
    with pytest.raises(DeviceError, match=r"weights take 41,\d\d\d.\d GB .* is free"):
        LanguageModel(folder)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ([1] * 701, "701 tokens, but the context length is 700"),
        ([1, 330], "token 1 is 330, but ids run from 0 to 329"),
        ([-1], "is -1"),
        ([2**70], "token 0"),
        ([1.0], "is 1.0"),
        (np.ones((1, 2), int), r"is \[1, 1\]"),
        ([], "at least one"),
        ("hello", "not str"),
    ],
)
def test_bad_tokens(tokens, cause, folder):
    mind = LanguageModel(folder)
    for call in (mind.generate, mind.logits):
        with pytest.raises(OptionError, match=cause):
            call(tokens)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": float("nan")}, "temperature"),
        ({"top_p": 2}, "top_p"),
        ({"top_k": 1.5}, "top_k"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"stop": [""]}, "stop"),
        ({"tools": [print]}, "JSON schemas"),
        ({"template_variables": {"enable_thinking": False}}, "no place for 'enable_thinking'"),
        ({"prompt_lookup": "no"}, "prompt_lookup must be True or False"),
        ({"messages": [{"role": "usr", "content": "a"}]}, "role of message 1 .* not 'usr'"),
        ({"messages": []}, "at least one"),
        ({"messages": ["hello"]}, "message 1"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "must be text"),
        ({"messages": [{"role": "user", "content": "", "name": object()}]}, "JSON's types"),
        ({"messages": "\ud800"}, "Unicode"),
        ({"messages": "x" * 800}, "the context length is 700"),
        ({"messages": "x" * 10**6}, "characters"),
    ],
)
def test_bad_requests(options, cause, folder):
    with pytest.raises(OptionError, match=cause):
        LanguageModel(folder).chat(**{"messages": "hello"} | options)


@pytest.mark.parametrize(
    ("template", "error", "cause"),
    [
        (None, ModelError, "no chat template"),
        ("{% for %}", ModelError, "malformed"),
        ("{{ tools.__class__.__mro__[1].__subclasses__() }}", ModelError, "unsafe"),
        ("{{ tools.append(1) }}", ModelError, "unsafe"),
        ("{{ tools }}{{ raise_exception('take turns') }}", OptionError, "take turns"),
    ],
)
def test_bad_templates(template, error, cause, folder):
    write_tokenizer(folder, template)
    mind = LanguageModel(folder)
    with pytest.raises(error, match=cause):
        mind.chat("hello", tools=[{"name": "clock"}])
    assert mind.logits([1]).shape == (1, 330)


def test_bad_ways_to_load(folder, tmp_path):
    with pytest.raises(OptionError, match="701, but the model's is 700"):
        LanguageModel(folder, context_length=701)
    with pytest.raises(OptionError, match="'int4' is not available for this model"):
        Transcriber("tiny", precision="int4")
    draft = write_model(tmp_path / "draft")
    path = draft / "tokenizer.json"
    path.write_text(path.read_text().replace('"a":', '"ab":'))
    with pytest.raises(ModelError, match="tokens differ"):
        LanguageModel(folder, draft_model=draft)
