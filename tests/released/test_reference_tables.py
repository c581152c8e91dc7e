"""A program that uses what the released manual shows in its tables, where it has no example."""

from operator import attrgetter

import numpy as np
import pytest

import wakeful
from support.language_checkpoints import write_model
from support.media import TEXTS, clip_path, load_clip

OPTIONS = {
    "languages": ["en"], "multilingual": False, "track": None, "split_channels": False,
    "clip_timestamps": [0, 9], "vad": True, "vad_threshold": 0.5, "vocabulary": ["Zorvex"],
    "task": "transcribe", "prepend_punctuations": "(", "append_punctuations": ".",
    "without_timestamps": False, "pooled_padding": True, "merged_rows": False,
    "initial_prompt": "Hello.", "carry_initial_prompt": False, "condition_on_previous_text": False,
    "beam_size": 2, "patience": 1.0, "length_penalty": 1.0, "temperature": [0, 0.2], "best_of": 5,
    "seed": 0, "compression_ratio_threshold": None, "logprob_threshold": -1,
    "no_speech_threshold": 0.6, "hallucination_silence_threshold": 2, "suppress_tokens": [-1],
    "suppress_blank": True, "no_repeat_ngram_size": 0,
}  # fmt: skip


def read(thing, names):
    return attrgetter(*names.split())(thing)


def test_transcriber():
    ears = wakeful.Transcriber(
        "tiny",
        "cpu",
        "int8",
        1,
        decode_device=None,
        batch_size=2,
        draft_model=None,
        download_dir=None,
    )
    samples, reports = load_clip("thanks"), []
    result = ears.transcribe(
        samples,
        None,
        True,
        sample_rate=16000,
        progress=lambda *done: reports.append(done),
        **OPTIONS,
    )
    assert result.text == TEXTS["thanks"] and reports
    assert isinstance(result, wakeful.Transcript) and isinstance(
        result.segments[0], wakeful.Segment
    )
    word = result.segments[0].words[0]
    assert isinstance(word, wakeful.Word)
    read(result, "language language_probability duration processing_time realtime_factor devices")
    read(result, "untranscribed warnings")
    read(result.segments[0], "start end text language channel tokens window_start temperature")
    read(result.segments[0], "avg_logprob compression_ratio no_speech_prob")
    read(word, "word start end probability")
    with clip_path("thanks").open("rb") as file:
        assert [segment.text.strip() for segment in ears.stream(file)] == [result.text]
    good, bad = ears.transcribe_many([clip_path("thanks"), "missing.wav"])
    assert good.text == result.text and isinstance(bad, wakeful.AudioError)
    assert ears.encode(samples).shape == (1500, 384)
    options = {"initial_prompt": "Hello.", "vocabulary": ["Zorvex"], "vad_threshold": 0.5}
    *_, final = ears.listen([samples[:, None]], "en", 16000, **options)
    assert read(final, "type text language") == ("final", result.text, "en")


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
def test_untranscribed_spans_unpack(tiny):
    thresholds = {"logprob_threshold": 0, "no_speech_threshold": 0, "temperature": 0}
    (span,) = tiny.transcribe(clip_path("command"), "en", **thresholds).untranscribed
    start, end = span
    assert 0 <= start == span[0] < end == span[1] and span.reason in ("no_text", "unclear")


@pytest.mark.filterwarnings("ignore::wakeful.WakefulWarning")
def test_language_model(tmp_path):
    loading = {"decode_device": None, "context_length": 99, "conversations": 2, "draft_model": None}
    mind = wakeful.LanguageModel(
        write_model(tmp_path), "cpu", "int8", 1, download_dir=None, **loading
    )
    sampling = {"repetition_penalty": 1.1, "top_k": 9, "top_p": 0.9, "min_p": 0.1, "seed": 1}
    chatting = {
        "frequency_penalty": 1,
        "presence_penalty": 1,
        "stop": "never",
        "prompt_lookup": False,
    }
    chatting |= {"reasoning_effort": None, "template_variables": {}, "parallel_tool_calls": True}
    reply = mind.chat("Hi", 3, 1.0, **sampling, **chatting)
    assert isinstance(reply, wakeful.Reply) and all(isinstance(piece, str) for piece in reply)
    read(reply, "prompt_tokens cached_tokens generated_tokens first_token_seconds prefill_rate")
    read(reply, "decode_rate devices finish_reason forced_tokens reasoning tool_calls close cancel")
    assert len(list(mind.generate([1, 2], 3, 0, ignore_eos=True))) == 3
    assert mind.logits([1, 2]).dtype == np.float32


def test_errors():
    errors = read(wakeful, "AudioError ModelError OptionError DeviceError StorageError")
    assert all(issubclass(error, wakeful.WakefulError) for error in errors)
    assert issubclass(wakeful.WakefulWarning, Warning)
