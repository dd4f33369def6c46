"""The limits that only a connection can keep: uvicorn bounds neither a request's head nor a client's pace."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.admission import SLOWEST_RATE
from app.api.problems import problem

MAX_HEAD_BYTES = 80 * 1024
_MOST_PIPELINED = 64


class Connection(HttpToolsProtocol):
    def __init__(self, *, most: int, patience: float, **uvicorns: Any) -> None:
        super().__init__(**uvicorns)
        self._most, self._patience = most, patience
        self._bytes_outside_bodies = 0
        self._drains = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._patrol(lambda: False)
        if len(self.connections) > self._most:
            self._refuse(503, "the service has too many connections; try again shortly", {"Retry-After": "1"})

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._bytes_outside_bodies += len(data)
        super().data_received(data)
        if self._bytes_outside_bodies > MAX_HEAD_BYTES:
            self._refuse(431, f"headers: are over the limit of {MAX_HEAD_BYTES:,} bytes; send fewer")
        elif len(self.pipeline) > _MOST_PIPELINED:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._bytes_outside_bodies = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_outside_bodies = 0
        super().on_message_complete()

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not valid HTTP/1.1; percent-encode its path, and use http://")

    def _patrol(self, stalled: Callable[[], bool]) -> None:
        """One timer a connection, so that a request pays nothing for it."""
        if stalled():
            return self.transport.abort()
        cycle, drains = self.cycle, self._drains
        awaited_head, unsent = self._awaits_head(), self.transport.get_write_buffer_size()

        def stalled_since() -> bool:
            left = self.transport.get_write_buffer_size()
            if unsent and left:
                return drains == self._drains and unsent - left < SLOWEST_RATE * self._patience
            return awaited_head and cycle is self.cycle

        self._timer = self.loop.call_later(self._patience, self._patrol, stalled_since)
        return None

    def _awaits_head(self) -> bool:
        """uvicorn's own timer covers a connection only from an answer to the next byte."""
        return (self.cycle is None or self.cycle.response_complete) and self.timeout_keep_alive_task is None

    def _refuse(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        if self.transport.is_closing():
            return
        response = problem(status, detail, {**(headers or {}), "Connection": "close"})
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode()]
        lines += [b": ".join(header) for header in response.raw_headers]
        self.transport.write(b"\r\n".join([*lines, b"", response.body]))
        self.transport.close()
