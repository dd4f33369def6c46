"""The background thread that gives memories the vectors that they wait for.

It first takes away those that the English model made of text that it cannot read, so that these wait too.
Every replica runs it. A vector is stored once, by whichever comes first, and the others read it.
"""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfar.domain import moments
from nearfar.domain.embedded import Embedded
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.errors import NearfarError
from nearfar.models.routing import RoutingEmbedder
from nearfar.service.parts import Service
from nearfar.service.vectors import embedded_passages
from nearfar.store import awaiting
from nearfar.store.writer import Writer

log = logging.getLogger("nearfar.upkeep")

_TICK_SECONDS = 1.0
_STEP_ROWS = 128
_STEP_SECONDS = 1


def keep_backfilling(service: Service, stopping: threading.Event) -> None:
    period, due, looked, pause = service.settings.sweep_seconds, 0.0, 0.0, 0.0
    while not stopping.wait(pause):
        started, pause = time.monotonic(), _TICK_SECONDS
        if isinstance(service.embedder, RoutingEmbedder):
            service.embedder.fetch_if_wanted()
        # Rows come to wait through a write. One that another server made is noticed once a period.
        is_due = started >= due
        if not is_due and not service.upkeep.written_since(looked):
            continue
        due, looked = started + period if is_due else due, started
        try:
            if is_due and _check_some(service):
                # Checking holds the GIL, so recalls get half the time.
                due, pause = 0.0, min(time.monotonic() - started, _TICK_SECONDS)
            elif (filled := _fill_some(service)) is not None:
                due, pause = 0.0, 0.0 if filled else _TICK_SECONDS
        except (NearfarError, OSError) as error:
            log.warning("vectors that are awaited will be tried again: %s", error)
            due, pause = 0.0, min(period, service.settings.database_timeout_seconds)
        except Exception:
            log.exception("making vectors that are awaited failed")
            due, pause = 0.0, period


def _check_some(service: Service) -> bool:
    """False when nothing is unchecked."""
    embedder = service.embedder
    if not isinstance(embedder, RoutingEmbedder):
        return False
    with service.store.snapshot() as reader:
        if (unchecked := awaiting.next_unchecked(reader)) is None:
            return False
        namespace_id, after = unchecked
        head = awaiting.head_by_id(reader, namespace_id)
        page = next(reader.pages(head, after), []) if head else []
    suspects = [row.seq for row in page if embedder.misread(row.content, row.embedding())]
    with service.store.write() as writer:
        if head and (current := _lock(service, writer, head)):
            rows = (row for some in writer.pages_of(current, suspects) for row in some)
            misread = [row for row in rows if embedder.misread(row.content, row.embedding())]
            _store(writer, current, [_blanked(row) for row in misread])
            # A row that has moved since it was read is now past `last_seq` as it then was.
            checked = max((row.seq for row in page), default=head.last_seq)
            awaiting.set_checked(writer, namespace_id, checked if checked < current.last_seq else None)
        else:
            awaiting.set_checked(writer, namespace_id, None)
    if head and suspects:
        _refresh(service, head)
    return True


def _fill_some(service: Service) -> int | None:
    """How many rows it made vectors for; None when no row waits."""
    with service.store.snapshot() as reader:
        awaited = awaiting.next_awaited(reader, _STEP_ROWS)
        if awaited is None or (head := awaiting.head_by_id(reader, awaited[0])) is None:
            return None
        page = next(reader.pages_of(head, awaited[1]), [])
    made: dict[int, tuple[str, Embedded]] = {}
    deadline = time.monotonic() + _STEP_SECONDS
    for row in page:
        [embedded] = embedded_passages(service.embedder, service.model, [row.content])
        if not embedded.is_awaited:
            made[row.seq] = row.content, embedded
        if time.monotonic() > deadline:
            break
    if made:
        with service.store.write() as writer:
            if current := _lock(service, writer, head):
                rows = (row for some in writer.pages_of(current, list(made)) for row in some)
                same = [row for row in rows if row.embedding().is_awaited and row.content == made[row.seq][0]]
                _store(writer, current, [replace(row, embedded=made[row.seq][1]) for row in same])
        _refresh(service, head)
    return len(made)


def _blanked(row: Memory) -> Memory:
    """It keeps its number of chunks, so that an index need not move the rows after it."""
    old = row.embedding()
    return replace(row, embedded=replace(old, vectors=np.zeros_like(old.vectors)))


def _lock(service: Service, writer: Writer, head: Head) -> Head | None:
    """None when the namespace has been deleted, even if its name is in use again."""
    current = writer.lock(head.name)
    if current is None or current.id != head.id:
        return None
    service.model.require(current.model)
    return current


def _store(writer: Writer, head: Head, rows: Sequence[Memory]) -> None:
    """As an edit, which keeps their places and reaches every replica's index."""
    if seqs := [row.seq for row in rows]:
        writer.delete(head, seqs)
        writer.insert(head, rows)
        writer.commit(head, moments.now(), touched=seqs)


def _refresh(service: Service, head: Head) -> None:
    """Or the next recall would have all the catching up to do."""
    if service.cache.holds(head.name):
        service.cache.refresh(head.name)
