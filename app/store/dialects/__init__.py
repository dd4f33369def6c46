"""Everything that Postgres and SQLite do differently."""

from app.store.dialects.base import Dialect, Keys, Rows
from app.store.dialects.postgres import Postgres
from app.store.dialects.sqlite import SQLite

__all__ = ["Dialect", "Keys", "Postgres", "Rows", "SQLite"]
