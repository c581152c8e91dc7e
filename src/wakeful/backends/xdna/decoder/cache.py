"""An int8 cache as pages, and attention over it.

A core takes a stretch of one head's entries: a page at a time, with an online softmax. Sheets are
made as a sequence grows, and an entry is written in place, so only its page crosses again.
"""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.decoder.design import PAGES_PER_RUN
from wakeful.backends.xdna.decoder.pages import (
    BLOCK,
    LANES,
    PAGE,
    PAYLOAD,
    SIDE,
    PageKind,
    Records,
    orders_for,
    padded,
    quantize,
    rows_of,
)
from wakeful.backends.xdna.decoder.stage import as_bytes, run_sheets
from wakeful.backends.xdna.old_design import AieArray, Design
from wakeful.formats import int8
from wakeful.graph.ops import CacheSpec
from wakeful.graph.structure import Floats

Ints = NDArray[Any]
Sheets = list[tuple[int, Records]]  # each with the number that the array keeps it by


@dataclass(frozen=True)
class CacheLayout:
    """Unit u is a stretch of head u % heads, and lies on core u % cores of sheet u // cores."""

    spec: CacheSpec
    cores: int

    @property
    def size(self) -> int:
        return int8.padded_depth(self.spec.head_size)

    @property
    def keys(self) -> int:
        """The number of keys in a page."""
        return PAYLOAD // 2 // self.size

    def units(self, count: int) -> int:
        return -(-count // (self.keys * PAGES_PER_RUN)) * self.spec.heads

    def sheets(self, count: int) -> int:
        return -(-self.units(count) // self.cores)

    @cached_property
    def rotation(self) -> Floats:
        """The rotation of each head's queries, keys and values, so that no channel dominates."""
        return int8.rotate(np.eye(self.spec.head_size, dtype=np.float32))

    def empty_sheet(self, index: int) -> Records:
        stretches, heads = np.divmod(index * self.cores + np.arange(self.cores), self.spec.heads)
        sheet, numbers = np.zeros((PAGES_PER_RUN, self.cores), PAGE), np.arange(PAGES_PER_RUN)
        sheet["kind"], sheet["outputs"], sheet["depth"] = PageKind.ATTEND, self.keys, self.size
        sheet["number"], sheet["source"] = numbers[:, None], heads * self.size
        sheet["target"] = (stretches * PAGES_PER_RUN + numbers[:, None]) * self.keys
        sheet["begins"][0] = sheet["ends"][-1] = True
        return sheet


def _drop_all(array: AieArray, sheets: dict[tuple[int, int], Sheets]) -> None:
    array.drop([kept for own in sheets.values() for kept, _ in own])


class PagedCache:
    def __init__(self, array: AieArray, design: Design, spec: CacheSpec) -> None:
        self._array, self._design, self._spec = array, design, spec
        self._layout = CacheLayout(spec, len(design.cores))
        self._sheets: dict[tuple[int, int], Sheets] = {}  # by slot and layer
        weakref.finalize(self, _drop_all, array, self._sheets)

    def _covering(self, slot: int, layer: int, count: int) -> Sheets:
        sheets, needed = self._sheets.setdefault((slot, layer), []), self._layout.sheets(count)
        for index in range(len(sheets), needed):
            sheet = self._layout.empty_sheet(index)
            sheets.append((self._array.keep(self._design, as_bytes(sheet)), sheet))
        return sheets[:needed]

    def _entries(self, slot: int, layer: int, positions: Ints) -> Iterator[tuple[Any, ...]]:
        """Per sheet: its number, which `[positions, heads]` lie in it, the pages that they lie
        in, and views with indices of their keys, values, key scales, value scales and biases."""
        layout, heads = self._layout, self._spec.heads
        chunks, places = np.divmod(positions.repeat(heads).reshape(-1, heads), layout.keys)
        stretches, pages = np.divmod(chunks, PAGES_PER_RUN)
        homes, cores = np.divmod(stretches * heads + np.arange(heads), layout.cores)
        for index, (kept, sheet) in enumerate(self._covering(slot, layer, positions.max() + 1)):
            if not (here := homes == index).any():
                continue
            page, at = (pages[here], cores[here]), places[here]
            halves = np.split(sheet["weights"], 2, axis=2)
            keys = halves[0].reshape(*sheet.shape, -1, layout.size, SIDE).swapaxes(3, 4)
            values = halves[1].reshape(*sheet.shape, -1, layout.keys, SIDE).swapaxes(2, 3)
            fields = [(keys, (*page, *np.divmod(at, SIDE))), (values, (*page, at))]
            floats = sheet["scales"], sheet["scales"][..., BLOCK:], sheet["biases"]
            fields += [(field, (*page, at)) for field in floats]
            yield kept, here, np.unique(page[0] * layout.cores + page[1]), fields

    def _rotated(self, rows: Floats) -> Floats:
        return rows.reshape(len(rows), -1, self._spec.head_size) @ self._layout.rotation

    def write(
        self, layer: int, k: Floats, v: Floats, slots: Ints, positions: Ints, bias: Floats | None
    ) -> None:
        (keys, key_scales), (values, value_scales) = (quantize(self._rotated(x)) for x in (k, v))
        biases = np.broadcast_to(0 if bias is None else np.maximum(bias, -1e9), key_scales.shape)
        values = values.reshape(*key_scales.shape, -1, SIDE)
        entries: tuple[NDArray[Any], ...] = keys, values, key_scales, value_scales, biases
        for slot in np.unique(slots):
            own = slots[:, 0] == slot
            for kept, here, pages, fields in self._entries(slot, layer, positions[own, 0]):
                for (field, at), new in zip(fields, entries, strict=True):
                    field[at] = new[own][here]
                starts = (pages * PAGE.itemsize).tolist()
                self._array.refresh(kept, [(start, start + PAGE.itemsize) for start in starts])

    def read(self, slot: int, layer: int, count: int) -> tuple[Floats, Floats, Floats]:
        shape = count, self._spec.heads, self._layout.size
        keys, values = np.zeros((2, *shape), np.float32)
        biases = np.zeros(shape[:2], np.float32)
        for _, here, _, fields in self._entries(slot, layer, np.arange(count)):
            k, v, key_scales, value_scales, biases[here] = (field[at] for field, at in fields)
            keys[here] = k * key_scales[:, None]
            values[here] = v.reshape(k.shape) * value_scales[:, None]
        back = self._layout.rotation.T
        return (keys @ back).reshape(count, -1), (values @ back).reshape(count, -1), biases[:, 0]

    def copy_slot(self, source: int, target: int, count: int) -> None:
        for layer in range(self._spec.layers):
            pairs = (self._covering(slot, layer, count) for slot in (source, target))
            for (_, original), (kept, copy) in zip(*pairs, strict=True):
                copy[:] = original
                self._array.refresh(kept, [(0, copy.nbytes)])

    def _run(
        self, layer: int, q: Floats, slots: Ints, counts: Ints, wants_scores: bool
    ) -> Iterator[tuple[Ints, Records]]:
        """Per slot: which rows read it, and `[orders, stretches, heads, pages]` of results. A lane
        is a row and a member of each head's group of queries."""
        layout, heads = self._layout, self._spec.heads
        scaled = self._rotated(q) * np.float32(self._spec.head_size**-0.5)
        members = scaled.reshape(len(q), heads, -1, layout.size).swapaxes(1, 2)
        for slot in np.unique(slots):
            own = slots[:, 0] == slot
            orders = orders_for(members[own].reshape(-1, heads * layout.size), "exp")
            longest = counts[own].max()
            orders["highs"] = padded(counts[own].repeat(members.shape[1]), LANES).reshape(-1, LANES)
            orders["wants_scores"] = wants_scores
            sheets = self._covering(slot, layer, longest)
            found = run_sheets(self._array, self._design, orders, sheets, wants_scores)
            found = found.reshape(len(orders), len(sheets), -1, layout.cores).swapaxes(2, 3)
            units = found.reshape(len(orders), -1, found.shape[3])[:, : layout.units(longest)]
            yield own, units.reshape(len(orders), -1, heads, found.shape[3])

    def attend(self, layer: int, q: Floats, slots: Ints, counts: Ints) -> Floats:
        spec, size = self._spec, self._layout.size
        mixed = np.empty((len(q), spec.heads, q.shape[1] // spec.width, size), np.float32)
        for own, results in self._run(layer, q, slots, counts, wants_scores=False):
            peaks, totals = (results[..., 0][name][..., :1] for name in ("peak", "total"))
            shares = np.exp(peaks - peaks.max(axis=1, keepdims=True))
            sums = (rows_of(results[..., 0], size) * shares).sum(axis=1)
            lanes = (sums / np.maximum((totals * shares).sum(axis=1), 1e-30)).swapaxes(1, 2)
            rows = lanes.reshape(-1, spec.heads, size)[: own.sum() * mixed.shape[2]]
            mixed[own] = rows.reshape(own.sum(), -1, spec.heads, size).swapaxes(1, 2)
        return (mixed @ self._layout.rotation.T).reshape(q.shape)

    def weights(self, layer: int, q: Floats, slots: Ints, counts: Ints) -> Floats:
        """The attention weights, as `[rows, heads, capacity]`."""
        spec = self._spec
        weights = np.zeros((len(q), spec.heads, spec.capacity), np.float32)
        for own, results in self._run(layer, q, slots, counts, wants_scores=True):
            scores = rows_of(results, self._layout.keys).transpose(0, 4, 2, 1, 3, 5)
            scores = scores.reshape(len(results) * LANES, spec.heads, -1)[: own.sum()]
            found = np.exp(scores - scores.max(axis=2, keepdims=True))[..., : spec.capacity]
            weights[own, :, : found.shape[2]] = found / found.sum(axis=2, keepdims=True)
        return weights
