"""Following chains of `supersedes`."""

from collections.abc import Sequence, Set

from app.domain import moments
from app.domain.allowance import reserve, size_of
from app.domain.memory import Memory
from app.domain.namespace import Head
from app.store.reader import Link, Reader

_FEW_EXPIRED = 200


def histories(reader: Reader, head: Head, ids: Sequence[str]) -> dict[str, list[Memory]]:
    """For each id, the memories that it superseded, directly or not, latest first."""
    found: dict[str, list[Memory]] = {id_: [] for id_ in ids}
    owner = {id_: id_ for id_ in ids}
    frontier, now, size = list(ids), moments.now(), 0
    while frontier:
        older = [
            row for row in reader.predecessors(head, frontier) if row.id not in owner and not row.expired(now)
        ]
        size += size_of(older)
        reserve(size)
        for row in sorted(older, key=lambda row: -row.seq):
            owner[row.id] = owner[row.superseded_by or ""]
            found[owner[row.id]].append(row)
        frontier = [row.id for row in older]
    return found


def lapsed(reader: Reader, head: Head, rows: Sequence[Link | Memory], now: int) -> list[Link]:
    """What expiry has taken from these rows' chains, swept or not: a memory takes its history with it."""
    chain = {row.id: Link(row.seq, row.id, row.superseded_by, row.expires_at) for row in rows}
    frontier = list(chain.values())
    if any(row.superseded_by for row in frontier) and _surely_spared(reader, head, chain.keys(), now):
        return []
    while later := {row.superseded_by for row in frontier if row.superseded_by} - chain.keys():
        frontier = reader.links(head, "id", list(later))
        chain |= {row.id: row for row in frontier}
    expired = [row for row in chain.values() if row.expires_at is not None and row.expires_at <= now]
    return with_history(reader, head, expired)


def _surely_spared(reader: Reader, head: Head, ids: Set[str], now: int) -> bool:
    """The sweep leaves few expired rows, so starting from those saves a query for each link of a chain."""
    seqs = reader.expired_seqs(head, now, _FEW_EXPIRED)
    if len(seqs) == _FEW_EXPIRED:
        return False
    return ids.isdisjoint(row.id for row in with_history(reader, head, reader.links(head, "seq", seqs)))


def with_history(reader: Reader, head: Head, rows: Sequence[Link]) -> list[Link]:
    """These rows, and all that they superseded."""
    found = {row.id: row for row in rows}
    frontier = list(found)
    while frontier:
        older = {row.id: row for row in reader.links(head, "superseded_by", frontier) if row.id not in found}
        found |= older
        frontier = list(older)
    return list(found.values())
