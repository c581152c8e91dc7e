"""The process that talks to the NPU through pyxrt, which holds the GIL and can crash.

It needs only the standard library, because pyxrt may belong to another Python than Wakeful's. It
reads a JSON request a line and answers each. Data never passes through the pipe: a buffer is a
region of the arena, which both processes map, and is known by its offset there.
"""

import ctypes
import json
import mmap
import os
import sys
from collections import OrderedDict
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

_START = 3  # the opcode that runs an instruction stream
_INSTRUCTIONS_ARGUMENT = 1
_HOST_BANK = 0  # to which the compiler connects every data buffer
MAX_RUNS = 4096  # kept for reuse; each locks a page of memory

# pybind11 takes a `void *` only in a capsule. The arguments: a pointer, a name and a destructor.
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _SharedRegion:
    """The driver pins the arena's own pages, so a sync only flushes the CPU's cache."""

    def __init__(self, xrt: Any, device: Any, region: memoryview) -> None:
        self._directions = xrt.xclBOSyncDirection
        address = ctypes.addressof(ctypes.c_char.from_buffer(region))
        self.bo = xrt.ext.bo(device, _capsule(address, None, None), len(region))
        self.send(0, len(region))

    def send(self, start: int, stop: int) -> None:
        self.bo.sync(self._directions.XCL_BO_SYNC_BO_TO_DEVICE, stop - start, start)

    def receive(self, size: int) -> None:
        self.bo.sync(self._directions.XCL_BO_SYNC_BO_FROM_DEVICE, size, 0)


class _CopiedRegion:
    """XRT allocates the buffer, and a sync also copies between it and the arena."""

    def __init__(self, xrt: Any, device: Any, region: memoryview) -> None:
        self._directions, self._region = xrt.xclBOSyncDirection, region
        self.bo = xrt.bo(device, len(region), xrt.bo.host_only, _HOST_BANK)
        self._mapped = memoryview(self.bo.map()).cast("B")
        self.send(0, len(region))

    def send(self, start: int, stop: int) -> None:
        self._mapped[start:stop] = self._region[start:stop]
        self.bo.sync(self._directions.XCL_BO_SYNC_BO_TO_DEVICE, stop - start, start)

    def receive(self, size: int) -> None:
        self.bo.sync(self._directions.XCL_BO_SYNC_BO_FROM_DEVICE, size, 0)
        self._region[:size] = self._mapped[:size]


class _LoadedDesign(NamedTuple):
    kernel: Any
    context: Any


class _LoadedStream(NamedTuple):
    design: str
    instructions: Any
    size: int


class _Chain(NamedTuple):
    """A run has only its buffers' addresses, so a chain must go before any of them does."""

    runs: list[Any]
    runlist: Any  # None for one run


ChainKey = tuple[tuple[str, tuple[int, ...]], ...]  # each job's stream and buffers


class XrtWorker:
    """Each public method is a request."""

    def __init__(self, arena: memoryview) -> None:
        self._arena = arena
        self._region_type: type[_SharedRegion | _CopiedRegion] = _SharedRegion
        self._regions: dict[int, _SharedRegion | _CopiedRegion] = {}
        self._designs: dict[str, _LoadedDesign] = {}
        self._streams: dict[str, _LoadedStream] = {}
        self._chains: OrderedDict[ChainKey, _Chain] = OrderedDict()  # the last used is last

    def ping(self) -> None:
        """Do nothing, so that the round trip can be timed."""

    def open(self) -> str:
        self._xrt = import_module("pyxrt")
        if not hasattr(self._xrt, "runlist"):
            raise RuntimeError("this pyxrt has no run lists; install XRT 2.21 or later")
        self._device = self._xrt.device(0)
        return str(self._device.get_info(self._xrt.xrt_info_device.name))

    def try_sharing(self) -> str | None:
        """Return the driver's reason if it cannot pin a page of shared memory."""
        page = memoryview(mmap.mmap(-1, mmap.PAGESIZE))  # it must outlive its buffer
        try:
            _SharedRegion(self._xrt, self._device, page)
        except RuntimeError as error:
            return str(error)
        return None

    def use_copies(self) -> None:
        self._region_type = _CopiedRegion

    def load_design(self, name: str, path: str) -> None:
        xclbin = self._xrt.xclbin(path)
        self._device.register_xclbin(xclbin)
        try:
            context = self._xrt.hw_context(self._device, xclbin.get_uuid())
        except RuntimeError as error:
            message = f"the NPU gave no hardware context; other programs may hold them all: {error}"
            raise RuntimeError(message) from error
        kernel = self._xrt.kernel(context, xclbin.get_kernels()[0].get_name())
        self._designs[name] = _LoadedDesign(kernel, context)

    def load_stream(self, name: str, design: str, path: str) -> None:
        xrt, data = self._xrt, Path(path).read_bytes()
        group = self._designs[design].kernel.group_id(_INSTRUCTIONS_ARGUMENT)
        instructions = xrt.bo(self._device, len(data), xrt.bo.cacheable, group)
        memoryview(instructions.map()).cast("B")[:] = data
        instructions.sync(xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE, len(data), 0)
        self._streams[name] = _LoadedStream(design, instructions, len(data))

    def attach(self, regions: list[list[int]]) -> None:
        """Make a buffer of each offset and size, with what the arena now holds there."""
        for offset, size in regions:
            region = self._arena[offset : offset + size]
            self._regions[offset] = self._region_type(self._xrt, self._device, region)

    def release(self, offsets: list[int], streams: list[str], designs: list[str]) -> None:
        """Free these, after the chains that use them. A design's streams must be among them."""
        gone = {*offsets, *streams}
        for key in list(self._chains):
            if any(stream in gone or not gone.isdisjoint(buffers) for stream, buffers in key):
                del self._chains[key]
        for offset in offsets:
            del self._regions[offset]
        for name in streams:
            del self._streams[name]
        for name in designs:
            del self._designs[name]

    def run(self, jobs: list[list[Any]], changes: list[list[int]], reads: list[list[int]]) -> None:
        """Sync the changed spans, run jobs of one design, and sync the results."""
        chain = self._chain(tuple((stream, tuple(buffers)) for stream, buffers in jobs))
        for offset, start, stop in changes:
            self._regions[offset].send(start, stop)
        if chain.runlist is None:
            chain.runs[0].start()
            state = chain.runs[0].wait()
            if state != self._xrt.ert_cmd_state.ERT_CMD_STATE_COMPLETED:
                raise RuntimeError(f"a run ended in {state}")
        else:
            chain.runlist.execute()
            chain.runlist.wait()  # raises if a run failed; those that did not stay in the state NEW
        for offset, size in reads:
            self._regions[offset].receive(size)

    def _chain(self, key: ChainKey) -> _Chain:
        if key in self._chains:
            self._chains.move_to_end(key)
            return self._chains[key]
        kept = sum(map(len, self._chains))
        while self._chains and kept + len(key) > MAX_RUNS:
            kept -= len(self._chains.popitem(last=False)[0])
        runs, runlist = [self._new_run(*job) for job in key], None
        if len(runs) > 1:  # XRT itself submits a long list in parts
            runlist = self._xrt.runlist(self._designs[self._streams[key[0][0]].design].context)
            for run in runs:
                runlist.add(run)
        self._chains[key] = _Chain(runs, runlist)
        return self._chains[key]

    def _new_run(self, name: str, offsets: tuple[int, ...]) -> Any:
        stream = self._streams[name]
        run = self._xrt.run(self._designs[stream.design].kernel)
        buffers = [self._regions[offset].bo for offset in offsets]
        for index, argument in enumerate([_START, stream.instructions, stream.size, *buffers]):
            run.set_arg(index, argument)
        return run


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # XRT prints
    worker = XrtWorker(memoryview(mmap.mmap(int(sys.argv[1]), 0)))
    for line in sys.stdin:
        command, arguments = json.loads(line)
        try:
            reply = {"result": getattr(worker, command)(**arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
    os._exit(0)  # the driver frees everything, in an order that Python's exit would not keep


if __name__ == "__main__":
    main()
