"""The indexes that are in memory, under a budget."""

import threading
from collections import OrderedDict
from contextlib import suppress

from nearfar.index.namespace import NamespaceIndex
from nearfar.metrics import Metrics


class LoadedIndexes:
    def __init__(self, budget_bytes: int, metrics: Metrics) -> None:
        self._budget = budget_bytes
        self._lock = threading.Lock()
        # Least recently used first.
        self._indexes: OrderedDict[str, NamespaceIndex] = OrderedDict()
        self._sizes: dict[str, int] = {}
        self._nbytes = 0
        metrics.gauge("index_bytes", "Estimated memory of the loaded indexes.", lambda: self._nbytes)
        metrics.gauge("index_budget_bytes", "What they may take.", lambda: budget_bytes)
        metrics.gauge("index_namespaces", "Namespaces that are loaded.", lambda: len(self._indexes))
        metrics.gauge("index_rows", "Their live rows.", lambda: sum(index.rows.live for index in self.all()))

    def peek(self, name: str) -> NamespaceIndex | None:
        return self._indexes.get(name)

    def use(self, name: str) -> NamespaceIndex | None:
        with self._lock, suppress(KeyError):
            self._indexes.move_to_end(name)
        return self._indexes.get(name)

    def all(self) -> list[NamespaceIndex]:
        with self._lock:
            return list(self._indexes.values())

    def admit(self, index: NamespaceIndex) -> None:
        with self._lock:
            self._indexes[index.head.name] = index
            self._indexes.move_to_end(index.head.name)
        self.weigh(index)

    def weigh(self, index: NamespaceIndex) -> None:
        """Notes its size and evicts others to fit. One that is over the budget by itself stays."""
        name = index.head.name
        with index.lock.reading():
            size = index.nbytes
        with self._lock:
            if self._indexes.get(name) is not index:
                return
            self._nbytes += size - self._sizes.get(name, 0)
            self._sizes[name] = size
            while self._nbytes > self._budget and len(self._indexes) > 1:
                self._drop(next(other for other in self._indexes if other != name))

    def drop(self, name: str) -> None:
        with self._lock:
            self._drop(name)

    def _drop(self, name: str) -> None:
        self._indexes.pop(name, None)
        self._nbytes -= self._sizes.pop(name, 0)
