"""Which of a live phrase's words are committed. Here each token is a word."""

from types import SimpleNamespace

import pytest

from wakeful.speech.live.agreement import Agreement
from wakeful.speech.live_pass import LiveHypothesis, LivePass

DECODER = SimpleNamespace(whole_words=lambda tokens, limit: max(0, min(limit, len(tokens) - 1)))
WORDS = tuple(range(10))


def agreed_after(passes, is_final=False, **known):
    agreement, live = Agreement(), LivePass(None, (), "en", (), (), is_final)
    for _ in range(passes):
        agreement.add(live, LiveHypothesis(WORDS, **known), DECODER)
    return agreement.agreed


def test_three_passes_commit_all_but_the_last_three_words():
    assert [agreed_after(passes) for passes in (1, 2, 3)] == [0, 0, 7]


@pytest.mark.parametrize(("sure", "committed"), [(10, 7), (4, 3), (1, 0)])
def test_one_pass_commits_what_is_sure_but_for_the_word_before_a_doubt(sure, committed):
    assert agreed_after(1, sure_tokens=sure) == committed


def test_a_guess_waits_for_a_final_pass():
    assert agreed_after(3, doubted_from=2) == 2
    assert agreed_after(3, is_final=True, doubted_from=2) == 7
