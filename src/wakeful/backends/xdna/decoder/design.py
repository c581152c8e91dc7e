"""The decoder's one design, in which each row of cores has a program of its own.

Decoding is bound by memory, so each column streams pages through a channel of its own. Its four
cores all get them, and the one whose program they name works on one while the next arrives.
"""

from functools import cache
from typing import NamedTuple

from wakeful.backends.xdna import limits
from wakeful.backends.xdna.chips import CORE_ROWS, MEMORY_ROW, SHIM_ROW, WORD, Chip
from wakeful.backends.xdna.decoder.pages import MEMORY_BYTES, ORDER, PAGE, RESULT, CoreProgram
from wakeful.backends.xdna.design import (
    MEMORY,
    Acquire,
    Block,
    Core,
    Design,
    Fifo,
    FinishGroup,
    Instruction,
    InstructionStream,
    Kernel,
    KernelCall,
    Link,
    Parameter,
    Release,
    Repeat,
    Tile,
    Transfer,
    WriteParameter,
    linear,
)
from wakeful.backends.xdna.host_build import host_function

_STACK_BYTES = 0x3000
# At the toolchain's -O2, Peano has miscompiled a kernel like these: state in a buffer, and scalar
# loops beside vector code (mlir-aie issue 3792). -O1 unrolls less, too.
_COMPILER_FLAGS = ("-O1",)
_RESULTS, _PAGES_PER_RESULT = Parameter(0), Parameter(1)


class ColumnWork(NamedTuple):
    """What each column does in one dispatch."""

    program: CoreProgram
    results: int
    pages_per_result: int

    @property
    def pages(self) -> int:
        return self.results * self.pages_per_result


def _words(size: int, times: int = 1) -> Block:
    return Block("int32", times * size // WORD)


def kernel(program: CoreProgram) -> Kernel:
    sizes = {"ORDER": ORDER.itemsize, "PAGE": PAGE.itemsize, "RESULT": RESULT.itemsize}
    constants = {f"{name}_BYTES": size for name, size in (sizes | {"MEMORY": MEMORY_BYTES}).items()}
    symbol = f"decode_{program.name.lower()}"
    source = f"{symbol}.cc"
    simulate = host_function(symbol, source, constants)
    return Kernel(symbol, source, constants, simulate, flags=_COMPILER_FLAGS)


def _core(tile: Tile, program: CoreProgram, page: str, result: str) -> Core:
    call = KernelCall(program.name, ("order", page, MEMORY, result))
    pages = Repeat(_PAGES_PER_RESULT, (Acquire(page), call, Release(page)))
    results = Repeat(_RESULTS, (Acquire(result), pages, Release(result)))
    steps = Acquire("order"), results, Release("order")
    return Core(tile, steps, _STACK_BYTES, _words(MEMORY_BYTES))


@cache
def decoder_design(chip: Chip) -> Design:
    order, page, result = (_words(record.itemsize) for record in (ORDER, PAGE, RESULT))
    everywhere = tuple(Tile(column, row) for column in range(chip.columns) for row in CORE_ROWS)
    fifos = {  # a dispatch has one order, so a second buffer would gain nothing
        "order_in": Fifo(order, Tile(0, SHIM_ROW), (Tile(0, MEMORY_ROW),), depth=1),
        "order": Fifo(order, Tile(0, MEMORY_ROW), everywhere, depth=1),
    }
    links, cores = [Link(("order_in",), ("order",))], []
    for column in range(chip.columns):
        shim, memory = Tile(column, SHIM_ROW), Tile(column, MEMORY_ROW)
        tiles = tuple(Tile(column, row) for row in CORE_ROWS)
        inward, pages, outward = f"pages{column}_in", f"pages{column}", f"results{column}_out"
        parts = tuple(f"results{column}_{row}" for row in CORE_ROWS)
        fifos[inward] = Fifo(page, shim, (memory,))
        fifos[pages] = Fifo(page, memory, tiles)
        for tile, program, part in zip(tiles, CoreProgram, parts, strict=True):
            fifos[part] = Fifo(result, tile, (memory,), depth=1)
            cores.append(_core(tile, program, pages, part))
        fifos[outward] = Fifo(_words(RESULT.itemsize, len(tiles)), memory, (shim,))
        links += [Link((inward,), (pages,)), Link(parts, (outward,))]
    kernels = {program.name: kernel(program) for program in CoreProgram}
    design = Design(f"{chip.name}-decoder", chip, fifos, tuple(links), kernels, tuple(cores))
    limits.check(design)
    return design


def decoder_stream(chip: Chip, work: ColumnWork) -> InstructionStream:
    """It takes an order, pages `[columns, pages]` and results `[columns, results, cores]`."""
    return _stream(chip, work.results, work.pages_per_result)


@cache
def _stream(chip: Chip, results: int, pages_per_result: int) -> InstructionStream:
    design = decoder_design(chip)
    order = _words(ORDER.itemsize)
    given = _words(PAGE.itemsize, results * pages_per_result).count  # for each column
    taken = _words(RESULT.itemsize, results * len(CORE_ROWS)).count
    instructions: list[Instruction] = []
    for core in design.cores:
        instructions.append(WriteParameter(core.tile, _RESULTS.slot, results))
        instructions.append(WriteParameter(core.tile, _PAGES_PER_RESULT.slot, pages_per_result))
    instructions.append(Transfer("order_in", 0, 0, linear(order.count)))
    for column in range(chip.columns):
        instructions.append(Transfer(f"results{column}_out", 2, column * taken, linear(taken)))
        instructions.append(Transfer(f"pages{column}_in", 1, column * given, linear(given)))
    instructions.append(FinishGroup())
    buffers = order, Block("int32", chip.columns * given), Block("int32", chip.columns * taken)
    name = f"{design.name}-{results}x{pages_per_result}"
    stream = InstructionStream(name, design, buffers, tuple(instructions))
    limits.check_stream(stream)
    return stream
