"""Settings, the database at start, and its schema."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from nearfar.commands.main import main
from nearfar.settings import Settings, load_settings
from nearfar.startup import open_store
from nearfar.store.tables import metadata
from tests.support.harness import OWN_VECTORS
from tests.support.servers import Server, free_port


@pytest.fixture
def environment(monkeypatch, tmp_path):
    def export(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"NEARFAR_{name.upper()}", str(value))

    monkeypatch.chdir(tmp_path)
    export(**OWN_VECTORS, data_dir=tmp_path / "data")
    return export


def refusal_to_start(**settings):
    """All that a real `nearfar serve` prints before it gives up."""
    with pytest.raises(RuntimeError, match="did not start") as failure, Server(**OWN_VECTORS, **settings):
        pass
    assert "Traceback" not in str(failure.value)
    return str(failure.value)


def test_settings_come_from_the_environment_then_from_the_env_file(environment, tmp_path):
    (tmp_path / ".env").write_text(
        "NEARFAR_WINDOW=5\nNEARFAR_REACH=70\nNEARFAR_EPISODE_PENALTY=true\nOTHER=1\n"
    )
    environment(window=7, far_limit="all", w=" 0.5 ", database_url="")
    settings = load_settings()
    assert (settings.window, settings.reach, settings.far_limit, settings.w) == (7, 70, "all", 0.5)
    assert (settings.episode_penalty, settings.database_url) == (True, None)


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("windw", 5, "did you mean NEARFAR_WINDOW"),
        ("window", 0, "1"),
        ("reach", "far", "'all'"),
        ("far_limit", -1, "'all'"),
        ("w", "nan", "finite"),
        ("fusion", "best", "'rrf'"),
        ("prior", "flat", "'depth'"),
        ("depth_exponent", -1, "0"),
        ("half_life_days", 0, "0"),
        ("episode_penalty", "maybe", "boolean"),
        ("port", 70_000, "65535"),
        ("memory_budget_mb", "2G", "integer"),
        ("full_scan_threshold", -1, "0"),
        ("erase_within_seconds", "nan", ""),
        ("sweep_seconds", 0, "0"),
        ("database_timeout_seconds", 0, "0"),
        ("max_body_bytes", 1, "1024"),
        ("log_level", "loud", "'info'"),
    ],
)
def test_a_bad_setting_is_named(environment, capsys, name, value, advice):
    environment(**{name: value})
    assert main(["serve"]) == 1
    printed = capsys.readouterr().err
    assert f"NEARFAR_{name.upper()}" in printed
    assert advice in printed


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ann:hunter2@127.0.0.1:{closed}/memory",
        "postgresql://nearfar:hunter2@127.0.0.1:{open}/postgres?sslmode=disable",
        "postgresql://ann:hunter2%@127.0.0.1:{closed}/memory",
        "mysql://ann:hunter2@127.0.0.1:{closed}/memory",
    ],
)
def test_an_unusable_database_is_reported_without_its_password(postgres, url):
    printed = refusal_to_start(database_url=url.format(closed=free_port(), open=postgres.port))
    assert "NEARFAR_DATABASE_URL" in printed
    assert "hunter2" not in printed


def test_a_data_folder_that_cannot_be_used_is_reported(tmp_path):
    (tmp_path / "nearfar.db").write_text("not a database, but long enough to be read as one" * 9)
    assert "NEARFAR_DATA_DIR" in refusal_to_start(data_dir=tmp_path)
    assert "NEARFAR_DATA_DIR" in refusal_to_start(data_dir=tmp_path / "nearfar.db")


def test_a_schema_from_a_later_release_is_refused(tmp_path):
    with (
        open_store(Settings(data_dir=tmp_path)),
        closing(sqlite3.connect(tmp_path / "nearfar.db")) as database,
    ):
        database.executescript("UPDATE nearfar_schema_version SET version_num = '9999'")
    assert "upgrade nearfar" in refusal_to_start(data_dir=tmp_path)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2", "postgresql+asyncpg"])
def test_a_postgres_url_works_in_any_spelling(postgres, migrated_template, scheme):
    url = migrated_template.replace("postgresql", scheme, 1) + "?sslmode=disable"
    with open_store(Settings(database_url=url)) as store, store.read() as reader:
        assert reader.head("default") is None


_SQLITE_INDEXES = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = :table ORDER BY 1"
_POSTGRES_INDEXES = "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = :table ORDER BY 1"


def schema_of(connection):
    """Indexes are read as SQL, since reflection skips those on an expression."""
    inspector = sa.inspect(connection)
    indexes = sa.text(_SQLITE_INDEXES if connection.dialect.name == "sqlite" else _POSTGRES_INDEXES)
    return {
        table: (
            [column | {"type": repr(column["type"])} for column in inspector.get_columns(table)],
            inspector.get_pk_constraint(table),
            inspector.get_foreign_keys(table),
            connection.execute(indexes, {"table": table}).all(),
        )
        for table in inspector.get_table_names()
        if table != "nearfar_schema_version"
    }


def test_the_migrations_produce_the_schema_that_the_queries_assume(store_settings):
    with open_store(Settings(**store_settings)) as store, store.write() as writer:
        migrated = schema_of(writer.connection)
        assert migrated.keys() == metadata.tables.keys()
        metadata.drop_all(writer.connection)
        metadata.create_all(writer.connection)
        assert schema_of(writer.connection) == migrated
