"""A second thread for the part of a search that needs no GIL, so that a lone recall uses two cores."""

import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Begun(Generic[T]):
    """Whichever thread comes to the work first does it, so a busy sidecar delays nobody."""

    _value: T
    _error: Exception | None = None

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._taken, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()
        _inbox().put(self)

    def result(self) -> T:
        self.run()
        with self._running:
            if self._error is not None:
                raise self._error
            return self._value

    def run(self) -> None:
        if self._taken.acquire(blocking=False):
            try:
                self._value = self._work()
            except Exception as error:
                self._error = error
            finally:
                self._running.release()


@cache
def _inbox() -> SimpleQueue[Begun[Any]]:
    inbox: SimpleQueue[Begun[Any]] = SimpleQueue()

    def serve() -> None:
        while True:
            inbox.get().run()

    threading.Thread(target=serve, name="sidecar", daemon=True).start()
    return inbox
