"""What the user is told when the hub refuses a download, or a model is in another format."""

import httpx
import huggingface_hub
import pytest
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from support.whisper_checkpoints import write_checkpoint
from wakeful import LanguageModel, ModelError, Transcriber
from wakeful.weights.hub import locate


@pytest.mark.parametrize(
    ("refusal", "message"),
    [(GatedRepoError, "is gated.*hf auth login"), (RepositoryNotFoundError, "unknown model")],
)
def test_a_gated_model_is_told_from_an_unknown_one(refusal, message, tmp_path, monkeypatch):
    def refuse(*_, **__):
        request = httpx.Request("GET", "http://localhost")
        raise refusal("refused", response=httpx.Response(401, request=request))

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(ModelError, match=message):
        locate("someone/model", {}, tmp_path)


OTHER_FORMATS = {
    "CTranslate2": ["config.json", "model.bin", "tokenizer.json", "vocabulary.txt"],
    "LoRA.*merge": ["adapter_config.json", "adapter_model.safetensors"],
    "save_pretrained": ["config.json", "pytorch_model.bin"],
    "GGUF": ["SmolLM2-135M-Instruct-Q8_0.gguf"],
    "ggml": ["ggml-base.en.bin"],
    "NeMo": ["parakeet-tdt-0.6b-v2.nemo"],
    "openai-whisper": ["large-v3.pt"],
}


@pytest.mark.parametrize("load", [Transcriber, LanguageModel])
@pytest.mark.parametrize(("message", "names"), OTHER_FORMATS.items())
def test_another_program_s_model_is_named(load, message, names, tmp_path, monkeypatch):
    for name in names:
        (tmp_path / name).write_text("{}")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: tmp_path)
    info = huggingface_hub.ModelInfo(id="someone/model", siblings=[{"rfilename": n} for n in names])
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: info)
    for model in (tmp_path, "someone/model", *([tmp_path / names[0]] if len(names) == 1 else [])):
        with pytest.raises(ModelError, match=message):
            load(model)


def test_other_formats_beside_safetensors_are_passed_over(tmp_path):
    (write_checkpoint(tmp_path) / "pytorch_model.bin").touch()
    assert locate(tmp_path, {}) == tmp_path
    with pytest.raises(ModelError, match="give the folder"):
        locate(tmp_path / "model.safetensors", {})
