"""Marks work that would rather wait for a busy endpoint than fail, as a long job would."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Waits so many seconds, and says whether it was cut short because the work has to stop.
Pause = Callable[[float], bool | None]

patient_pause: ContextVar[Pause | None] = ContextVar("patient_pause", default=None)


@contextmanager
def patiently(pause: Pause | None = None) -> Iterator[None]:
    """Each request waits for itself, so no vector that the endpoint has sent is asked for again."""
    # The outermost decides: a command sleeps, since on Windows Ctrl-C ends no other kind of wait.
    before = patient_pause.set(patient_pause.get() or pause or time.sleep)
    try:
        yield
    finally:
        patient_pause.reset(before)
