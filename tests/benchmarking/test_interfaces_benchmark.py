"""The benchmark of interfaces: which cases it runs, what it accepts, and its clients."""

from types import SimpleNamespace

import pytest

from benchmarks.interfaces.cases import Case, choose, is_real, table, time_in_turn
from benchmarks.interfaces.local import Command, Python
from benchmarks.interfaces.served import Http, Realtime, Wyoming
from benchmarks.scoring import score
from benchmarks.workspace import BenchmarkError
from support.language_checkpoints import SMOL
from support.media import CLIPS, TEXTS

CHAT = Case("chat", "small", "python")


def test_a_chosen_case_brings_its_baseline():
    assert choose(["detected", "http", "large"]) == [
        Case("english", "large", "python"),
        Case("detected", "large", "http"),
    ]


def test_every_case_has_a_baseline_and_a_warm_up():
    for case in (cases := choose()):
        assert {case.baseline, case._replace(size="small")} <= set(cases)


@pytest.mark.parametrize("only", [["http", "wyomng"], ["subtitles", "wyoming"]])
def test_names_that_match_nothing_are_refused(only):
    with pytest.raises(BenchmarkError, match=only[1]):
        choose(only)


@pytest.mark.parametrize("result", ["", " \n", [], ["text", ""], bytes(44)])
def test_an_empty_result_is_not_real(result):
    assert not is_real(result)


def test_a_case_with_an_empty_result_is_an_error():
    with pytest.raises(BenchmarkError, match="chat, small, python gave an empty result"):
        time_in_turn([CHAT], {"python": SimpleNamespace(chat=lambda _: "")}, 1)


def test_a_case_that_is_out_of_time_has_one_run():
    clients = {"python": SimpleNamespace(chat=lambda _: "Paris")}
    assert len(time_in_turn([CHAT], clients, 3)[CHAT]) == 3
    assert len(time_in_turn([CHAT], clients, 3, case_seconds=0)[CHAT]) == 1


def test_a_cell_has_its_median_its_ratio_and_any_lack_of_runs():
    text = table({CHAT: [1, 9, 2], CHAT._replace(interface="http"): [5]}, runs=3)
    assert "| chat, small | 2.000 (1.00x) | 5.000 (2.50x, n=1) |" in text


@pytest.mark.whole
@pytest.mark.parametrize("kind", [Python, Command, Http, Realtime, Wyoming])
def test_each_client_gets_the_whole_transcript(daemon, kind):
    client = kind("tiny", SMOL) if kind in (Python, Command) else kind(daemon)
    heard = client.transcribe(CLIPS / "command.flac", "en")
    assert score(TEXTS["command"], heard).percent == 0
