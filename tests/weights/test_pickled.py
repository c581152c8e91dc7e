"""The reader of PyTorch's checkpoints."""

import pickle
from contextlib import suppress

import numpy as np
import pytest

from support.speaker_checkpoints import pickled, tensor_opcodes, write_archive, write_checkpoint
from wakeful.errors import ModelError
from wakeful.graph.ops import Tensor
from wakeful.weights import pickled as reader

STORAGES = {"0": np.arange(12, dtype=np.float32)}
W = Tensor("w", (2, 3))


def read(path, tensor=W):
    with reader.PickledCheckpoint(path) as checkpoint:
        return checkpoint.read(tensor)


def test_a_tensor_is_a_view_of_its_storage(tmp_path):
    path = write_archive(tmp_path / "a.pt", {"w": tensor_opcodes("0", (2, 3), (1, 4), 2)}, STORAGES)
    np.testing.assert_array_equal(read(path), [[2, 6, 10], [3, 7, 11]])


def test_nothing_that_a_file_names_is_called(tmp_path):
    made = tmp_path / "made"
    call = b"cos\nmkdir\n" + pickled((str(made),)) + b"R"
    entries = {"call": call, "w": tensor_opcodes("0", (2, 3), (3, 1))}
    assert read(write_archive(tmp_path / "a.pt", entries, STORAGES)).sum() == 15
    assert not made.exists()
    pickle.loads(call + b".")
    assert made.exists()


# A tuple of two of itself, 64 deep.
ENDLESS = b")" + b"q\x00h\x00\x86" * 64


@pytest.mark.parametrize(
    ("opcodes", "message"),
    [
        (tensor_opcodes("0", (3, 2), (2, 1)), r"has the shape \[3, 2\]"),
        (tensor_opcodes("0", (2, 3), (3, 1), 7), "outside its storage"),
        (tensor_opcodes("0", (2, 3), (-3, 1), 3), "outside its storage"),
        (tensor_opcodes("0", (2, 3), (2**63, 1)), "outside its storage"),
        (tensor_opcodes("1", (2, 3), (3, 1)), "no item named 'archive/data/1'"),
        (tensor_opcodes("0", (2, 3), (3, 1), kind="LongStorage"), "does not hold floats"),
        (tensor_opcodes("0", (2, 3), (3, 1)).replace(pickled("0"), ENDLESS), "not described as"),
        (b"}" + ENDLESS + b"Ns", "has no tensor w"),
        (b"(ios\ngetcwd\n", "the opcode INST"),
        (b"h\x07", "is damaged"),
    ],
    ids=range(10),
)
def test_a_bad_description_is_refused(tmp_path, opcodes, message):
    with pytest.raises(ModelError, match=message):
        read(write_archive(tmp_path / "a.pt", {"w": opcodes}, STORAGES))


def test_bad_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "a.pt"
    with pytest.raises(ModelError, match=r"a\.pt is damaged.*(No such file|cannot find)"):
        read(path)
    write_checkpoint(path, {"w": np.full(W.shape, np.nan, np.float32)})
    with pytest.raises(ModelError, match="NaN"):
        read(path)
    monkeypatch.setattr(reader, "_MAX_STORAGE_BYTES", 20)
    with pytest.raises(ModelError, match="more than 20 bytes"):
        read(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ModelError, match="not a zip file"):
        read(path)


def test_no_damaged_byte_gives_wrong_weights(tmp_path):
    weights = STORAGES["0"][:6].reshape(W.shape)
    path = write_checkpoint(tmp_path / "a.pt", {"w": weights})
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        path.write_bytes(whole[:at] + bytes([byte ^ 0x55]) + whole[at + 1 :])
        with suppress(ModelError):
            np.testing.assert_array_equal(read(path), weights)


@pytest.mark.comparison
def test_it_reads_what_pytorch_saves(tmp_path):
    import torch

    whole = torch.arange(24.0).reshape(4, 6)
    tensors = {"view": whole.T[1:4, ::2], "half": whole.half(), "double": whole.double()}
    torch.save({"epoch": 3, "other": [range(2), 0.5], "state_dict": tensors}, tmp_path / "a.pt")
    for name, tensor in tensors.items():
        found = read(tmp_path / "a.pt", Tensor(name, tuple(tensor.shape)))
        np.testing.assert_array_equal(found, tensor.numpy())
