"""Threads for the service's blocking calls, so that the event loop never waits."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from app.api.shares import Shares, calling_key
from app.errors import UnavailableError

T = TypeVar("T")
# What to call, and the future that waits for it. None stops a thread.
_Job = tuple[Callable[[], Any], asyncio.Future[Any]] | None


class Lane:
    """Threads for one kind of work, with a bounded queue: past it, callers are turned away at once.

    Only the loop's thread touches its state. It does less for each call than an executor, and it
    reuses the thread that ran last, whose caches are warm.
    """

    def __init__(self, name: str, threads: int, queue: int) -> None:
        self._name, self._most_threads, self._most_queued = name, threads, queue
        self._threads: dict[SimpleQueue[_Job], threading.Thread] = {}
        self._idle: list[SimpleQueue[_Job]] = []
        self._queued: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._shares = Shares(threads, queue)

    def run(self, work: Callable[[], T]) -> Coroutine[None, None, T]:
        key = calling_key.get()
        return self._run(work) if key is None else self._shares.in_turn(key, partial(self._run, work))

    async def _run(self, work: Callable[[], T]) -> T:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        job = (partial(copy_context().run, work), future)
        if self._idle:
            self._idle.pop().put(job)
        elif len(self._threads) < self._most_threads:
            inbox: SimpleQueue[_Job] = SimpleQueue()
            self._threads[inbox] = threading.Thread(
                target=self._work, args=(inbox,), name=self._name, daemon=True
            )
            self._threads[inbox].start()
            inbox.put(job)
        elif len(self._queued) < self._most_queued:
            self._queued.append(job)
        else:
            raise UnavailableError("the service has more requests than it can answer; try again shortly")
        return await future

    def close(self) -> None:
        """Waits for the work that has begun."""
        self._queued.clear()
        for inbox in self._threads:
            inbox.put(None)
        for thread in self._threads.values():
            thread.join()

    def _work(self, inbox: SimpleQueue[_Job]) -> None:
        while self._do(inbox, inbox.get()):
            pass

    def _do(self, inbox: SimpleQueue[_Job], job: _Job) -> bool:
        """A function of its own, so that an idle thread holds on to no request."""
        if job is None:
            return False
        work, future = job
        try:
            settle = partial(future.set_result, work())
        except Exception as error:
            settle = partial(future.set_exception, error)
        # The loop may have closed.
        with suppress(RuntimeError):
            future.get_loop().call_soon_threadsafe(self._finish, inbox, future, settle)
        return True

    def _finish(
        self, inbox: SimpleQueue[_Job], future: asyncio.Future[Any], settle: Callable[[], None]
    ) -> None:
        if not future.cancelled():
            settle()
        while self._queued:
            if not (job := self._queued.popleft())[1].cancelled():
                return inbox.put(job)
        return self._idle.append(inbox)


class Lanes:
    """Apart, so that writes waiting for a lock or an embedder never hold up a recall."""

    def __init__(self) -> None:
        self.reads = Lane("read", threads=12, queue=1024)
        self.writes = Lane("write", threads=8, queue=128)

    def close(self) -> None:
        self.reads.close()
        self.writes.close()
