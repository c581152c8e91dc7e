"""What it costs a host to hand work to an NPU, timed with no NPU."""

import ctypes
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from wakeful.backends.xdna.design import ArrayJob, DeviceBuffer
from wakeful.backends.xdna.simulator import SimulatedArray

_COPIED_BYTES = 128 << 20
# The NPU is not coherent with the CPU's caches, so XRT syncs a buffer by flushing it line by line.
_FLUSH = """
#include <immintrin.h>
extern "C" void flush(const char* bytes, long size) {
  _mm_mfence();
  for (long at = 0; at < size; at += 64) _mm_clflush(bytes + at);
  _mm_mfence();
}
"""


def _build_flush() -> Callable[..., None]:
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "flush.so"))
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        command = [*compiler, "-O2", "-shared", "-fPIC", "-xc++", "-", "-o", library]
        subprocess.run(command, input=_FLUSH, text=True, check=True)
        return ctypes.CDLL(library).flush


class IdleArray(SimulatedArray):
    """Once `is_idle`, it computes nothing, and only flushes each job's input and result as the
    worker would. So the CPU's passes find them in memory, and not in its caches."""

    def __init__(self) -> None:
        super().__init__()
        self.is_idle, self._flush = False, _build_flush()
        self.flushes: tuple[list[float], list[float]] = [], []  # bytes a second: inputs, results
        self.flush_seconds = 0.0

    def allocate(self, size: int, *, is_result: bool = False) -> DeviceBuffer:
        if not (self.is_idle and is_result):
            return super().allocate(size, is_result=is_result)
        buffer = super().allocate(size)
        np.random.default_rng(0).standard_normal(out=buffer.bytes.view("f4"), dtype="f4")
        return buffer

    def run(self, jobs: Sequence[ArrayJob]) -> None:
        if not self.is_idle:
            super().run(jobs)
            return
        for stream, buffers in jobs:
            for place in (0, -1):
                address, size = buffers[place].bytes.ctypes.data, stream.buffers[place].bytes
                start = time.thread_time()
                self._flush(ctypes.c_void_p(address), ctypes.c_long(size))
                seconds = time.thread_time() - start
                self.flushes[place].append(size / seconds)
                self.flush_seconds += seconds


def copied_bytes_per_second() -> float:
    """Between buffers that are larger than the caches, since a device has just written one."""
    source, target = np.ones((2, _COPIED_BYTES), np.uint8)
    seconds = []
    for _ in range(5):
        start = time.thread_time()
        target[:] = source
        seconds.append(time.thread_time() - start)
    return _COPIED_BYTES / median(seconds)
