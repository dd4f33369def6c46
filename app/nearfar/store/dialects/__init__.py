"""Everything that Postgres and SQLite do differently."""

from nearfar.store.dialects.base import Dialect, Keys, Rows

__all__ = ["Dialect", "Keys", "Rows"]
