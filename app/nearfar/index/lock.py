"""A lock for many readers or one writer."""

import threading
from collections.abc import Callable


class ReadWriteLock:
    """First come, first served: back-to-back writes, as in building a graph, cannot starve a recall."""

    __slots__ = ("_changed", "_issued", "_readers", "_serving")

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._issued = self._serving = self._readers = 0

    def reading(self) -> "_Held":
        with self._changed:
            self._wait_for_turn()
            self._readers += 1
            self._next_turn()
        return _Held(self._stop_reading)

    def writing(self) -> "_Held":
        with self._changed:
            self._wait_for_turn()
            while self._readers:
                self._changed.wait()
        return _Held(self._stop_writing)

    def _wait_for_turn(self) -> None:
        ticket = self._issued
        self._issued += 1
        while self._serving != ticket:
            self._changed.wait()

    def _next_turn(self) -> None:
        self._serving += 1
        if self._serving != self._issued:
            self._changed.notify_all()

    def _stop_reading(self) -> None:
        with self._changed:
            self._readers -= 1
            if not self._readers and self._serving != self._issued:
                self._changed.notify_all()

    def _stop_writing(self) -> None:
        with self._changed:
            self._next_turn()


class _Held:
    __slots__ = ("_release",)

    def __init__(self, release: Callable[[], None]) -> None:
        self._release = release

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._release()
