"""The decoder's one design. In a run, every core gets the same order and its own pages.

Decoding is bound by memory, so each column streams pages through a channel of its own, and a core
works on one while the next arrives.
"""

from functools import cache

from wakeful.backends.xdna import old_limits as limits
from wakeful.backends.xdna.chips import CORE_ROWS, MEMORY_ROW, SHIM_ROW, WORD, Chip
from wakeful.backends.xdna.decoder.pages import MEMORY_BYTES, ORDER, PAGE, RESULT
from wakeful.backends.xdna.host_build import host_function
from wakeful.backends.xdna.old_design import (
    MEMORY,
    Acquire,
    Block,
    Core,
    Design,
    Fifo,
    Kernel,
    KernelCall,
    Link,
    Release,
    Repeat,
    Tile,
    Transfer,
    Walk,
)

PAGES_PER_RUN = 4  # of each core. A run's pages, `[PAGES_PER_RUN, cores]`, are a sheet.
_STACK_BYTES = 0x1000
_BURST = 16  # words; every record is a whole number of these


def _words(size: int, times: int = 1) -> Block:
    return Block("int32", times * size // WORD)


def _contiguous(block: Block) -> Walk:
    return (block.count // _BURST, _BURST), (_BURST, 1)


def kernel() -> Kernel:
    sizes = {"ORDER": ORDER.itemsize, "PAGE": PAGE.itemsize, "RESULT": RESULT.itemsize}
    constants = {f"{name}_BYTES": size for name, size in (sizes | {"MEMORY": MEMORY_BYTES}).items()}
    symbol, source = "decode_page", "decode_page.cc"
    return Kernel(symbol, source, constants, host_function(symbol, source, constants))


@cache
def decoder_design(chip: Chip) -> Design:
    order, page, result = (_words(record.itemsize) for record in (ORDER, PAGE, RESULT))
    pages, results = (_words(record.itemsize, len(CORE_ROWS)) for record in (PAGE, RESULT))
    tiles = tuple(Tile(column, row) for column in range(chip.columns) for row in CORE_ROWS)
    fifos = {
        "order_in": Fifo(order, Tile(0, SHIM_ROW), (Tile(0, MEMORY_ROW),)),
        "order": Fifo(order, Tile(0, MEMORY_ROW), tiles),
    }
    links = [Link(("order_in",), ("order",))]
    cores, transfers = [], [Transfer("order_in", 0, 0, _contiguous(order))]
    for column in range(chip.columns):
        shim, memory = Tile(column, SHIM_ROW), Tile(column, MEMORY_ROW)
        given = tuple(f"page{column}_{row}" for row in CORE_ROWS)
        taken = tuple(f"result{column}_{row}" for row in CORE_ROWS)
        for row, one_page, one_result in zip(CORE_ROWS, given, taken, strict=True):
            tile = Tile(column, row)
            fifos[one_page] = Fifo(page, memory, (tile,))
            fifos[one_result] = Fifo(result, tile, (memory,))
            call = KernelCall("decode", ("order", one_page, MEMORY, one_result))
            acquires = Acquire(one_page), Acquire(one_result)
            work = *acquires, call, Release(one_page), Release(one_result)
            steps = Acquire("order"), Repeat(PAGES_PER_RUN, work), Release("order")
            cores.append(Core(tile, steps, _STACK_BYTES, _words(MEMORY_BYTES)))
        inward, outward = f"pages{column}", f"results{column}"
        fifos[inward], fifos[outward] = Fifo(pages, shim, (memory,)), Fifo(results, memory, (shim,))
        links += [Link((inward,), given), Link(taken, (outward,))]
        for name, buffer, block in ((outward, 2, results), (inward, 1, pages)):
            walk = (PAGES_PER_RUN, chip.columns * block.count), *_contiguous(block)
            transfers.append(Transfer(name, buffer, column * block.count, walk))
    count = PAGES_PER_RUN * len(tiles)
    design = Design(
        name=f"{chip.name}-decoder",
        chip=chip,
        buffers=(order, _words(PAGE.itemsize, count), _words(RESULT.itemsize, count)),
        fifos=fifos,
        links=tuple(links),
        kernels={"decode": kernel()},
        cores=tuple(cores),
        transfers=tuple(transfers),
    )
    limits.check(design)
    return design
