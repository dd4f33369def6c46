"""Keeps each namespace's index in step with the store, and reads the two as one consistent state."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from app.domain import moments
from app.domain.allowance import FEW_ROWS, reserve
from app.domain.embedded import ModelIdentity
from app.domain.memory import Memory
from app.domain.namespace import Head
from app.errors import NearfarError, UnavailableError
from app.index.delta import Change
from app.index.namespace import NamespaceIndex
from app.index.snapshots import Snapshots
from app.metrics import Metrics
from app.service.gate import one_at_a_time
from app.service.loading import Loader
from app.service.residents import Residents
from app.service.vectors import require_model
from app.store.database import Store
from app.store.reader import Reader, Stamp
from app.store.writer import new_token

_LONGEST_WAIT_SECONDS = 60
_NO_PATHS: set[str] = set()


class Planned(Protocol):
    def wanted(self) -> list[int]:
        """The `seq` of each row to load."""


P = TypeVar("P", bound=Planned)


@dataclass(slots=True)
class Read(Generic[P]):
    planned: P
    head: Head
    rows: dict[int, Memory]
    # By `seq`, of the rows that were only to be named.
    ids: dict[int, str]
    stamp: Stamp | None


def _load(reader: Reader, head: Head, planned: P, named: Callable[[P], list[int]]) -> Read[P]:
    """The stamp is read last, so it vouches for all that was read."""
    ids = {link.seq: link.id for link in reader.links(head, "seq", named(planned))}
    if len(seqs := planned.wanted()) > FEW_ROWS:
        reserve(reader.text_size(head, seqs))
    rows, stamp = reader.rows_and_stamp(head, seqs)
    return Read(planned, head, rows, ids, stamp)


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
        self._unacknowledged: set[int] = set()
        # Namespaces that may need upkeep; the caretaker empties it.
        self.changed: set[str] = set()
        # By the monotonic clock; the upkeep leaves room for whichever is going on.
        self.last_search = self.last_write = 0.0

    def read(
        self,
        name: str,
        plan: Callable[[NamespaceIndex, list[int]], P],
        *,
        paths: set[str] = _NO_PATHS,
        ids: Sequence[str] = (),
        named: Callable[[P], list[int]] = lambda _: [],
    ) -> Read[P] | None:
        """Runs `plan` on the index and the `seq` of each of `ids`, then loads the rows that it wants,
        and the ids of those that are `named`.

        The statement that loads them also says whether the index was current. If it was not, the index
        catches up and the plan runs once more, on one snapshot. None when there is no such namespace.
        """
        index = self.residents.use(name)
        if index is not None and (read := self._read_if_current(index, plan, paths, ids, named)) is not None:
            return read
        with self.turn(name), self._store.snapshot() as reader:
            seqs = reader.seqs_of(head, ids) if ids and (head := reader.head(name)) else []
            with self.caught_up(reader, name, paths) as index:
                if index is None:
                    return None
                planned = plan(index, seqs)
            return _load(reader, index.head, planned, named)

    def _read_if_current(
        self,
        index: NamespaceIndex,
        plan: Callable[[NamespaceIndex, list[int]], P],
        paths: set[str],
        ids: Sequence[str],
        named: Callable[[P], list[int]],
    ) -> Read[P] | None:
        seqs: list[int] = []
        head = index.head
        if ids:
            with self._store.read() as reader:
                seqs = reader.seqs_of(head, ids)
        with one_at_a_time(), index.lock.reading():
            if (
                (ids and index.head is not head)
                or index.lacks(paths)
                or index.rows.next_expiry <= moments.now()
            ):
                return None
            head, planned = index.head, plan(index, seqs)
        unacknowledged = self._unacknowledged.copy()
        with self._store.read() as reader:
            read = _load(reader, head, planned, named)
        return read if read.stamp and self._is_current(head, read.stamp, unacknowledged) else None

    def _is_current(self, head: Head, stamp: Stamp, unacknowledged: set[int]) -> bool:
        """One batch of new rows that this process has yet to acknowledge need not be seen."""
        if stamp.version == head.version + 1 and stamp.last_edit == head.last_edit:
            return stamp.token in unacknowledged
        return stamp.token == head.token

    @contextmanager
    def writing(self) -> Iterator[int]:
        """Gives a token to commit under. Leave the block only once the change is published."""
        token, self.last_write = new_token(), time.monotonic()
        self._unacknowledged.add(token)
        try:
            yield token
        finally:
            self._unacknowledged.discard(token)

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
        if index.rows.next_expiry <= (now := moments.now()):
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
