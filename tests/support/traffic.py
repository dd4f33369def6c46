"""Writes and recalls against real servers, with a ledger of what was acknowledged."""

import itertools
import threading
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.harness import vectors
from tests.support.keyed import ADMIN, bearer

NAMESPACE = "traffic"


def eventually(holds, seconds=45):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def client_of(server):
    """A server with no keys ignores the one that it sends."""
    return httpx.Client(base_url=server.url, headers=bearer(ADMIN), trust_env=False, verify=False, timeout=60)


def batch(name, size):
    """The same rows for the same name, so that a ledger need hold only names."""
    return [
        {"id": f"{name}/{at}", "content": f"row {at} of {name}", "metadata": {"at": at}, "vector": vector}
        for at, vector in enumerate(vectors(size, zlib.crc32(name.encode())))
    ]


def stored(client):
    """Every memory, oldest first."""
    memories, query = [], {"namespace": NAMESPACE, "limit": 500}
    while True:
        page = client.get("/memories", params=query).raise_for_status().json()
        memories += page["memories"]
        if not (cursor := page["next_cursor"]):
            return memories[::-1]
        query["cursor"] = cursor


def best_match(client, memory):
    asked = {
        "namespace": NAMESPACE,
        "query": "",
        "vector": memory["vector"],
        "limit": 1,
        "exact": True,
        "w": 1,
    }
    return client.post("/recall", json=asked).raise_for_status().json()["results"][0]["id"]


class Ledger:
    def __init__(self):
        self.sent, self.acknowledged = {}, set()
        # How each request ended: its status, or None when the connection failed.
        self.outcomes = []
        self._numbers = itertools.count()

    def write(self, client, size):
        name = f"b{next(self._numbers)}"
        self.sent[name] = size
        status = self.post(client, "/memories/batch", {"memories": batch(name, size)})
        if status == 200:
            self.acknowledged.add(name)
        return status

    def recall(self, client):
        return self.post(client, "/recall", {"query": "row", "vector": vectors(1)[0]})

    def post(self, client, path, body):
        try:
            response = client.post(path, json=body | {"namespace": NAMESPACE})
        except httpx.TransportError:
            self.outcomes.append(None)
            return None
        may_retry = response.status_code == 503 and "Retry-After" in response.headers
        assert response.status_code == 200 or may_retry, response.text
        self.outcomes.append(response.status_code)
        return response.status_code

    def await_writes(self, count, size=None):
        """Until that many more batches, of this size if one is given, have been acknowledged."""

        def done():
            return sum(size in (None, self.sent[name]) for name in self.acknowledged.copy())

        wanted = done() + count
        eventually(lambda: done() >= wanted)

    def await_refusals(self, count):
        seen = len(self.outcomes)
        eventually(lambda: self.outcomes[seen:].count(503) >= count)

    def check(self, server):
        """Acknowledged batches are whole, the others whole or absent, and the index agrees with the store."""
        with client_of(server) as client:
            memories, found = stored(client), defaultdict(list)
            for memory in memories:
                found[memory["id"].partition("/")[0]].append((memory["id"], memory["content"]))
            assert self.acknowledged
            assert self.acknowledged <= found.keys()
            assert [memory["position"] for memory in memories] == list(reversed(range(len(memories))))
            assert client.get(f"/namespaces/{NAMESPACE}").json()["memories"] == len(memories)
            for name, rows in found.items():
                assert rows == [(row["id"], row["content"]) for row in batch(name, self.sent[name])]
            for name in list(found)[-20:]:
                last = batch(name, self.sent[name])[-1]
                assert best_match(client, last) == last["id"]


class Traffic:
    """For each server: single writes, batches large enough for the worker processes, and recalls."""

    LARGE = 400

    def __init__(self, ledger, *servers):
        acts = (lambda to: ledger.write(to, 3), lambda to: ledger.write(to, self.LARGE), ledger.recall)
        self._jobs = list(itertools.product(servers, acts))
        self._servers, self._stopping = servers, threading.Event()
        self._pool = ThreadPoolExecutor(len(self._jobs))

    def _repeat(self, server, act):
        with client_of(server) as client:
            while not self._stopping.wait(0.01):
                act(client)

    def __enter__(self):
        self._running = [self._pool.submit(self._repeat, *job) for job in self._jobs]

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        # pytest shows these when a test fails.
        for server in self._servers:
            print(server.log())
        for job in self._running:
            job.result()
