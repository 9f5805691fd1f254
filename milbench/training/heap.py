"""Reuses freed memory. glibc would hand it back, and each step would fault all of its pages in again."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# A larger block still goes back to the system, which keeps huge bags from fragmenting the heap.
LARGEST_KEPT_BLOCK = 64 * 2**20
HUGE_BAG = 50_000  # patches
# For a process that trains off its main thread: glibc gives other threads heaps that it never keeps.
WORKER_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1"}


@contextmanager
def memory_kept() -> Iterator[None]:
    if LIBC is None:
        yield
        return
    LIBC.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
    LIBC.mallopt(M_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        # The options cannot be read. These are the values at which glibc's own tuning ends.
        LIBC.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        LIBC.mallopt(M_TRIM_THRESHOLD, 64 * 2**20)
        LIBC.malloc_trim(0)


def tidy_after(patches: int) -> None:
    """The holes that huge bags leave would otherwise add up from step to step."""
    if LIBC and patches >= HUGE_BAG:
        LIBC.malloc_trim(0)
