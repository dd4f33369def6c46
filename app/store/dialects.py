"""Everything that Postgres and SQLite do differently.

Both engines run in autocommit, so a lone query is one round trip, and transactions are begun by hand.
"""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

import orjson
import psycopg
import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import ConfigurationError, StoreUnavailableError

POOL_SIZE = 8
POOL_OVERFLOW = 24
_MIGRATION_LOCK = 0x6E656172666172
# Fewer rows than this are quicker through INSERT, which needs no extra round trip.
_COPY_FROM_ROWS = 32
# Postgres never times out a session that was cut off within a COPY or a pipeline, so it keeps its locks.
_END_ABANDONED_WRITES = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database()"
    " AND usename = current_user AND application_name = current_setting('application_name')"
    " AND backend_xid IS NOT NULL AND wait_event_type = 'Client'"
    " AND state_change < now() - make_interval(secs => :seconds)"
)

Keys = Sequence[int] | Sequence[str]
Rows = Sequence[Sequence[Any]]


class Dialect(Protocol):
    engine: sa.Engine
    # Where the database is, with no password.
    location: str
    begin_snapshot: str
    begin_write: str

    def write_turn(self) -> AbstractContextManager[object]:
        """Held around a write transaction."""

    def recover_from(self, outage: sa.exc.SQLAlchemyError) -> None:
        """Clears a cause that would not pass by itself."""

    def prepare_schema_change(self, connection: sa.Connection) -> None:
        """Makes this transaction the only one that migrates."""

    def each_key(self, query: sa.Select[Any], column: sa.Column[Any]) -> sa.Subquery:
        """`query` for the rows whose `column` is among the parameter `keys`, as one index probe a key."""

    def fetch_keyed(
        self, connection: sa.Connection, query: sa.Select[Any], namespace: int, keys: Keys
    ) -> Rows:
        """Runs a query that was built once around `each_key`."""

    def lock_table(self, connection: sa.Connection, table: sa.Table) -> None:
        """Against other writers, until the transaction ends."""

    def insert_if_absent(self, table: sa.Table) -> sa.Insert: ...

    def insert_many(
        self, connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]
    ) -> None: ...

    def erase_leftovers(self, connection: sa.Connection) -> None:
        """Clears what deleted rows left behind, where the database does not do so itself."""


def _insert_each(connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
    names = table.columns.keys()
    connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])


@contextmanager
def _cursor(connection: sa.Connection) -> Iterator[psycopg.Cursor[Any]]:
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


class _BoundedConnection(psycopg.Connection[Any]):
    """Gives up on a server that has gone silent, which no server-side time-out can do."""

    patience = 10.0

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.patience)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer within {self.patience:g} s") from None


class Postgres:
    # Every query is written for an index; statistics on a young namespace would say otherwise.
    _PLANNER = ("enable_seqscan = off", "enable_bitmapscan = off", "jit = off")

    def __init__(self, url: str, timeout: float) -> None:
        self._timeout = timeout
        self._parameters = self._parse(url)
        self._compiled: dict[sa.Select[Any], str] = {}
        host, port, name = (self._parameters.get(key) for key in ("host", "port", "dbname"))
        self.location = f"Postgres at {host or 'the local socket'}:{port or 5432}/{name or ''}"
        self.engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            pool_size=POOL_SIZE,
            max_overflow=POOL_OVERFLOW,
            pool_timeout=timeout,
            pool_use_lifo=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        # Settings are scoped to the transaction, which is all that PgBouncer keeps together.
        planner = "".join(f"; SET LOCAL {setting}" for setting in self._PLANNER)
        self.begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" + planner
        self.begin_write = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED{planner}"
            f"; SET LOCAL lock_timeout = {max(1, int(timeout * 800))}"
            f"; SET LOCAL idle_in_transaction_session_timeout = {int(timeout * 3000)}"
            "; SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        )

    def _parse(self, url: str) -> dict[str, Any]:
        scheme, separator, rest = url.partition("://")
        if separator and scheme.lower().partition("+")[0] in ("postgres", "postgresql"):
            url = "postgresql://" + rest
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            # libpq's message would repeat the password.
            raise ConfigurationError(
                "NEARFAR_DATABASE_URL is not a Postgres URL; write postgresql://user:password@host:5432/name "
                "with only libpq's parameters and the password percent-encoded, or unset it to use SQLite"
            ) from None
        defaults = {"connect_timeout": max(2, int(self._timeout)), "application_name": "nearfar"}
        return defaults | given | {"client_encoding": "utf8"}

    def _connect(self) -> psycopg.Connection[Any]:
        connection = _BoundedConnection.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        connection.patience = self._timeout
        # A pooler announces a made-up process id. Only without one may a session keep state.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            settings = (*self._PLANNER, "plan_cache_mode = force_generic_plan")
            connection.execute("; ".join(f"SET {setting}" for setting in settings))
            connection.prepare_threshold = 2
        return connection

    def write_turn(self) -> AbstractContextManager[object]:
        return nullcontext()

    def recover_from(self, outage: sa.exc.SQLAlchemyError) -> None:
        if isinstance(getattr(outage, "orig", None), psycopg.errors.LockNotAvailable):
            with suppress(sa.exc.SQLAlchemyError), self.engine.connect() as connection:
                connection.execute(_END_ABANDONED_WRITES, {"seconds": 3 * self._timeout})

    def prepare_schema_change(self, connection: sa.Connection) -> None:
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ConfigurationError(
                f"NEARFAR_DATABASE_URL: the database's encoding is {encoding}, which cannot hold every "
                "script; create one with ENCODING 'UTF8'"
            )
        connection.execute(
            sa.select(sa.func.pg_advisory_xact_lock(sa.literal(_MIGRATION_LOCK, sa.BigInteger)))
        )

    def each_key(self, query: sa.Select[Any], column: sa.Column[Any]) -> sa.Subquery:
        element = sa.BigInteger if isinstance(column.type, sa.Integer) else sa.Text
        wanted = sa.func.unnest(sa.bindparam("keys", type_=postgresql.ARRAY(element)))
        keys = wanted.table_valued("key").render_derived("wanted")
        # OFFSET 0 keeps the planner from flattening the probes into a scan.
        found = query.where(column == keys.c.key).offset(sa.literal_column("0")).lateral("found")
        return sa.select(found).select_from(keys.join(found, sa.true())).subquery()

    def fetch_keyed(
        self, connection: sa.Connection, query: sa.Select[Any], namespace: int, keys: Keys
    ) -> Rows:
        """Straight to the driver, with numbers as an array literal: that halves a recall's round trip."""
        if (text := self._compiled.get(query)) is None:
            text = self._compiled[query] = str(query.compile(self.engine))
        array = "{" + ",".join(map(str, keys)) + "}" if keys and isinstance(keys[0], int) else list(keys)
        with _cursor(connection) as cursor:
            return cursor.execute(text, {"namespace": namespace, "keys": array}).fetchall()

    def lock_table(self, connection: sa.Connection, table: sa.Table) -> None:
        connection.exec_driver_sql(f"LOCK TABLE {table.name} IN EXCLUSIVE MODE")

    def insert_if_absent(self, table: sa.Table) -> sa.Insert:
        return postgresql.insert(table).on_conflict_do_nothing()

    def insert_many(self, connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
        if len(rows) < _COPY_FROM_ROWS:
            return _insert_each(connection, table, rows)
        types = [column.type.compile(self.engine.dialect).split()[0].lower() for column in table.columns]
        names = ", ".join(f'"{name}"' for name in table.columns.keys())  # noqa: SIM118
        statement = f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)"
        with _cursor(connection) as cursor, cursor.copy(statement) as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)
        return None

    def erase_leftovers(self, connection: sa.Connection) -> None:
        """Autovacuum does."""


class SQLite:
    begin_snapshot = "BEGIN"
    begin_write = "BEGIN IMMEDIATE"

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._timeout = timeout
        self._writer = threading.Lock()
        self.location = f"SQLite file {path}"
        self.engine = sa.create_engine(
            "sqlite+pysqlite://",
            creator=self._connect,
            isolation_level="AUTOCOMMIT",
            poolclass=sa.QueuePool,
            pool_size=POOL_SIZE,
            max_overflow=POOL_OVERFLOW,
            pool_timeout=timeout,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        self._create()

    def _create(self) -> None:
        # Two processes that switch a new file to WAL at once fail instead of waiting.
        with FileLock(self._path.with_suffix(".lock")):
            self._path.touch(mode=0o600)
            connection = sqlite3.connect(self._path, timeout=self._timeout)
            try:
                connection.execute("PRAGMA page_size = 16384")
                connection.execute("PRAGMA journal_mode = WAL")
            except sqlite3.Error as error:
                raise ConfigurationError(
                    f"NEARFAR_DATA_DIR: cannot open {self._path}: {error}; restore it or use another folder"
                ) from None
            finally:
                connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, self._timeout, isolation_level=None, check_same_thread=False)
        for pragma in (
            "synchronous = FULL",
            "fullfsync = ON",
            "secure_delete = ON",
            "journal_size_limit = 0",
        ):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    @contextmanager
    def write_turn(self) -> Iterator[None]:
        """Queues this process's writers, which SQLite's own polling would let starve."""
        if not self._writer.acquire(timeout=self._timeout):
            raise StoreUnavailableError("the database is busy with another write; try again")
        try:
            yield
        finally:
            self._writer.release()

    def recover_from(self, outage: sa.exc.SQLAlchemyError) -> None:
        """A lock ends with its process."""

    def prepare_schema_change(self, connection: sa.Connection) -> None:
        """A write transaction is already alone."""

    def each_key(self, query: sa.Select[Any], column: sa.Column[Any]) -> sa.Subquery:
        keys = sa.func.json_each(sa.bindparam("keys")).table_valued("value")
        return query.where(column.in_(sa.select(keys.c.value))).subquery()

    def fetch_keyed(
        self, connection: sa.Connection, query: sa.Select[Any], namespace: int, keys: Keys
    ) -> Rows:
        return connection.execute(query, {"namespace": namespace, "keys": orjson.dumps(keys).decode()}).all()

    def lock_table(self, connection: sa.Connection, table: sa.Table) -> None:
        """A write transaction is already alone."""

    def insert_if_absent(self, table: sa.Table) -> sa.Insert:
        return sqlite.insert(table).on_conflict_do_nothing()

    def insert_many(self, connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
        _insert_each(connection, table, rows)

    def erase_leftovers(self, connection: sa.Connection) -> None:
        """Empties the write-ahead log. While a reader needs it, the next sweep tries again."""
        connection.exec_driver_sql("PRAGMA busy_timeout = 50")
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {int(self._timeout * 1000)}")
