"""Threads for the service's blocking calls, so that the event loop never waits."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from nearfar.api.pacing import Pacing
from nearfar.api.shares import Shares, calling_key
from nearfar.errors import UnavailableError

T = TypeVar("T")
# What to call, and the future that waits for it.
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]
# None stops its thread.
_Inbox = SimpleQueue[_Job | None]


class Lane:
    """Threads for one kind of work, with a bounded queue: past it, callers are turned away at once.

    Only the loop's thread touches its state. It does less for each call than an executor, and it
    reuses the thread that ran last, whose caches are warm.
    """

    def __init__(self, name: str, threads: int, queue: int, pacing: Pacing | None = None) -> None:
        self._name, self._most_threads, self._most_queued, self._pacing = name, threads, queue, pacing
        self._threads: dict[_Inbox, threading.Thread] = {}
        self._idle: list[_Inbox] = []
        self._running_since: dict[_Inbox, float] = {}
        self._queued: deque[_Job] = deque()
        self._retry: asyncio.TimerHandle | None = None
        self._shares = Shares(threads, queue)

    def run(self, work: Callable[[], T]) -> Coroutine[None, None, T]:
        key = calling_key.get()
        return self._run(work) if key is None else self._shares.in_turn(key, partial(self._run, work))

    async def _run(self, work: Callable[[], T]) -> T:
        if len(self._queued) >= self._most_queued:
            raise UnavailableError("the service has more requests than it can answer; try again shortly")
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queued.append((partial(copy_context().run, work), future))
        self._start_queued()
        return await future

    def _start_queued(self) -> None:
        while self._queued and len(self._running_since) < self._most_threads:
            if self._pacing and (delay := self._pacing.delay(self._running_since.values())):
                self._retry = self._retry or asyncio.get_running_loop().call_later(delay, self._try_again)
                return
            if not (job := self._queued.popleft())[1].cancelled():
                inbox = self._idle.pop() if self._idle else self._new_thread()
                self._running_since[inbox] = monotonic()
                inbox.put(job)

    def _try_again(self) -> None:
        self._retry = None
        self._start_queued()

    def _new_thread(self) -> _Inbox:
        inbox: _Inbox = SimpleQueue()
        self._threads[inbox] = threading.Thread(
            target=self._work, args=(inbox,), name=self._name, daemon=True
        )
        self._threads[inbox].start()
        return inbox

    def close(self) -> None:
        """Waits for the work that has begun."""
        self._queued.clear()
        for inbox in self._threads:
            inbox.put(None)
        for thread in self._threads.values():
            thread.join()

    def _work(self, inbox: _Inbox) -> None:
        while self._do(inbox, inbox.get()):
            pass

    def _do(self, inbox: _Inbox, job: _Job | None) -> bool:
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

    def _finish(self, inbox: _Inbox, future: asyncio.Future[Any], settle: Callable[[], None]) -> None:
        if not future.cancelled():
            settle()
        del self._running_since[inbox]
        self._idle.append(inbox)
        self._start_queued()


class Lanes:
    """Apart, so that writes waiting for a lock or an embedder never hold up a recall."""

    def __init__(self) -> None:
        self.reads = Lane("read", threads=12, queue=1024, pacing=Pacing())
        self.writes = Lane("write", threads=8, queue=128)

    def close(self) -> None:
        self.reads.close()
        self.writes.close()
