"""Turns the recognisers' repairs off by name."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from functools import cache, partialmethod
from pathlib import Path
from unittest import mock

import wakeful
from benchmarks.workspace import BenchmarkError
from wakeful.speech.repair import RepairSwitches

_NAMED = re.compile(r'\b(?:Repair|switches\.use)\(\s*"([^"]+)"')


@cache
def repair_names() -> frozenset[str]:
    """They are read from the source, since a rule outside a ladder is named only as it runs."""
    sources = Path(wakeful.__file__).parent.rglob("*.py")
    return frozenset(name for path in sources for name in _NAMED.findall(path.read_text("utf-8")))


def checked(repairs: Collection[str]) -> frozenset[str]:
    if unknown := set(repairs) - repair_names():
        known = ", ".join(sorted(repair_names()))
        raise BenchmarkError(f"unknown repair {min(unknown)!r}: choose from {known}")
    return frozenset(repairs)


def without(repairs: Collection[str]) -> AbstractContextManager[object]:
    """Turns them off in each decoder that is made within the block."""
    switches = partialmethod(RepairSwitches.__init__, disabled=checked(repairs))
    return mock.patch.object(RepairSwitches, "__init__", switches)
