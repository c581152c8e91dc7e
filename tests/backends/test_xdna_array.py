"""`XrtArray` and its worker, against the stand-in for pyxrt. Products in int8 must be exact."""

import gc
import mmap
import os
import threading
import warnings

import numpy as np
import pytest

from wakeful import DeviceError, WakefulWarning
from wakeful.backends.xdna import host, system, worker, worker_process
from wakeful.backends.xdna.arena import Arena
from wakeful.backends.xdna.chips import NPU1, NPU2
from wakeful.backends.xdna.design import ArrayJob
from wakeful.backends.xdna.matmul import Matmul
from wakeful.errors import DeviceMemoryError

pytestmark = pytest.mark.whole
INT8, BF16 = Matmul(NPU1, "int8"), Matmul(NPU1, "bf16")


class Product:
    """A job, and what it should give."""

    def __init__(self, array, matmul=INT8, depth=64, seed=0):
        self.matmul, self.rng = matmul, np.random.default_rng(seed)
        stream = matmul.stream(5, depth, 7)
        a, b, c = (block.bytes for block in stream.buffers)
        buffers = array.allocate(a), array.allocate(b), array.allocate(c, is_result=True)
        self.job = ArrayJob(stream, buffers)
        self.weights = self.rng.integers(-9, 9, (7, depth)).astype(np.float32)
        buffers[1].bytes[:] = matmul.encode_weights(self.weights)
        buffers[1].changed()
        self.new_input()

    def new_input(self, is_declared=True):
        self.x = self.rng.integers(-9, 9, (5, self.weights.shape[1])).astype(np.float32)
        self.job.buffers[0].bytes[:] = self.matmul.encode_input(self.x)
        if is_declared:
            self.job.buffers[0].changed()

    @property
    def is_right(self):
        found = self.matmul.decode_result(self.job.buffers[-1].bytes, 5, 7)
        return np.array_equal(found, self.x @ self.weights.T)


def run(array, *products):
    """Run a chain on new inputs, and return whether every result is right."""
    for product in products:
        product.new_input()
    array.run([product.job for product in products])
    return all(product.is_right for product in products)


@pytest.fixture
def npu1(machine, monkeypatch):
    monkeypatch.setenv("STAND_IN_NAME", "NPU Phoenix")
    return machine


@pytest.fixture
def array(npu1):
    return system.open_array()[1]


def test_one_context_serves_every_shape_and_nothing_is_built_or_uploaded_twice(array, npu1):
    shallow, deep = Product(array), Product(array, depth=192, seed=1)
    assert run(array, shallow, deep) and run(array, deep)
    built = npu1.counts()
    assert (built["contexts 1"], built["contexts 2"], built["heap bo"]) == (1, 0, 2)
    assert (built["run"], built["runlist"], built["host bo"], array.copies) == (3, 1, 0, 0)
    assert run(array, shallow, deep) and run(array, deep)
    a, deep_a, result = 256 * 64, 256 * 192, 256 * 256 * 4
    assert npu1.counts() - built == {
        "chain 2": 1,
        "start": 1,
        f"to device {a}": 1,
        f"to device {deep_a}": 2,
        f"from device {result}": 3,
    }


def test_only_declared_changes_reach_the_array(array, npu1):
    product = Product(array)
    assert run(array, product)
    product.new_input(is_declared=False)
    array.run([product.job])
    assert not product.is_right
    product.job.buffers[0].changed(0, 1000)
    product.job.buffers[0].changed(1000, 1000)
    array.run([product.job])
    assert product.is_right
    assert (npu1.counts()["to device 1000"], npu1.counts()["to device 0"]) == (1, 0)


def test_a_result_cannot_be_written(array):
    result = array.allocate(100, is_result=True)
    with pytest.raises(ValueError, match="WRITEABLE"):
        result.bytes.flags.writeable = True
    with pytest.raises(DeviceError, match="read-only"):
        result.changed()


def test_the_stand_in_loses_a_result_to_a_line_that_the_host_wrote(npu1):
    import pyxrt

    buffer = pyxrt.bo(pyxrt.device(0), 128, pyxrt.bo.host_only, 0)
    buffer.map()[0] = 1
    buffer._memory[:] = 9  # as the NPU would
    buffer.sync(pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE)
    assert bytes(buffer.map()) == bytes([1] + [0] * 63 + [9] * 64)


@pytest.mark.parametrize("variable", ["STAND_IN_OLD", "WAKEFUL_XDNA_COPY"])
def test_data_is_copied_for_a_driver_that_cannot_share_it(variable, npu1, monkeypatch, recwarn):
    monkeypatch.setenv(variable, "1")
    _, array = system.open_array()
    assert ["twice the memory" in str(w.message) for w in recwarn] == [True] * ("OLD" in variable)
    product = Product(array)
    assert run(array, product) and run(array, product)
    assert (array.copies, npu1.counts()["host bo"], npu1.counts()["user bo"]) == (1, 3, 0)


@pytest.mark.parametrize(
    ("fate", "length", "cause"),
    [
        ("error", 1, "STATE_ERROR"),
        ("\ntimeout", 2, "runlist failed.*STATE_TIMEOUT"),
        ("crash", 1, "died"),
        ("hang", 1, "no answer in 4 s"),
    ],
)
def test_a_failed_chain_is_tried_again_in_a_new_worker(
    fate, length, cause, array, npu1, monkeypatch
):
    products = [Product(array, seed=seed) for seed in range(length)]
    assert run(array, *products)
    monkeypatch.setattr(worker_process, "ANSWER_SECONDS", 4 if fate == "hang" else 60)
    npu1.doom(fate)
    with pytest.warns(WakefulWarning, match=cause):
        assert run(array, *products)


def test_a_second_failure_is_an_error_and_loses_no_buffer(array, npu1):
    product = Product(array)
    npu1.doom("crash\ncrash")
    with pytest.warns(WakefulWarning), pytest.raises(DeviceError, match="died"):
        run(array, product)
    assert run(array, product)


def test_the_wait_lets_other_threads_run(array, npu1):
    product = Product(array)
    assert run(array, product)
    faults = npu1.root / "faults"
    faults.unlink()
    os.mkfifo(faults)  # the run cannot end until a thread of this process has served it

    def serve():
        faults.write_text("")
        faults.read_text()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    assert run(array, product)
    thread.join()


def test_a_chain_may_be_longer_than_the_drivers(array, npu1):
    assert run(array, *(Product(array, seed=seed) for seed in range(26)))
    assert (npu1.counts()["chain 24"], npu1.counts()["chain 2"]) == (1, 1)


def test_designs_take_turns_in_a_few_contexts(array, npu1, monkeypatch):
    monkeypatch.setattr(host, "MAX_DESIGNS", 1)
    integers, floats = Product(array), Product(array, BF16)
    assert run(array, integers, floats, integers)
    assert (npu1.counts()["contexts 1"], npu1.counts()["contexts 2"]) == (3, 0)


@pytest.mark.parametrize(("name", "loads_beside_another"), [("NPU Phoenix", 1), ("NPU Strix", 2)])
def test_npu1_unloads_every_design_to_make_room_and_npu2_only_one(
    name, loads_beside_another, machine, monkeypatch
):
    monkeypatch.setenv("STAND_IN_NAME", name)
    monkeypatch.setattr(host, "MAX_DESIGNS", 2)
    _, array = system.open_array()
    # npu1 has only two matmuls, and the stand-in runs either chip's.
    products = [Product(array, matmul) for matmul in (INT8, BF16, Matmul(NPU2, "int8"))]
    with warnings.catch_warnings(action="error", category=WakefulWarning):
        assert all(run(array, product) for product in products)
    assert machine.counts()["contexts 2"] == loads_beside_another
    assert run(array, products[1])


def test_a_full_npu_is_named(npu1, monkeypatch):
    monkeypatch.setenv("STAND_IN_OTHER_CONTEXTS", "6")
    _, array = system.open_array()
    with pytest.warns(WakefulWarning), pytest.raises(DeviceError, match="other programs may hold"):
        run(array, Product(array))


def test_streams_take_turns_in_the_heap(array, npu1, monkeypatch):
    compiled = host.toolchain.compiled

    def enlarged(stream):  # to 20 MiB, of which the heap holds three
        xclbin, instructions = compiled(stream)
        padded = np.pad(instructions, (0, (20 << 20) - len(instructions)))
        return host.toolchain.CompiledStream(xclbin, padded)

    monkeypatch.setattr(host.toolchain, "compiled", enlarged)
    products = [Product(array, depth=depth) for depth in (64, 128, 192, 256)]
    assert all(run(array, product) for product in products)
    assert run(array, products[0], products[2])
    assert npu1.counts()["heap bo"] == 5
    with pytest.warns(WakefulWarning), pytest.raises(DeviceError, match="more instructions"):
        run(array, *products)


def test_the_worker_keeps_only_so_many_runs(npu1, monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "MAX_RUNS", 2)
    stream, xrt = INT8.stream(5, 64, 7), worker.XrtWorker(memoryview(mmap.mmap(-1, 5 << 20)))
    for name, data in zip(("xclbin", "stream"), host.toolchain.compiled(stream), strict=True):
        data.tofile(tmp_path / name)
    xrt.open()
    xrt.load_design("design", str(tmp_path / "xclbin"))
    xrt.load_stream("stream", "design", str(tmp_path / "stream"))
    xrt.attach([[index << 20, 1 << 18] for index in range(5)])
    for result in (2, 3, 2, 4, 2, 3):
        xrt.run([["stream", [0, 1 << 20, result << 20]]], [], [])
    assert npu1.counts()["run"] == 4


def test_a_collected_buffer_is_unpinned_and_its_place_is_used_again(npu1, monkeypatch):
    monkeypatch.setenv("STAND_IN_MEMLOCK", str((64 << 20) + (500 << 10)))  # room for one product
    _, array = system.open_array()
    for seed in range(3):
        product = Product(array, seed=seed)
        assert run(array, product)
        assert product.job.buffers[0].offset == 0
        del product
        gc.collect()


def test_a_view_keeps_its_buffer_and_freed_pages_go_back_to_the_system():
    arena = Arena(1 << 20)
    view = arena.allocate(100_000, is_result=False).bytes[10:].view(np.uint16)
    view[:] = 7
    assert arena.take_collected() == []
    assert arena.allocate(1, is_result=False).offset % mmap.PAGESIZE == 0
    del view
    for offset in arena.take_collected():
        arena.free(offset)
    assert os.fstat(arena.descriptor).st_blocks == 0
    assert not arena.allocate(1 << 20, is_result=True).bytes.any()


def test_buffers_past_the_memlock_limit_are_refused_with_the_fix(npu1, monkeypatch):
    monkeypatch.setattr(system, "memlock_limit", lambda: 1 << 30)
    _, array = system.open_array()
    first = array.allocate(600 << 20)
    with pytest.raises(DeviceMemoryError, match=r"limit is 1024 MB.*LimitMEMLOCK"):
        array.allocate(600 << 20)
    del first
    assert len(array.allocate(600 << 20).bytes) == 600 << 20


def test_a_job_that_would_leave_its_buffers_is_refused(array, npu1):
    stream, (a, b, c) = Product(array).job
    for buffers, cause in [
        ((a, b), "takes buffers"),
        ((a, array.allocate(len(b.bytes) - 1), c), "takes buffers"),
        ((a, b, array.allocate(len(c.bytes))), "must be a result"),
    ]:
        with pytest.raises(DeviceError, match=cause):
            array.run([ArrayJob(stream, buffers)])
    with pytest.raises(DeviceError, match="cannot have 0 bytes"):
        array.allocate(0)
    assert npu1.counts()["start"] == 0
