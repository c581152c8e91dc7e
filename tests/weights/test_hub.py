"""What the user is told when the hub refuses a download."""

import httpx
import huggingface_hub
import pytest
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from wakeful import ModelError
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
