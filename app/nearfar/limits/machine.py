"""Making the most of this process's cores, and holding no more of its memory than is needed."""

import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# A search that has run this long is an unusual one, and the others go on without waiting for it.
_USUAL_SEARCH_SECONDS = 0.005
_searching = threading.Lock()
_search_began = 0.0
_second_thread = ThreadPoolExecutor(1, thread_name_prefix="beside")

_M_ARENA_MAX = -8
# Only glibc has the controls below, or needs them.
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def one_search_at_a_time() -> Iterator[None]:
    """A search gives up the GIL hundreds of times. Two at once spend more on handing it over than on work."""
    global _search_began
    held = _searching.acquire(blocking=False)
    while not held and perf_counter() - _search_began < _USUAL_SEARCH_SECONDS:
        held = _searching.acquire(timeout=4 * _USUAL_SEARCH_SECONDS)
    if not held:
        yield
        return
    _search_began = perf_counter()
    try:
        yield
    finally:
        _searching.release()


def begin_beside(work: Callable[[], T]) -> Callable[[], T]:
    """For work that needs no GIL. Call the result for its value; if not begun by then, it runs here."""
    begun = _second_thread.submit(work)
    return lambda: work() if begun.cancel() else begun.result()


def share_one_heap() -> None:
    """Else each thread gets its own, and what an evicted index frees there is no use to the others."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
