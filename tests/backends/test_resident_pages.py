"""Memory that is given back: tables of which few rows are read, and the ends of caches."""

import sys

import numpy as np
import psutil
import pytest

from wakeful.backends.cpu.cache import CpuCache
from wakeful.graph.ops import CacheSpec
from wakeful.weights.packed import load_or_pack, release_pages

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems may keep the pages")


def test_pages_that_are_let_go_leave_memory_and_read_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path))
    table = np.random.default_rng(0).integers(0, 256, 8 << 20, np.uint8)
    (group,) = load_or_pack("table", "", "", lambda: [[table]], sparse=[0])

    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if str(tmp_path) in m.path)

    assert np.array_equal(group[0], table) and resident() >= table.nbytes
    release_pages([group, [table]])  # one that is not mapped is left alone
    assert resident() < table.nbytes / 4
    assert np.array_equal(group[0], table)


@pytest.mark.parametrize("count", [0, 1, 64, 65, 700])
def test_a_cache_that_shrinks_keeps_its_first_entries_and_its_other_slots(count):
    cache = CpuCache(CacheSpec("cross", layers=2, heads=3, head_size=64, capacity=1500), 3, 1)
    cache.bytes[:] = 1
    cache.shrink(1, count)
    blocks = -(-count // 64)
    assert cache.bytes[[0, 2]].all() and cache.bytes[1, :, :, :blocks].all()
    assert not cache.bytes[1, :, :, blocks + 1 : -1].any()
