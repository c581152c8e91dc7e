import pytest

from benchmarks.repair_switches import repair_names, without
from benchmarks.workspace import BenchmarkError
from wakeful.speech.repair import RepairSwitches


def test_the_names_include_repairs_in_ladders_and_rules_outside_them():
    assert {"beam", "said twice", "other language", "late words", "script"} <= repair_names()


def test_a_repair_is_off_only_in_decoders_made_within_the_block():
    with without(["late words"]):
        inside = RepairSwitches()
    assert not inside.use("late words")
    assert inside.use("script")
    assert RepairSwitches().use("late words")


def test_a_misspelt_name_is_refused():
    with pytest.raises(BenchmarkError, match=r"unknown repair 'late word': .*late words"):
        without(["beam", "late word"])
