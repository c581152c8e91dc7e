"""A small random checkpoint in the layout of moondream/parakeet-ultra, from a hub on loopback."""

import os
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

import wakeful
from support.commands import COMMAND
from support.media import clip_path
from support.mock_hub import serving
from support.parakeet_checkpoints import write_checkpoint
from support.whisper_checkpoints import save_weights


def write_ultra(folder):
    """Three files, with f16 matrices beside f32 vectors, and tensors that no graph reads."""
    weights = load_file(write_checkpoint(folder, dtype="f16") / "model.safetensors")
    weights = {name: a.astype(np.float32) if a.ndim == 1 else a for name, a in weights.items()}
    for layer in range(2):
        weights[f"encoder.layers.{layer}.conv.norm.num_batches_tracked"] = np.array(7, np.int64)
    for name, shape in {"proj": (4, 32, 1), "ctx": (4, 4, 5), "out": (1, 4, 1)}.items():
        weights[f"vad_head.{name}.weight"] = np.ones(shape, np.float16)
        weights[f"vad_head.{name}.bias"] = np.ones(shape[0], np.float16)
    save_weights(folder, weights)
    return folder


@pytest.mark.whole
@pytest.mark.filterwarnings("ignore:some speech is unclear")
def test_it_is_fetched_by_its_short_name_and_gives_the_plain_layouts_text(tmp_path):
    plain = wakeful.Transcriber(write_checkpoint(tmp_path / "plain", dtype="f16"))
    expected = plain.transcribe(clip_path("command")).text
    with serving(write_ultra(tmp_path / "ultra"), tmp_path / "downloads") as hub:
        done = subprocess.run(
            [*COMMAND, "transcribe", str(clip_path("command")), "--model", "parakeet-ultra"],
            env=os.environ | hub.variables,
            capture_output=True,
            encoding="utf-8",
            check=True,
        )
    assert any(path.startswith("/moondream/parakeet-ultra/") for path in hub.requests)
    assert expected
    assert done.stdout.split() == expected.split()
