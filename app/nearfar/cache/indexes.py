"""Keeps each namespace's index in step with the store, and reads the two as one consistent state."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from nearfar.cache.loading import Loader
from nearfar.cache.lru import Residents
from nearfar.domain import moments
from nearfar.domain.allowance import FEW_ROWS, reserve
from nearfar.domain.embedded import ModelIdentity
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.errors import NearfarError, UnavailableError
from nearfar.index.delta import Change
from nearfar.index.namespace import NamespaceIndex
from nearfar.index.snapshots import Snapshots
from nearfar.metrics import Metrics
from nearfar.service.gate import one_at_a_time
from nearfar.service.vectors import require_model
from nearfar.store.database import Store
from nearfar.store.reader import Reader
from nearfar.store.revision import settle_expiry
from nearfar.store.writer import new_token

_LONGEST_WAIT_SECONDS = 60
_LONGEST_WAIT_FOR_A_PUBLISH = 1.0
_NO_PATHS: set[str] = set()


class Planned(Protocol):
    def wanted(self) -> list[int]:
        """The `seq` of each row to load."""


L = TypeVar("L")
P = TypeVar("P", bound=Planned)


@dataclass(slots=True)
class Read(Generic[P]):
    planned: P
    head: Head
    rows: dict[int, Memory]
    # By `seq`, of the rows that were only to be named.
    ids: dict[int, str]
    # Of the commit at which they were read.
    token: int | None


def _load(reader: Reader, head: Head, planned: P, named: Callable[[P], list[int]]) -> Read[P]:
    """The token is read last, so it vouches for all that was read."""
    ids = {link.seq: link.id for link in reader.links(head, "seq", named(planned))}
    if len(seqs := planned.wanted()) > FEW_ROWS:
        reserve(reader.text_size(head, seqs))
    rows, token = reader.rows_and_token(head, seqs)
    return Read(planned, head, rows, ids, token)


class Keeper:
    def __init__(
        self, store: Store, model: ModelIdentity, residents: Residents, snapshots: Snapshots, metrics: Metrics
    ) -> None:
        self._store, self._model = store, model
        self._loader = Loader(snapshots, model.dimension, metrics)
        self.residents, self.snapshots = residents, snapshots
        # Whoever holds a namespace's turn is the only one who moves its index to another commit.
        self._turns: weakref.WeakValueDictionary[str, threading.Semaphore] = weakref.WeakValueDictionary()
        self._turns_lock = threading.Lock()
        # By the token that each write under way will commit with.
        self._published: dict[int, threading.Event] = {}
        # Namespaces that may need upkeep; the caretaker empties it.
        self.changed: set[str] = set()
        # By the monotonic clock; the upkeep leaves room for whichever is going on.
        self.last_search = self.last_write = 0.0

    def read(
        self,
        name: str,
        plan: Callable[[NamespaceIndex, L | None], P],
        *,
        paths: set[str] = _NO_PATHS,
        look_up: Callable[[Reader, Head], L] | None = None,
        named: Callable[[P], list[int]] = lambda _: [],
    ) -> Read[P] | None:
        """Runs `plan` on the index and on what `look_up` finds in the store, then loads the rows that it
        wants, and the ids of those that are `named`.

        The statement that loads them also says whether the index was current. If it was not, the index
        catches up and the plan runs once more, on one snapshot. None when there is no such namespace.
        """
        index = self.residents.use(name)
        if index is not None and (read := self._read_if_current(index, plan, paths, look_up, named)):
            return read
        while True:
            now = moments.now()
            with self.turn(name), self._store.snapshot() as reader:
                found = look_up(reader, head) if look_up and (head := reader.head(name)) else None
                with self.caught_up(reader, name, paths) as index:
                    if index is None:
                        return None
                    planned = plan(index, found) if index.rows.next_expiry > now else None
                if planned is not None:
                    return _load(reader, index.head, planned, named)
            settle_expiry(self._store, name)

    def _read_if_current(
        self,
        index: NamespaceIndex,
        plan: Callable[[NamespaceIndex, L | None], P],
        paths: set[str],
        look_up: Callable[[Reader, Head], L] | None,
        named: Callable[[P], list[int]],
    ) -> Read[P] | None:
        head, found = index.head, None
        if look_up:
            with self._store.read() as reader:
                found = look_up(reader, head)
        with one_at_a_time(), index.lock.reading():
            if (
                (look_up and index.head is not head)
                or index.lacks(paths)
                or index.rows.next_expiry <= moments.now()
            ):
                return None
            head, planned = index.head, plan(index, found)
        with self._store.read() as reader:
            read = _load(reader, head, planned, named)
        if read.token == head.token:
            return read
        # Catching up would analyse the rows that this process is about to publish.
        if published := self._published.get(read.token or 0):
            published.wait(_LONGEST_WAIT_FOR_A_PUBLISH)
        return None

    @contextmanager
    def writing(self) -> Iterator[int]:
        """Gives a token to commit under. Leave the block only once the change is published."""
        token, self.last_write = new_token(), time.monotonic()
        self._published[token] = threading.Event()
        try:
            yield token
        finally:
            self._published.pop(token).set()

    def publish(self, change: Change) -> None:
        """Brings a committed change into the index. If that fails, the next read catches up instead."""
        name = change.head.name
        index = self.residents.peek(name)
        # A retry changes nothing, but it acknowledges the first try, which the index may still lack.
        if change.head is change.parent and (index is None or index.head.token == change.head.token):
            return
        if index is None and change.parent.version == 0:
            with suppress(NearfarError), self.turn(name, 0):
                self.residents.admit(NamespaceIndex(change.parent, self._model.dimension))
        if self.residents.peek(name) is None:
            return
        with suppress(NearfarError), self.turn(name):
            if (index := self.residents.use(name)) is None:
                return
            if index.head.token == change.parent.token and index.apply(change):
                self._note_change(index)
            else:
                with self._store.snapshot() as reader:
                    self._catch_up(reader, name)

    def refresh(self, name: str, paths: set[str] = _NO_PATHS) -> NamespaceIndex | None:
        with self.turn(name), self._store.snapshot() as reader:
            return self._catch_up(reader, name, paths)

    def forget(self, name: str) -> None:
        self.residents.drop(name)
        self.snapshots.remove(name)

    @contextmanager
    def turn(self, name: str, seconds: float = _LONGEST_WAIT_SECONDS) -> Iterator[None]:
        with self._turns_lock:
            turn = self._turns.setdefault(name, threading.Semaphore())
        if not turn.acquire(timeout=seconds):
            raise UnavailableError("the namespace's index is still loading; try again", retry_after=5)
        try:
            yield
        finally:
            turn.release()

    @contextmanager
    def caught_up(
        self, reader: Reader, name: str, paths: set[str] = _NO_PATHS
    ) -> Iterator[NamespaceIndex | None]:
        """As `_catch_up`, and holds the index's read lock while it has the columns of `paths`."""
        while (index := self._catch_up(reader, name, paths)) is not None:
            with index.lock.reading():
                # Only a compaction since the catch-up can have dropped them.
                if not index.lacks(paths):
                    yield index
                    return
        yield None

    def _catch_up(self, reader: Reader, name: str, paths: set[str] = _NO_PATHS) -> NamespaceIndex | None:
        """The index as of `reader`'s snapshot or lock. The caller took the turn before the snapshot."""
        head = reader.head(name)
        if head is None:
            if self.residents.peek(name) is not None:
                self.forget(name)
            return None
        require_model(head.model, self._model)
        index = self.residents.use(name)
        if index is None or index.head.token != head.token:
            if index is not None and self._loader.advance(reader, index, head):
                self._note_change(index)
            else:
                self.residents.drop(name)
                # Freed before its successor is built.
                del index
                index = self._loader.load(reader, head)
                self.residents.admit(index)
                self.changed.add(name)
        # Where an expiry brings another memory back, the index waits for the commit that does both.
        if index.rows.next_expiry <= (now := moments.now()) and not reader.expired_successors(head, now):
            with index.lock.writing():
                index.expire(now)
            self.changed.add(name)
        if index.lacks(paths):
            index.add_columns(paths, reader.metadata_pages(head))
            self.residents.weigh(index)
        return index

    def _note_change(self, index: NamespaceIndex) -> None:
        self.residents.weigh(index)
        self.changed.add(index.head.name)
