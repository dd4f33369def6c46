"""Deleting memories. Text, metadata and vectors leave the rows at once, with the memory's history."""

from collections.abc import Callable, Sequence

from app.domain import moments
from app.domain.namespace import Head
from app.domain.selection import Selection
from app.errors import InvalidInputError
from app.index.delta import Change
from app.index.filters import selected
from app.index.namespace import matching
from app.service.history import lapsed, with_history
from app.service.parts import Service
from app.store.reader import Link
from app.store.writer import Writer

_EXPIRED_AT_A_TIME = 20_000


def forget_ids(service: Service, namespace: str, ids: Sequence[str], *, dry_run: bool = False) -> int:
    """How many of them there were."""
    return _forget(service, namespace, lambda writer, head: writer.links(head, "id", list(set(ids))), dry_run)


def forget_selected(service: Service, namespace: str, selection: Selection, *, dry_run: bool = False) -> int:
    """How many memories matched, superseded ones included."""
    if not selection.narrows():
        raise InvalidInputError(
            "filter: has no condition, so it would match everything; add one, or delete the namespace"
        )
    keeper, paths = service.keeper, selection.paths()
    # Loading the index and the filter's columns may be slow, so it is done before other writers must wait.
    keeper.refresh(namespace, paths)

    def choose(writer: Writer, head: Head) -> list[Link]:
        seqs = None
        with keeper.turn(namespace):
            while seqs is None and (index := keeper.catch_up(writer, namespace, paths)) is not None:
                with index.lock.reading():
                    if not index.lacks(paths):
                        seqs = index.rows.seq[
                            selected(selection, index.rows, index.columns).nonzero()[0]
                        ].tolist()
        superseded = [row.seq for page in writer.history_pages(head) for row in matching(selection, page)]
        return writer.links(head, "seq", (seqs or []) + superseded)

    return _forget(service, namespace, choose, dry_run)


def forget_expired(service: Service, namespace: str) -> None:
    chosen = _EXPIRED_AT_A_TIME

    def choose(writer: Writer, head: Head) -> list[Link]:
        nonlocal chosen
        seqs = writer.expired_seqs(head, moments.now(), _EXPIRED_AT_A_TIME)
        chosen = len(seqs)
        return writer.links(head, "seq", seqs)

    while chosen == _EXPIRED_AT_A_TIME:
        chosen = 0
        _forget(service, namespace, choose, dry_run=False)


def _forget(
    service: Service, namespace: str, choose: Callable[[Writer, Head], list[Link]], dry_run: bool
) -> int:
    """Counts the chosen rows that had not expired."""
    with service.store.write() as writer:
        head, now = writer.lock(namespace), moments.now()
        if head is None:
            return 0
        chosen = choose(writer, head)
        count = len(set(chosen).difference(lapsed(writer, head, chosen, now)))
        if dry_run or not chosen:
            return count
        erased = with_history(writer, head, chosen)
        seqs = [row.seq for row in erased]
        writer.delete(head, seqs)
        moved = writer.commit(
            head, now, touched=seqs, gained_rows=-sum(not row.superseded_by for row in erased)
        )
    service.keeper.publish(Change(head, moved, removed=seqs))
    service.metrics.rows_deleted.inc(len(seqs))
    return count
