"""Namespaces: their walls, their settings, and several in one recall."""

from urllib.parse import quote

import pytest

from tests.support.harness import OWN_VECTORS, axis, ids, note, ranked

LOOKALIKES = ["ann-lee", "ann_lee", "ann_lee2", "Ann_lee", "ann_lee "]


@pytest.fixture
def service(start):
    return start(**OWN_VECTORS, fusion="rrf", prior="step", w=0.5)


def names(service, **query):
    page = service.call("GET", "/namespaces", **query)
    rest = names(service, **(query | {"cursor": page["next_cursor"]})) if page["next_cursor"] else []
    return [namespace["name"] for namespace in page["namespaces"]] + rest


@pytest.mark.parametrize(("name", "own"), [("ann_lee", ["ann_lee"]), ("%", []), ("ann%", []), ("*", [])])
def test_a_call_touches_only_the_namespace_that_it_names(service, name, own):
    for each in LOOKALIKES:
        service.load([note("a", each, metadata={"n": 1})], namespace=each)
    assert [row["content"] for row in service.recall("ann", vector=axis(1), namespace=name)["results"]] == own
    assert [row["content"] for row in service.listed(namespace=name)] == own
    summary = service.call("GET", f"/namespaces/{quote(name)}", expect=200 if own else 404)
    assert summary.get("memories", 0) == len(own)
    assert service.call("POST", "/memories/delete", {"namespace": name, "filter": {"n": 1}})[
        "deleted"
    ] == len(own)
    assert service.call("POST", "/memories/delete", {"namespace": name, "ids": ["a"]})["deleted"] == 0
    service.call("DELETE", f"/namespaces/{quote(name)}", expect=204 if own else 404)
    left = {each["name"]: each["memories"] for each in service.call("GET", "/namespaces")["namespaces"]}
    assert left == {each: 1 for each in LOOKALIKES if each not in own}


def test_listing_is_by_code_point_and_a_prefix_has_no_wildcards(service):
    everything = [*LOOKALIKES, "é", "\ud7ff", "\ue000", "\U0010ffff", "\U0010ffffa", "a", "ab"]
    for name in everything:
        service.load([note("a")], namespace=name)
    for prefix in ("", "ann_", "%", "a", "\ud7ff", "\U0010ffff"):
        assert names(service, prefix=prefix, limit=2) == sorted(
            name for name in everything if name.startswith(prefix)
        )


def test_a_deleted_namespace_starts_afresh_on_every_replica(service, start):
    other = start(**OWN_VECTORS)
    service.call("PATCH", "/namespaces/default", {"settings": {"window": 1}})
    service.load([note("old")])
    assert ids(other.recall("note", vector=axis(1))) == ["old"]
    service.call("DELETE", "/namespaces/default", expect=204)
    service.load([note("new")])
    service.load([note("newer")])
    assert ids(other.recall("note", vector=axis(1))) == ["newer", "new"]
    assert other.call("GET", "/namespaces/default") == {
        "name": "default",
        "memories": 2,
        "pending": 0,
        "settings": {},
    }
    service.call("DELETE", "/namespaces/default", expect=204)
    assert ids(other.recall("note", vector=axis(1))) == []


@pytest.mark.parametrize(
    ("name", "environment", "own", "body", "header"),
    [
        ("window", 1, 2, 3, 4),
        ("reach", 5, "all", 0, "all"),
        ("far_limit", 5, 0, "all", 0),
        ("w", 0.1, 0, 1, 0),
        ("fusion", "rrf", "relative", "absolute", "rrf"),
        ("prior", "age", "depth", "step", "age"),
        ("depth_exponent", 1, 0, 2.5, 0),
        ("half_life_days", 1, 2, 3, 0.5),
        ("episode_penalty", True, False, True, False),
    ],
)
def test_a_header_beats_the_body_then_the_namespace_then_the_environment(
    start_embedded, name, environment, own, body, header
):
    service = start_embedded(**OWN_VECTORS, **{name: environment})

    def used(**fields):
        return service.recall(vector=axis(1), **fields)["settings"][name]

    assert used() == environment
    service.call("PATCH", "/namespaces/default", {"settings": {name: own}})
    assert (used(), used(**{name: None}), used(namespace="other")) == (own, own, environment)
    assert used(**{name: body}) == body
    assert used(**{name: body}, headers={f"X-Recall-{name.replace('_', '-')}": str(header)}) == header
    service.call("PATCH", "/namespaces/default", {"settings": {name: None}})
    assert used() == environment


def test_settings_are_merged_stored_and_seen_by_every_replica(service, start):
    other = start(**OWN_VECTORS)
    service.load([note("a"), note("b")])
    assert len(ids(other.recall(vector=axis(1)))) == 2
    service.call("PATCH", "/namespaces/default", {"settings": {"window": 1, "timezone": "Asia/Tokyo"}})
    service.call("PATCH", "/namespaces/default", {"settings": {"w": 0}})
    assert ids(other.recall(vector=axis(1))) == ["b"]
    service.restart()
    assert service.call("GET", "/namespaces/default")["settings"] == {
        "window": 1,
        "w": 0,
        "timezone": "Asia/Tokyo",
    }


def test_several_namespaces_share_one_answer_each_under_its_own_settings(service):
    service.load([note("far", "12345678"), note("near", "1234", 30)], namespace="customer")
    service.load([note("far", "1234"), note("near", "1234", 30)], namespace="shared")
    service.call("PATCH", "/namespaces/customer", {"settings": {"window": 1}})
    asked = {"namespaces": ["customer", "shared", "missing", "shared"], "vector": axis(1)}
    answer = service.recall(**asked, explain=True)
    assert ranked(answer["results"]) == [
        ("near", 1 / 61),
        ("far", 1 / 61),
        ("near", 1 / 62),
        ("far", 0.5 / 61),
    ]
    assert [result["namespace"] for result in answer["results"]] == [
        "customer",
        "shared",
        "shared",
        "customer",
    ]
    assert [each["window"] for each in answer["settings_by_namespace"].values()] == [1, 10_000, 10_000]
    assert [row["namespace"] for row in answer["explain"]["lists"]["far"]] == ["customer"]
    assert service.recall(**asked, limit=3, explain=True)["results"] == answer["results"][:3]
    assert len(ids(service.recall(**asked, max_tokens=2))) == 2
    assert ids(service.recall(**asked, exclude={"ids": ["near"]})) == ["far", "far"]
    for namespace, lay in (("customer", "far"), ("shared", "near")):
        sent = {"namespace": namespace, "recall_id": answer["recall_id"], "used": ["far"]}
        assert service.call("POST", "/feedback", sent) == {"used": lay}
    assert service.metrics()("nearfar_recalls_total") == 4
