"""After python/iron/device."""

from typing import NamedTuple

from wakeful.backends.xdna import design


class Device(NamedTuple):
    name: str
    cols: int


def Tile(col=None, row=None):
    assert None not in (col, row), "the stand-in has no placer"
    return design.Tile(col, row)


def from_name(name, *, n_cols=1):
    return Device(name, n_cols or {"npu1": 4, "npu2": 8}[name])
