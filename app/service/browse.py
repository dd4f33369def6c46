"""Reading memories by id and in order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.domain import moments
from app.domain.listed import Mask, Slots
from app.domain.memory import Placed
from app.domain.selection import Selection
from app.errors import InvalidInputError
from app.index.filters import selected
from app.index.namespace import NamespaceIndex
from app.service.history import histories, lapsed
from app.service.parts import Service
from app.service.revision import not_found


@dataclass(slots=True)
class _Positions:
    by_seq: dict[int, int | None]
    more: bool = False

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

    def plan(index: NamespaceIndex, seqs: list[int]) -> _Positions:
        slots = index.rows.slots_of(np.array(seqs, np.int64))
        return _Positions(dict.fromkeys(seqs) | _positions(index, slots))

    distinct = list(dict.fromkeys(ids))
    if (read := service.keeper.read(namespace, plan, ids=distinct)) is None:
        return []
    now, positions = moments.now(), read.planned.by_seq
    found = {
        row.id: Placed(row, positions[seq])
        for seq, row in read.rows.items()
        if not row.expired(now) and (positions[seq] is not None or row.superseded_by)
    }
    superseded = [placed.memory for placed in found.values() if placed.memory.superseded_by]
    if history or superseded:
        with service.store.snapshot() as reader:
            for row in lapsed(reader, read.head, superseded, now):
                found.pop(row.id, None)
            if history:
                for id_, older in histories(reader, read.head, list(found)).items():
                    found[id_].history = older
    return [found[id_] for id_ in distinct if id_ in found]


def bad_cursor() -> InvalidInputError:
    return InvalidInputError("cursor: is not one that this call gave; send the last page's next_cursor")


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
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise bad_cursor()

    def plan(index: NamespaceIndex, _: list[int]) -> _Positions:
        rows = index.rows
        end = int(rows.seq[: rows.count].searchsorted(int(cursor))) if cursor else rows.count
        allowed = (selected(selection, rows, index.columns) if selection.narrows() else rows.alive)[:end]
        if pinned is not None:
            allowed = allowed & (rows.pinned[:end] == pinned)
        slots = _last_marked(allowed, limit + 1)
        return _Positions(_positions(index, slots[:limit]), more=len(slots) > limit)

    read = service.keeper.read(namespace, plan, paths=selection.paths())
    if read is None:
        return [], None
    page = [Placed(read.rows[seq], position) for seq, position in read.planned.by_seq.items()]
    return page, str(page[-1].memory.seq) if read.planned.more else None


def _last_marked(mask: Mask, count: int) -> Slots:
    """Highest first, looking no further back than it must."""
    span = 4 * count
    while True:
        start = max(0, len(mask) - span)
        marked = mask[start:].nonzero()[0]
        if len(marked) >= count or not start:
            return marked[::-1][:count] + start
        span *= 16
