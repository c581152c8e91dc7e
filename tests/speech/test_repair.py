"""The ladder's order, acceptance rule, budget and switches, on made-up attempts."""

from typing import NamedTuple

import pytest

from support.speech import answering
from wakeful.speech.repair import MAX_DEPTH, Ladder, Problem, Repair, RepairSwitches


class Written(NamedTuple):
    text: str = "ten chars."
    score: float = -1.0
    problems: Problem = Problem.HARD
    depth: int = 0


def repaired(attempt, *repairs, switches=None):
    ladder = Ladder(lambda own: own.problems, repairs, switches or RepairSwitches())
    with pytest.raises(StopIteration) as end:
        next(ladder.repair(attempt))
    return end.value.value


LOOP = Written("again and again and again", -0.1, Problem.HARD | Problem.LOOP)


@pytest.mark.parametrize(
    ("first", "again", "is_kept"),
    [
        (Written(), Written(score=-0.9), True),
        (Written(), Written(score=-1.1), False),
        (Written(), Written(score=-1.1, problems=Problem.NONE), True),
        (Written(), Written("nine char", 0, Problem.NONE), True),
        (Written(), Written("too few.", 0, Problem.NONE), False),
        (Written(), LOOP, False),
        (LOOP, Written(problems=Problem.NONE), True),
        (LOOP, LOOP._replace(score=-0.05), True),
        (LOOP, LOOP._replace(score=-0.2), False),
    ],
)
def test_which_retry_is_kept(first, again, is_kept):
    rival = Repair("rival", Problem.HARD, answering(again))
    assert repaired(first, rival) == (again if is_kept else first)
    assert repaired(first, Repair("parts", Problem.HARD, rival.retry, divides=True)) == again


def test_each_repair_sees_what_the_one_before_left():
    middle, last, switches = Written(problems=Problem.GAP), Written(score=0), RepairSwitches()
    repairs = [
        Repair("does not apply", Problem.HARD, answering(None)),
        Repair("first", Problem.HARD | Problem.LOOP, answering(middle)),
        Repair("no longer needed", Problem.HARD, answering(LOOP), divides=True),
        Repair("second", Problem.GAP, answering(last)),
    ]
    assert repaired(Written(), *repairs, switches=switches) == last
    assert switches.fired == {"first": 1, "second": 1}


@pytest.mark.parametrize(("depth", "is_divided"), [(MAX_DEPTH - 1, True), (MAX_DEPTH, False)])
def test_a_window_is_divided_only_so_often(depth, is_divided):
    halves = Repair("halves", Problem.HARD, answering(Written("parts")), divides=True)
    assert (repaired(Written(depth=depth), halves).text == "parts") is is_divided


def test_a_repair_that_is_switched_off_is_neither_run_nor_counted():
    switches = RepairSwitches(frozenset(["beam"]))
    beam = Repair("beam", Problem.HARD, answering(Written(score=0)))
    assert repaired(Written(), beam, switches=switches) == Written()
    assert (switches.use("beam"), switches.use("other")) == (False, True)
    assert switches.fired == {"other": 1}
