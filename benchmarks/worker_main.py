"""The process that holds one loaded engine. It reads one Python literal a line, and answers each.

The first line says what to load; each later one is a `(path, language)` to transcribe, or a
`(prompt, count)` to generate from.
"""

import ast
import importlib
import os
import sys
import time
from pathlib import Path


def peak_memory_bytes() -> int:
    # On Linux, ru_maxrss carries the parent's peak across exec. VmHWM does not.
    if sys.platform == "linux":
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # bytes on macOS


def main() -> None:
    # Engines print, from C++ too, so their standard output is moved to standard error.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    adapter, *arguments = ast.literal_eval(sys.stdin.readline())
    work = importlib.import_module(f"benchmarks.adapters.{adapter}").load(*arguments)
    print(ascii("ready"), file=replies, flush=True)
    for line in sys.stdin:
        request = ast.literal_eval(line)
        start = time.perf_counter()
        result = work(*request)
        if not isinstance(result, str):
            result = [(token, time.perf_counter() - start) for token in result]
        seconds = time.perf_counter() - start
        print(ascii((result, seconds, peak_memory_bytes())), file=replies, flush=True)


if __name__ == "__main__":
    main()
