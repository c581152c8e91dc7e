"""What it costs a host to hand work to an NPU, timed with no NPU."""

import ctypes
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

_REPEATS = 200
_FLUSHED_BYTES = 4 << 20  # about one matmul's result
# The NPU is not coherent with the CPU's caches, so XRT syncs a buffer by flushing it line by line.
_FLUSH = """
#include <immintrin.h>
extern "C" void flush(const char* bytes, long size) {
  _mm_mfence();
  for (long at = 0; at < size; at += 64) _mm_clflush(bytes + at);
  _mm_mfence();
}
"""
_ECHO = "import json, sys\nfor line in sys.stdin: print(json.dumps(json.loads(line)), flush=True)"


def flushed_bytes_per_second() -> list[float]:
    """Of a buffer that was just written, as an input is, and just read, as a result is."""
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "flush.so"))
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        command = [*compiler, "-O2", "-shared", "-fPIC", "-xc++", "-", "-o", library]
        subprocess.run(command, input=_FLUSH, text=True, check=True)
        flush = ctypes.CDLL(library).flush
    buffer, found = np.zeros(_FLUSHED_BYTES, np.uint8), []
    for touch in (lambda: buffer.fill(1), buffer.max):
        seconds = []
        for _ in range(_REPEATS):
            touch()
            start = time.thread_time()
            flush(ctypes.c_void_p(buffer.ctypes.data), ctypes.c_long(len(buffer)))
            seconds.append(time.thread_time() - start)
        found.append(len(buffer) / median(seconds))
    return found


def round_trip_seconds() -> float:
    """A line of JSON to a sleeping process and back, as the worker is spoken to."""
    request, seconds = json.dumps(["run", {"chain": 1, "syncs": [[0, 0, 1 << 20]] * 2}]), []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _ECHO], **pipes) as worker:
        for _ in range(_REPEATS):
            time.sleep(1e-3)
            start = time.perf_counter()
            print(request, file=worker.stdin, flush=True)
            json.loads(worker.stdout.readline())
            seconds.append(time.perf_counter() - start)
    return median(seconds)
