"""Lets searches run one at a time.

A search gives up the GIL at hundreds of short array operations. Two at once spend more time handing it to and
fro than working: with 8 clients that doubled the cost of each.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

# A search that has run this long is an unusual one, and the others go on without waiting for it.
_USUAL_SECONDS = 0.005

_gate = threading.Lock()
_entered = 0.0


@contextmanager
def one_at_a_time() -> Iterator[None]:
    global _entered
    held = _gate.acquire(blocking=False)
    while not held and perf_counter() - _entered < _USUAL_SECONDS:
        held = _gate.acquire(timeout=4 * _USUAL_SECONDS)
    if not held:
        yield
        return
    _entered = perf_counter()
    try:
        yield
    finally:
        _gate.release()
