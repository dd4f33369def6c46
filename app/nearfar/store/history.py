"""Following chains of `supersedes`."""

from collections.abc import Sequence

from nearfar.domain import moments
from nearfar.domain.allowance import reserve, size_of
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head
from nearfar.store.reader import Link, Reader


def histories(reader: Reader, head: Head, ids: Sequence[str]) -> dict[str, list[Memory]]:
    """For each id, the memories that it superseded, directly or not, latest first."""
    found: dict[str, list[Memory]] = {id_: [] for id_ in ids}
    owner = {id_: id_ for id_ in ids}
    frontier, now, size = list(ids), moments.now(), 0
    while frontier:
        older = [row for row in reader.predecessors(head, frontier) if row.id not in owner]
        size += size_of(older)
        reserve(size)
        for row in sorted(older, key=lambda row: -row.seq):
            owner[row.id] = owner[row.superseded_by or ""]
            if not row.expired(now):
                found[owner[row.id]].append(row)
        frontier = [row.id for row in older]
    return found


def with_history(reader: Reader, head: Head, rows: Sequence[Link]) -> list[Link]:
    """These rows, and all that they superseded."""
    found = {row.id: row for row in rows}
    frontier = list(found)
    while frontier:
        older = {row.id: row for row in reader.links(head, "superseded_by", frontier) if row.id not in found}
        found |= older
        frontier = list(older)
    return list(found.values())
