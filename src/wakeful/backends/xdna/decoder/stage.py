"""A chain of runs over sheets that stay with the array."""

from collections.abc import Sequence

import numpy as np

from wakeful.backends.xdna.decoder.design import PAGES_PER_RUN
from wakeful.backends.xdna.decoder.pages import PAGE, RESULT, Records, Then
from wakeful.backends.xdna.old_design import AieArray, Bytes, Design, Run
from wakeful.errors import DeviceError


def deal(units: Records, cores: int) -> Records:
    """`[units, pages]` as sheets. The cores take units in turn; those left over repeat the last."""
    rounds, length = -(-len(units) // cores), units.shape[1]
    pages = np.zeros((-(-rounds * length // PAGES_PER_RUN) * PAGES_PER_RUN, cores), PAGE)
    dealt = units[np.minimum(np.arange(rounds * cores), len(units) - 1)]
    by_core = dealt.reshape(rounds, cores, length).swapaxes(1, 2)
    pages[: rounds * length] = by_core.reshape(-1, cores)
    pages["number"] = np.arange(len(pages))[:, None]
    return pages.reshape(-1, PAGES_PER_RUN, cores)


def as_bytes(records: Records | Bytes) -> Bytes:
    return records.reshape(-1).view(np.uint8)


def run_sheets(
    array: AieArray,
    design: Design,
    orders: Records,
    sheets: Sequence[tuple[int, Records]],
    wants_all: bool = False,
) -> Records:
    """Each order against each kept sheet: `[orders, pages that give a result, cores]`."""
    cores = len(design.cores)
    size = cores * RESULT.itemsize
    spans, places, numbers = [], [], []
    for _, sheet in sheets:
        first = sheet[:, 0]
        wanted = np.flatnonzero((first["then"] == Then.EMIT) | first["ends"] | wants_all).tolist()
        spans.append((wanted[0] * size, (wanted[-1] + 1) * size) if wanted else (0, 0))
        before = sum(stop - start for start, stop in spans[:-1]) // size
        places += [before + at - wanted[0] for at in wanted]
        numbers += first["number"][wanted].tolist()
    runs = [
        Run(index, kept, *span)
        for index in range(len(orders))
        for (kept, _), span in zip(sheets, spans, strict=True)
    ]
    found = np.concatenate(array.run(design, np.split(as_bytes(orders), len(orders)), runs))
    results = found.view(RESULT).reshape(len(orders), -1, cores)[:, places]
    if (results["number"] != np.array(numbers)[:, None]).any():
        raise DeviceError("the cores lost their place between runs; is the NPU shared?")
    return results


class Stage:
    def __init__(self, array: AieArray, design: Design, data: Bytes) -> None:
        self._array, self._design = array, design
        sheets = as_bytes(data).view(PAGE).reshape(-1, PAGES_PER_RUN, len(design.cores))
        self._sheets = [(array.keep(design, as_bytes(sheet)), sheet) for sheet in sheets]

    def __call__(self, orders: Records) -> Records:
        return run_sheets(self._array, self._design, orders, self._sheets)
