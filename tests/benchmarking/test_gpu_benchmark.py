"""`python -m benchmarks.gpu`, on PyTorch's CPU and with toy shapes."""

import os
import subprocess
import sys
from collections import defaultdict

import pytest

from benchmarks.audio import read_pcm16
from benchmarks.environments import REPOSITORY
from benchmarks.gpu.recordings import SPEECH

pytestmark = pytest.mark.comparison


@pytest.fixture
def benchmark_with(tmp_path):
    def run(arguments, **variables):
        command = f"-m benchmarks.gpu --device torch:cpu --runs 1 {arguments}"
        variables |= {"WAKEFUL_BENCHMARK_DIR": str(tmp_path), "OMP_NUM_THREADS": "1"}
        return subprocess.run(
            [sys.executable, *command.split()],
            cwd=REPOSITORY,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def tokens_by_task(printed):
    found = defaultdict(dict)
    for line in printed.splitlines():
        if line.startswith("| toy-"):
            job, _, _, _, tokens, *_ = map(str.strip, line.strip("|").split("|"))
            task, engine = job.split(": ")
            found[task][engine] = int(tokens)
    return found


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("model", "tasks"), [("toy-parakeet", 2), ("toy-whisper", 2), ("toy-qwen", 1)]
)
def test_every_engine_does_the_same_work_with_no_network(model, tasks, benchmark_with):
    arguments = f"{model} --minutes 1.2 --peer-batch 2 --tokens 16 --check --tests="
    done = benchmark_with(arguments, TORCHDYNAMO_DISABLE="1")  # compiling would take minutes
    assert done.returncode == 0, done.stderr
    assert "Measured, with random weights" in done.stdout
    assert ("batch_size=1" in done.stdout) == (model != "toy-qwen")
    found = tokens_by_task(done.stdout)
    assert len(found) == tasks
    for tokens in found.values():
        ours, *_, generated, looped = tokens.values()
        assert generated == looped == pytest.approx(ours, rel=0.1, abs=6)


def test_a_worker_that_is_not_warm_in_time_is_named_and_dropped(benchmark_with):
    done = benchmark_with("toy-qwen --engines generate --minutes 1 --tokens 9999 --patience 1")
    assert "toy-qwen, transformers, compiled: dropped" in done.stdout
    assert (done.returncode, tokens_by_task(done.stdout)) == (0, {})


def test_the_peers_features_are_those_of_transformers_extractor():
    import torch
    from transformers import WhisperFeatureExtractor

    from benchmarks.gpu.peer.chunks import CHUNK_SAMPLES
    from benchmarks.gpu.peer.features import WhisperFeatures

    pcm = read_pcm16(SPEECH)[:100_000]
    wanted = WhisperFeatureExtractor()(pcm / 32768, sampling_rate=16_000).input_features
    found = WhisperFeatures(80, CHUNK_SAMPLES, torch.device("cpu"))(torch.from_numpy(pcm)[None])
    assert abs(found.numpy() - wanted).max() < 1e-3
