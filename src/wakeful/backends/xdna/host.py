"""The real array, through a worker process that is replaced if it fails.

What a `run` costs beside the dispatch itself:

- one round trip to the worker (`worker_process.round_trip_seconds` measures it);
- one `clflush` of each cache line that was declared changed or is a result, on the worker's thread;
- no copies. The NPU reads and writes the pages behind `DeviceBuffer.bytes`. Only with a driver that
  cannot pin them (`XrtArray.copies` is then 1) is each of those bytes also copied once.
"""

import os
import tempfile
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import groupby
from threading import Lock
from typing import NamedTuple

from wakeful.backends.xdna import toolchain
from wakeful.backends.xdna.arena import Arena, SharedBuffer
from wakeful.backends.xdna.chips import NPU1
from wakeful.backends.xdna.design import ArrayJob, Bytes, DeviceBuffer, InstructionStream
from wakeful.backends.xdna.worker_process import WorkerProcess
from wakeful.errors import DeviceError, DeviceMemoryError, warn

MAX_DESIGNS = 3  # loaded at once: npu1 has six contexts for the whole system
# Instructions lie in a heap of 64 MiB, in blocks of 32 KiB. The contexts need some of it too.
_MAX_INSTRUCTION_BYTES, _HEAP_BLOCK_BYTES = 48 << 20, 32 << 10
_XRT_LOCKED_BYTES = 96 << 20  # that heap, and a page for each run that the worker keeps
MEMLOCK_FIX = (
    "make it unlimited in /etc/security/limits.conf, or for a service with LimitMEMLOCK=infinity"
)


class _HeapEntry(NamedTuple):
    design: str
    size: int


class _SharedJob(NamedTuple):
    stream: InstructionStream
    buffers: list[SharedBuffer]


class _WorkerConnection:
    """One worker, and the designs, streams and buffers that it holds. Each is sent on first use."""

    def __init__(self, python: str, arena: Arena) -> None:
        self.worker = WorkerProcess(python, arena)
        self._offsets: set[int] = set()
        # In both, the last used is last.
        self._designs: OrderedDict[str, None] = OrderedDict()
        self._streams: OrderedDict[str, _HeapEntry] = OrderedDict()

    def release(
        self, offsets: Sequence[int] = (), streams: Sequence[str] = (), designs: Sequence[str] = ()
    ) -> None:
        offsets = [offset for offset in offsets if offset in self._offsets]
        if offsets or streams or designs:
            self.worker.ask("release", offsets=offsets, streams=streams, designs=designs)
        self._offsets.difference_update(offsets)
        for name in streams:
            del self._streams[name]
        for name in designs:
            del self._designs[name]

    def _load_file(self, command: str, data: Bytes, **arguments: str) -> None:
        with tempfile.NamedTemporaryFile(suffix=".bin") as file:
            data.tofile(file.name)
            self.worker.ask(command, path=file.name, **arguments)

    def load_design(self, name: str, xclbin: Bytes, is_npu1: bool) -> None:
        if name not in self._designs:
            if len(self._designs) == MAX_DESIGNS:
                # npu1's firmware fails the next context's runs unless every old context has gone
                # (MLIR-AIE's xrtruntime/hostruntime.py).
                unloaded = list(self._designs) if is_npu1 else [next(iter(self._designs))]
                streams = [key for key, entry in self._streams.items() if entry.design in unloaded]
                self.release(streams=streams, designs=unloaded)
            self._load_file("load_design", xclbin, name=name)
            self._designs[name] = None
        self._designs.move_to_end(name)

    def load_streams(self, design: str, streams: dict[str, Bytes]) -> None:
        """Have all of these in the heap at once, at the cost of those longest unused."""
        for name in streams.keys() & self._streams.keys():
            self._streams.move_to_end(name)
        for name, instructions in streams.items():
            if name in self._streams:
                continue
            size = -(-len(instructions) // _HEAP_BLOCK_BYTES) * _HEAP_BLOCK_BYTES
            while size + sum(e.size for e in self._streams.values()) > _MAX_INSTRUCTION_BYTES:
                oldest = next(iter(self._streams), name)
                if oldest in streams:
                    raise DeviceError(
                        f"a chain of {design} has more instructions than the NPU holds"
                    )
                self.release(streams=[oldest])
            self._load_file("load_stream", instructions, name=name, design=design)
            self._streams[name] = _HeapEntry(design, size)

    def run(self, jobs: Sequence[_SharedJob]) -> None:
        """Run jobs of one design, whose streams are loaded."""
        new, changes = [], []
        for offset, buffer in {b.offset: b for job in jobs for b in job.buffers}.items():
            spans = buffer.take_changes()
            if offset in self._offsets:
                changes += [(offset, start, stop) for start, stop in spans]
            else:
                new.append((offset, len(buffer.bytes)))
        if new:
            self.worker.ask("attach", regions=new)
            self._offsets.update(offset for offset, _ in new)
        reads: dict[int, int] = {}
        for stream, buffers in jobs:
            offset = buffers[-1].offset
            reads[offset] = max(reads.get(offset, 0), stream.buffers[-1].bytes)
        chain = [(stream.name, [buffer.offset for buffer in buffers]) for stream, buffers in jobs]
        self.worker.ask("run", jobs=chain, changes=changes, reads=list(reads.items()))


class XrtArray:
    """An `AieArray`. The arena outlives a worker, so the next one finds every buffer as it was."""

    device_name: str
    copies: int  # of each byte on its way to or from the NPU

    def __init__(self, python: str, memlock_bytes: int | None = None, share: bool = True) -> None:
        """`python` is an interpreter that has pyxrt. Without `share`, the worker copies."""
        self._python, self._memlock_bytes, self._lock = python, memlock_bytes, Lock()
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._arena = Arena(memory)
        self._compiled: dict[str, toolchain.CompiledStream] = {}
        self._connection: _WorkerConnection | None = None
        self.copies = 0 if share else 1
        self._attempt(lambda _: None)

    def _open(self, worker: WorkerProcess) -> None:
        self.device_name = str(worker.ask("open"))
        if not self.copies and (reason := worker.ask("try_sharing")):
            self.copies = 1
            warn(
                "this NPU driver cannot use Wakeful's memory in place, so data is copied and "
                f"weights take twice the memory; a matching amdxdna and XRT plugin can ({reason})"
            )
        if self.copies:
            worker.ask("use_copies")

    def _attempt(self, work: Callable[[_WorkerConnection], None]) -> None:
        try:
            if self._connection is None:
                self._connection = _WorkerConnection(self._python, self._arena)
                self._open(self._connection.worker)
            work(self._connection)
        except BaseException:  # an interrupt too, whose late answer would be taken for the next
            if self._connection:
                self._connection.worker.end()
            self._connection = None
            raise

    def _free_collected(self) -> None:
        if not (offsets := self._arena.take_collected()):
            return
        try:
            if self._connection:
                self._attempt(lambda connection: connection.release(offsets))
        except DeviceError as error:
            warn(f"{error}; starting afresh")
        finally:  # a worker that failed has been ended, and so has let go too
            for offset in offsets:
                self._arena.free(offset)

    def prepare(self, stream: InstructionStream) -> None:
        if stream.name not in self._compiled:
            self._compiled[stream.name] = toolchain.compiled(stream)

    def allocate(self, size: int, *, is_result: bool = False) -> DeviceBuffer:
        if size < 1:
            raise DeviceError(f"a buffer cannot have {size} bytes")
        with self._lock:
            self._free_collected()
            needed = _XRT_LOCKED_BYTES + self._arena.used_bytes + size
            if self._memlock_bytes is not None and needed > self._memlock_bytes:
                raise DeviceMemoryError(
                    f"the NPU needs at least {needed >> 20} MB of locked memory, and the memlock "
                    f"limit is {self._memlock_bytes >> 20} MB; {MEMLOCK_FIX}"
                )
            return self._arena.allocate(size, is_result)

    def run(self, jobs: Sequence[ArrayJob]) -> None:
        checked = [_SharedJob(job.stream, job.checked_buffers(SharedBuffer)) for job in jobs]
        for job in checked:
            self.prepare(job.stream)

        def work(connection: _WorkerConnection) -> None:
            is_npu1 = any(mark in self.device_name for mark in NPU1.marks)
            for design, group in groupby(checked, lambda job: job.stream.design.name):
                chain = list(group)
                compiled = {job.stream.name: self._compiled[job.stream.name] for job in chain}
                connection.load_design(design, compiled[chain[0].stream.name].xclbin, is_npu1)
                connection.load_streams(design, {n: c.instructions for n, c in compiled.items()})
                connection.run(chain)

        with self._lock:
            self._free_collected()
            try:
                self._attempt(work)
            except DeviceError as error:
                warn(f"{error}; trying once more, afresh")
                self._attempt(work)
