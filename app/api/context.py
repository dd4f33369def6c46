"""What every route needs: the service, what the caller may touch, and a thread to block in."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from fastapi import Request

from app.domain.access import Access
from app.errors import UnavailableError
from app.service.parts import Service

T = TypeVar("T")


class Lane:
    """Threads for one kind of work, with a bounded queue: past it, callers are turned away at once."""

    def __init__(self, name: str, threads: int, queue: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._room = threads + queue

    async def run(self, work: Callable[[], T]) -> T:
        if not self._room:
            raise UnavailableError("the service has more requests than it can answer; try again shortly")
        self._room -= 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, copy_context().run, work)
        finally:
            self._room += 1

    def close(self) -> None:
        self._pool.shutdown()


class Lanes:
    """Apart, so that writes waiting for a lock or an embedder never hold up a recall."""

    def __init__(self) -> None:
        self.reads = Lane("read", threads=12, queue=256)
        self.writes = Lane("write", threads=8, queue=128)

    def close(self) -> None:
        self.reads.close()
        self.writes.close()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def lanes_of(request: Request) -> Lanes:
    lanes: Lanes = request.app.state.lanes
    return lanes


def access_of(request: Request) -> Access:
    access: Access = request.scope["access"]
    return access


async def reading(request: Request, namespace: str, work: Callable[[Service], T]) -> T:
    access_of(request).require(namespace)
    return await lanes_of(request).reads.run(lambda: work(service_of(request)))


async def writing(request: Request, namespace: str, work: Callable[[Service], T]) -> T:
    access_of(request).require(namespace, write=True)
    return await lanes_of(request).writes.run(lambda: work(service_of(request)))
