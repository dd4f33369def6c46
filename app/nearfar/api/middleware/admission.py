"""Bounds the requests and the bytes in flight. Past either, a request is turned away at once.

One key may hold half of each, so that it cannot shut the others out.
"""

import asyncio
import threading
from time import monotonic

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearfar.api.problems import problem_for
from nearfar.api.shares import calling_key
from nearfar.domain.access import NO_ACCESS
from nearfar.domain.allowance import hold_bytes
from nearfar.errors import NearfarError, TooManyRequestsError, TooSlowError, UnavailableError
from nearfar.service.parts import Service
from nearfar.settings import Settings

# The slowest that a client may send or read, in bytes a second.
SLOWEST_RATE = 16 * 1024
# Smaller bodies are bounded by the number of requests, so recalls go on while batches use up the bytes.
_FREE_BYTES = 64 * 1024
_POSTS_THAT_ONLY_READ = ("/recall", "/memories/get")


class _Budget:
    def __init__(self, what: str, most: int) -> None:
        self._what, self.most = what, most
        self.total = 0
        self._by_key: dict[str, int] = {}
        # For a budget that threads other than the loop's draw on.
        self.lock = threading.Lock()

    def take(self, key: str | None, more: int, mine: int = 0) -> None:
        """`mine` is what the request holds already. One that is alone always fits, so a retry can succeed."""
        of_key = 0 if key is None else self._by_key.get(key, 0)
        if of_key > mine and of_key + more > self.most // 2:
            raise TooManyRequestsError(
                f"this key is at its limit of {self.most // 2:,} {self._what} in flight; send fewer at a time"
            )
        if self.total > mine and self.total + more > self.most:
            raise UnavailableError(
                f"the service is at its limit of {self.most:,} {self._what} in flight; try again shortly"
            )
        self.total += more
        if key is not None:
            self._by_key[key] = of_key + more

    def give_back(self, key: str | None, amount: int) -> None:
        self.total -= amount
        if key is not None and (left := self._by_key.pop(key) - amount):
            self._by_key[key] = left


class Admission:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        settings = service.settings
        self._app, self._settings = app, settings
        self._requests = _Budget("requests", settings.max_requests_in_flight)
        self._bytes = _Budget("bytes", settings.max_bytes_in_flight)
        gauge = service.metrics.gauge
        gauge("requests_in_flight", "Requests being read, queued or answered.", lambda: self._requests.total)
        gauge("bytes_in_flight", "Large bodies and answers that they hold.", lambda: self._bytes.total)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Health and metrics must answer most of all when the service is full.
        if scope["type"] != "http" or scope["access"] is NO_ACCESS:
            return await self._app(scope, receive, send)
        key = scope["access"].key_id
        try:
            self._requests.take(key, 1)
        except UnavailableError as refusal:
            return await problem_for(refusal)(scope, receive, send)
        exchange = _Exchange(scope, receive, send, self._bytes, self._settings)
        calling_key.set(key)
        hold_bytes.set(exchange.hold)
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except NearfarError as refusal:
            # A mounted application has no handler for what `receive` raises.
            if exchange.answered:
                raise
            await problem_for(refusal)(scope, receive, send)
        finally:
            self._requests.give_back(key, 1)
            exchange.end()
        return None


class _Exchange:
    """One request's body and answer, counted as they pass."""

    answered = False
    _held = 0
    _received = 0
    _more_body = True
    _replaced = False
    _ended = False

    def __init__(
        self, scope: Scope, receive: Receive, send: Send, budget: _Budget, settings: Settings
    ) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._budget, self._settings = budget, settings
        # How long the body may still stall. Waiting uses it up, and the bytes that arrive earn it back.
        self._patience = settings.client_timeout_seconds

    async def receive(self) -> Message:
        if not self._more_body:
            return await self._receive()
        began = monotonic()
        try:
            async with asyncio.timeout(self._patience):
                message = await self._receive()
        except TimeoutError:
            raise TooSlowError(
                f"body: stopped, or came at under {SLOWEST_RATE:,} bytes a second; send it again"
            ) from None
        size = len(message.get("body", b""))
        self._received += size
        self._more_body = message.get("more_body", False)
        if self._more_body:
            earned = size / SLOWEST_RATE - (monotonic() - began)
            self._patience = min(self._patience + earned, self._settings.client_timeout_seconds)
        # Only a route that streams reads past the limit, and it holds no more than that at a time.
        self.hold(min(self._received, self._settings.max_body_bytes))
        return message

    async def send(self, message: Message) -> None:
        if not self.answered:
            self.answered = True
            size = int(dict(message.get("headers", ())).get(b"content-length", 0))
            # A write has happened by now, so its answer is never withheld.
            if size > _FREE_BYTES and self._only_reads():
                try:
                    self.hold(size)
                except UnavailableError as refusal:
                    self._replaced = True
                    return await problem_for(refusal)(self._scope, self._receive, self._send)
        elif self._replaced:
            return None
        elif self._held and not message.get("more_body", False):
            # uvicorn waits for its buffer to drain before each part, not after. An empty last part
            # therefore keeps the bytes counted until the client has read them.
            await self._send({**message, "more_body": True})
            message = {"type": "http.response.body"}
        return await self._send(message)

    def _only_reads(self) -> bool:
        return self._scope["method"] == "GET" or self._scope["path"] in _POSTS_THAT_ONLY_READ

    def hold(self, size: int) -> None:
        """Counts the request as holding at least this much until it ends. Any thread may call it."""
        if size <= _FREE_BYTES:
            return
        # However large an answer is, and however slowly it is read, it leaves some room for the others.
        size = min(size, self._budget.most * 3 // 4)
        with self._budget.lock:
            if size > self._held and not self._ended:
                self._budget.take(self._scope["access"].key_id, size - self._held, self._held)
                self._held = size

    def end(self) -> None:
        with self._budget.lock:
            self._ended = True
            if self._held:
                self._budget.give_back(self._scope["access"].key_id, self._held)
