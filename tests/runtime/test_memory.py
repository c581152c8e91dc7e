"""A container's free memory, from files as the kernel's admin guide to cgroups describes them."""

import gc

import psutil
import pytest

from support.language_checkpoints import write_model
from wakeful import DeviceError, LanguageModel
from wakeful.runtime import memory
from wakeful.system import cgroups

MB = 1_000_000


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Writes a group's files, from sizes in megabytes."""
    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(memory, "_reserved", {})
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("4:memory:/outer/inner\n0::/outer/inner\n")

    def write(version, group, limit, usage, **stat):
        folder = tmp_path / "sys/fs/cgroup" / ("memory" if version == 1 else "") / group
        folder.mkdir(parents=True, exist_ok=True)
        names = ("limit_in_bytes", "usage_in_bytes") if version == 1 else ("max", "current")
        unlimited = 9223372036854771712 if version == 1 else "max"
        (folder / f"memory.{names[0]}").write_text(f"{limit * MB if limit else unlimited}\n")
        (folder / f"memory.{names[1]}").write_text(f"{usage * MB}\n")
        (folder / "memory.stat").write_text("".join(f"{k} {v * MB}\n" for k, v in stat.items()))

    return write


@pytest.mark.parametrize(
    ("version", "stat", "free"),
    [
        (2, {"anon": 90}, 10),
        (2, {"inactive_file": 30, "active_file": 20, "slab_reclaimable": 5}, 65),
        (2, {"inactive_file": 30, "active_file": 20, "file_mapped": 40}, 20),
        (2, {"file": 80, "shmem": 80, "file_mapped": 80}, 10),
        (1, {"total_inactive_file": 0, "total_cache": 80, "total_shmem": 80}, 10),
        (1, {"inactive_file": 1, "total_inactive_file": 30, "total_active_file": 20}, 60),
        (1, {"total_inactive_file": 30, "total_active_file": 20, "total_mapped_file": 40}, 20),
    ],
)
def test_usage_is_subtracted_but_not_idle_page_cache(version, stat, free, container):
    container(version, "outer", 100, 90, **stat)
    container(version, "outer/inner", None, 1)
    assert memory.free_memory() == free * MB


@pytest.mark.parametrize("version", [1, 2])
def test_the_fullest_group_counts(version, container):
    container(version, "outer", 200, 195)
    container(version, "outer/inner", 100, 10)
    assert memory.free_memory() == 5 * MB
    container(version, "outer", 200, 201)
    assert memory.free_memory() == 0


def test_a_model_is_refused_near_the_limit(container, tmp_path):
    container(2, "outer", 4000, 4000)
    with pytest.raises(DeviceError, match="will not fit in memory"):
        LanguageModel(write_model(tmp_path / "model"))


def test_a_model_that_has_not_run_yet_still_leaves_less_room(container, tmp_path, monkeypatch):
    folder = write_model(tmp_path / "model", max_position_embeddings=100_000)
    idle = psutil.Process().memory_info()._replace(rss=0)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: idle)
    container(2, "outer", 160, 0)  # a full context takes about 100 MB
    first = LanguageModel(folder, context_length=100_000)
    with pytest.raises(DeviceError, match="will not fit in memory"):
        LanguageModel(folder, context_length=100_000)
    del first
    gc.collect()
    LanguageModel(folder, context_length=100_000)
