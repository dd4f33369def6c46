"""The way in: connections, transactions, and the database's failures as ours."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from app.errors import ConfigurationError, StoreUnavailableError
from app.settings import Settings
from app.store.dialects import Dialect, Postgres, SQLite
from app.store.reader import Reader
from app.store.schema import migrate
from app.store.statements import Statements
from app.store.writer import Writer

log = logging.getLogger("nearfar.store")

SQLITE_FILE = "nearfar.db"
# InternalError covers a server that has become read-only after a fail-over.
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)


class Store:
    def __init__(self, settings: Settings) -> None:
        timeout = settings.database_timeout_seconds
        self._dialect: Dialect
        if settings.database_url:
            self._dialect = Postgres(settings.database_url.get_secret_value(), timeout)
        else:
            try:
                settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._dialect = SQLite(settings.data_dir / SQLITE_FILE, timeout)
            except OSError as error:
                raise ConfigurationError(
                    f"NEARFAR_DATA_DIR: cannot write to {settings.data_dir}: {error.strerror}; "
                    "name a folder that this user may write to"
                ) from None
        self._setting = "NEARFAR_DATABASE_URL" if settings.database_url else "NEARFAR_DATA_DIR"
        self._statements = Statements(self._dialect)
        self.location = self._dialect.location

    def migrate(self) -> None:
        try:
            with (
                self._dialect.engine.connect() as connection,
                _transaction(connection, self._dialect.begin_write),
            ):
                self._dialect.prepare_schema_change(connection)
                migrate(connection, self.location)
        except sa.exc.DBAPIError as error:
            raise ConfigurationError(
                f"{self._setting}: cannot use {self.location}: {_cause(error)}; check the setting, "
                "and that the database is running and lets this user create tables"
            ) from None

    @contextmanager
    def read(self) -> Iterator[Reader]:
        """Each statement sees the latest commit."""
        with self._connection() as connection:
            yield Reader(connection, self._dialect, self._statements)

    @contextmanager
    def snapshot(self) -> Iterator[Reader]:
        """Every statement sees what the first one saw."""
        with self.read() as reader, _transaction(reader.connection, self._dialect.begin_snapshot):
            yield reader

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """All or nothing, and durable once the block is left."""
        with (
            self._dialect.write_turn(),
            self._connection() as connection,
            _transaction(connection, self._dialect.begin_write),
        ):
            yield Writer(connection, self._dialect, self._statements)

    def erase_leftovers(self) -> None:
        with self._connection() as connection:
            self._dialect.erase_leftovers(connection)

    def close(self) -> None:
        self._dialect.engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            with self._dialect.engine.connect() as connection:
                yield connection
        except _OUTAGES as error:
            log.warning("%s is unavailable: %s", self.location, _cause(error))
            self._dialect.recover_from(error)
            raise StoreUnavailableError(
                "the database is unreachable, busy or full; try again (safe for a write that has an id)"
            ) from None


@contextmanager
def _transaction(connection: sa.Connection, begin: str) -> Iterator[None]:
    connection.exec_driver_sql(begin)
    try:
        yield
        connection.exec_driver_sql("COMMIT")
    except BaseException:
        # A lost connection or a full disk has rolled back already.
        with suppress(sa.exc.SQLAlchemyError):
            connection.exec_driver_sql("ROLLBACK")
        raise


def _cause(error: sa.exc.SQLAlchemyError) -> str:
    """The first line only: a database's details can quote a row."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
