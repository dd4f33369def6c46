"""A database of an earlier schema opens whole."""

from app.store.schema import VERSION_TABLE
from tests.harness import OWN_VECTORS
from tests.transfer import export, import_, oldest_first, said


def test_memories_stored_before_timestamps_were_indexed(start):
    running = start(**OWN_VECTORS)
    running.load([said("a", 1), said("c", 3, id="c"), said("d", 4, supersedes="c")])
    before = export(running)
    with running.service.store.write() as writer:
        writer.connection.exec_driver_sql("DROP INDEX memories_by_time")
        writer.connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '0002'")
    running.restart()
    assert export(running) == before
    import_(running, [said("b", 2)])
    assert oldest_first(running) == ["a", "b", "d"]
    with running.service.store.write() as writer:
        writer.connection.exec_driver_sql("DROP INDEX memories_by_time")
