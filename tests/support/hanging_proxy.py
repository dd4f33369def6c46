"""A loopback TCP proxy that can go silent, as a network does when it drops every packet."""

import socket
import threading
from contextlib import suppress


class HangingProxy:
    def __init__(self, to_port):
        self._to = ("127.0.0.1", to_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._threads = [], []
        self._cut, self._last_bytes = threading.Event(), None

    def hang_after(self, last_bytes):
        """Once these have passed, nothing does on the open connections ever again, not even their closing."""
        self._last_bytes = last_bytes
        assert self._cut.wait(45)
        self._last_bytes = None

    def mend(self):
        """New connections work."""
        self._cut = threading.Event()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = (self._listener.accept()[0], socket.create_connection(self._to))
                self._sockets += ends
                for source, sink in (ends, ends[::-1]):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._spawn(self._pump, source, sink, self._cut)

    def _pump(self, source, sink, cut):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not cut.is_set():
                if (last_bytes := self._last_bytes) and last_bytes in data:
                    cut.set()
                sink.sendall(data)
            if not cut.is_set():
                sink.shutdown(socket.SHUT_WR)

    def _spawn(self, work, *arguments):
        self._threads.append(threading.Thread(target=work, args=arguments, daemon=True))
        self._threads[-1].start()

    def __enter__(self):
        self._spawn(self._accept)
        return self

    def __exit__(self, *_):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        for thread in self._threads:
            thread.join()
