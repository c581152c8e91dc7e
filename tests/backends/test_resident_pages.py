"""A table of which few rows are read does not stay resident."""

import sys

import numpy as np
import psutil
import pytest

from wakeful.weights.packed import let_go, load_or_pack


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's account of each mapping")
def test_pages_that_are_let_go_leave_memory_and_read_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path))
    table = np.random.default_rng(0).integers(0, 256, 8 << 20, np.uint8)
    (group,) = load_or_pack("table", "", "", lambda: [[table]], sparse=[0])

    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if str(tmp_path) in m.path)

    assert np.array_equal(group[0], table) and resident() >= table.nbytes
    let_go([group, [table]])  # one that is not mapped is left alone
    assert resident() < table.nbytes / 4
    assert np.array_equal(group[0], table)
