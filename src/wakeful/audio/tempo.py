"""Speeds audio up or slows it down, at the same pitch."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av.filter
import numpy as np

from wakeful.audio.resampling import float_frame
from wakeful.graph.structure import Floats


def at_speed(blocks: Iterable[Floats], rate: int, speed: float) -> Iterator[Floats]:
    """`speed` is from 0.25 to 4."""
    if speed == 1:
        yield from blocks
        return
    # One filter goes no slower than 0.5, and above 2 it skips sound where it would blend it.
    factors = [speed] if 0.5 <= speed <= 2 else [math.sqrt(speed)] * 2
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_abuffer(
            format="flt", sample_rate=rate, layout="mono", time_base=Fraction(1, rate)
        ),
        *(graph.add("atempo", str(factor)) for factor in factors),
        graph.add("abuffersink"),
    ).configure()
    for block in blocks:
        graph.push(float_frame(block, rate))
        yield from _ready(graph)
    graph.push(None)
    yield from _ready(graph)


def _ready(graph: av.filter.Graph) -> Iterator[Floats]:
    parts = []
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            parts.append(cast(av.AudioFrame, graph.pull()).to_ndarray()[0])
    if parts:
        yield np.concatenate(parts, dtype=np.float32)
