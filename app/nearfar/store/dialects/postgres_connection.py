"""Opening a connection to Postgres, and reaching past SQLAlchemy to its driver."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa

from nearfar.errors import ConfigurationError

# Every query is written for an index; statistics on a young namespace would say otherwise.
PLANNER_SETTINGS = ("enable_seqscan = off", "enable_bitmapscan = off", "jit = off")
_LONGEST_MIGRATION_SECONDS = 3600


def parse_url(url: str, timeout: float) -> dict[str, Any]:
    scheme, separator, rest = url.partition("://")
    if separator and scheme.lower().partition("+")[0] in ("postgres", "postgresql"):
        url = "postgresql://" + rest
    try:
        given = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        # libpq's message would repeat the password.
        raise ConfigurationError(
            None,
            "NEARFAR_DATABASE_URL is not a Postgres URL",
            "write postgresql://user:password@host:5432/name with only libpq's parameters and the password "
            "percent-encoded, or unset it to use SQLite",
        ) from None
    defaults = {"connect_timeout": max(2, int(timeout)), "application_name": "nearfar"}
    return defaults | given | {"client_encoding": "utf8"}


class _BoundedConnection(psycopg.Connection[Any]):
    """Gives up on a server that has gone silent, which no server-side time-out can do."""

    patience = 10.0

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.patience)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer within {self.patience:g} s") from None


def connect(parameters: dict[str, Any], timeout: float) -> psycopg.Connection[Any]:
    connection = _BoundedConnection.connect(autocommit=True, prepare_threshold=None, **parameters)
    connection.patience = timeout
    # A pooler announces a made-up process id. Only without one may a session keep state.
    if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
        settings = (*PLANNER_SETTINGS, "plan_cache_mode = force_generic_plan")
        connection.execute("; ".join(f"SET {setting}" for setting in settings))
        connection.prepare_threshold = 2
    return connection


def lift_time_limit(connection: sa.Connection) -> None:
    """For a migration, which may index a large table. The connection does not return to the pool."""
    connection.connection.driver_connection.patience = _LONGEST_MIGRATION_SECONDS  # type: ignore[union-attr]
    connection.detach()


@contextmanager
def raw_cursor(connection: sa.Connection) -> Iterator[psycopg.Cursor[Any]]:
    """The driver's own, kept with its connection. Its failures are reported as SQLAlchemy's are."""
    pooled = connection.connection
    try:
        if (cursor := pooled.info.get("cursor")) is None:
            cursor = pooled.info["cursor"] = pooled.driver_connection.cursor()  # type: ignore[union-attr]
        yield cursor
    except psycopg.Error as error:
        # SQLAlchemy's own failure on the same connection makes it discard the pool after a restart.
        with suppress(sa.exc.SQLAlchemyError):
            connection.exec_driver_sql("SELECT 1")
        raise sa.exc.DBAPIError.instance(None, None, error, psycopg.Error) from None
