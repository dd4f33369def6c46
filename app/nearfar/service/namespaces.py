"""Namespaces as a whole: listing, settings, reordering and deleting."""

import base64
import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearfar.domain import moments
from nearfar.domain.access import Access
from nearfar.domain.faults import quoted
from nearfar.domain.namespace import Head, NamespaceSettings
from nearfar.errors import NotFoundError
from nearfar.index.delta import Change
from nearfar.index.namespace import NamespaceIndex
from nearfar.index.upkeep import pending
from nearfar.service.cursors import bad_cursor
from nearfar.service.parts import Service
from nearfar.store.revision import settle_expiry
from nearfar.store.writer import Writer


@dataclass(slots=True)
class Summary:
    name: str
    memories: int
    # Rows that wait for the far index in this process; 0 while the namespace is not loaded.
    pending: int
    settings: NamespaceSettings

    def wanted(self) -> list[int]:
        return []


def no_namespace(name: str) -> NotFoundError:
    return NotFoundError(f"namespace: there is no {quoted(name)}; it is made by storing a memory in it")


def describe_namespace(service: Service, name: str) -> Summary:
    def plan(index: NamespaceIndex, _: None) -> Summary:
        return Summary(
            name, index.rows.live, pending(index, service.caretaker.policy(index)), index.head.settings
        )

    if (read := service.keeper.read(name, plan)) is None:
        raise no_namespace(name)
    return read.planned


def list_namespaces(
    service: Service, access: Access, *, prefix: str = "", cursor: str | None = None, limit: int = 100
) -> tuple[list[Summary], str | None]:
    """Those that `access` may read, in order of name. It loads no index."""
    try:
        after = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", True).decode() if cursor else ""
        if "\0" in after:
            raise ValueError
    except ValueError:
        raise bad_cursor() from None
    with service.store.snapshot() as reader:
        heads = reader.heads(access.grants, prefix, after, limit + 1)
        counts = reader.live_rows(heads[:limit], moments.now())
    expiring = (head.name for head, count in zip(heads, counts, strict=False) if count != head.current_rows)
    if sum(settle_expiry(service.store, name) for name in expiring):
        return list_namespaces(service, access, prefix=prefix, cursor=cursor, limit=limit)
    page = []
    for head, count in zip(heads, counts, strict=False):
        index = service.keeper.residents.peek(head.name)
        page.append(
            Summary(head.name, count, 0 if index is None else service.caretaker.pending(index), head.settings)
        )
    more = len(heads) > limit
    return page, base64.urlsafe_b64encode(page[-1].name.encode()).decode().rstrip("=") if more else None


def change_settings(service: Service, name: str, changes: NamespaceSettings) -> Summary:
    """A setting that is absent is kept, and null clears it. It makes the namespace if need be."""
    with service.store.write() as writer:
        head = writer.lock_or_create(name)
        settings = head.settings.model_copy(update=changes.model_dump(exclude_unset=True))
        moved = writer.commit(head, moments.now(), settings=settings)
    service.keeper.publish(Change(head, moved))
    return describe_namespace(service, name)


def reorder(service: Service, name: str) -> int:
    """Renumbers positions by timestamp, equal times keeping their order. Says how many rows it moved."""
    keeper = service.keeper
    settle_expiry(service.store, name)
    keeper.refresh(name)
    with service.store.write() as writer:
        head = writer.lock(name)
        with keeper.turn(name), keeper.caught_up(writer, name) as index:
            if head is None or index is None:
                raise no_namespace(name)
            live = index.rows.alive[: index.rows.count].nonzero()[0]
            seqs = index.rows.seq[live][index.rows.timestamp[live].argsort(kind="stable")]
        moved = renumber(writer, head, seqs)
    keeper.refresh(name)
    return moved


def renumber(writer: Writer, head: Head, seqs: NDArray[np.int64]) -> int:
    """Puts these rows in this order. Says how many it moved."""
    # The oldest rows stay put for as long as they are already in sequence; the rest follow them.
    descents = np.flatnonzero(seqs[1:] < seqs[:-1])
    moving = seqs[descents[0] + 1 :].tolist() if len(descents) else []
    if moving:
        writer.move_to_end(head, moving)
        moves = list(zip(moving, itertools.count(head.last_seq + 1)))
        writer.commit(head, moments.now(), appended=len(moving), touched=moving, moves=moves)
    return len(moving)


def delete_namespace(service: Service, name: str) -> None:
    with service.store.write() as writer:
        if (head := writer.lock(name)) is None:
            raise no_namespace(name)
        writer.drop_namespace(head)
    service.keeper.forget(name)
    service.metrics.rows_deleted.inc(head.current_rows)
