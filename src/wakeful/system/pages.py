"""Calls of madvise and glibc's malloc tuning. One that is missing or fails changes no result."""

import ctypes
import mmap
from contextlib import suppress


def private_pages(size: int) -> mmap.mmap:
    """Zeroed memory that a forked child does not share, resident only where it is used."""
    flags = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    return mmap.mmap(-1, size, **flags)


def advise(mapped: mmap.mmap, advice: str, start: int, size: int) -> None:
    if hasattr(mmap, advice) and size > 0:
        with suppress(OSError):
            lead = start % mmap.PAGESIZE
            mapped.madvise(getattr(mmap, advice), start - lead, lead + size)


def give_back_freed_memory() -> None:
    """Trim glibc's heaps, in which a burst of requests would otherwise stay resident."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def keep_large_blocks_off_the_heaps() -> None:
    """Fix glibc's thresholds, which otherwise rise to 32 and 64 MB once large blocks are freed.

    The free top of a thread's heap is below the second, and trimming does not give it back.
    """
    m_trim_threshold, m_mmap_threshold = -1, -3  # from malloc.h
    with suppress(OSError, AttributeError, TypeError):
        for parameter in (m_trim_threshold, m_mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, 4 << 20)
