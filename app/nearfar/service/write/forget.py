"""Deleting memories. Text, metadata and vectors leave the rows at once, with the memory's history."""

from collections.abc import Callable, Iterable, Sequence

from nearfar.cache.indexes import Keeper
from nearfar.domain import moments
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.domain.selection import Selection
from nearfar.errors import InvalidInputError
from nearfar.index.delta import Change
from nearfar.index.filters import selected
from nearfar.index.namespace import matching
from nearfar.service.parts import Service
from nearfar.store.history import with_history
from nearfar.store.reader import Link, Reader
from nearfar.store.revision import Revision
from nearfar.store.writer import Writer

_EXPIRED_AT_A_TIME = 20_000


def forget_ids(service: Service, namespace: str, ids: Sequence[str], *, dry_run: bool = False) -> int:
    """How many memories went, with those that they had superseded."""
    distinct = list(set(ids))
    return _forget(service, namespace, lambda writer, head: writer.links(head, "id", distinct), dry_run)


def forget_selected(service: Service, namespace: str, selection: Selection, *, dry_run: bool = False) -> int:
    """How many memories went: those that match, superseded or not, and those that they had superseded."""
    if not selection.narrows():
        raise InvalidInputError(
            "filter: has no condition, so it would match everything; add one, or delete the namespace"
        )
    selection.require_no_gaps()
    keeper, paths = service.keeper, selection.paths()
    # What may be slow is done before other writers must wait: loading the index, and reading the history.
    keeper.refresh(namespace, paths)
    with service.store.snapshot() as reader:
        if (searched := reader.head(namespace)) is None:
            return 0
        selection = selection.within(searched)
        superseded = _matching_history(selection, reader.history_pages(searched))

    def choose(writer: Writer, head: Head) -> list[Link]:
        changed = _changed_since(writer, searched, head)
        if changed is None:
            history = _matching_history(selection, writer.history_pages(head))
        else:
            history = superseded.difference(changed)
            history |= _matching_history(selection, writer.pages_of(head, changed))
        return writer.links(head, "seq", [*_matching_live(keeper, writer, head, selection), *history])

    return _forget(service, namespace, choose, dry_run)


def _matching_live(keeper: Keeper, writer: Writer, head: Head, selection: Selection) -> list[int]:
    with keeper.turn(head.name), keeper.caught_up(writer, head.name, selection.paths()) as index:
        if index is None:
            return []
        slots = selected(selection, index.rows, index.columns).nonzero()[0]
        return list(index.rows.seq[slots].tolist())


def _matching_history(selection: Selection, pages: Iterable[list[Memory]]) -> set[int]:
    return {row.seq for page in pages if page for row in matching(selection, page) if row.superseded_by}


def _changed_since(reader: Reader, old: Head, new: Head) -> list[int] | None:
    """The `seq` of each row edited, removed or added. None when `new` is of another history."""
    touched = [] if old.token == new.token else reader.touched_between(old, new)
    return None if touched is None else [*touched, *range(old.last_seq + 1, new.last_seq + 1)]


def forget_expired(service: Service, namespace: str) -> None:
    erased = _EXPIRED_AT_A_TIME
    while erased >= _EXPIRED_AT_A_TIME:
        with service.store.write() as writer:
            if (head := writer.lock(namespace)) is None:
                return
            revision = Revision(writer, head)
            erased = revision.erase_expired(_EXPIRED_AT_A_TIME)
            change = revision.commit()
        service.keeper.publish(change)
        service.metrics.rows_deleted.inc(erased)


def _forget(
    service: Service, namespace: str, choose: Callable[[Writer, Head], list[Link]], dry_run: bool
) -> int:
    with service.store.write() as writer:
        head, now = writer.lock(namespace), moments.now()
        if head is None:
            return 0
        # An expired memory is gone already, and what it superseded is no longer its history.
        erased = with_history(writer, head, [row for row in choose(writer, head) if not row.expired(now)])
        count = sum(not row.expired(now) for row in erased)
        if dry_run or not erased:
            return count
        seqs = [row.seq for row in erased]
        writer.delete(head, seqs)
        moved = writer.commit(
            head, now, touched=seqs, gained_rows=-sum(not row.superseded_by for row in erased)
        )
    service.keeper.publish(Change(head, moved, removed=seqs))
    service.metrics.rows_deleted.inc(len(seqs))
    return count
