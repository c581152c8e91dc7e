# The former interface, until its last user has moved to limits.py.
"""Refuses a design that its chip could not hold, which the hardware would answer with garbage."""

from collections import Counter

from wakeful.backends.xdna import chips
from wakeful.backends.xdna.chips import WORD, TileLimits
from wakeful.backends.xdna.old_design import ELEMENT_BYTES, Design, Tile, Walk, length, reach
from wakeful.errors import DeviceError


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise DeviceError(fault)


def _limits(tile: Tile) -> TileLimits:
    by_row = {chips.SHIM_ROW: chips.SHIM, chips.MEMORY_ROW: chips.MEMORY_TILE}
    return by_row.get(tile.row, chips.CORE)


def check(design: Design) -> None:
    try:
        _check_tiles(design)
        _check_fifos(design)
        _check_transfers(design)
    except DeviceError as error:
        raise DeviceError(f"the design {design.name} does not fit: {error}") from None


def _check_tiles(design: Design) -> None:
    memory = Counter({core.tile: core.stack_bytes for core in design.cores})
    memory.update({core.tile: core.memory.bytes for core in design.cores if core.memory})
    descriptors = Counter[Tile]()
    channels = Counter[tuple[Tile, str]]()
    # The FIFOs of a link share their buffers, and the whole has descriptors for each part.
    shared, pieces = set(), {}
    for link in design.links:
        (whole,), parts = sorted(link, key=len)
        shared |= set(parts)
        pieces[whole] = len(parts)
    columns, rows = range(design.chip.columns), range(chips.CORE_ROWS.stop)
    queued = Counter(transfer.fifo for transfer in design.transfers)
    for name, fifo in design.fifos.items():
        for tile, direction in ((fifo.producer, "out"), *((t, "in") for t in fifo.consumers)):
            is_inside = tile.column in columns and tile.row in rows
            _require(is_inside, f"{name} reaches {tile}, which {design.chip.name} lacks")
            channels[tile, direction] += 1
            if tile.row == chips.SHIM_ROW:
                _require(
                    queued[name] <= chips.MAX_QUEUED_TRANSFERS,
                    f"{name} has too many transfers queued",
                )
                descriptors[tile] += queued[name]
                continue
            is_link = tile.row == chips.MEMORY_ROW
            descriptors[tile] += fifo.depth * (pieces.get(name, 1) if is_link else 1)
            if not (is_link and name in shared):
                memory[tile] += fifo.depth * fifo.object.bytes
    for tile, size in memory.items():
        limit = _limits(tile).memory
        _require(size <= limit, f"{tile} needs {size:,} bytes of memory, and has {limit:,}")
    for tile, count in descriptors.items():
        _require(count <= _limits(tile).descriptors, f"{tile} needs {count} descriptors")
    for (tile, direction), count in channels.items():
        _require(count <= _limits(tile).channels, f"{tile} needs {count} channels {direction}")


def _check_fifos(design: Design) -> None:
    parts = {targets[0]: len(sources) for sources, targets in design.links}
    for name, fifo in design.fifos.items():
        count, limits = fifo.object.count // parts.get(name, 1), _limits(fifo.producer)
        limit = min(_limits(tile).transfer for tile in (fifo.producer, *fifo.consumers))
        _require(not fifo.object.bytes % WORD, f"{name}'s objects are not whole words")
        _require(fifo.object.bytes <= limit * WORD, f"{name}'s objects are too long to send")
        if fifo.walk:
            _check_walk(name, fifo.walk, fifo.object.element, limits)
            covers = length(fifo.walk) == reach(fifo.walk) == count
            _require(covers, f"{name}'s strides do not cover its objects exactly")
    for link in design.links:
        given, made = ([design.fifos[name] for name in side] for side in link)
        sizes = {sum(fifo.object.bytes for fifo in side) for side in (given, made)}
        _require(len(sizes) == 1, f"{link.sources} do not add up to {link.targets}")
        meet = all(source.consumers == (target.producer,) for source in given for target in made)
        _require(meet, f"{link.sources} do not end where {link.targets} begin")


def _check_transfers(design: Design) -> None:
    for name, buffer, offset, walk in design.transfers:
        fifo, block = design.fifos[name], design.buffers[buffer]
        _require(block.element == fifo.object.element, f"{name} is given {block.element}")
        _require(not offset * ELEMENT_BYTES[block.element] % WORD, f"{name} starts within a word")
        _require(0 <= offset <= block.count - reach(walk), f"{name}'s strides leave its buffer")
        _require(not length(walk) % fifo.object.count, f"{name} is given part of an object")
        _check_walk(name, walk, block.element, chips.SHIM)


def _check_walk(name: str, walk: Walk, element: str, limits: TileLimits) -> None:
    size = ELEMENT_BYTES[element]
    *outer, (run, step) = walk
    _require(len(walk) <= limits.dimensions, f"{name} has {len(walk)} dimensions")
    _require(step == 1 and not run * size % WORD, f"{name}'s innermost run is not whole words")
    _require(run * size // WORD <= limits.size, f"{name}'s innermost run is too long")
    for index, (count, stride) in enumerate(outer):
        is_repeat = limits is chips.SHIM and len(walk) - index == limits.dimensions
        limit = chips.MAX_REPEATS if is_repeat else limits.size
        _require(count <= limit, f"{name} has a dimension of {count}, and {limit} is the most")
        fits = (0 if is_repeat else 1) <= stride * size <= limits.stride * WORD
        _require(fits and not stride * size % WORD, f"{name} cannot have the stride {stride}")
