"""Chooses the cases, times them in turn, and tabulates their medians."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import product
from statistics import median
from typing import NamedTuple

from benchmarks import report
from benchmarks.daemon import seconds
from benchmarks.interfaces.features import FEATURES, INTERFACES, SIZES, Result
from benchmarks.interfaces.inputs import Size
from benchmarks.workspace import BenchmarkError, progress

NAMES = (*FEATURES, *INTERFACES, *SIZES)
_REST_SECONDS = 0.05  # for the last case's threads to stop spinning
_MIN_AUDIO_BYTES = 4096  # more than a header


class Case(NamedTuple):
    feature: str
    size: Size
    interface: str

    @property
    def baseline(self) -> "Case":
        return Case(FEATURES[self.feature].baseline or self.feature, self.size, "python")


def choose(only: Collection[str] = ()) -> list[Case]:
    """Those that `only` allows, with their baselines. It may name features, interfaces and sizes,
    and allows all of a kind of which it names none."""
    if unknown := set(only) - set(NAMES):
        raise BenchmarkError(f"unknown name {min(unknown)!r}: choose from {', '.join(NAMES)}")
    every = [
        Case(feature.name, size, interface)
        for feature in FEATURES.values()
        for size, interface in product(feature.sizes, feature.interfaces)
    ]
    allowed = {
        name for kind in (FEATURES, INTERFACES, SIZES) for name in set(kind) & set(only) or kind
    }
    if not (named := [case for case in every if allowed.issuperset(case)]):
        raise BenchmarkError(f"no case has all of: {', '.join(only)}")
    wanted = {*named, *(case.baseline for case in named)}
    return [case for case in every if case in wanted]


def is_real(result: Result) -> bool:
    if isinstance(result, list):
        return bool(result) and all(map(is_real, result))
    return len(result) >= _MIN_AUDIO_BYTES if isinstance(result, bytes) else bool(result.strip())


def time_in_turn(
    cases: Sequence[Case], clients: Mapping[str, object], runs: int, case_seconds: float = math.inf
) -> dict[Case, list[float]]:
    """The seconds of each run. Taking turns lets a drift in the machine's speed reach all alike.
    A case is not run again if that would take it past `case_seconds` in all."""

    def run(case: Case) -> None:
        if not is_real(FEATURES[case.feature].run(clients[case.interface], case.size)):
            raise BenchmarkError(f"{', '.join(case)} gave an empty result")

    progress("warming up ...")
    for case in dict.fromkeys(case._replace(size="small") for case in cases):
        run(case)
    times: dict[Case, list[float]] = {case: [] for case in cases}
    for number, case in product(range(1, runs + 1), cases):
        if (own := times[case]) and sum(own) + min(own) > case_seconds:
            continue
        own.append(seconds(partial(run, case), _REST_SECONDS))
        progress(f"[{number}/{runs}] {', '.join(case)}: {own[-1]:.3f} s")
    return times


def table(times: Mapping[Case, Sequence[float]], runs: int) -> str:
    """A case that had fewer than `runs` shows how many."""
    medians = {case: median(own) for case, own in times.items()}

    def cell(case: Case) -> str:
        if case not in medians:
            return ""
        fewer = f", n={len(times[case])}" if len(times[case]) < runs else ""
        return f"{medians[case]:.3f} ({medians[case] / medians[case.baseline]:.2f}x{fewer})"

    columns = [name for name in INTERFACES if any(case.interface == name for case in medians)]
    rows = [
        [f"{feature}, {size}", *(cell(Case(feature, size, name)) for name in columns)]
        for feature, size in dict.fromkeys((case.feature, case.size) for case in medians)
    ]
    return report.markdown_table(["Seconds", *columns], rows)
