"""The language models beside an independent implementation."""

import numpy as np
import pytest

from benchmarks import divergence
from support.language_checkpoints import FAMILIES, SMOL, random_tokens, write_model
from support.op_table import relative_error
from wakeful import LanguageModel, ModelError
from wakeful.text.options import ChatOptions
from wakeful.weights.hub import locate

pytestmark = [pytest.mark.comparison, pytest.mark.timeout(600)]
CONVERSATION = [
    {"role": "system", "content": "You are brief."},
    {"role": "user", "content": "Écris « 日本 » et 12345."},
    {"role": "assistant", "content": "日本, 12345."},
    {"role": "user", "content": "Why is the sky blue?"},
]


def their_model(folder):
    from transformers import AutoModelForCausalLM

    model, found = AutoModelForCausalLM.from_pretrained(
        folder, dtype="float32", attn_implementation="eager", output_loading_info=True
    )
    assert not any(found.values())
    return model.requires_grad_(False)


def their_logits(model, tokens):
    import torch

    return model(torch.tensor([tokens]), use_cache=False).logits[0].numpy()


def their_tokens(model, prompt, count, **options):
    import torch

    found = model.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False, **options)
    return found[0, len(prompt) :].tolist()


@pytest.mark.parametrize(("number", "family"), list(enumerate(FAMILIES)))
def test_random_checkpoints(number, family, tmp_path):
    write_model(tmp_path, family, ["f32", "f16", "bf16"][number % 3], shards=1 + number % 2)
    theirs, tokens = their_model(tmp_path), random_tokens(300)
    ours = LanguageModel(tmp_path, precision="f32")
    assert relative_error(ours.logits(tokens), their_logits(theirs, tokens)) < 1e-4
    expected = their_tokens(theirs, tokens[:9], 20, repetition_penalty=1.3, eos_token_id=None)
    assert list(ours.generate(tokens[:9], 20, ignore_eos=True, repetition_penalty=1.3)) == expected

    theirs.save_pretrained(tmp_path / "saved")  # with the settings as transformers spells them now
    saved = LanguageModel(tmp_path / "saved", precision="f32")
    np.testing.assert_array_equal(saved.logits(tokens), ours.logits(tokens))


@pytest.mark.parametrize(
    "name", [SMOL, "Qwen/Qwen2.5-0.5B-Instruct", "Qwen/Qwen3-0.6B", "LiquidAI/LFM2-350M"]
)
def test_real_weights(name):
    from transformers import AutoTokenizer

    try:
        folder = locate(name, {})
    except ModelError as error:
        if name == SMOL:
            raise
        pytest.skip(f"the hub does not serve it: {error}")
    ours, theirs = LanguageModel(name, precision="f32"), their_model(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = tokenizer.apply_chat_template(CONVERSATION, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer.encode(text, add_special_tokens=False)
    assert ours._model.tokenizer.chat_prompt(CONVERSATION, ChatOptions(), 999).tokens == prompt
    error = relative_error(ours.logits(prompt * 6), their_logits(theirs, prompt * 6))
    print(f"{name}: f32 logits are off by {error:.1e}")
    assert error < 1e-3
    expected = tokenizer.decode(their_tokens(theirs, prompt, 12), skip_special_tokens=True)
    assert "".join(ours.chat(CONVERSATION, 12, 0)) == expected.rstrip("\ufffd")  # half a character


def test_quantised_models_stay_near_f32(tmp_path):
    found = divergence.measure(SMOL, divergence.manual(), 1024, tmp_path)
    print({name: round(result.divergence, 4) for name, result in found.items()})
    assert found["int8"].divergence <= 0.015
    assert found["int4"].divergence <= found["Q4_0's rounding"].divergence
