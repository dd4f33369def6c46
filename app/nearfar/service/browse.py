"""Reading memories by id and in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nearfar.domain import moments
from nearfar.domain.listed import Mask, Slots
from nearfar.domain.memory import Placed
from nearfar.domain.selection import Selection
from nearfar.index.arrays import locate
from nearfar.index.filters import selected
from nearfar.index.namespace import NamespaceIndex
from nearfar.service.cursors import Cursor, Moved, stale_cursor
from nearfar.service.parts import Service
from nearfar.store.history import histories
from nearfar.store.reader import Reader
from nearfar.store.revision import not_found, settle_expiry


@dataclass(slots=True)
class _Positions:
    by_seq: dict[int, int | None]
    next_cursor: Cursor | None = None
    stale: bool = False

    def wanted(self) -> list[int]:
        return list(self.by_seq)


def _positions(index: NamespaceIndex, slots: Slots) -> dict[int, int | None]:
    return dict(zip(index.rows.seq[slots].tolist(), index.rows.positions(slots).tolist(), strict=True))


def get_memory(service: Service, namespace: str, id_: str, *, history: bool = False) -> Placed:
    if not (found := get_memories(service, namespace, [id_], history=history)):
        raise not_found(namespace, id_)
    return found[0]


def get_memories(
    service: Service, namespace: str, ids: Sequence[str], *, history: bool = False
) -> list[Placed]:
    """Those that exist, once each and in this order. A superseded one is among them, with no position."""

    def plan(index: NamespaceIndex, seqs: list[int] | None) -> _Positions:
        slots = index.rows.slots_of(np.array(seqs, np.int64))
        return _Positions(dict.fromkeys(seqs or ()) | _positions(index, slots))

    distinct = list(dict.fromkeys(ids))
    if (read := service.keeper.read(namespace, plan, look_up=partial(Reader.seqs_of, ids=distinct))) is None:
        return []
    now, positions = moments.now(), read.planned.by_seq
    found = {
        row.id: Placed(row, positions[seq])
        for seq, row in read.rows.items()
        if not row.expired(now) and (positions[seq] is not None or row.superseded_by)
    }
    # The index knows nothing of a superseded memory's expiry, which changes its chain.
    if (history or None in positions.values()) and settle_expiry(service.store, namespace):
        return get_memories(service, namespace, ids, history=history)
    if history:
        with service.store.snapshot() as reader:
            for id_, older in histories(reader, read.head, list(found)).items():
                found[id_].history = older
    return [found[id_] for id_ in distinct if id_ in found]


def list_memories(
    service: Service,
    namespace: str,
    selection: Selection,
    *,
    limit: int,
    cursor: str | None = None,
    pinned: bool | None = None,
) -> tuple[list[Placed], str | None]:
    """Newest first, and the cursor of the next page if there is one."""
    start = Cursor.parse(cursor) if cursor else None

    def plan(index: NamespaceIndex, moved: Moved | None) -> _Positions:
        rows, head = index.rows, index.head
        asked = selection.within(head)
        allowed = (selected(asked, rows, index.columns) if asked.narrows() else rows.alive)[: rows.count]
        if pinned is not None:
            allowed = allowed & (rows.pinned[: rows.count] == pinned)
        order = rows.seq[: rows.count]
        slots = _last_marked(allowed[: order.searchsorted(start.before)] if start else allowed, limit + 1)
        if start and moved:
            order = order.copy()
            places, found = locate(order, np.fromiter(moved, np.int64))
            order[places[found]] = np.fromiter(moved.values(), np.int64)[found]
            slots = np.concatenate((slots, places[found][allowed[places[found]]]))
            slots = slots[np.argsort(-order[slots])]
        page = _Positions(_positions(index, slots[:limit]), stale=moved is None)
        if len(slots) > limit:
            began = start or head
            page.next_cursor = Cursor(began.version, began.token, int(order[slots[limit - 1]]))
        return page

    read = service.keeper.read(
        namespace, plan, paths=selection.paths(), look_up=start.moved if start else None
    )
    if start and (read is None or read.planned.stale):
        raise stale_cursor()
    if read is None:
        return [], None
    page = [Placed(read.rows[seq], position) for seq, position in read.planned.by_seq.items()]
    return page, following.text() if (following := read.planned.next_cursor) else None


def _last_marked(mask: Mask, count: int) -> Slots:
    """Highest first, looking no further back than it must."""
    span = 4 * count
    while True:
        start = max(0, len(mask) - span)
        marked = mask[start:].nonzero()[0]
        if len(marked) >= count or not start:
            return marked[::-1][:count] + start
        span *= 16
