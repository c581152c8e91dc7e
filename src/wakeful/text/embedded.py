"""A row of embeddings, where a token would be."""

from typing import Self

import xxhash

from wakeful.graph.structure import Floats


class Embedded(int):
    """Its value is a negative hash of its row, by which the prefix cache knows it again."""

    row: Floats

    def __new__(cls, row: Floats) -> Self:
        self = super().__new__(cls, -1 - (xxhash.xxh3_64_intdigest(row.tobytes()) >> 1))
        self.row = row
        return self
