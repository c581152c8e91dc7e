"""Packed weights have the same bytes on every machine. This is also run under Wine."""

import hashlib
import json
import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from support import language_checkpoints, parakeet_checkpoints, speaker_checkpoints
from wakeful.formats import exact

# It changes only together with `packing.VERSION`.
TINY_DIGEST = "acbd92123454b194f8dd0008c5a2127948158dc6b45b7ed4f91f50f0f99b2a46"
PACK = """
import sys, numpy, wakeful
silence = numpy.zeros(160, "f4")
wakeful.Transcriber("tiny", "cpu")
wakeful.Transcriber(sys.argv[1], "cpu")
wakeful.LanguageModel(sys.argv[2], "cpu", "int4")
wakeful.Transcriber("tiny", "cpu", speaker_model=sys.argv[3]).transcribe(silence, speakers=True)
"""
MACHINES = [{"OPENBLAS_NUM_THREADS": "1"}, {"OPENBLAS_NUM_THREADS": "2"}]
if platform.machine().lower() in ("x86_64", "amd64"):  # and a processor with no AVX or FMA
    newer = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    MACHINES.append({"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": newer})


def digests_of(cache):
    """Of each packed file's arrays, without its index, which holds the checkpoint's dates."""
    digests = {}
    for path in (cache / "packed").glob("*.bin"):
        data = path.read_bytes()[:-16]
        arrays = data[: -8 - int.from_bytes(data[-8:], "little")]
        digests[path.name] = hashlib.sha256(arrays).hexdigest()
    return digests


def test_tiny_has_its_pinned_digest(tmp_path):
    for number, machine in enumerate(MACHINES[:2]):
        cache = tmp_path / str(number)
        code = "import wakeful; wakeful.Transcriber('tiny', 'cpu')"
        environment = os.environ | machine | {"WAKEFUL_CACHE": str(cache)}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        every = json.dumps(sorted(digests_of(cache).values()))
        assert hashlib.sha256(every.encode()).hexdigest() == TINY_DIGEST, machine


@pytest.mark.whole
def test_every_kind_of_model_is_packed_alike_on_each_machine(tmp_path):
    parakeet = parakeet_checkpoints.write_checkpoint(tmp_path / "parakeet", "biased")
    llama = language_checkpoints.write_model(tmp_path / "llama", "llama")
    speakers = speaker_checkpoints.write_random(tmp_path / "speakers")
    found = []
    for number, machine in enumerate(MACHINES):
        environment = os.environ | machine | {"WAKEFUL_CACHE": str(tmp_path / str(number))}
        command = [sys.executable, "-c", PACK, parakeet, llama, speakers]
        subprocess.run(command, env=environment, check=True)
        found.append(digests_of(tmp_path / str(number)))
    assert len(found[0]) >= 13 and all(digests == found[0] for digests in found)


def test_an_exact_matmul_is_accurate_and_the_same_in_any_order():
    random = np.random.default_rng(0)
    left, right = (random.normal(size=shape).astype("f4") for shape in ((40, 1024), (1024, 30)))
    left *= np.logspace(-20, 20, 40, dtype="f4")[:, None]
    found, order = exact.matmul(left, right), random.permutation(1024)
    assert found.tobytes() == exact.matmul(left[:, order], right[order]).tobytes()
    expected = left.astype("f8") @ right
    assert max(np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)) < 4e-6
