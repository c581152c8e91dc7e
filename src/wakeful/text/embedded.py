"""An embedding that takes a token's place in a prompt, as a frame of audio does."""

from typing import Self

import xxhash

from wakeful.graph.structure import Floats


class Embedded(int):
    """Its value is a negative hash of its row, so the prefix cache can match it like a token."""

    row: Floats

    def __new__(cls, row: Floats) -> Self:
        self = super().__new__(cls, -1 - (xxhash.xxh3_64_intdigest(row.tobytes()) >> 1))
        self.row = row
        return self
