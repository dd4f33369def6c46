"""Bringing a database of an earlier schema up to date."""

import time
from concurrent.futures import ThreadPoolExecutor

from nearfar.service.keys import has_live_key
from nearfar.settings import Settings
from nearfar.startup import open_store
from nearfar.store import database
from nearfar.store.database import VERSION_TABLE
from tests.support.harness import OWN_VECTORS
from tests.support.old_schema import go_back_to_0003
from tests.support.transfer import export, import_, oldest_first, said


def test_memories_stored_before_timestamps_were_indexed(start):
    running = start(**OWN_VECTORS)
    running.load([said("a", 1), said("c", 3, id="c"), said("d", 4, supersedes="c")])
    before = export(running)
    with running.service.store.write() as writer:
        go_back_to_0003(writer)
        writer.connection.exec_driver_sql("DROP INDEX memories_by_time")
        writer.connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '0002'")
    running.restart()
    assert export(running) == before
    import_(running, [said("b", 2)])
    assert oldest_first(running) == ["a", "b", "d"]
    with running.service.store.write() as writer:
        writer.connection.exec_driver_sql("DROP INDEX memories_by_time")


def test_a_replica_waits_for_a_migration_that_outlasts_the_timeout(postgres, monkeypatch):
    settings = Settings(database_url=postgres.create_database(), database_timeout_seconds=1)
    migrate, delays = database.migrate, [1.5]

    def slowly_the_first_time(connection, location):
        time.sleep(delays.pop() if delays else 0)
        migrate(connection, location)

    def start_replica(_):
        with open_store(settings) as store:
            return has_live_key(store)

    monkeypatch.setattr(database, "migrate", slowly_the_first_time)
    with ThreadPoolExecutor(2) as replicas:
        assert list(replicas.map(start_replica, range(2))) == [False, False]
