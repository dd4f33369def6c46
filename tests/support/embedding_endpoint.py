"""An OpenAI-compatible `/embeddings` server on loopback, which fails on request."""

import json
import select
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


def bag_of_words(text, model="words", dimension=64):
    """Texts that share words are alike, and each model name gives unrelated vectors."""
    seeds = [zlib.crc32(f"{model} {word}".encode()) for word in text.lower().split() or [""]]
    total = sum(np.random.default_rng(seed).normal(size=dimension) for seed in seeds)
    return total / np.linalg.norm(total)


class Endpoint(ThreadingHTTPServer):
    """`fault(request)` may return `(status, body, headers)` to be sent in place of the vectors."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.dimension = 64
        self.fault = lambda request: None
        self.closing = threading.Event()
        # Given an event, the model loads when that is set, unless its caller has hung up by then.
        self.loading = None
        self.loaded = threading.Event()

    def fail_next(self, *replies):
        remaining = iter(replies)
        self.fault = lambda request: next(remaining, None)

    def hang(self, request):
        self.closing.wait()

    def handle_error(self, request, client_address):
        """Clients that time out hang up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
        if self.server.loading and not self.server.loaded.is_set():
            self.server.loading.wait(30)
            if select.select([self.connection], [], [], 0)[0]:
                return
            self.server.loaded.set()
        status, body, headers = self.server.fault(request) or self._vectors(request)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body.encode())} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def _vectors(self, request):
        dimension = request.get("dimensions", self.server.dimension)
        data = [
            {"index": index, "embedding": bag_of_words(text, request["model"], dimension).tolist()}
            for index, text in enumerate(request["input"])
        ]
        # Only `index` promises the order.
        return 200, json.dumps({"data": data[::-1]}), {}

    def log_message(self, *arguments):
        pass


@contextmanager
def running_endpoint():
    with Endpoint() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
