"""The benchmark of many cores, on toy shapes and with no peer."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.environments import REPOSITORY
from wakeful import bench


def test_each_table_has_a_row_for_the_tier(tmp_path):
    audio = Path(bench.__file__).with_name("speech.flac")
    options = "--models toy-parakeet toy-qwen --seconds 5 --threads 1 --tiers portable --peers"
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.cores", "--audio", audio, *options.split()],
        cwd=REPOSITORY,
        env=os.environ | {"WAKEFUL_BENCHMARK_DIR": str(tmp_path)},
        text=True,
    )
    assert "on 5 s of speech" in output
    assert output.count("| wakeful, portable ") == 3
