"""transformers is the independent implementation."""

import os

import numpy as np
import pytest

import wakeful
from benchmarks import corpus as recordings
from benchmarks.audio import read_samples
from support.media import load_clip
from support.op_table import relative_error
from support.whisper_checkpoints import write_checkpoint
from support.whisper_decoder import best_three, feed, lanes_holding
from wakeful.recognizers.whisper.options import WhisperOptions
from wakeful.recognizers.whisper.rules import Rules
from wakeful.recognizers.whisper.search import Search

pytestmark = [pytest.mark.comparison, pytest.mark.timeout(600)]

SLOW = [pytest.mark.slow, pytest.mark.timeout(900)]
WITH_TURBO = pytest.mark.skipif(
    not os.environ.get("WAKEFUL_TEST_TURBO"), reason="it takes 8 GB; set WAKEFUL_TEST_TURBO=1"
)


class Peer:
    def __init__(self, name):
        import torch
        import transformers

        torch.set_grad_enabled(False)
        self.torch = torch
        ids = {} if isinstance(name, str) else {"pad_token_id": 0}
        load = transformers.WhisperForConditionalGeneration.from_pretrained
        self.model, loading = load(name, dtype=torch.float32, output_loading_info=True, **ids)
        assert not loading["missing_keys"]
        self.extractor = transformers.WhisperFeatureExtractor(self.model.config.num_mel_bins)

    def encode(self, samples):
        features = self.extractor(samples, sampling_rate=16_000, return_tensors="pt")
        return self.model.model.encoder(features.input_features)

    def greedy(self, encoded, timestamps):
        asked = {"language": "en", "task": "transcribe", "return_timestamps": timestamps}
        found = self.model.generate(
            encoder_outputs=encoded, force_unique_generate_call=True, **asked
        )
        return found[0].tolist()


def finish(work, session):
    replies = None
    try:
        while True:
            replies = session.decode(work.send(replies))
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize(
    "layout",
    [
        {"family": "multilingual"},
        {"family": "english", "dtype": "f16"},
        {"family": "v3", "dtype": "bf16", "shards": 3},
        {"family": "turbo", "tie_word_embeddings": False, "d_model": 128},
    ],
    ids=lambda layout: layout["family"],
)
def test_random_checkpoints(tmp_path, layout):
    folder, samples = write_checkpoint(tmp_path, **layout), load_clip("sample")
    peer, transcriber = Peer(folder), wakeful.Transcriber(folder, precision="f32")
    encoded = peer.encode(samples)
    assert relative_error(transcriber.encode(samples), encoded.last_hidden_state[0].numpy()) < 1e-4

    tokens = [
        *transcriber._model.recognizer.tokens.opening("en", "transcribe", False),
        *range(100, 170),
    ]
    logits = peer.model(
        encoder_outputs=encoded, decoder_input_ids=peer.torch.tensor([tokens])
    ).logits
    expected = logits[0].log_softmax(-1).numpy()
    (lane,) = lanes_holding(transcriber, samples)
    ids, logprobs = best_three(lane.session.decode([feed(lane, tokens)])[0].answers)
    np.testing.assert_array_equal(ids[:, 0], expected.argmax(axis=1))
    np.testing.assert_allclose(logprobs[:, :3], np.take_along_axis(expected, ids, 1), atol=1e-3)
    np.testing.assert_allclose(logprobs[:, 3], expected[:, 7], atol=1e-3)


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("size", "count", "max_int8_error"),
    [
        ("base", 3, 0.06),
        pytest.param("base", 23, 0.06, marks=SLOW),
        pytest.param("large-v3-turbo", 2, 0.3, marks=[*SLOW, WITH_TURBO]),
    ],
)
def test_real_weights_on_real_speech(size, count, max_int8_error, load, corpus):
    peer, exact = Peer(f"openai/whisper-{size}"), load(size, precision="f32")
    tokens = exact._model.recognizer.tokens
    clips = recordings.transcribed("english")[::9][:count]
    assert len(clips) == count
    errors = []
    for index, clip in enumerate(clips):
        samples = read_samples(clip.path)
        encoded = peer.encode(samples)
        expected = encoded.last_hidden_state[0].numpy()
        errors.append([relative_error(e.encode(samples), expected) for e in (exact, load(size))])

        timestamps = index % 2 == 0
        (lane,) = lanes_holding(exact, samples)
        opening = tokens.opening("en", "transcribe", timestamps)
        rules = Rules(tokens, WhisperOptions(without_timestamps=not timestamps))
        found = finish(Search(lane, rules, opening, 200, stops_loops=False).greedy(), lane.session)
        assert [*opening, *found.tokens] == peer.greedy(encoded, timestamps), clip.name
    worst_f32, worst_int8 = np.max(errors, axis=0)
    print(f"encoder error, f32 and int8: mean {np.mean(errors, 0)}, worst {np.max(errors, 0)}")
    assert worst_f32 < 0.001
    assert worst_int8 < max_int8_error


def test_the_tokenizer(tiny):
    from transformers import WhisperTokenizer

    theirs, ours = (
        WhisperTokenizer.from_pretrained("openai/whisper-tiny"),
        tiny._model.recognizer.tokens,
    )
    for text in (
        " Hello, it's 3.5 o'clock!",
        "Grüße  aus\tRīga\n",
        "今日は良い天気です。",
        " 🙂 ñ",
    ):
        assert ours.encode(text) == theirs.encode(text, add_special_tokens=False)
        assert ours.decode(ours.encode(text)) == text


def test_language_names():
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    from wakeful.speech.languages import _CODES

    assert _CODES == TO_LANGUAGE_CODE
