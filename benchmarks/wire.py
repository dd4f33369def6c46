"""The one HTTP client: requests are encoded beforehand, and answers parsed after the clock stops."""

import socket
import time
from dataclasses import dataclass
from typing import Any, Self

import httptools
import orjson

# Servers close a connection that has idled for some seconds.
RECONNECT_AFTER = 2.0


def request(method: str, path: str, body: object = None, **headers: str) -> bytes:
    """`body` is sent as JSON unless it is bytes. Underscores in a header's name become hyphens."""
    if not isinstance(body, bytes):
        body = b"" if body is None else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    headers = {
        "host": "127.0.0.1",
        "content_type": "application/json",
        "content_length": str(len(body)),
    } | headers
    head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body


@dataclass(frozen=True)
class Reply:
    body: bytes
    ms: float

    def json(self) -> Any:
        return orjson.loads(self.body)


class _Collector:
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.on_body = self.parts.append
        self.complete = False

    def on_message_complete(self) -> None:
        self.complete = True


class Connection:
    """A keep-alive connection to a port on loopback. Any status but 2xx raises, so no failure is timed."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._socket: socket.socket | None = None
        self._last_used = 0.0

    def send(self, message: bytes) -> Reply:
        stream = self._open()
        collected: Any = _Collector()
        parser = httptools.HttpResponseParser(collected)
        started = time.perf_counter()
        stream.sendall(message)
        while not collected.complete:
            received = stream.recv(1 << 16)
            if not received:
                raise ConnectionError(f"the server hung up on {message[:80]!r}")
            parser.feed_data(received)
        self._last_used = time.perf_counter()
        body = b"".join(collected.parts)
        if not 200 <= (status := parser.get_status_code()) < 300:
            raise RuntimeError(f"{status} for {message[:80]!r}: {body[:500]!r}")
        return Reply(body, (self._last_used - started) * 1000)

    def call(self, method: str, path: str, body: object = None) -> Reply:
        return self.send(request(method, path, body))

    def _open(self) -> socket.socket:
        if self._socket is None or time.perf_counter() - self._last_used > RECONNECT_AFTER:
            self.close()
            self._socket = socket.create_connection(("127.0.0.1", self._port), timeout=900)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._socket

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
