"""Everything that Postgres and SQLite do differently."""

from app.store.dialects.base import Dialect, Keys, Rows

__all__ = ["Dialect", "Keys", "Rows"]
