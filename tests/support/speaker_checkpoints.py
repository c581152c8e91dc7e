"""Checkpoints in PyTorch's format, written without PyTorch, and speaker networks of random weights.

Run as a module, it renews the results that PyTorch gives for those.
"""

import pickle
import pickletools
import zlib
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from wakeful.models.campplus import MIN_SOUND, CamPlusPlus
from wakeful.models.segmentation import WINDOW, Segmentation
from wakeful.speakers import checkpoints

BY_PYTORCH = Path(__file__).parents[1] / "speakers" / "networks_by_pytorch.npz"


def pickled(plain):
    """The opcodes that push a plain value."""
    return pickletools.optimize(pickle.dumps(plain, 2))[2:-1]


def tensor_opcodes(key, shape, strides, offset=0, kind="FloatStorage"):
    storage = b"(" + pickled("storage") + f"ctorch\n{kind}\n".encode() + pickled(key) + b"tQ"
    layout = b"".join(map(pickled, (offset, shape, strides, False)))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + b"tR"


def write_archive(path, entries, storages):
    """`entries` has the opcodes of each name's value."""
    items = b"".join(pickled(name) + opcodes for name, opcodes in entries.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}(" + items + b"u.")
        for key, array in storages.items():
            archive.writestr(f"archive/data/{key}", array.tobytes())
    return path


def write_checkpoint(path, arrays):
    entries = {
        name: tensor_opcodes(name, array.shape, tuple(step // 4 for step in array.strides))
        for name, array in arrays.items()
    }
    return write_archive(path, entries, arrays)


def _random(name, shape):
    """At scales that carry the input's changes through to the result."""
    uniform = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32)
    if name.endswith("hz_"):
        return (uniform - 0.2) * (9000 if "low" in name else 900)
    if name.endswith(".n_"):
        return np.arange(-125, 0)[None] * (2 * np.pi / 16000)
    if len(shape) > 1:
        return (uniform - 0.5) * (24 / np.prod(shape[1:])) ** 0.5
    return uniform + 0.5 if name.endswith(("weight", "var", "window_")) else (uniform - 0.5) / 2


class _Drawn(dict):
    identity = fingerprint = "random"

    def read(self, tensor):
        if tensor.name not in self:
            self[tensor.name] = _random(tensor.name, tensor.shape).astype(np.float32)
        return self[tensor.name]


def random_arrays(network):
    model = network(drawn := _Drawn())
    for tensor in (*model.front().tensors, *model.back().tensors):
        model.weights.read(tensor)
    return drawn


def write_random(folder):
    for network, file in (
        (Segmentation, checkpoints.SEGMENTATION),
        (CamPlusPlus, checkpoints.EMBEDDING),
    ):
        write_checkpoint(folder / network.__name__ / file.name, random_arrays(network))
    return folder


def noise(length, seed=0):
    """Its loudness and colour change, and it has an offset."""
    rng = np.random.default_rng(seed)
    white = rng.random(length + 1) - 0.5
    loudness, colour = rng.random((2, length // 1000 + 1)).repeat(1000, axis=1)[:, :length]
    return (loudness**2 * (white[1:] + (2 * colour - 1) * white[:-1]) + 0.01).astype(np.float32)


WINDOWS = [noise(WINDOW)]
# The last has three segments, and is cut for the front.
SOUNDS = [noise(length, length) for length in (MIN_SOUND, 5003, 85_000)]


def by_pytorch():
    from support import makers_networks as makers

    segmentation = makers.with_arrays(makers.segmentation(), random_arrays(Segmentation))
    campplus = makers.with_arrays(makers.campplus(), random_arrays(CamPlusPlus))
    return {
        "activity": makers.activity(segmentation, WINDOWS),
        "embeddings": makers.embeddings(campplus, SOUNDS),
    }


if __name__ == "__main__":
    np.savez(BY_PYTORCH, **by_pytorch())
