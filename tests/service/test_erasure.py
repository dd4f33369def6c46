"""What is forgotten leaves the database's rows at once, and its files and the snapshots soon after."""

import time

import numpy as np
import pytest

from nearfar.index.snapshots import Snapshots
from nearfar.store.tables import metadata
from nearfar.sweep import sweep
from tests.support.harness import OWN_VECTORS, Clock, axis, note, snapshots_of, vectors

SETTINGS = OWN_VECTORS | {"window": 5, "full_scan_threshold": 0}
SECRET = "hunter2"
# Of unit length and exact in float16, so that every index holds these very numbers.
SECRET_VECTOR = axis(0.5, -0.5, 0.5, 0.25, -0.25, 0.25, -0.25)
SECRET_FIELDS = {
    "vector": SECRET_VECTOR,
    "metadata": {"pin": SECRET},
    "speaker": SECRET,
    "conversation": SECRET,
}
TRACES = [SECRET.encode(), *(np.array(SECRET_VECTOR, dtype).tobytes() for dtype in ("<f4", "<f2"))]
LIFETIME = 60

WAYS = {
    "by id": ("DELETE", "/memories/latest"),
    "by filter": ("POST", "/memories/delete", {"filter": {"pin": SECRET}}),
    "by namespace": ("DELETE", "/namespaces/default"),
}


def store_secrets(service, clock):
    secrets = [
        note("first", f"{SECRET} " * 5000, expires_at=clock.seconds + LIFETIME, **SECRET_FIELDS),
        note("latest", SECRET, supersedes="first", expires_at=clock.seconds + LIFETIME, **SECRET_FIELDS),
    ]
    service.load(secrets + [note(f"m{at}", vector=point) for at, point in enumerate(vectors(200))])
    service.settle()


def in_rows(service):
    with service.service.store.read() as reader:
        rows = [
            row for table in metadata.tables.values() for row in reader.connection.execute(table.select())
        ]
    cells = [cell if isinstance(cell, bytes) else str(cell).encode() for row in rows for cell in row]
    return any(trace in cell for cell in cells for trace in TRACES)


def in_files(folder):
    """The kinds of file that hold a trace."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.suffix for path in files if any(trace in path.read_bytes() for trace in TRACES)}


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr("nearfar.cache.upkeep.SNAPSHOT_FROM_ROWS", 1)
    return Clock(monkeypatch)


def let_an_hour_pass(monkeypatch, service):
    later = time.time() + service.service.settings.erase_within_seconds
    monkeypatch.setattr("time.time", lambda: later)
    sweep(service.service)
    service.settle()


@pytest.mark.parametrize("way", [*WAYS, "by expiry"])
@pytest.mark.parametrize("index", ["loaded", "on disk"])
def test_a_forgotten_memory_and_its_history_leave_no_trace(start, clock, tmp_path, monkeypatch, way, index):
    service = start(**SETTINGS)
    store_secrets(service, clock)
    service.restart()
    if index == "loaded":
        service.recall(vector=axis(1), filter={"pin": SECRET})
    assert in_rows(service)
    assert in_files(tmp_path) >= {".graph", ".arrays"}
    if way in WAYS:
        service.call(*WAYS[way])
    else:
        clock.seconds += LIFETIME
        sweep(service.service)
    assert not in_rows(service)
    sweep(service.service)
    assert in_files(tmp_path) <= {".graph", ".arrays", ".json"}
    let_an_hour_pass(monkeypatch, service)
    assert in_files(tmp_path) == set()
    assert len(service.listed(limit=500)) == (0 if way == "by namespace" else 200)


@pytest.mark.parametrize("way", [*WAYS, "by a namespace made again", "by a new vector"])
@pytest.mark.parametrize("index", ["loaded", "on disk"])
def test_a_replica_that_is_never_asked_again_erases_its_snapshot_too(
    start, clock, tmp_path, monkeypatch, way, index
):
    idle, busy = start(**SETTINGS), start(**SETTINGS)
    store_secrets(idle, clock)
    idle.restart()
    if index == "loaded":
        idle.recall(vector=axis(1))
    # Its own folder, as on another machine.
    monkeypatch.setattr(snapshots_of(busy), "_root", tmp_path / "elsewhere")
    if way == "by a new vector":
        busy.load([note("latest", SECRET, supersedes="first")])
    else:
        busy.call(*WAYS.get(way, WAYS["by namespace"]))
    if way == "by a namespace made again":
        busy.load([note("new")])
    sweep(idle.service)
    let_an_hour_pass(monkeypatch, idle)
    assert in_files(tmp_path / "data" / "snapshots") == set()


def test_a_filtered_delete_reaches_history_and_a_dry_run_only_counts(start):
    service = start(**OWN_VECTORS)
    service.load(
        [note("v1", SECRET), note("v2", supersedes="v1", **SECRET_FIELDS), note("v3", supersedes="v2")]
    )
    asked = {"filter": {"pin": SECRET}}
    assert service.call("POST", "/memories/delete", asked | {"dry_run": True}) == {
        "deleted": 2,
        "dry_run": True,
    }
    assert len(service.call("GET", "/memories/v3", history=True)["history"]) == 2
    assert service.call("POST", "/memories/delete", asked) == {"deleted": 2}
    assert service.call("GET", "/memories/v3", history=True)["history"] == []
    assert not in_rows(service)


def test_deleting_and_sweeping_go_past_one_page(start, clock, monkeypatch):
    monkeypatch.setattr("nearfar.service.write.forget._EXPIRED_AT_A_TIME", 7)
    service = start(**OWN_VECTORS)
    service.load([note(f"e{at}", SECRET, expires_at=clock.seconds + 1) for at in range(21)])
    service.load(
        [
            note(f"m{at}", SECRET if at % 9 else "kept", speaker=None if at % 9 == 0 else "Bo")
            for at in range(6300)
        ]
    )
    assert service.call("POST", "/memories/delete", {"speaker": "Bo"}) == {"deleted": 5600}
    clock.seconds += 1
    sweep(service.service)
    assert not in_rows(service)
    assert service.call("GET", "/namespaces")["namespaces"][0]["memories"] == 700


def test_a_snapshot_that_cannot_be_replaced_is_removed(start_embedded, clock, tmp_path, monkeypatch):
    service = start_embedded(**SETTINGS)
    store_secrets(service, clock)
    service.restart()
    service.recall(vector=axis(1))
    service.call("DELETE", "/memories/latest")

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Snapshots, "save", full_disk)
    let_an_hour_pass(monkeypatch, service)
    assert in_files(tmp_path) == set()


def test_a_filter_keeps_no_value_of_a_superseded_memory(start):
    """The index has no row for one, so deleting it later would start no erasure."""
    service = start(**SETTINGS)
    service.load(
        [note("old", metadata={"pin": SECRET}), note("new", supersedes="old", metadata={"pin": "1"})]
    )
    assert service.call("POST", "/memories/delete", {"filter": {"pin": SECRET}}) == {"deleted": 1}
    assert service.service.cache._loaded.peek("default").columns.by_path["pin"]._strings == ["1"]
