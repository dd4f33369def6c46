"""Storing, reading, correcting and expiring memories."""

import base64
import time
from urllib.parse import quote

import httpx
import numpy as np
import pytest

from tests.support.harness import OWN_VECTORS, Clock, at_angle, axis, ids, note
from tests.support.servers import Server
from tests.support.transfer import export

DAY = 86_400
FULL = {
    "timestamp": "2026-03-01T16:00:00.000001Z",
    "metadata": {"z": [1, 2.5, None, {"é": True}], "a": 2**70},
    "conversation": "c1",
    "speaker": "Ann",
    "kind": "episode",
    "pinned": True,
    "expires_at": "2999-01-01T00:00:00Z",
}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def service(start, clock):
    return start(**OWN_VECTORS)


def order(service, **query):
    return [memory["id"] for memory in service.listed(**query)]


def post(service, memory, expect=(200, 201)):
    return service.call("POST", "/memories", memory, expect=expect)


def test_a_memory_comes_back_exactly_as_stored(service):
    content = "  two\r\nlines\t\\x00 '\" %s :id 😀 \ufeff e\u0301 "
    expected = FULL | {"namespace": "default", "id": "a", "content": content, "position": 0}
    expected |= {"supersedes": None, "superseded_by": None}
    assert post(service, note("a", content, **FULL), 201) == expected
    service.restart()
    assert service.call("GET", "/memories/a") == expected
    assert service.recall("lines", vector=axis(1))["results"][0].items() >= expected.items()


@pytest.mark.parametrize(
    "name", ["a/b/", "/a", "100%?x#y", "京都 😀", "two\nlines", "batch", "get", '"\\{a,b}', "NULL"]
)
def test_any_name_works_as_an_id_and_as_a_namespace(service, name):
    post(service, note(name, namespace=name))
    assert service.call("GET", f"/memories/{quote(name, safe='')}", namespace=name)["id"] == name
    assert service.call("GET", f"/namespaces/{quote(name, safe='')}")["memories"] == 1
    service.call("DELETE", f"/memories/{quote(name, safe='')}", namespace=name, expect=204)
    service.call("DELETE", f"/memories/{quote(name, safe='')}", namespace=name, expect=404)


def test_the_longest_names_fit_in_any_script(service):
    name = "".join(map(chr, np.random.default_rng(0).integers(0x20000, 0x2A000, 512)))
    post(service, note(name, namespace=name, conversation=name, speaker=name))
    post(service, note(name[::-1], namespace=name, supersedes=name))
    assert order(service, namespace=name) == [name[::-1]]


def test_metadata_never_changes_the_owner_or_the_id(service):
    metadata = {"namespace": "other", "id": "x", "pinned": True, "position": 7}
    stored = post(service, note("a", namespace="mine", metadata=metadata))
    assert (stored["namespace"], stored["id"], stored["pinned"], stored["position"]) == (
        "mine",
        "a",
        False,
        0,
    )
    assert service.call("GET", "/memories/a", namespace="mine")["metadata"] == metadata
    assert service.listed(namespace="other") == []
    service.call("GET", "/memories/x", namespace="mine", expect=404)


def test_a_timestamp_is_shown_and_filtered_in_utc_whatever_the_servers_zone(service, monkeypatch):
    try:
        with monkeypatch.context() as patched:
            patched.setenv("TZ", "XXX+8")
            time.tzset()
            forms = ["2026-03-02T01:00+09:00", "2026-03-01T16:00", "2026-03-01 16:00:00z", 1772380800]
            service.load([note(f"m{at}", timestamp=form) for at, form in enumerate(forms)])
            found = service.recall("note", vector=axis(1), since="2026-03-01", until="2026-03-01")["results"]
            assert [result["timestamp"] for result in found] == ["2026-03-01T16:00:00Z"] * 4
            assert order(service, since="2026-03-02") == []
    finally:
        time.tzset()


def test_a_vector_may_be_base64(service):
    def encoded(degrees):
        return base64.b64encode(np.array(at_angle(degrees), "<f4").tobytes()).decode()

    service.load([note("a", vector=encoded(60))])
    [listed] = service.recall(vector=encoded(0), explain=True)["explain"]["lists"]["near"]
    assert listed["score"] == pytest.approx(0.5, abs=1e-3)


def test_absent_ids_are_generated(service):
    made = service.load([note(None), note(None)])
    assert order(service) == made[::-1]
    assert len(set(made)) == 2


def test_a_retry_changes_nothing(service, clock):
    batch = [note("a"), note("b", supersedes="a"), note("c", metadata={"n": 1})]
    service.load(batch)
    post(service, note("d"))
    before = service.listed()
    clock.seconds += 5
    assert service.load(batch) == ["a", "b", "c"]
    assert post(service, batch[2], 200) == before[1]
    assert service.listed() == before


@pytest.mark.parametrize(
    "batch",
    [
        [note("a", "first"), note("b"), note("a", "second")],
        [note("a", "second"), note("a", "first"), note("a", "second")],
        [note("a", "first"), note("b", supersedes="a"), note("a", "second")],
        [note("a", "first"), note("a", "second"), note("b", supersedes="a")],
    ],
)
def test_a_retry_changes_nothing_when_the_batch_holds_an_id_twice(service, clock, batch):
    stored_ids = service.load(batch)
    post(service, note("later"))
    before = export(service)
    clock.seconds += 5
    assert service.load(batch) == stored_ids
    assert export(service) == before
    assert service.call("GET", "/memories/a")["content"] == "second"


def test_a_batch_that_is_no_retry_writes_each_draft_of_an_id(service):
    service.load([note("a", "Oslo")])
    service.load([note("a", "Rome"), note("b", "Lima", supersedes="a"), note("a", "Oslo")])
    assert order(service) == ["a", "b"]


def test_many_memories_are_read_in_the_order_asked(service, clock):
    brief = note("brief", supersedes="gone", expires_at=clock.seconds + 1)
    service.load([note("old"), note("new", supersedes="old"), note("gone"), brief, note("last")])
    clock.seconds += 1
    asked = {"ids": ["last", "missing", "old", "gone", "brief", "new", "last"]}
    assert service.call("POST", "/memories/get", asked)["memories"] == [
        service.call("GET", f"/memories/{id_}") for id_ in ("last", "old", "gone", "new")
    ]
    for nothing in ({"ids": []}, asked | {"namespace": "missing"}):
        assert service.call("POST", "/memories/get", nothing) == {"memories": []}
    assert service.call("POST", "/memories/get", {"ids": ["a"] * 501}, expect=422)["detail"].startswith("ids")


def test_only_new_content_makes_a_memory_the_newest(service):
    service.load([note("a", **FULL), note("b")])
    reset = post(service, note("a", degrees=30), 200)
    assert reset["position"] == 1
    defaults = {"metadata": {}, "conversation": None, "speaker": None, "kind": "memory", "pinned": False}
    assert reset.items() >= (defaults | {"expires_at": None, "timestamp": FULL["timestamp"]}).items()
    assert post(service, note("a", "changed"), 200)["position"] == 0
    assert order(service) == ["a", "b"]


def test_patching_only_the_content_keeps_the_rest_and_embeds_afresh(start):
    service = start()
    before = service.remember("I adopted a puppy", id="a", **FULL)
    service.remember("Interest rates rose", id="b")
    content = "We sailed across the ocean"
    assert service.call("PATCH", "/memories/a", {"content": content}) == before | {"content": content}
    near = service.recall(content, explain=True)["explain"]["lists"]["near"]
    assert near[0] == {"id": "a", "score": pytest.approx(1, abs=0.01)}


def test_null_in_a_patch_resets_a_field(start):
    service = start()
    service.remember("I adopted a puppy", id="a", vector=[1] * 384, **FULL)
    reset = service.call("PATCH", "/memories/a", dict.fromkeys([*FULL, "vector"]))
    assert [reset[name] for name in FULL][1:] == [{}, None, None, "memory", False, None]
    assert reset["timestamp"] != FULL["timestamp"]
    near = service.recall("I adopted a puppy", explain=True)["explain"]["lists"]["near"]
    assert near[0]["score"] == pytest.approx(1, abs=0.01)


def test_old_words_and_vectors_stop_matching_on_every_replica_and_after_a_restart(start, monkeypatch):
    monkeypatch.setattr("nearfar.cache.upkeep.SNAPSHOT_FROM_ROWS", 1)
    writer, reader = (start(**OWN_VECTORS, window=1, full_scan_threshold=0) for _ in range(2))
    writer.load([note("changed", "zebra"), note("deleted", "zebra"), note("kept", degrees=60)])

    def matches(service):
        lists = service.recall("zebra", vector=axis(1), explain=True)["explain"]["lists"]
        return sorted(
            row["id"]
            for rows in lists.values()
            for row in rows
            if row["score"] > 0.55 or rows is lists["lexical"]
        )

    for service in (writer, reader):
        assert matches(service) == ["changed", "changed", "deleted", "deleted"]
        service.settle()
        service.restart()
        assert matches(service)
    post(writer, note("changed", "violin", 90))
    writer.call("DELETE", "/memories/deleted")
    for service in (writer, reader):
        assert matches(service) == []
        service.restart()
        assert matches(service) == []


def test_a_batch_is_all_or_nothing(service):
    post(service, note("a"))
    for last in (note("c", vector=[1]), note("c", supersedes="missing")):
        batch = {"memories": [note("a", "changed"), note("b"), last]}
        assert service.call("POST", "/memories/batch", batch, expect=422)["detail"].startswith("memories[2].")
        service.call("POST", "/memories/batch", batch | {"namespace": "new"}, expect=422)
    assert [memory["content"] for memory in service.listed()] == ["note"]
    service.call("GET", "/namespaces/new", expect=404)
    assert service.call("POST", "/memories/batch", {"memories": []}) == {"ids": []}


def test_pages_neither_skip_nor_repeat_while_rows_come_and_go(service):
    service.load([note(f"m{at}", pinned=at == 1) for at in range(6)])
    first = service.call("GET", "/memories", limit=2)
    post(service, note("later"))
    service.call("POST", "/memories/delete", {"ids": ["m4", "m3"]})
    rest = service.call("GET", "/memories", limit=3, cursor=first["next_cursor"])
    assert [memory["id"] for memory in first["memories"] + rest["memories"]] == ["m5", "m4", "m2", "m1", "m0"]
    assert rest["next_cursor"] is None
    assert order(service, pinned=True) == ["m1"]


def test_reorder_sorts_by_timestamp_and_keeps_equal_times_in_order(service):
    service.load([note(id_, timestamp=time) for id_, time in {"a": 1, "d": 9, "b": 5, "c": 5}.items()])
    assert service.call("POST", "/memories/reorder", {})["moved"] > 0
    assert order(service) == ["d", "c", "b", "a"]
    assert service.call("POST", "/memories/reorder", {}) == {"moved": 0}
    service.call("POST", "/memories/reorder", {"namespace": "missing"}, expect=404)


def test_a_superseded_memory_leaves_recall_and_stays_readable(service):
    service.load(
        [note("v1", "Oslo"), note("v2", "Rome", supersedes="v1"), note("v3", "Lima", supersedes="v2")]
    )
    [result] = service.recall("Oslo", vector=axis(1), history=True)["results"]
    assert [older["content"] for older in result["history"]] == ["Rome", "Oslo"]
    assert service.call("GET", "/memories/v3", history=True)["history"] == result["history"]
    assert "history" not in service.call("GET", "/memories/v3")
    old = service.call("GET", "/memories/v1")
    assert (old["superseded_by"], old["position"]) == ("v2", None)
    assert service.call("GET", "/namespaces/default")["memories"] == 1


def test_history_cannot_fork_or_loop(service):
    service.load([note("v1"), note("v2", supersedes="v1")])
    assert "'v2'" in post(service, note("rival", supersedes="v1"), 409)["detail"]
    service.call("PATCH", "/memories/v1", {"supersedes": "v2"}, expect=409)
    service.call("PATCH", "/memories/v2", {"supersedes": "v2"}, expect=422)
    post(service, note("foreign", namespace="other", supersedes="v2"), 422)
    assert order(service) == ["v2"]


def test_a_rewritten_memory_is_live_again_until_it_is_superseded_again(service):
    service.load([note("v1"), note("v2", supersedes="v1"), note("v1", "changed")])
    post(service, note("v2", supersedes="v1"))
    assert order(service) == ["v1", "v2"]
    post(service, note("v2", "changed too", supersedes="v1"))
    assert order(service) == ["v2"]


def test_an_expired_memory_is_gone_from_every_read_before_any_sweep(service, clock):
    service.load([note("old"), note("brief", "zebra", expires_at=clock.seconds + 60), note("new")])
    recall_id = service.recall("zebra", vector=axis(1))["recall_id"]
    assert service.call("GET", "/memories/old")["position"] == 2
    clock.seconds += 60
    for _ in range(2):
        assert service.call("GET", "/namespaces")["namespaces"][0]["memories"] == 2
        assert service.call("GET", "/namespaces/default")["memories"] == 2
        assert service.call("GET", "/memories/old")["position"] == 1
        assert order(service) == ["new", "old"]
        answer = service.recall("zebra", vector=axis(1), window=2, reach=2, explain=True)
        assert (ids(answer), answer["explain"]["lists"]["lexical"]) == (["new", "old"], [])
        service.call("GET", "/memories/brief", expect=404)
        service.call("PATCH", "/memories/brief", {"expires_at": None}, expect=404)
        service.call("POST", "/feedback", {"recall_id": recall_id, "used": ["brief"]}, expect=422)
        assert service.call("POST", "/memories/delete", {"ids": ["brief"], "dry_run": True})["deleted"] == 0
        service.restart()
    assert post(service, note("brief", "zebra"), 201)["position"] == 0
    assert post(service, note("stale", expires_at=clock.seconds))["position"] is None


def test_a_default_lifetime_spares_pins_and_earlier_rows_and_is_not_renewed_by_a_retry(service, clock):
    post(service, note("earlier"))
    service.call("PATCH", "/namespaces/default", {"settings": {"lifetime_days": 2}})
    batch = [note("plain"), note("own", expires_at=clock.seconds + 9 * DAY), note("pinned", pinned=True)]
    service.load([*batch, note("pinned later"), note("unpinned", pinned=True), note("rewritten")])
    clock.seconds += DAY
    service.load([note("earlier"), *batch, note("rewritten", "changed")])
    service.call("PATCH", "/memories/pinned later", {"pinned": True})
    service.call("PATCH", "/memories/unpinned", {"pinned": False})
    clock.seconds += DAY
    assert order(service) == ["rewritten", "unpinned", "pinned later", "pinned", "own", "earlier"]
    clock.seconds += DAY
    assert order(service) == ["pinned later", "pinned", "own", "earlier"]


def test_an_escape_in_a_name_is_decoded_once(store_settings):
    """On a real server, since the test client decodes a path twice."""
    names = ["a/b", "a%2Fb", "a%252Fb", "a+b", "a b", "a%20b"]
    with Server(**OWN_VECTORS, **store_settings) as server, httpx.Client(base_url=server.url) as http:
        for name in names:
            assert http.post("/memories", json=note(name, name, namespace=name)).status_code == 201
        for name in names:
            path, within = quote(name, safe=""), {"namespace": name}
            assert http.get(f"/namespaces/{path}").json()["name"] == name
            assert http.get(f"/memories/{path}", params=within).json()["content"] == name
            assert http.patch(f"/memories/{path}", params=within, json={"pinned": True}).json()["id"] == name
            assert http.delete(f"/memories/{path}", params=within).status_code == 204
            assert http.delete(f"/namespaces/{path}").status_code == 204
