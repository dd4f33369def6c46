"""Writing, inside one transaction. Whoever changes a namespace locks its row first and commits a new head."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import sqlalchemy as sa
from more_itertools import sliced

from nearfar.domain.embedded import ModelIdentity
from nearfar.domain.memory import Memory
from nearfar.domain.namespace import Head, NamespaceSettings
from nearfar.store.reader import Reader
from nearfar.store.records import from_memory, to_head
from nearfar.store.statements import IN_RANGE
from nearfar.store.tables import awaited_vectors, commits, embedding_model, memories, namespaces

# No one statement may outlast the connection's time-out, however many rows a call changes.
_ROWS_A_STATEMENT = 2000
_SHIFT = memories.update().where(IN_RANGE).values(seq=memories.c.seq + sa.bindparam("by"))


def new_token() -> int:
    return secrets.randbits(63)


def all_ranges(head: Head, rows: int) -> Iterator[dict[str, int]]:
    """The whole namespace as parameters of `IN_RANGE`, each for at most this many rows."""
    for after in range(0, head.last_seq, rows):
        yield {"namespace": head.id, "after": after, "last": after + rows}


def _runs(head: Head, seqs: Sequence[int]) -> Iterator[list[dict[str, int]]]:
    """Parameters of `IN_RANGE` for each run of consecutive numbers, in order, a statement's worth at once."""
    for some in sliced(np.array(seqs, np.int64), _ROWS_A_STATEMENT):
        breaks = np.flatnonzero(np.diff(some) != 1)
        firsts, lasts = some[np.append(0, breaks + 1)].tolist(), some[np.append(breaks, -1)].tolist()
        yield [
            {"namespace": head.id, "after": first - 1, "last": last}
            for first, last in zip(firsts, lasts, strict=True)
        ]


class Writer(Reader):
    def insert_if_absent(self, table: sa.Table, row: dict[str, Any]) -> None:
        self.connection.execute(self._dialect.insert_if_absent(table), row)

    def adopt_model(self, model: ModelIdentity) -> None:
        """Records the model unless the database already has one."""
        self.insert_if_absent(embedding_model, {"id": 1, **asdict(model)})

    def lock(self, name: str) -> Head | None:
        row = self.connection.execute(self._sql.lock_head, {"name": name}).first()
        return None if row is None else to_head(row)

    def lock_table(self, table: sa.Table) -> None:
        self._dialect.lock_table(self.connection, table)

    def lock_or_create(self, name: str) -> Head:
        """A namespace made here is at version 0, under the database's model."""
        while (head := self.lock(name)) is None:
            model = self.model()
            assert model is not None
            counters = dict.fromkeys(("version", "last_seq", "last_edit", "current_rows"), 0)
            row = {"name": name, "token": new_token(), "model": model.name, "settings": "{}", **counters}
            # Never a counter: after a delete or a restore, a stale index would read its id's next owner.
            self.insert_if_absent(namespaces, row | {"id": new_token()})
        return head

    def insert(self, head: Head, rows: Sequence[Memory]) -> None:
        if rows:
            self._dialect.insert_many(self.connection, memories, [from_memory(head.id, row) for row in rows])
        if awaited := [(head.id, row.seq) for row in rows if row.embedding().is_awaited]:
            self._dialect.insert_many(self.connection, awaited_vectors, awaited)

    def delete(self, head: Head, seqs: Sequence[int]) -> None:
        for ranges in _runs(head, sorted(seqs)):
            self.connection.execute(self._sql.delete_range, ranges)

    def move_to_end(self, head: Head, seqs: Sequence[int]) -> None:
        """Gives these rows the next numbers of the sequence, in this order."""
        taken = head.last_seq
        for ranges in _runs(head, seqs):
            for run in ranges:
                run["by"] = taken - run["after"]
                taken += run["last"] - run["after"]
            self.connection.execute(_SHIFT, ranges)

    def commit(
        self,
        parent: Head,
        now: int,
        *,
        token: int | None = None,
        appended: int = 0,
        touched: Sequence[int] = (),
        moves: Sequence[tuple[int, int]] = (),
        gained_rows: int = 0,
        settings: NamespaceSettings | None = None,
    ) -> Head:
        """Moves the head. `appended` sequence numbers were taken; `touched` rows were edited or removed.

        Of those, `moves` pairs the old and new `seq` of each that is only elsewhere now.
        """
        version = parent.version + 1
        moved = {
            "version": version,
            "token": new_token() if token is None else token,
            "last_seq": parent.last_seq + appended,
            "last_edit": version if touched or settings is not None else parent.last_edit,
            "current_rows": parent.current_rows + gained_rows,
        }
        settings = parent.settings if settings is None else settings
        stored = {"namespace": parent.id, "settings": settings.model_dump_json(exclude_none=True), **moved}
        self.connection.execute(self._sql.move_head, stored)
        entry = {"namespace_id": parent.id, "version": version, "parent_token": parent.token}
        rows = {
            "touched": np.array(touched, "<i8").tobytes(),
            "moves": np.array(moves, "<i8").tobytes() or None,
        }
        self.connection.execute(self._sql.log_commit, {**entry, **rows, "committed_at": now})
        return replace(parent, settings=settings, **moved)  # type: ignore[arg-type]

    def drop_namespace(self, head: Head) -> None:
        for some in all_ranges(head, _ROWS_A_STATEMENT):
            self.connection.execute(self._sql.delete_range, some)
        self.connection.execute(commits.delete().where(commits.c.namespace_id == head.id))
        self.connection.execute(namespaces.delete().where(namespaces.c.id == head.id))

    def forget_commits(self, before: int) -> None:
        """An index older than the commits that are left is rebuilt rather than caught up."""
        self.connection.execute(commits.delete().where(commits.c.committed_at < before))
