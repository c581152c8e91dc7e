"""A stand-in for pyxrt over the simulator, written from XRT's and xdna-driver's source at 2.21.75.

Each rule names the file that it comes from. Where the real thing would go wrong silently, so does
this one: a missing sync gives stale bytes, and not an exception.

| Variable | Effect |
|---|---|
| STAND_IN_LOG | a file that gets a line for each object made, each sync and each submission |
| STAND_IN_FAULTS | a file of the next runs' fates: error, timeout, crash, hang, garbage, evicted |
| STAND_IN_NAME | the device's name |
| STAND_IN_OLD | a driver that cannot pin a program's own memory |
| STAND_IN_MEMLOCK | the memlock limit, in bytes |
| STAND_IN_OTHER_CONTEXTS | how many contexts other programs hold |
"""

import ctypes
import enum
import mmap
import os
import signal
import time
import weakref
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from aie.iron import stream_from

from wakeful.backends.xdna import simulator

_CACHE_LINE = 64
_HEAP_BYTES, _HEAP_ALIGNMENT = 64 << 20, 32 << 10  # kmq/pcidev.cpp, npu*_regs.c
_COMMAND_SLOTS = 4  # heap buffers that the driver takes for each context (aie2_ctx.c)
_CHAIN_RUNS = 24  # a longer runlist is submitted in parts (xrt_kernel.cpp)
_HOST_BANK, _SRAM_BANK, _DATA_BUFFERS = 0, 1, 5  # as aiecc declares them (SidecarFiles.h)
_BANKS = [None, _SRAM_BANK, None, *[_HOST_BANK] * _DATA_BUFFERS]  # by argument; None: a scalar

xrt_info_device = enum.Enum("xrt_info_device", "bdf name")
xclBOSyncDirection = enum.Enum(
    "xclBOSyncDirection", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE"
)
ert_cmd_state = enum.Enum(
    "ert_cmd_state",
    [f"ERT_CMD_STATE_{name}" for name in ("NEW", "COMPLETED", "ERROR", "ABORT", "TIMEOUT")],
)
_NEW, _COMPLETED, _ERROR, _ABORT, _TIMEOUT = ert_cmd_state

_held = Counter()  # by this process: contexts, and bytes of the heap and of locked memory
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _log(line):
    with Path(os.environ["STAND_IN_LOG"]).open("a") as file:
        print(line, file=file)


def _expect(*pairs):
    """pybind11 refuses a call that matches no overload."""
    if not all(isinstance(value, kind) for value, kind in pairs):
        raise TypeError("incompatible function arguments")


def _round_up(size, unit):
    return -(-size // unit) * unit


def _take(owner, resource, amount, limit, message):
    if _held[resource] + amount > limit:
        raise RuntimeError(message)
    _held[resource] += amount
    weakref.finalize(owner, _held.subtract, {resource: amount})


def _take_heap(owner, size):
    """Buffers are aligned in the heap (amdxdna_gem.c), which cannot grow (buffer.cpp)."""
    message = f"Can't expand BO beyond total size {_HEAP_BYTES} (err=22): Invalid argument"
    _take(owner, "heap", _round_up(size, _HEAP_ALIGNMENT), _HEAP_BYTES, message)


def _lock(owner, size):
    """Every buffer outside the heap, and the heap itself, is mapped MAP_LOCKED (buffer.cpp)."""
    limit = float(os.environ.get("STAND_IN_MEMLOCK", "inf"))
    message = f"mmap(len={size}) failed (err=-11): Resource temporarily unavailable"
    _take(owner, "locked", _round_up(size, mmap.PAGESIZE), limit, message)


class device:
    def __init__(self, index, /):
        if index != 0:
            raise RuntimeError(f"Could not open device with index '{index}'")
        self._name, self._registered = os.environ.get("STAND_IN_NAME", "RyzenAI-npu4"), {}
        _lock(self, _HEAP_BYTES)

    def get_info(self, key, /):
        _expect((key, xrt_info_device))
        return self._name if key is xrt_info_device.name else "0000:c5:00.1"

    def register_xclbin(self, binary, /):
        _expect((binary, xclbin))
        self._registered[binary.get_uuid()] = binary
        return binary.get_uuid()


class uuid:
    pass


class xclbin:
    def __init__(self, filename, /):
        _expect((filename, str))
        self._bytes, self._uuid = Path(filename).read_bytes(), uuid()

    def get_uuid(self):
        return self._uuid

    def get_kernels(self):
        return [SimpleNamespace(get_name=lambda: "MLIR_AIE", get_num_args=lambda: len(_BANKS))]


class hw_context:
    """On npu1, once a context is destroyed while another lives, new ones fail until all are gone.

    That is the firmware's doing, as MLIR-AIE 1.4.1 records it (xrtruntime/hostruntime.py). It was
    seen with six contexts, and is taken here to hold for any number.
    """

    _is_partly_drained = False

    def __init__(self, owner, identity, /):
        _expect((owner, device), (identity, uuid))
        if identity not in owner._registered:
            raise RuntimeError("xclbin is not registered")
        binary = owner._registered[identity]._bytes
        is_npu1 = "npu1" in owner._name or "Phoenix" in owner._name
        limit = (6 if is_npu1 else 16) - int(os.environ.get("STAND_IN_OTHER_CONTEXTS", "0"))
        message = "DRM_IOCTL_AMDXDNA_CREATE_HWCTX IOCTL failed (err=-2): No such file or directory"
        _take(self, "contexts", 1, limit, message)  # aie2_ctx_runqueue.c
        for size in (len(binary), *[4096] * _COMMAND_SLOTS):  # kmq/hwctx.cpp
            _take_heap(self, size)
        self._device, self._recorded, self._memories = owner, bytes(binary), {}
        if _held["contexts"] == 1:
            hw_context._is_partly_drained = False
        self._is_broken = is_npu1 and hw_context._is_partly_drained
        weakref.finalize(self, setattr, hw_context, "_is_partly_drained", True)
        _log(f"contexts {_held['contexts']}")


class bo:
    """The NPU does not see the CPU's cache, and a sync in either direction is a `clflush`.

    So a line that the CPU wrote reaches memory at the next sync, over anything that the NPU has
    written since, and what the NPU wrote is seen only after one (buffer.cpp).
    """

    flags = enum.Enum("flags", "normal cacheable device_only host_only p2p svm")
    normal, cacheable, device_only, host_only, p2p, svm = flags

    def __init__(self, owner, size, flags, group, /):
        _expect((owner, device), (size, int), (flags, bo.flags), (group, int))
        if flags not in (bo.cacheable, bo.host_only):
            raise RuntimeError("Bad BO type. (err=22): Invalid argument")
        if size <= 0:
            raise RuntimeError("mmap_range(len=0) failed (err=-22): Invalid argument")
        self._is_in_heap = flags is bo.cacheable
        (_take_heap if self._is_in_heap else _lock)(self, size)
        self._open(np.zeros(_round_up(size, mmap.PAGESIZE), np.uint8), size, group & 0xFFFF)
        _log("heap bo" if self._is_in_heap else "host bo")

    def _open(self, pages, size, bank):
        self._size, self._bank, self._views = size, bank, []
        self._cached = pages  # as the CPU sees it
        self._clean = pages.copy()  # as the CPU saw it at the last sync
        self._memory = pages.copy()  # as the NPU sees it

    def __del__(self):
        # A view does not keep its buffer alive (pyxrt.cpp).
        for view in getattr(self, "_views", ()):
            with suppress(BufferError):
                view.release()

    def size(self):
        return self._size

    def map(self):
        self._views.append(memoryview(self._cached[: self._size]))
        return self._views[-1]

    def sync(self, direction, size=None, offset=0, /):
        size = self._size if size is None else size
        _expect((direction, xclBOSyncDirection), (size, int), (offset, int))
        if size < 0 or offset < 0 or offset + size > self._size:
            raise RuntimeError(f"Invalid BO offset and size for sync'ing: {offset}, {size}")
        lines = slice(offset // _CACHE_LINE, -(-(offset + size) // _CACHE_LINE))
        cached, clean, memory = (
            side.view(np.uint64).reshape(-1, _CACHE_LINE // 8)[lines]
            for side in (self._cached, self._clean, self._memory)
        )
        is_dirty = (cached != clean).any(axis=1)
        memory[is_dirty] = cached[is_dirty]
        is_stale = (memory != clean).any(axis=1) & ~is_dirty
        cached[is_stale] = memory[is_stale]
        clean[:] = memory
        is_to_device = direction is xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
        _log(f"{'to' if is_to_device else 'from'} device {size}")


class _UserBo(bo):
    """A buffer over the program's own pages, whose address pybind11 takes only in a capsule."""

    def __init__(self, owner, pointer, size, /):
        _expect((owner, device), (type(pointer).__name__ == "PyCapsule" or None, bool), (size, int))
        address = _capsule_pointer(pointer, None)
        if address % mmap.PAGESIZE:  # buffer.cpp
            raise RuntimeError(f"User pointer {address:#x} must be page aligned. (err=22)")
        if os.environ.get("STAND_IN_OLD"):
            raise RuntimeError(
                "DRM_IOCTL_AMDXDNA_CREATE_BO IOCTL failed (err=-22): Invalid argument"
            )
        _lock(self, size)
        self._is_in_heap = False
        pages = (ctypes.c_uint8 * _round_up(size, mmap.PAGESIZE)).from_address(address)
        self._open(np.frombuffer(pages, np.uint8), size, _HOST_BANK)  # the bank: xrt_bo.cpp
        _log("user bo")


ext = SimpleNamespace(bo=_UserBo)


class kernel:
    def __init__(self, context, name, /):
        _expect((context, hw_context), (name, str))
        if name != "MLIR_AIE":
            raise RuntimeError(f"No such kernel '{name}'")
        self._context = context  # shared, as a run shares its kernel

    def group_id(self, index, /):
        return -1 if _BANKS[index] is None else _BANKS[index]

    def __call__(self, *arguments):
        started = run(self)
        for index, argument in enumerate(arguments):
            with suppress(TypeError, IndexError):  # pyxrt.cpp swallows both
                started.set_arg(index, argument)
        started.start()
        return started


def _next_fate():
    faults = Path(os.environ["STAND_IN_FAULTS"])
    fate, _, rest = faults.read_text().partition("\n")
    faults.write_text(rest)
    return fate


class run:
    """The work is done in `wait`, so that a result read before then is not there."""

    def __init__(self, of, /):
        _expect((of, kernel))
        _lock(self, mmap.PAGESIZE)  # its command
        self._kernel, self._arguments, self._state = of, {}, _NEW
        self._is_running, self._list = False, lambda: None
        _log("run")

    def set_arg(self, index, value, /):
        _expect((index, int), (value, int if _BANKS[index] is None else bo))
        if isinstance(value, bo):
            # XRT would warn, and pass a copy that is gone at once (validate_bo_at_index).
            assert value._bank == _BANKS[index], "a buffer is in the wrong bank"
            # A run has only the buffer's address and handle (set_arg_value).
            self._arguments[index] = weakref.ref(value)
        else:
            self._arguments[index] = lambda: value

    def start(self):
        if self._list():
            raise RuntimeError("Run object belongs to a runlist and cannot be explicitly started")
        if self._is_running:
            raise RuntimeError("bad command state, can't launch")
        self._submit()
        self._is_running = True
        _log("start")

    def state(self):
        return self._state

    def wait(self, timeout_ms=0, /):
        """Returns the state, and does not raise if that is an error."""
        if self._is_running:
            self._state, self._is_running = self._execute(), False
        return self._state

    def _submit(self):
        self._state = _NEW  # prep_start
        lacks_buffer = any(argument() is None for argument in self._arguments.values())
        if lacks_buffer or self._kernel._context._is_broken:  # amdxdna_ctx.c
            raise RuntimeError("DRM_IOCTL_AMDXDNA_EXEC_CMD IOCTL failed (err=-2)")

    def _execute(self):
        arguments = [self._arguments[index]() for index in range(len(self._arguments))]
        opcode, instructions, length, *buffers = arguments
        # The firmware reads instructions only from the heap, and a shim reaches all but the heap.
        if opcode != 3 or not instructions._is_in_heap or any(b._is_in_heap for b in buffers):
            return _ERROR
        fate, context = _next_fate(), self._kernel._context
        if fate == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fate == "hang":
            time.sleep(100)
        if fate in ("error", "timeout"):
            return ert_cmd_state[f"ERT_CMD_STATE_{fate.upper()}"]
        if fate == "evicted":
            context._memories.clear()
        if fate != "garbage":
            memories = [buffer._memory[: buffer._size] for buffer in buffers]
            _simulate(context, instructions._memory[:length].tobytes(), memories)
        return _COMPLETED


def _simulate(context, instructions, memories):
    stream = stream_from(context._recorded, bytes(instructions))
    simulator.run(stream, memories, context._memories)


class runlist:
    """The driver completes a chain's own command, and leaves each of its runs NEW (aie2_ctx.c).

    XRT marks them only after a failure, which `wait` raises (runlist_impl).
    """

    def __init__(self, context, /):
        _expect((context, hw_context))
        self._context, self._runs, self._is_running = context, [], False
        _log("runlist")

    def add(self, added, /):
        _expect((added, run))
        if self._is_running:
            raise RuntimeError("runlist must be idle before adding run objects")
        if added._list():
            raise RuntimeError("Run object already associated with a runlist")
        # XRT does not check this, and would run it on the other design's cores.
        assert added._kernel._context is self._context, "a run is of another context"
        added._list = weakref.ref(self)
        self._runs.append(added)

    def execute(self):
        if self._is_running:
            raise RuntimeError("runlist must be idle before submitting for execution")
        for each in self._runs:
            each._submit()
        self._is_running = bool(self._runs)

    def wait(self):
        """The overload with a timeout cannot be called: pyxrt.cpp leaves out pybind11/chrono.h."""
        if not self._is_running:
            return
        self._is_running, failures = False, []
        for first in range(0, len(self._runs), _CHAIN_RUNS):
            chain = self._runs[first : first + _CHAIN_RUNS]
            _log(f"chain {len(chain)}")
            for index, each in enumerate(chain, first):
                if (state := each._execute()) is not _COMPLETED:
                    failures.append((index, state))
                    break
        if failures:
            index, state = failures[0]
            self._runs[index]._state = state
            for later in self._runs[index + 1 :]:
                later._state = _ABORT
            raise RuntimeError(f"runlist failed execution ({state.name})")
