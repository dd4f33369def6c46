"""The stored keys."""

from collections.abc import Collection
from typing import Any

import orjson
import sqlalchemy as sa

from nearfar.domain.access import Grant
from nearfar.domain.keys import Key
from nearfar.store.reader import Reader
from nearfar.store.tables import api_keys
from nearfar.store.writer import Writer

_ANY = sa.select(api_keys.c.id).limit(1)
_BY_ID = sa.select(api_keys).where(api_keys.c.id.in_(sa.bindparam("ids", expanding=True)))


def any_key(reader: Reader, *, live: bool) -> bool:
    query = _ANY.where(api_keys.c.revoked_at.is_(None)) if live else _ANY
    return reader.connection.scalar(query) is not None


def keys_by_id(reader: Reader, ids: Collection[str]) -> list[Key]:
    return [_to_key(row) for row in reader.connection.execute(_BY_ID, {"ids": list(ids)})]


def all_keys(reader: Reader) -> list[Key]:
    query = sa.select(api_keys).order_by(api_keys.c.created_at, api_keys.c.id)
    return [_to_key(row) for row in reader.connection.execute(query)]


def add_key(writer: Writer, key: Key) -> None:
    """One that is already there is left as it is, revoked or not."""
    row = {"id": key.id, "digest": key.digest, "name": key.name, "admin": key.admin}
    grants = orjson.dumps(key.grants).decode()
    writer.insert_if_absent(api_keys, row | {"grants": grants, "created_at": key.created_at})


def mark_revoked(writer: Writer, id_: str, now: int) -> bool:
    """Whether there is such a key."""
    first_time = sa.func.coalesce(api_keys.c.revoked_at, sa.literal(now, sa.BigInteger))
    revoke = api_keys.update().where(api_keys.c.id == id_).values(revoked_at=first_time)
    return bool(writer.connection.execute(revoke).rowcount)


def _to_key(row: Any) -> Key:
    grants = tuple(Grant(**grant) for grant in orjson.loads(row.grants))
    return Key(row.digest, row.name, row.admin, grants, row.created_at, row.revoked_at)
