"""The tests that need a GPU, which run while the engines warm up."""

import subprocess
import sys

from benchmarks.environments import REPOSITORY

GPU_TESTS = "tests/backends/test_torch.py -m comparison -k gpu"


def run_tests(selection: list[str], patience: float) -> tuple[bool, str]:
    """Whether they passed, and a line that says so. pytest prints the rest as it goes."""
    command = [sys.executable, "-u", "-m", "pytest", "-q", "--tb=short", *selection]
    try:
        status = subprocess.run(
            command, cwd=REPOSITORY, stdout=sys.stderr, timeout=patience, check=False
        ).returncode
    except subprocess.TimeoutExpired:
        return False, "the tests were stopped, since they did not end in time"
    return not status, f"the tests FAILED with status {status}" if status else "the tests passed"
