"""The process that talks to the NPU through pyxrt, which holds the GIL and can crash.

It needs only the standard library, because pyxrt may belong to another Python than Wakeful's. It
reads a JSON request a line and answers each. Data passes through a shared file, from its start.
"""

import json
import mmap
import os
import sys
from importlib import import_module
from typing import Any

_START = 3  # the opcode that runs an instruction stream
_FIRST_BUFFER = 3  # the opcode, the instructions and their length come before


def send(xrt: Any, buffer: Any, data: memoryview, start: int = 0) -> None:
    memoryview(buffer.map()).cast("B")[start : start + len(data)] = data
    buffer.sync(xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE, len(data), start)


def receive(xrt: Any, buffer: Any, target: memoryview, start: int) -> None:
    buffer.sync(xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE, len(target), start)
    target[:] = memoryview(buffer.map()).cast("B")[start : start + len(target)]


class Loaded:
    """A design on the array, with the buffers that its runs reuse."""

    def __init__(self, xrt: Any, device: Any, path: str, instructions: memoryview) -> None:
        self.xrt, self.device = xrt, device
        xclbin = xrt.xclbin(path)
        device.register_xclbin(xclbin)
        self.context = xrt.hw_context(device, xclbin.get_uuid())
        self.kernel = xrt.kernel(self.context, xclbin.get_kernels()[0].get_name())
        self.length = len(instructions)
        self.instructions = xrt.bo(device, self.length, xrt.bo.cacheable, self.kernel.group_id(1))
        send(xrt, self.instructions, instructions)
        self.pools: dict[int, list[Any]] = {}

    def buffer(self, place: int, size: int) -> Any:
        group = self.kernel.group_id(_FIRST_BUFFER + place)
        return self.xrt.bo(self.device, size, self.xrt.bo.host_only, group)

    def pooled(self, place: int, size: int, count: int) -> list[Any]:
        pool = self.pools.setdefault(place, [])
        pool += [self.buffer(place, size) for _ in range(count - len(pool))]
        return pool[:count]

    def execute(self, jobs: list[tuple[Any, ...]]) -> None:
        xrt, lead = self.xrt, (_START, self.instructions, self.length)
        chain = xrt.runlist(self.context)
        for buffers in jobs:
            run = xrt.run(self.kernel)
            for index, argument in enumerate((*lead, *buffers)):
                run.set_arg(index, argument)
            chain.add(run)
        chain.execute()
        chain.wait()  # raises if a run failed; those that did not are left in the state NEW


class XrtWorker:
    def __init__(self, shared: memoryview) -> None:
        self.shared = shared
        self.designs: dict[str, Loaded] = {}
        self.kept: dict[int, Any] = {}

    def open(self) -> str:
        self.xrt = import_module("pyxrt")
        self.device = self.xrt.device(0)
        return str(self.device.get_info(self.xrt.xrt_info_device.name))

    def load(self, design: str, xclbin: str, size: int) -> None:
        self.designs[design] = Loaded(self.xrt, self.device, xclbin, self.shared[:size])

    def unload(self, design: str) -> None:
        loaded = self.designs.pop(design)
        del loaded.pools, loaded.instructions, loaded.kernel  # before their context

    def keep(self, design: str, number: int, size: int) -> None:
        self.kept[number] = self.designs[design].buffer(1, size)
        send(self.xrt, self.kept[number], self.shared[:size])

    def refresh(self, number: int, spans: list[list[int]]) -> None:
        rest = self.shared
        for start, stop in spans:
            send(self.xrt, self.kept[number], rest[: stop - start], start)
            rest = rest[stop - start :]

    def drop(self, numbers: list[int]) -> None:
        for number in numbers:
            del self.kept[number]

    def run(self, design: str, sizes: list[int], runs: list[list[int]]) -> None:
        loaded, (input_size, result_size), rest = self.designs[design], sizes, self.shared
        given = loaded.pooled(0, input_size, 1 + max(run[0] for run in runs))
        for index, buffer in enumerate(given):
            send(self.xrt, buffer, self.shared[index * input_size :][:input_size])
        pairs = list(zip(runs, loaded.pooled(2, result_size, len(runs)), strict=True))
        loaded.execute([(given[a], self.kept[b], result) for (a, b, _, _), result in pairs])
        for (_, _, start, stop), result in pairs:
            if stop > start:
                receive(self.xrt, result, rest[: stop - start], start)
                rest = rest[stop - start :]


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
    os._exit(0)  # XRT's objects crash if they go in the wrong order, and the driver frees them all


if __name__ == "__main__":
    main()
