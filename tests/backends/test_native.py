"""The native core's boundary and thread pool."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wakeful
from support import boundary, op_table
from wakeful import _native
from wakeful.backends.cpu import tiers
from wakeful.backends.cpu.backend import CpuBackend
from wakeful.backends.cpu.threads import thread_count
from wakeful.graph.protocols import Scratch

on_linux = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")


def test_damaged_calls_are_refused_or_run():
    refused, ran = boundary.refusals(_native.NativeProgram, _native.tiers()[-1], trials=40)
    assert refused > 100
    assert ran > 100


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("embed-5-17", {"tokens": [0, 0, 9, 0, 0]}, "token id"),
        ("embed-5-17", {"at": [0, 0, -1, 0, 0]}, "position"),
        ("cache-1-64", {"positions": [1]}, "cache position"),
        ("cache-1-64", {"slots": [op_table.SLOTS]}, "slot"),
        ("cache-1-64", {"n": [2] * 13}, "key count"),
        ("depthwise_conv-1-1-1-1-none", {"sources": [1]}, "row index"),
        ("depthwise_conv-1-1-1-1-none", {"sources": [-2]}, "row index"),
        ("relative_attention-2-7-20-17-1-5", {"windows": [0] * 23}, "window is longer"),
        ("transducer-8-3-1-1-False-1", {"guides": [0, 1, 3], "bonuses": [1]}, "token id"),
        ("transducer-8-3-1-1-False-1", {"guides": [0, 1, -1], "bonuses": [1]}, "token id"),
        ("transducer-8-3-1-1-False-1", {"bias": np.zeros((2, 3))}, "one row of biases"),
        ("layer_norm-3-15", {"x": np.zeros((3, 14))}, "wrong size"),
    ],
)
def test_an_index_out_of_bounds_is_named(name, change, message):
    made, segment, weights = op_table.make(name)
    with pytest.raises(wakeful.DeviceError, match=message):
        op_table.run(CpuBackend("int8", 1), segment, weights, [made.steps[0] | change])


@pytest.fixture
def chain():
    made, segment, weights = op_table.make("chain-110")
    program = CpuBackend("int8", 3).compile(segment, weights)
    return lambda: program.run(made.steps[0], {}, Scratch())["y"]


def test_threads_can_share_a_program(chain):
    expected = chain()
    with ThreadPoolExecutor(6) as threads:
        for result in threads.map(lambda _: chain(), range(60)):
            np.testing.assert_array_equal(result, expected)


@on_linux
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_pool_survives_a_fork_in_mid_step(chain):
    expected, stop = chain(), threading.Event()

    def keep_busy():
        while not stop.is_set():
            chain()

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                try:
                    same = np.array_equal(chain(), expected)
                    os._exit(0 if same and len(os.listdir("/proc/self/task")) == 3 else 1)  # noqa: PTH208
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        busy.join()


@on_linux
def test_idle_workers_sleep_and_are_never_woken():
    def switches(tasks):
        lines = [line for task in tasks for line in open(f"/proc/self/task/{task}/status")]  # noqa: PTH123, SIM115
        return [line for line in lines if "ctxt_switches" in line or line.startswith("State")]

    before = set(os.listdir("/proc/self/task"))  # noqa: PTH208
    backend = CpuBackend("int8", 3)
    workers = set(os.listdir("/proc/self/task")) - before  # noqa: PTH208
    op_table.check("chain-110", backend)
    time.sleep(0.3)
    settled = switches(workers)
    time.sleep(0.3)
    assert len(workers) == 2
    assert switches(workers) == settled
    assert sum("sleeping" in line for line in settled) == 2


CAPACITY = "sys/devices/system/cpu/cpu{}/cpu_capacity".format


@on_linux
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 4),
        ({"sys/devices/cpu_atom/cpus": "2-3,12"}, 2),
        ({"sys/devices/cpu_atom/cpus": "0-15"}, 4),
        ({CAPACITY(cpu): "380" if cpu % 8 == 0 else "1024" for cpu in range(16)}, 3),
        ({CAPACITY(cpu): "660" if cpu % 8 == 0 else "1024" for cpu in range(16)}, 4),
        ({"sys/fs/cgroup/a/b/cpu.max": "max 100000"}, 4),
        ({"sys/fs/cgroup/a/b/cpu.max": "150000 100000"}, 1),
        ({"sys/fs/cgroup/a/cpu.max": "300000 100000"}, 3),
        ({"sys/fs/cgroup/cpu.max": "20000 100000"}, 1),
        (
            {
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            2,
        ),
    ],
)
def test_threads_follow_cores_affinity_and_quota(files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3, 8, 9})
    siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    files = files | {siblings.format(cpu): f"{cpu % 8},{cpu % 8 + 8}" for cpu in range(16)}
    for name, text in (files | {"proc/self/cgroup": "3:cpu,cpuacct:/docker/x\n0::/a/b"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr("wakeful.system.cgroups.ROOT", tmp_path)
    assert thread_count(None) == expected


def test_a_tier_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("WAKEFUL_ISA", "avx9000")
    with pytest.raises(wakeful.DeviceError, match="runs only: portable"):
        CpuBackend("int8", 1)


@pytest.mark.skipif(len(_native.tiers()) < 2, reason="this processor has only the portable tier")
def test_a_tier_that_fails_its_self_test_is_passed_over_aloud(monkeypatch):
    *_, second, best = _native.tiers()
    honest = tiers.sample_result
    monkeypatch.delenv("WAKEFUL_ISA", raising=False)
    monkeypatch.setattr(tiers, "sample_result", lambda t: honest(t) * (1.05 if t == best else 1))
    with pytest.warns(wakeful.WakefulWarning, match=f"{best} kernels failed"):
        assert tiers.choose_tier() == second
