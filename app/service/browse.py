"""Reading memories by id and in order."""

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
    """A superseded memory can still be read; it has no position."""

    def plan(index: NamespaceIndex, seqs: list[int]) -> _Positions:
        return _Positions(
            dict.fromkeys(seqs) | _positions(index, index.rows.slots_of(np.array(seqs, np.int64)))
        )

    read = service.keeper.read(namespace, plan, ids=[id_])
    if read is None or not read.rows:
        raise not_found(namespace, id_)
    [memory] = read.rows.values()
    placed = Placed(memory, read.planned.by_seq[memory.seq])
    if memory.expired(moments.now()) or (placed.position is None and memory.superseded_by is None):
        raise not_found(namespace, id_)
    if history or memory.superseded_by:
        with service.store.snapshot() as reader:
            if lapsed(reader, read.head, [memory], moments.now()):
                raise not_found(namespace, id_)
            if history:
                placed.history = histories(reader, read.head, [id_])[id_]
    return placed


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
        raise InvalidInputError("cursor: is not one that this call gave; send the last page's next_cursor")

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
