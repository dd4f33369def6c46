"""Gets a namespace's index as of one commit: by catching up, from a snapshot, or from the rows."""

import logging
from dataclasses import dataclass

from nearfar.domain import moments
from nearfar.domain.namespace import Head
from nearfar.index.delta import Change, Delta, prepare, prepare_edits
from nearfar.index.namespace import NamespaceIndex
from nearfar.index.snapshots import Snapshots, UnusableSnapshotError
from nearfar.index.upkeep import merge_postings
from nearfar.limits.jobs import give_way
from nearfar.metrics import Metrics
from nearfar.store.reader import Reader

log = logging.getLogger("nearfar.index")

_FEW_ROWS = 20_000


@dataclass(frozen=True, slots=True)
class Loader:
    snapshots: Snapshots
    dimension: int
    metrics: Metrics

    def advance(self, reader: Reader, index: NamespaceIndex, head: Head) -> bool:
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
            edited.append(prepare_edits(sorted(live, key=lambda row: row.seq)))
        appended = [prepare(page) for page in reader.pages(head, index.head.last_seq)]
        self.metrics.index_events["catch_up"].inc()
        return index.apply(Change(index.head, head, list(removed), edited, appended))

    def load(self, reader: Reader, head: Head) -> NamespaceIndex:
        return self._restore(reader, head) or self._build(reader, head)

    def _restore(self, reader: Reader, head: Head) -> NamespaceIndex | None:
        if not self.snapshots.exists(head.name):
            return None
        try:
            index = self.snapshots.load(head, self.dimension)
            if not self.advance(reader, index, head):
                raise UnusableSnapshotError("it is of another history, or too far behind")
        except UnusableSnapshotError as fault:
            log.warning(
                "rebuilding the index of namespace #%d from the store, not its snapshot: %s", head.id, fault
            )
            self.snapshots.remove(head.name)
            return None
        self.metrics.index_events["restore"].inc()
        return index

    def _build(self, reader: Reader, head: Head) -> NamespaceIndex:
        index = NamespaceIndex(head, self.dimension)
        for page in reader.pages(head):
            give_way()
            index.apply(Change(head, head, appended=[prepare(page)]))
            merge_postings(index)
        self.metrics.index_events["build"].inc()
        return index
