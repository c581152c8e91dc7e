"""What a live pass hears, how it joins the committed words, and how much a session encodes."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import corpus as recordings
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.paced import final_text, live_events
from wakeful.recognizers.parakeet.edges import without_late_words
from wakeful.recognizers.parakeet.live import new_tokens, window_to_hear
from wakeful.recognizers.parakeet.network import Emission, ParakeetNetwork
from wakeful.recognizers.parakeet.tokens import ParakeetTokens
from wakeful.recognizers.parakeet.words import DecodedWord
from wakeful.speech.conformer_encoder import ROW_SECONDS
from wakeful.speech.live.events import Words
from wakeful.speech.live.phrases import TurnRules
from wakeful.speech.live_pass import LivePass
from wakeful.speech.vad import FRAME, FRAME_SECONDS, FrameLabel
from wakeful.speech.windows import Window

PIECES = ["▁so", "▁knowing", "▁they", "▁that", ","]
SO, KNOWING, THEY, THAT, COMMA = range(len(PIECES))
VOCABULARY = {"model": {"vocab": {piece: token for token, piece in enumerate(PIECES)}}}
TOKENS = ParakeetTokens(SimpleNamespace(optional_json=lambda _: VOCABULARY), len(PIECES))


def speech(seconds, *pauses):
    """Noise that is labelled as voice, but between the times of each pause."""
    times = np.arange(round(seconds / FRAME_SECONDS)) * FRAME_SECONDS
    voiced = np.all([times >= 0, *((times < a) | (times >= b) for a, b in pauses)], axis=0)
    noise = np.random.default_rng(0).standard_normal(len(times) * FRAME, np.float32)
    return Window(0, noise * voiced.repeat(FRAME), np.int8(voiced * FrameLabel.VOICE))


def word(token, start, end, logprob=0.0):
    emission = Emission(token, round(start / ROW_SECONDS), 1, logprob)
    return DecodedWord(TOKENS.pieces[token], start, end, (emission,))


def live_pass(window, committed, until, draft=(SO, SO, SO), is_final=False):
    return LivePass(window, (), "en", committed, draft, is_final, committed_until=until)


def test_a_pass_starts_at_a_pause_before_the_open_words_and_a_final_one_further_back():
    window = speech(15, (6.5, 6.9), (9.5, 9.9))
    assert 9.5 < window_to_hear(live_pass(window, (SO,), 12)).start < 9.9
    assert 6.5 < window_to_hear(live_pass(window, (SO,), 12, is_final=True)).start < 6.9


def test_after_a_mute_pass_the_next_hears_the_whole_phrase():
    assert window_to_hear(live_pass(speech(15), (SO,), 12, draft=(SO,))).start == 0


def test_a_committed_word_that_the_next_pass_places_later_is_not_doubled():
    heard = [word(KNOWING, 0.68, 1.24), word(THEY, 1.24, 1.48)]
    new = new_tokens(live_pass(speech(2), (KNOWING,), 0.73), heard, TOKENS)
    assert [each.token for each in new] == [THEY]


def test_a_word_that_is_said_twice_is_written_twice():
    heard = [word(SO, 0, 0.3), word(THAT, 0.3, 0.6), word(THAT, 0.6, 0.9, logprob=-1)]
    new = new_tokens(live_pass(speech(2), (SO, THAT), 0.6), heard, TOKENS)
    assert [(each.token, each.is_sure) for each in new] == [(THAT, False)]


def test_a_mark_is_committed_only_with_the_word_after_it():
    assert TOKENS.whole_words((SO, COMMA, THEY, THAT), 2) == 1


@pytest.mark.parametrize(
    ("pause", "logprob", "is_kept"), [(0.32, -2, False), (0.32, -0.01, True), (2, -2, True)]
)
def test_an_unsure_word_in_a_brief_closing_pause_was_invented(pause, logprob, is_kept):
    heard = [word(SO, 0, 1.9), word(THAT, 2.16, 2.24, logprob)]
    assert len(without_late_words(heard, speech(2 + pause, (2, 9)), None, 0)) == 1 + is_kept


@pytest.mark.corpus
@pytest.mark.parametrize(("gives_early_words", "most"), [(True, 6), (False, 2.5)])
def test_a_session_encodes_its_audio_only_a_few_times(
    parakeet, corpus, monkeypatch, gives_early_words, most
):
    samples = read_samples(recordings.benchmark_recording().path)[: 60 * SAMPLE_RATE]
    encoded, encode_all = [], ParakeetNetwork.encode_all

    def counting(network, windows, scratch):
        encoded.extend(map(len, windows))
        return encode_all(network, windows, scratch)

    monkeypatch.setattr(ParakeetNetwork, "encode_all", counting)
    events = live_events(parakeet, samples, rules=TurnRules(gives_early_words=gives_early_words))
    assert len(samples) < sum(encoded) < most * len(samples)
    tentative = "".join(event.tentative for event in events if isinstance(event, Words))
    assert any(map(str.isalpha, tentative)) == gives_early_words
    assert all(a != b for a, b in pairwise(final_text(events).lower().split()))
