from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

def tiers() -> list[str]: ...
def peaks(tier: str, pool: Pool, memory_bytes: int, /) -> tuple[float, float, float]: ...

class Pool:
    def __init__(self, threads: int, /) -> None: ...

class NativeScratch:
    def seconds(self) -> list[float]: ...

class NativeProgram:
    def __init__(
        self,
        tier: str,
        values: Sequence[tuple[int, int, int]],
        nodes: Sequence[tuple[str, list[int], list[int], list[float], list[NDArray[Any]]]],
        /,
    ) -> None: ...
    def run(
        self,
        pool: Pool,
        scratch: NativeScratch,
        axis_rows: Sequence[int],
        read: Sequence[NDArray[Any]],
        written: Sequence[NDArray[Any]],
        pause: Callable[[], None] | None = None,
    ) -> None: ...
