"""An int8 cache as pages, and attention over it.

A core takes a stretch of one head's entries: a page at a time, with an online softmax. A *sheet* is
the buffer of pages for one dispatch. Sheets are added as a sequence grows, and an entry is written
in place, so only its page is synced again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeful.backends.xdna.decoder.design import ColumnWork
from wakeful.backends.xdna.decoder.pages import (
    BLOCK,
    LANES,
    PAGE,
    PAYLOAD,
    SIDE,
    CoreProgram,
    Records,
    orders_for,
    padded,
    quantize,
    rows_of,
)
from wakeful.backends.xdna.decoder.stage import Dispatcher
from wakeful.backends.xdna.design import DeviceBuffer
from wakeful.formats import int8
from wakeful.graph.ops import CacheSpec
from wakeful.graph.structure import Floats

Ints = NDArray[Any]
_UNIT_PAGES = 4
_COLUMN_UNITS = 4  # in a sheet, which is one dispatch, so that no length needs a stream of its own


def attention_work(wants_scores: bool) -> ColumnWork:
    """A sheet gives a result for each unit, or the scores of each page."""
    if wants_scores:
        return ColumnWork(CoreProgram.ATTENTION, _COLUMN_UNITS * _UNIT_PAGES, 1)
    return ColumnWork(CoreProgram.ATTENTION, _COLUMN_UNITS, _UNIT_PAGES)


@dataclass(frozen=True)
class CacheLayout:
    """Unit u is a stretch of head u % heads. Sheets hold the units in order."""

    spec: CacheSpec
    columns: int

    @property
    def sheet_units(self) -> int:
        return self.columns * _COLUMN_UNITS

    @property
    def size(self) -> int:
        return int8.padded_depth(self.spec.head_size)

    @property
    def keys(self) -> int:
        """The number of keys in a page."""
        return PAYLOAD // 2 // self.size

    def units(self, count: int) -> int:
        return -(-count // (self.keys * _UNIT_PAGES)) * self.spec.heads

    def sheets(self, count: int) -> int:
        return -(-self.units(count) // self.sheet_units)

    @cached_property
    def rotation(self) -> Floats:
        """The rotation of each head's queries, keys and values, so that no channel dominates."""
        return int8.rotate(np.eye(self.spec.head_size, dtype=np.float32))

    def empty_sheet(self, index: int) -> Records:
        """`[units, pages]`."""
        units = index * self.sheet_units + np.arange(self.sheet_units)[:, None]
        stretches, heads = np.divmod(units, self.spec.heads)
        sheet = np.zeros((self.sheet_units, _UNIT_PAGES), PAGE)
        pages = np.arange(_UNIT_PAGES)
        sheet["program"] = CoreProgram.ATTENTION
        sheet["outputs"], sheet["depth"], sheet["source"] = self.keys, self.size, heads * self.size
        sheet["number"] = units % _COLUMN_UNITS * _UNIT_PAGES + pages
        sheet["target"] = (stretches * _UNIT_PAGES + pages) * self.keys
        sheet["begins"][:, 0] = sheet["ends"][:, -1] = True
        return sheet


class PagedCache:
    def __init__(self, dispatcher: Dispatcher, spec: CacheSpec) -> None:
        self._dispatcher, self._spec = dispatcher, spec
        self.layout = CacheLayout(spec, dispatcher.chip.columns)
        self._sheets: dict[tuple[int, int], list[DeviceBuffer]] = {}  # by slot and layer

    def _covering(self, slot: int, layer: int, count: int) -> list[DeviceBuffer]:
        sheets, needed = self._sheets.setdefault((slot, layer), []), self.layout.sheets(count)
        for index in range(len(sheets), needed):
            sheets.append(self._dispatcher.upload(self.layout.empty_sheet(index)))
        return sheets[:needed]

    def entries(self, slot: int, layer: int, positions: Ints) -> Iterator[tuple[Any, ...]]:
        """Per sheet: its buffer, which `[positions, heads]` lie in it, the pages that they lie
        in, and views with indices of their keys, values, key scales, value scales and biases."""
        layout, heads = self.layout, self._spec.heads
        chunks, places = np.divmod(positions.repeat(heads).reshape(-1, heads), layout.keys)
        stretches, pages = np.divmod(chunks, _UNIT_PAGES)
        homes, units = np.divmod(stretches * heads + np.arange(heads), layout.sheet_units)
        for index, buffer in enumerate(self._covering(slot, layer, positions.max() + 1)):
            if not (here := homes == index).any():
                continue
            sheet = buffer.bytes.view(PAGE).reshape(-1, _UNIT_PAGES)
            page, at = (units[here], pages[here]), places[here]
            halves = np.split(sheet["weights"], 2, axis=2)
            keys = halves[0].reshape(*sheet.shape, -1, layout.size, SIDE).swapaxes(3, 4)
            values = halves[1].reshape(*sheet.shape, -1, layout.keys, SIDE).swapaxes(2, 3)
            fields = [(keys, (*page, *np.divmod(at, SIDE))), (values, (*page, at))]
            floats = sheet["scales"], sheet["scales"][..., BLOCK:], sheet["biases"]
            fields += [(field, (*page, at)) for field in floats]
            yield buffer, here, np.unique(page[0] * _UNIT_PAGES + page[1]), fields

    def _rotated(self, rows: Floats) -> Floats:
        return rows.reshape(len(rows), -1, self._spec.head_size) @ self.layout.rotation

    def write(
        self, layer: int, k: Floats, v: Floats, slots: Ints, positions: Ints, bias: Floats | None
    ) -> None:
        (keys, key_scales), (values, value_scales) = (quantize(self._rotated(x)) for x in (k, v))
        biases = np.broadcast_to(0 if bias is None else np.maximum(bias, -1e9), key_scales.shape)
        values = values.reshape(*key_scales.shape, -1, SIDE)
        entries: tuple[NDArray[Any], ...] = keys, values, key_scales, value_scales, biases
        for slot in np.unique(slots):
            own = slots[:, 0] == slot
            for buffer, here, pages, fields in self.entries(slot, layer, positions[own, 0]):
                for (field, at), new in zip(fields, entries, strict=True):
                    field[at] = new[own][here]
                for start in (pages * PAGE.itemsize).tolist():
                    buffer.changed(start, start + PAGE.itemsize)

    def copy_slot(self, source: int, target: int, count: int) -> None:
        for layer in range(self._spec.layers):
            pairs = (self._covering(slot, layer, count) for slot in (source, target))
            for original, copy in zip(*pairs, strict=True):
                copy.bytes[:] = original.bytes
                copy.changed()

    def _run(
        self, layer: int, q: Floats, slots: Ints, counts: Ints, wants_scores: bool
    ) -> Iterator[tuple[Ints, Records]]:
        """Per slot: which rows read it, and `[orders, stretches, heads, pages]` of results. A lane
        is a row and a member of each head's group of queries."""
        layout, heads = self.layout, self._spec.heads
        scaled = self._rotated(q) * np.float32(self._spec.head_size**-0.5)
        members = scaled.reshape(len(q), heads, -1, layout.size).swapaxes(1, 2)
        for slot in np.unique(slots):
            own = slots[:, 0] == slot
            orders = orders_for(members[own].reshape(-1, heads * layout.size), "exp")
            longest = counts[own].max()
            orders["highs"] = padded(counts[own].repeat(members.shape[1]), LANES).reshape(-1, LANES)
            orders["wants_scores"] = wants_scores
            sheets = self._covering(slot, layer, longest)
            found = self._dispatcher.run(attention_work(wants_scores), orders, sheets)
            by_unit = found.reshape(len(orders), len(sheets) * layout.sheet_units, -1)
            units = by_unit[:, : layout.units(longest)]
            yield own, units.reshape(len(orders), -1, heads, units.shape[2])

    def attend(self, layer: int, q: Floats, slots: Ints, counts: Ints) -> Floats:
        spec, size = self._spec, self.layout.size
        mixed = np.empty((len(q), spec.heads, q.shape[1] // spec.width, size), np.float32)
        for own, results in self._run(layer, q, slots, counts, wants_scores=False):
            peaks, totals = (results[..., 0][name][..., :1] for name in ("peak", "total"))
            shares = np.exp(peaks - peaks.max(axis=1, keepdims=True))
            sums = (rows_of(results[..., 0], size) * shares).sum(axis=1)
            lanes = (sums / np.maximum((totals * shares).sum(axis=1), 1e-30)).swapaxes(1, 2)
            rows = lanes.reshape(-1, spec.heads, size)[: own.sum() * mixed.shape[2]]
            mixed[own] = rows.reshape(own.sum(), -1, spec.heads, size).swapaxes(1, 2)
        return (mixed @ self.layout.rotation.T).reshape(q.shape)

    def weights(self, layer: int, q: Floats, slots: Ints, counts: Ints) -> Floats:
        """The attention weights, as `[rows, heads, capacity]`."""
        spec = self._spec
        weights = np.zeros((len(q), spec.heads, spec.capacity), np.float32)
        for own, results in self._run(layer, q, slots, counts, wants_scores=True):
            scores = rows_of(results, self.layout.keys).transpose(0, 4, 2, 1, 3, 5)
            scores = scores.reshape(len(results) * LANES, spec.heads, -1)[: own.sum()]
            found = np.exp(scores - scores.max(axis=2, keepdims=True))[..., : spec.capacity]
            weights[own, :, : found.shape[2]] = found / found.sum(axis=2, keepdims=True)
        return weights
