"""Refuses a design or a stream that its chip could not hold, and would answer with garbage."""

from collections import Counter
from typing import NamedTuple

from wakeful.backends.xdna import chips
from wakeful.backends.xdna.chips import WORD, TileLimits
from wakeful.backends.xdna.design import (
    ELEMENT_BYTES,
    MEMORY,
    Core,
    Design,
    FinishGroup,
    InstructionStream,
    Tile,
    Transfer,
    Walk,
    WriteParameter,
    length,
    reach,
)
from wakeful.backends.xdna.elf import Footprint
from wakeful.errors import DeviceError

PROGRAM_BYTES = 16 << 10  # the toolchain's linker script allows 128 KiB, and so refuses nothing
# For the frames that the ELF does not record: the start-up code's, the core's own loop's and the
# runtime library's. It is the whole stack that the toolchain gives a core by default.
UNRECORDED_STACK_BYTES = 1 << 10
_BUFFER_ALIGNMENT = 32  # all that the allocator promises in a core, on either chip
# Of the widest vector, by the AIE API's `vector_ldst_align`. A load drops the address's low bits.
_LOAD_ALIGNMENT = {"npu1": 32, "npu2": 64}


class _Buffer(NamedTuple):
    name: str | None  # None if no kernel is given it
    start: int
    stop: int


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise DeviceError(fault)


def _limits(tile: Tile) -> TileLimits:
    by_row = {chips.SHIM_ROW: chips.SHIM, chips.MEMORY_ROW: chips.MEMORY_TILE}
    return by_row.get(tile.row, chips.CORE)


def check(design: Design) -> None:
    try:
        _check_alignment(design)
        _check_tiles(design)
        _check_fifos(design)
    except DeviceError as error:
        raise DeviceError(f"the design {design.name} does not fit: {error}") from None


def check_stream(stream: InstructionStream) -> None:
    try:
        _check_instructions(stream)
    except DeviceError as error:
        raise DeviceError(f"the stream {stream.name} does not fit: {error}") from None


def _layout(design: Design, core: Core) -> list[_Buffer]:
    """A core's buffers as the sequential allocator places them: after the stack, largest first."""
    ends = {n: f for n, f in design.fifos.items() if core.tile in (f.producer, *f.consumers)}
    # The dynamic lowering of FIFOs adds a buffer with the index of each one's next object.
    sizes: list[tuple[str | None, int]] = [(None, len(ends) * WORD), (None, core.parameters * WORD)]
    sizes += [(name, fifo.object.bytes) for name, fifo in ends.items() for _ in range(fifo.depth)]
    sizes.append((MEMORY, core.memory.bytes if core.memory else 0))
    buffers, stop = [], core.stack_bytes
    for name, size in sorted(sizes, key=lambda pair: -pair[1]):
        if size:
            start = -(-stop // _BUFFER_ALIGNMENT) * _BUFFER_ALIGNMENT
            stop = start + size
            buffers.append(_Buffer(name, start, stop))
    return buffers


def data_bytes(design: Design, core: Core) -> int:
    """What the design sets aside in a core's data memory: its stack, its FIFOs and its buffers."""
    return max((buffer.stop for buffer in _layout(design, core)), default=core.stack_bytes)


def check_program(design: Design, core: Core, footprint: Footprint) -> None:
    """What only a core's compiled program can tell."""
    refusal = f"the design {design.name} does not fit: {core.tile}"
    _require(footprint.frames, f"{refusal} has no record of its stack frames")
    # No kernel recurses, so no chain of calls is deeper than all the frames together.
    stack = sum(footprint.frames) + UNRECORDED_STACK_BYTES
    for memory, size, limit in (
        ("program memory", footprint.program_bytes, PROGRAM_BYTES),
        ("stack", stack, core.stack_bytes),
        ("data memory", data_bytes(design, core) + footprint.static_bytes, chips.CORE.memory),
    ):
        _require(size <= limit, f"{refusal} needs {size:,} bytes of {memory}, and has {limit:,}")


def _check_alignment(design: Design) -> None:
    alignment = _LOAD_ALIGNMENT[design.chip.name]
    for core in design.cores:
        _require(not core.stack_bytes % 64, f"{core.tile}'s stack would misalign npu2's wide loads")
        for name, start, _ in _layout(design, core):
            _require(
                name is None or not start % alignment,
                f"{core.tile} would have {name} at byte {start:,}, and {design.chip.name}'s loads "
                f"need a multiple of {alignment}",
            )


def _check_tiles(design: Design) -> None:
    memory = Counter({core.tile: data_bytes(design, core) for core in design.cores})
    descriptors = Counter[Tile]()
    channels = Counter[tuple[Tile, str]]()
    # The FIFOs of a link share their buffers, and the whole has descriptors for each part.
    shared, pieces = set(), {}
    for link in design.links:
        (whole,), parts = sorted(link, key=len)
        shared |= set(parts)
        pieces[whole] = len(parts)
    columns, rows = range(design.chip.columns), range(chips.CORE_ROWS.stop)
    for name, fifo in design.fifos.items():
        for tile, direction in ((fifo.producer, "out"), *((t, "in") for t in fifo.consumers)):
            is_inside = tile.column in columns and tile.row in rows
            _require(is_inside, f"{name} reaches {tile}, which {design.chip.name} lacks")
            channels[tile, direction] += 1
            if tile.row == chips.SHIM_ROW:
                continue
            is_link = tile.row == chips.MEMORY_ROW
            descriptors[tile] += fifo.depth * (pieces.get(name, 1) if is_link else 1)
            if is_link and name not in shared:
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


def _check_instructions(stream: InstructionStream) -> None:
    design = stream.design
    slots = {core.tile: range(core.parameters) for core in design.cores}
    started: list[Transfer] = []  # each holds a descriptor until its group is finished
    for step in stream.instructions:
        if isinstance(step, WriteParameter):
            _require(step.slot in slots.get(step.tile, ()), f"{step.tile} has no such parameter")
        elif isinstance(step, FinishGroup):
            started = [transfer for transfer in started if transfer.group != step.group]
        else:
            _check_transfer(stream, step)
            started.append(step)
            shim = design.shim(step.fifo)
            queued = sum(transfer.fifo == step.fifo for transfer in started)
            _require(queued <= chips.MAX_QUEUED_TRANSFERS, f"{step.fifo} has too many transfers")
            held = sum(design.shim(transfer.fifo) == shim for transfer in started)
            _require(held <= chips.SHIM.descriptors, f"{shim} needs {held} descriptors")
    _require(not started, "a task group is never finished")


def _check_transfer(stream: InstructionStream, transfer: Transfer) -> None:
    name, buffer, offset, walk, _ = transfer
    fifo, block = stream.design.fifos[name], stream.buffers[buffer]
    _require(stream.design.shim(name).row == chips.SHIM_ROW, f"{name} touches no shim")
    is_result = buffer == len(stream.buffers) - 1
    _require(is_result != stream.design.is_input(name), f"{name} goes the wrong way for its buffer")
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
    is_linear = limits is chips.SHIM and all(pair == (1, 0) for pair in outer[-2:])
    longest = limits.transfer if is_linear else limits.size
    _require(run * size // WORD <= longest, f"{name}'s innermost run is too long")
    for index, (count, stride) in enumerate(outer):
        is_repeat = limits is chips.SHIM and len(walk) - index == limits.dimensions
        limit = chips.MAX_REPEATS if is_repeat else limits.size
        _require(count <= limit, f"{name} has a dimension of {count}, and {limit} is the most")
        fits = (0 if is_repeat or count == 1 else 1) <= stride * size <= limits.stride * WORD
        _require(fits and not stride * size % WORD, f"{name} cannot have the stride {stride}")
