"""Records what a generator builds. Compiling writes that down, for the stand-in pyxrt to run."""

import pickle
import re
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

from aie.iron.controlflow import traces
from wakeful.backends.xdna import old_design as design
from wakeful.backends.xdna import old_limits as limits
from wakeful.backends.xdna import old_matmul as matmul
from wakeful.backends.xdna.chips import CHIPS
from wakeful.backends.xdna.decoder import design as decoder

In, Out = object(), object()
ELEMENTS = {
    "int8": "int8",
    "int32": "int32",
    "bfloat16": "bf16",
    "float32": "f32",
    "v8bfp16ebs8": "bfp16",
}
SHAPES = {
    "npu1": {"int8": (4, 8, 8), "bf16": (4, 8, 4)},
    "npu2": {"int8": (8, 8, 8), "bf16": (4, 8, 8)},
}
_made = SimpleNamespace(device=None, fifos={}, links=[], transfers=[], matmul=None, buffers=set())


def set_current_device(device):
    _made.device = device


def get_current_device():
    return _made.device


def _block(array_type):
    (count,), element = get_args(array_type)
    return design.Block(ELEMENTS[get_args(element)[0].__name__], count)


class ObjectFifo:
    def __init__(self, obj_type, *, depth=2, name=None, dims_to_stream=None):
        assert name not in _made.fifos
        _made.fifos[name] = self
        self.name, self.object, self.depth = name, _block(obj_type), depth
        self.walk, self.ends = tuple(dims_to_stream or ()), []

    def prod(self, depth=None, channel=None, tile=None):
        assert not any(end.is_producer for end in self.ends)
        return Handle(self, True, tile)

    def cons(self, depth=None, dims_from_stream=None, channel=None, tile=None):
        return Handle(self, False, tile)

    def record(self):
        (producer,) = (end.tile for end in self.ends if end.is_producer)
        consumers = tuple(end.tile for end in self.ends if not end.is_producer)
        return design.Fifo(self.object, producer, consumers, self.walk, self.depth)


class Handle:
    def __init__(self, fifo, is_producer, tile):
        self.fifo, self.is_producer, self.tile = fifo, is_producer, tile
        fifo.ends.append(self)

    def acquire(self, num_elem):
        assert num_elem == 1
        traces[-1].append(design.Acquire(self.fifo.name))
        return self.fifo

    def release(self, num_elem):
        assert num_elem == 1
        traces[-1].append(design.Release(self.fifo.name))

    def split(
        self, offsets, tile=None, depths=None, obj_types=None, names=None, dims_to_stream=None
    ):
        assert not self.is_producer
        parts = [
            ObjectFifo(t, depth=d, name=n, dims_to_stream=walk)
            for t, d, n, walk in zip(obj_types, depths, names, dims_to_stream, strict=True)
        ]
        assert offsets == [at * parts[0].object.count for at in range(len(parts))]
        for part in parts:
            part.prod().tile = self.tile = tile
        _made.links.append(design.Link((self.fifo.name,), tuple(names)))
        return parts

    def join(self, offsets, tile=None, depths=None, obj_types=None, names=None):
        assert self.is_producer
        parts = [
            ObjectFifo(t, depth=d, name=n) for t, d, n in zip(obj_types, depths, names, strict=True)
        ]
        assert offsets == [at * parts[0].object.count for at in range(len(parts))]
        for part in parts:
            part.cons().tile = self.tile = tile
        _made.links.append(design.Link(tuple(names), (self.fifo.name,)))
        return parts

    def fill(self, source, tap=None, wait=False, *, group=None):
        assert self.is_producer
        group.add(design.Transfer(self.fifo.name, source, tap.offset, tap.walk))

    def drain(self, dest, tap=None, wait=False, *, group=None):
        assert not self.is_producer and wait, "the run would end before its result is written"
        group.add(design.Transfer(self.fifo.name, dest, tap.offset, tap.walk))


class Buffer:
    def __init__(self, type=None, initial_value=None, name=None):
        assert name not in _made.buffers
        _made.buffers.add(name)
        self.name, self.object = design.MEMORY, _block(type)


class TaskGroup:
    def __init__(self):
        self._started = []
        self.add = self._started.append

    def finish(self):
        _made.transfers += self._started


class _Kernel:
    def __init__(self, role, types):
        self.role, self.types = role, types

    def __call__(self, *fifos):
        assert [fifo.object for fifo in fifos] == self.types
        traces[-1].append(design.KernelCall(self.role, tuple(fifo.name for fifo in fifos)))


def _mm(dim_m, dim_k, dim_n, input_dtype, output_dtype, vectorized=True, b_col_maj=False):
    assert b_col_maj
    given, sums = (ELEMENTS[dtype.__name__] for dtype in (input_dtype, output_dtype))
    a, b, c = (given, dim_m * dim_k), (given, dim_k * dim_n), (sums, dim_m * dim_n)
    made = _Kernel("multiply", [a, b, c])
    made.zero, made.mac_dims = _Kernel("zero", [c]), SHAPES[_made.device][given]
    _made.matmul = given, sums, (dim_m, dim_k, dim_n), made.mac_dims
    return made


kernels = SimpleNamespace(mm=_mm)


def ExternalFunction(name, object_file_name=None, source_file=None, *, arg_types, compile_flags):
    parameters = re.search(rf'extern "C" void {name}\((.*?)\)', Path(source_file).read_text(), re.S)
    assert len(parameters[1].split(",")) == len(arg_types)
    sizes = dict(flag.removeprefix("-D").split("=") for flag in compile_flags)
    if name == "decode_page":
        assert sizes == {key: str(value) for key, value in decoder.kernel().constants.items()}
    else:
        tile = tuple(int(sizes[side]) for side in ("ROWS", "DEPTH", "COLUMNS"))
        _made.matmul = "bfp16", "f32", tile, (8, 8, 8)
    return _Kernel(name.partition("_")[0], list(map(_block, arg_types)))


def Worker(core_fn, fn_args=None, tile=None, while_true=True, stack_size=None):
    for argument in fn_args:
        argument.tile = tile
    traces.append([])
    core_fn(*fn_args)
    memory = next((given.object for given in fn_args if isinstance(given, Buffer)), None)
    return design.Core(tile, tuple(traces.pop()), stack_size or 1024, memory)


def Runtime(seq_fn, fn_args=None):
    types = [argument for argument in fn_args if not isinstance(argument, list)]
    seq_fn(*(given if isinstance(given, list) else at for at, given in enumerate(fn_args)))
    return tuple(map(_block, types))


def Program(device, rt, workers=None):
    def resolve_program():
        fifos = {name: fifo.record() for name, fifo in _made.fifos.items()}
        return (device, fifos, tuple(_made.links), _made.matmul, tuple(workers)), (
            rt,
            _made.transfers,
        )

    return SimpleNamespace(resolve_program=resolve_program)


def design_from(xclbin, instructions):
    (chip, fifos, links, kernel, cores), (buffers, transfers) = xclbin, instructions
    made = matmul.kernels(*kernel) if kernel else {"decode": decoder.kernel()}
    return design.Design(
        "recorded", CHIPS[chip], buffers, fifos, links, made, cores, tuple(transfers)
    )


def jit(*, aiecc_flags):
    def decorate(generator):
        def compile(xclbin_path=None, inst_path=None):
            assert set(generator.__annotations__.values()) == {In, Out}
            parts = generator(**dict.fromkeys(generator.__annotations__))
            limits.check(design_from(*parts))
            for path, part in zip((xclbin_path, inst_path), parts, strict=True):
                Path(path).write_bytes(pickle.dumps(part))

        return SimpleNamespace(specialize=lambda: SimpleNamespace(compile=compile))

    return decorate
