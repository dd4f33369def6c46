"""Bringing the schema up to date."""

from pathlib import Path

import sqlalchemy as sa

from nearfar.errors import ConfigurationError

_PACKAGE = Path(__file__).parents[1]
# A build puts them inside the package; in a clone they lie at the top.
_FOLDER = (
    _PACKAGE / "migrations" if (_PACKAGE / "migrations").exists() else _PACKAGE.parents[1] / "migrations"
)
# Not Alembic's usual name, so that the database can be shared with another program that uses Alembic.
VERSION_TABLE = "nearfar_schema_version"


def migrate(connection: sa.Connection, location: str) -> None:
    """Runs in the caller's transaction, so a migration is whole or absent."""
    # A migration's file name starts with its revision. Alembic is slow to import and seldom has work.
    known = sorted(path.name.partition("_")[0] for path in (_FOLDER / "versions").glob("[0-9]*.py"))
    current = None
    if sa.inspect(connection).has_table(VERSION_TABLE):
        current = connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))
    if current == known[-1]:
        return
    if current is not None and current not in known:
        raise ConfigurationError(
            None, f"{location} has schema {current}, newer than this nearfar's {known[-1]}", "upgrade nearfar"
        )

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
