"""The folder that keeps peers, converted models, joined recordings and cached transcripts.

Imports outside the standard library are late, so that `corpus` loads without them.
"""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path


class BenchmarkError(Exception):
    """A failure that is reported as one line, without a traceback."""


def work_folder() -> Path:
    if chosen := os.environ.get("WAKEFUL_BENCHMARK_DIR"):
        return Path(chosen).resolve()
    from platformdirs import user_cache_path

    return user_cache_path("wakeful-benchmarks")


def build_once(target: Path, build: Callable[[Path], object]) -> Path:
    """Has `build` write a file or folder, which appears at `target` only when it is whole."""
    if target.exists():
        return target
    from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if not target.exists():
            partial = target.with_name(f".partial-{target.name}")
            shutil.rmtree(partial, ignore_errors=True)
            build(partial)
            partial.replace(target)
    return target


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
