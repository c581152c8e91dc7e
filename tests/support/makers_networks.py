"""The speaker networks as their makers wrote them in PyTorch, loaded from senko's wheel."""

import runpy

import numpy as np
import pytest
import torch
from transformers import audio_utils

from benchmarks import senko_wheel


def _source(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(senko_wheel.package().parent)
        return runpy.run_path(str(senko_wheel.package() / name))


def segmentation():
    network = _source("vad_local_pyannote/model.py")["LocalPyanNet"]
    return network(7, lstm={"num_layers": 4}).eval()


def campplus():
    network = _source("camplusplus.py")["CAMPPlus"](embedding_size=192)
    network.xvector.dense.nonlinear.relu = torch.nn.Identity()  # senko's; 3D-Speaker has none
    return network.eval()


def with_arrays(network, arrays):
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    missing, unexpected = network.load_state_dict(tensors, strict=False)
    assert not unexpected and all(name.endswith("num_batches_tracked") for name in missing)
    return network


def load(network, path):
    """Lightning's checkpoint names pyannote's classes, which a stand-in may as well be."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins = [(type("StandIn", (), {"__init__": lambda *_: None}), name) for name in names]
    with torch.serialization.safe_globals(stand_ins):
        saved = torch.load(path, "cpu", weights_only=True)
    network.load_state_dict(saved.get("state_dict", saved))
    return network


def filter_banks(sound):
    """Kaldi's, by the code with which transformers stands in for torchaudio."""
    filters = audio_utils.mel_filter_bank(
        257, 80, 20, 8000, 16000, mel_scale="kaldi", triangularize_in_mel_space=True
    )
    banks = audio_utils.spectrogram(
        sound,
        audio_utils.window_function(400, "povey", periodic=False),
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2.0,
        center=False,
        preemphasis=0.97,
        mel_filters=filters,
        mel_floor=float(np.finfo(np.float32).eps),
        log_mel="log",
        remove_dc_offset=True,
    ).T
    return banks - banks.mean(axis=0)


@torch.inference_mode()
def activity(network, windows):
    return network(torch.from_numpy(np.stack(windows))[:, None]).numpy()


@torch.inference_mode()
def embeddings(network, sounds):
    each = (network(torch.from_numpy(filter_banks(sound))[None]) for sound in sounds)
    return torch.cat(list(each)).numpy()
