"""Following chains of `supersedes`."""

from collections.abc import Sequence

from nearfar.domain import moments
from nearfar.domain.namespace import Head
from nearfar.store.reader import Link, Reader


def histories(reader: Reader, head: Head, seqs: Sequence[int]) -> dict[int, list[int]]:
    """For each of these rows, the `seq`s of those that it superseded, directly or not, latest first."""
    successors, now = reader.links(head, "seq", seqs), moments.now()
    older: dict[str | None, list[Link]] = {}
    for row in sorted(with_history(reader, head, successors), reverse=True):
        older.setdefault(row.superseded_by, []).append(row)
    found = {}
    for successor in successors:
        chain = [successor]
        for row in chain:
            chain += (each for each in older.get(row.id, ()) if each != successor)
        found[successor.seq] = [row.seq for row in chain[1:] if not row.expired(now)]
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
