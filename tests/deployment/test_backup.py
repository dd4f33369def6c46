"""The steps of docs/operating.md, run as they are written there."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.harness import OWN_VECTORS, axis
from tests.support.keyed import admin_key_file
from tests.support.servers import Server, conda_prefix
from tests.support.traffic import Ledger, Traffic, client_of, stored

PAGE = (Path(__file__).parents[2] / "docs" / "operating.md").read_text()


@pytest.fixture
def follow(request, tmp_path):
    def follow_steps(action, settings):
        if "database_url" in settings:
            store, tools = "Postgres", request.getfixturevalue("postgres").bin
        else:
            store, tools = "SQLite", conda_prefix("sqlite") / "bin"
        steps = re.search(rf"### {action} {store}\n.*?```sh\n(.*?)```", PAGE, re.DOTALL)[1]
        environment = {f"NEARFAR_{name.upper()}": str(value) for name, value in settings.items()}
        environment["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
        return subprocess.run(["sh", "-c", steps], cwd=tmp_path, env=environment).returncode

    return follow_steps


def test_a_backup_under_traffic_is_restored_under_a_running_server_and_elsewhere(
    store_settings, follow, tmp_path, request
):
    ledger = Ledger()
    with Server(**store_settings, admin_key_file=admin_key_file(tmp_path), **OWN_VECTORS) as server:
        with Traffic(ledger, server):
            ledger.await_writes(3, Traffic.LARGE)
            before_the_backup = ledger.acknowledged.copy()
            assert follow("Back up", store_settings) == 0
        assert set(ledger.outcomes) == {200}

        with client_of(server) as client:
            # The index, and its snapshot, move on to a history that the backup does not have.
            ledger.write(client, 1000)
            server.restart()
            first = stored(client)[0]
            client.delete(f"/memories/{first['id']}?namespace=traffic").raise_for_status()
            client.post("/memories", json={"content": "later", "vector": axis(1)}).raise_for_status()

            assert follow("Restore", store_settings) == 0
            ledger.acknowledged = before_the_backup
            ledger.check(server)
            restored = stored(client)
            assert restored[0]["id"] == first["id"]
            assert len(restored) <= first["position"] + 1 - 1000
            assert client.post("/recall", json={"query": "later", "vector": axis(1)}).json()["results"] == []
            assert [ledger.write(client, size) for size in (3, Traffic.LARGE)] == [200, 200]
            ledger.check(server)

    elsewhere = {"data_dir": tmp_path / "another folder"}
    if "database_url" in store_settings:
        elsewhere["database_url"] = request.getfixturevalue("postgres").create_database()
    assert follow("Restore", elsewhere) == 0
    with Server(**elsewhere, **OWN_VECTORS) as server, client_of(server) as client:
        assert stored(client) == restored
        assert client.get("/namespaces", headers={"Authorization": "none"}).status_code == 401


def test_a_restore_from_a_missing_or_cut_backup_changes_nothing(start, store_settings, follow, tmp_path):
    running = start(**OWN_VECTORS)
    running.remember("before the backup", vector=axis(1))
    assert follow("Restore", store_settings) != 0
    assert follow("Back up", store_settings) == 0
    running.remember("after it", vector=axis(1))
    [backup] = tmp_path.glob("backup.*")
    os.truncate(backup, backup.stat().st_size // 2)
    assert follow("Restore", store_settings) != 0
    assert [memory["content"] for memory in running.listed()] == ["after it", "before the backup"]


def test_a_restore_is_noticed_when_as_many_writes_have_followed_it(start, store_settings, follow):
    """The namespace's version and sequence numbers are then the same as in the replica's index."""
    writer, replica = start(**OWN_VECTORS), start(**OWN_VECTORS)
    writer.remember("first", vector=axis(1))
    assert follow("Back up", store_settings) == 0
    writer.remember("undone", vector=axis(0, 1))
    assert replica.recall("undone", vector=axis(0, 1), limit=1)["results"][0]["content"] == "undone"
    assert follow("Restore", store_settings) == 0
    writer.remember("instead", vector=axis(0, 0, 1))
    [best] = replica.recall("instead", vector=axis(0, 0, 1), limit=1)["results"]
    assert (best["content"], best["score"] > 0.9) == ("instead", True)
