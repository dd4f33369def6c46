"""A thread that runs for as long as the service is open."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def running(name: str, loop: Callable[[threading.Event], None]) -> Iterator[None]:
    """`loop` must return soon after the event is set."""
    stopping = threading.Event()
    thread = threading.Thread(target=loop, args=(stopping,), name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
