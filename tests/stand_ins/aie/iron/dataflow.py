"""After python/iron/dataflow/objectfifo.py and python/iron/runtime."""

from typing import NamedTuple, get_args

from aie.iron.controlflow import blocks
from wakeful.backends.xdna import design

ELEMENTS = {
    "int8": "int8",
    "int32": "int32",
    "bfloat16": "bf16",
    "float32": "f32",
    "v8bfp16ebs8": "bfp16",
}
sequences = []  # the one that is being resolved


def block_of(array_type):
    (count,), element = get_args(array_type)
    return design.Block(ELEMENTS[get_args(element)[0].__name__], count)


def active_sequence():
    if not sequences:
        raise RuntimeError("this must be called within the function passed to Runtime")
    return sequences[-1]


class Memref(NamedTuple):
    name: str
    block: design.Block


class RuntimeData(NamedTuple):
    position: int


class TaskGroup:
    def __init__(self):
        sequence = active_sequence()
        self.number = sequence.groups
        sequence.groups += 1
        sequence.open.add(self)

    def finish(self):
        active_sequence().open.discard(self)
        active_sequence().instructions.append(design.FinishGroup(self.number))


class ObjectFifo:
    def __init__(self, obj_type, *, depth=2, name=None, dims_to_stream=None):
        if depth < 1:
            raise ValueError("the depth must be over 0")
        self.name, self.block, self.depth = name, block_of(obj_type), depth
        self.walk = tuple(map(tuple, dims_to_stream or ()))
        self.producer, self.consumers = None, []

    def prod(self, depth=None, channel=None, tile=None):
        """There is one producer's handle, however often it is asked for."""
        assert depth is None and channel is None
        self.producer = self.producer or ObjectFifoHandle(self, True, tile)
        if tile is not None and tile != self.producer.shim:
            raise ValueError(f"{self.name} is already pinned")
        return self.producer

    def cons(self, depth=None, dims_from_stream=None, channel=None, tile=None):
        """Each call adds a consumer."""
        assert depth is None and dims_from_stream is None and channel is None
        self.consumers.append(ObjectFifoHandle(self, False, tile))
        return self.consumers[-1]

    def resolve(self):
        ends = [self.producer, *self.consumers]
        if not self.producer or not self.consumers or any(end.tile is None for end in ends):
            raise ValueError(f"an endpoint of {self.name} is not set")
        consumers = tuple(end.tile for end in self.consumers)
        return design.Fifo(self.block, self.producer.tile, consumers, self.walk, self.depth)


class ObjectFifoHandle:
    def __init__(self, fifo, is_producer, shim):
        self.fifo, self.is_producer, self.shim = fifo, is_producer, shim
        self.tile, self.link = None, None

    def attach(self, tile, link=None):
        if self.tile is not None:
            raise ValueError(f"an endpoint of {self.fifo.name} is already set")
        self.tile, self.link = tile, link

    def acquire(self, num_elem):
        assert num_elem == 1
        blocks[-1].append(design.Acquire(self.fifo.name))
        return Memref(self.fifo.name, self.fifo.block)

    def release(self, num_elem):
        assert num_elem == 1
        blocks[-1].append(design.Release(self.fifo.name))

    def split(
        self, offsets, tile=None, depths=None, obj_types=None, names=None, dims_to_stream=None
    ):
        if self.is_producer:
            raise ValueError("a producer cannot be split")
        parts = _parts(offsets, depths, obj_types, names, dims_to_stream)
        for end in (self, *(part.prod() for part in parts)):
            end.attach(tile, design.Link((self.fifo.name,), tuple(names)))
        return parts

    def join(
        self, offsets, tile=None, depths=None, obj_types=None, names=None, dims_to_stream=None
    ):
        if not self.is_producer:
            raise ValueError("a consumer cannot be joined")
        parts = _parts(offsets, depths, obj_types, names, dims_to_stream)
        for end in (self, *(part.cons() for part in parts)):
            end.attach(tile, design.Link(tuple(names), (self.fifo.name,)))
        return parts

    def fill(self, source, tap=None, wait=False, *, group=None):
        if not self.is_producer:
            raise ValueError("fill() is only valid on a producer")
        assert not wait, "the simulator waits for no input"
        self._transfer(source, tap, group)

    def drain(self, dest, tap=None, wait=False, *, group=None):
        if self.is_producer:
            raise ValueError("drain() is only valid on a consumer")
        assert wait, "the run would end before its result is written"
        self._transfer(dest, tap, group)

    def _transfer(self, data, tap, group):
        """As shim_dma_single_bd_task in python/dialects/aiex.py."""
        sequence = active_sequence()
        if not isinstance(data, RuntimeData):
            raise ValueError("the buffer is not one of the sequence's")
        if len(tap.sizes) > 4:
            raise ValueError("a shim's descriptor has at most 4 dimensions")
        assert group in sequence.open, "the transfer would never be waited for, nor freed"
        walk = ((1, 0),) * (4 - len(tap.sizes)) + tuple(zip(tap.sizes, tap.strides, strict=True))
        transfer = design.Transfer(self.fifo.name, data.position, tap.offset, walk, group.number)
        sequence.instructions.append(transfer)


def _parts(offsets, depths, obj_types, names, walks):
    options = zip(obj_types, depths, names, walks or [()] * len(offsets), strict=True)
    parts = [ObjectFifo(t, depth=d, name=n, dims_to_stream=w) for t, d, n, w in options]
    assert offsets == [sum(part.block.count for part in parts[:at]) for at in range(len(parts))]
    return parts
