"""Keeps each namespace's index in step with the store, and reads the two as one consistent state."""

import logging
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
from app.index.delta import Change, Delta, prepare
from app.index.namespace import NamespaceIndex, OutOfStepError
from app.index.snapshots import Snapshots, UnusableSnapshotError
from app.index.upkeep import merge_postings
from app.metrics import Metrics
from app.service.gate import one_at_a_time
from app.service.residents import Residents
from app.service.vectors import require_model
from app.store.database import Store
from app.store.reader import Reader, Stamp
from app.store.writer import new_token

log = logging.getLogger("nearfar.index")

_LONGEST_WAIT_SECONDS = 60
_FEW_ROWS = 20_000
_NO_PATHS: set[str] = set()


class Planned(Protocol):
    def wanted(self) -> list[int]:
        """The `seq` of each row to load."""


P = TypeVar("P", bound=Planned)


@dataclass(slots=True)
class Read(Generic[P]):
    planned: P
    rows: dict[int, Memory]
    head: Head


def _load(reader: Reader, head: Head, seqs: list[int]) -> tuple[dict[int, Memory], Stamp | None]:
    if len(seqs) > FEW_ROWS:
        reserve(reader.text_size(head, seqs))
    return reader.rows_and_stamp(head, seqs)


class Keeper:
    def __init__(
        self, store: Store, model: ModelIdentity, residents: Residents, snapshots: Snapshots, metrics: Metrics
    ) -> None:
        self._store, self._model, self._metrics = store, model, metrics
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
    ) -> Read[P] | None:
        """Runs `plan` on the index and the `seq` of each of `ids`, then loads the rows that it wants.

        The statement that loads them also says whether the index was current. If it was not, the index
        catches up and the plan runs once more, on one snapshot. None when there is no such namespace.
        """
        index = self.residents.use(name)
        if index is not None and (read := self._read_hopefully(index, plan, paths, ids)) is not None:
            return read
        with self.turn(name), self._store.snapshot() as reader:
            while (index := self.catch_up(reader, name, paths)) is not None:
                seqs = reader.seqs_of(index.head, ids)
                with index.lock.reading():
                    # Only a compaction since the catch-up can have dropped the filter's columns.
                    if index.lacks(paths):
                        continue
                    planned = plan(index, seqs)
                return Read(planned, _load(reader, index.head, planned.wanted())[0], index.head)
        return None

    def _read_hopefully(
        self,
        index: NamespaceIndex,
        plan: Callable[[NamespaceIndex, list[int]], P],
        paths: set[str],
        ids: Sequence[str],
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
            rows, stamp = _load(reader, head, planned.wanted())
        return Read(planned, rows, head) if stamp and self._is_current(head, stamp, unacknowledged) else None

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
        if change.parent.version == 0 and self.residents.peek(name) is None:
            with suppress(NearfarError), self.turn(name, 0):
                self.residents.admit(NamespaceIndex(change.parent, self._model.dimension))
        if self.residents.peek(name) is None:
            return
        with suppress(NearfarError), self.turn(name):
            index = self.residents.use(name)
            if index is not None and not (
                index.head.token == change.parent.token and self._apply(index, change)
            ):
                with self._store.snapshot() as reader:
                    self.catch_up(reader, name)

    def refresh(self, name: str, paths: set[str] = _NO_PATHS) -> NamespaceIndex | None:
        with self.turn(name), self._store.snapshot() as reader:
            return self.catch_up(reader, name, paths)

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

    def catch_up(self, reader: Reader, name: str, paths: set[str] = _NO_PATHS) -> NamespaceIndex | None:
        """The index as of `reader`'s snapshot or lock. The caller took the turn before the snapshot."""
        head = reader.head(name)
        if head is None:
            if self.residents.peek(name) is not None:
                self.forget(name)
            return None
        require_model(head.model, self._model)
        index = self.residents.use(name)
        if index is None or not self._advance(reader, index, head):
            self.residents.drop(name)
            # Freed before its successor is built.
            del index
            index = self._restore(reader, head) or self._build(reader, head)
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

    def _advance(self, reader: Reader, index: NamespaceIndex, head: Head) -> bool:
        """False when the index is not of this history, or is too far behind."""
        if index.head.token == head.token:
            return True
        touched = reader.touched_between(index.head, head)
        # Where most rows have moved, catching up would hold them all three times over.
        if touched is None or len(touched) > max(_FEW_ROWS, index.rows.live // 2):
            return False
        removed, now = set(touched), moments.now()
        edited: list[Delta | None] = []
        for page in reader.pages_of(head, touched):
            live = [row for row in page if row.superseded_by is None and not row.expired(now)]
            removed.difference_update(row.seq for row in live)
            edited.append(prepare(sorted(live, key=lambda row: row.seq)))
        appended = [prepare(page) for page in reader.pages(head, index.head.last_seq)]
        self._metrics.index_events["catch_up"].inc()
        return self._apply(index, Change(index.head, head, list(removed), edited, appended))

    def _apply(self, index: NamespaceIndex, change: Change) -> bool:
        try:
            with index.lock.writing():
                index.apply(change)
        except OutOfStepError:
            return False
        self.residents.weigh(index)
        self.changed.add(change.head.name)
        return True

    def _restore(self, reader: Reader, head: Head) -> NamespaceIndex | None:
        if not self.snapshots.exists(head.name):
            return None
        try:
            index = self.snapshots.load(head, self._model.dimension)
            if not self._advance(reader, index, head):
                raise UnusableSnapshotError("it is of another history, or too far behind")
        except UnusableSnapshotError as fault:
            log.warning(
                "rebuilding the index of namespace #%d from the store, not its snapshot: %s", head.id, fault
            )
            self.snapshots.remove(head.name)
            return None
        self._metrics.index_events["restore"].inc()
        return index

    def _build(self, reader: Reader, head: Head) -> NamespaceIndex:
        index = NamespaceIndex(head, self._model.dimension)
        for page in reader.pages(head):
            index.apply(Change(head, head, appended=[prepare(page)]))
            merge_postings(index)
        self._metrics.index_events["build"].inc()
        return index
