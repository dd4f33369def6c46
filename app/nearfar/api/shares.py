"""Keeps one key from taking every thread of a lane, however slow its requests are."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from nearfar.errors import TooManyRequestsError

T = TypeVar("T")

# The id of the request's key, if it has one.
calling_key: ContextVar[str | None] = ContextVar("calling_key", default=None)


@dataclass(slots=True)
class _Share:
    turns: asyncio.Semaphore
    requests: int = 0


class Shares:
    """A key's further requests wait here, so that another key's never queue behind them."""

    def __init__(self, threads: int, queue: int) -> None:
        self._threads = max(1, threads * 3 // 4)
        self._most = self._threads + queue
        self._by_key: dict[str, _Share] = {}

    async def in_turn(self, key: str, run: Callable[[], Awaitable[T]]) -> T:
        if (share := self._by_key.get(key)) is None:
            share = self._by_key[key] = _Share(asyncio.Semaphore(self._threads))
        if share.requests >= self._most:
            raise TooManyRequestsError(
                f"this key is at its limit of {self._most} requests running or waiting; send fewer at a time"
            )
        share.requests += 1
        try:
            async with share.turns:
                return await run()
        finally:
            share.requests -= 1
            if not share.requests:
                del self._by_key[key]
