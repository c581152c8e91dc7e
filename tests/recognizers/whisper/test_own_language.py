"""Checkpoints that were made for one language."""

import json

import pytest

from support.whisper_checkpoints import write_checkpoint
from wakeful import OptionError, Transcriber
from wakeful.recognizers import registry
from wakeful.recognizers.whisper.options import WhisperOptions


@pytest.mark.parametrize(
    ("stated", "expected"),
    [("german", "de"), ("de", "de"), ("<|de|>", "de"), (None, None), (7, None)],
)
def test_a_fine_tune_s_language_is_used_unless_another_is_asked_for(tmp_path, stated, expected):
    (write_checkpoint(tmp_path) / "generation_config.json").write_text(
        json.dumps({"language": stated})
    )
    request = Transcriber(tmp_path)._model.request
    assert request(WhisperOptions()).language == expected
    assert request(WhisperOptions(language="en")).language == "en"
    assert request(WhisperOptions(multilingual=True)).language is None


def test_distil_whisper_knows_english_only(tmp_path):
    folder = tmp_path / "models--distil-whisper--distil-large-v3/snapshots/a"
    folder.mkdir(parents=True)
    request = Transcriber(write_checkpoint(folder))._model.request
    assert request(WhisperOptions()).language == "en"
    for options in ({"language": "de"}, {"task": "translate"}, {"multilingual": True}):
        with pytest.raises(OptionError, match=r"English.only"):
            request(WhisperOptions(**options))
    assert registry.likely_family("distil-large-v3").likely_languages("distil-large-v3") == ["en"]
