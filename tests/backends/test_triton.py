"""Our Triton kernels, on the interpreter. On a GPU, run `test_torch.py` with WAKEFUL_TRITON=1."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.comparison


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "selection",
    [
        "op_table or in_f16 or own_rows",
        "(rows_and_tokens and f32) or past_its_end or whispers_steps",
    ],
    ids=["ops", "models"],
)
def test_the_back_ends_tests_pass_on_the_interpreter(selection, tmp_path):
    """In a process of their own, since Triton chooses the interpreter when it is imported."""
    tests = Path(__file__).with_name("test_torch.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--timeout=500"]
    command += ["-m", "comparison"]
    variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    variables |= {"WAKEFUL_TRITON": "1", "TRITON_INTERPRET": "1", "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [*command, tests, "-k", f"not gpu and ({selection})"],
        env=variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-4000:]
