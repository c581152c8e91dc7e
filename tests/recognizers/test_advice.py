import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from support.media import clip_path
from wakeful import Segment, Transcript, defaults
from wakeful.cli.app import app
from wakeful.recognizers import registry
from wakeful.recognizers.advice import advice
from wakeful.recognizers.options import parse_options
from wakeful.speech.results import Untranscribed
from wakeful.weights.hub import locate


def result(logprob=-0.05, language="en", probability=None, missed=()):
    segment = Segment(0, 20, " Text.", language=language, tokens=(1,) * 40, avg_logprob=logprob)
    spans = tuple(Untranscribed(start, end, "no_text") for start, end in missed)
    return Transcript((segment,), language, 30, 1, ["cpu"], probability, spans)


@pytest.mark.parametrize(
    ("transcript", "model", "task", "expected"),
    [
        (result(probability=0.9, missed=[(20, 22)]), "base", "transcribe", None),
        (result(-0.3), "base", "transcribe", None),
        (result(-0.9, "cy", 0.4), "base", "transcribe", "(Welsh, 40%); name it with --language"),
        (result(-0.9), "base", "transcribe", "try --model parakeet"),
        (result(-0.9), None, "transcribe", "try --model parakeet"),
        (result(-0.9, "hi"), "base", "transcribe", "try --model turbo"),
        (result(-0.9, "de"), "base", "translate", "try --model large-v3"),
        (result(-0.3), "nvidia/parakeet-tdt-0.6b-v3", "transcribe", "try --model turbo"),
        (result(-0.9), "turbo", "transcribe", "try --beam-size 5"),
        (result(missed=[(20, 30)]), "base", "transcribe", "10 s of sound gave no text"),
    ],
)
def test_advice(transcript, model, task, expected):
    found = advice(
        replace(transcript, models=[model] if model else []), parse_options({"task": task})
    )
    assert expected in found if expected else found is None


@pytest.mark.corpus
def test_the_command_gives_one_hint_for_a_poor_result_and_none_for_a_good_one(corpus):
    manifest = map(json.loads, (corpus / "multilingual/manifest.jsonl").read_text().splitlines())
    hindi = next(entry["audio"] for entry in manifest if entry["language"] == "hi")
    for path, hints in ((corpus / "multilingual" / hindi, 1), (clip_path("sample"), 0)):
        done = CliRunner().invoke(app, ["transcribe", str(path), "--model", "tiny"])
        assert done.exit_code == 0 and done.stderr.count("hint: ") == hints


def test_models_lists_what_can_be_had_with_true_sizes(tiny, base, smol):
    offers = json.loads(CliRunner().invoke(app, ["models", "--available", "--json"]).stdout)
    sizes = {offer["model"]: offer["download_bytes"] for offer in offers}
    assert {defaults.SPEECH_MODEL, defaults.LANGUAGE_MODEL, defaults.VOICE} <= set(sizes)
    assert all(
        o["model"] in ("auto", *registry.short_names()) for o in offers if o["kind"] == "speech"
    )
    for name in ("tiny", "base", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        files = locate(name, registry.short_names(), None, lambda _: None).iterdir()
        assert sum(path.stat().st_size for path in files) == pytest.approx(sizes[name], rel=0.03)
    listed = CliRunner().invoke(app, ["models"]).stdout
    assert "25 European" in listed and "openai/whisper-tiny" in listed
    here = json.loads(CliRunner().invoke(app, ["models", "--json"]).stdout)
    assert here and all(row["downloaded_bytes"] for row in here)
