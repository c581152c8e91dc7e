"""Parakeet's real weights on real speech, beside transformers."""

import numpy as np
import pytest

import wakeful
from benchmarks import corpus as recordings
from benchmarks.audio import read_samples
from support.op_table import relative_error
from support.parakeet_checkpoints import emissions

pytestmark = [pytest.mark.comparison, pytest.mark.corpus, pytest.mark.timeout(900)]
MODEL = "nvidia/parakeet-tdt-0.6b-v3"


def by_transformers(clips):
    """Each clip's encoded rows and its tokens."""
    import torch
    import transformers

    model = transformers.ParakeetForTDT.from_pretrained(MODEL, dtype=torch.float32)
    extractor = transformers.AutoProcessor.from_pretrained(MODEL).feature_extractor
    for samples in clips:
        features = extractor(samples, sampling_rate=16_000, return_tensors="pt")
        with torch.no_grad():
            encoded, tokens = model.encoder(**features), model.generate(**features).sequences[0]
        rows = encoded.last_hidden_state[encoded.attention_mask.bool()].numpy()
        yield rows, tokens[tokens != model.config.blank_token_id].tolist()


@pytest.mark.usefixtures("corpus")
@pytest.mark.filterwarnings("ignore:Using the model-agnostic default")
def test_the_encoder_and_the_tokens(parakeet):
    longer = recordings.transcribed("multilingual")[0], recordings.transcribed("english")[0]
    clips = [read_samples(str(r.path)) for r in (*recordings.short_clips()[:19], *longer)]
    exact, errors = wakeful.Transcriber("parakeet", precision="f32"), []
    for samples, (expected, tokens) in zip(clips, by_transformers(clips), strict=True):
        rows = exact.encode(samples)
        errors.append(
            [relative_error(found, expected) for found in (rows, parakeet.encode(samples))]
        )
        assert [token for token, _, _ in emissions(exact._model.recognizer, [rows])[0]] == tokens
    print(f"encoder error, f32 and int8: mean {np.mean(errors, 0)}, worst {np.max(errors, 0)}")
    assert np.max(errors, axis=0)[0] < 0.001
    assert np.mean(errors, axis=0)[1] < 0.1
