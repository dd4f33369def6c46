"""A thread that runs for as long as the service is open."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nearfar.errors import NearfarError

log = logging.getLogger("nearfar.upkeep")

_PAUSE_SECONDS = 1.0


@contextmanager
def running(name: str, loop: Callable[[threading.Event], None]) -> Iterator[None]:
    """`loop` must return soon after the event is set. Whatever it raises, it is started again."""
    stopping = threading.Event()

    def keep_running() -> None:
        while not stopping.is_set():
            with surviving(f"the {name} thread"):
                return loop(stopping)
            stopping.wait(_PAUSE_SECONDS)
        return None

    thread = threading.Thread(target=keep_running, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@contextmanager
def surviving(work: str) -> Iterator[None]:
    """Logs a failure of background work, so that it holds up no other."""
    try:
        yield
    except (NearfarError, OSError) as error:
        log.warning("%s will be tried again: %s", work, error)
    except Exception:
        log.exception("%s failed, and will be tried again", work)
