"""The far arm through its graph: filters, deletes, rewrites and repeats must not cost it rows."""

import base64

import numpy as np
import pytest

from nearfar.domain.embedded import Embedded
from nearfar.domain.memory import Draft
from nearfar.index.graph import Segment
from nearfar.service.write.remember import remember_read
from nearfar.store.revision import Incoming
from tests.support.harness import DIMENSION, OWN_VECTORS, ids, vectors

GRAPH = {"window": 50, "full_scan_threshold": 100, "fusion": "rrf", "prior": "step", "w": 1}


def rows(points, prefix="m", **fields):
    encoded = (base64.b64encode(point.tobytes()).decode() for point in np.array(points, "<f4"))
    return [
        {"id": f"{prefix}{at}", "content": "ok", "vector": vector, **fields}
        for at, vector in enumerate(encoded)
    ]


def nearest(points, query):
    points = np.array(points)
    return [f"m{at}" for at in np.argsort(-(points @ query) / np.linalg.norm(points, axis=1))]


def far_list(service, query, **fields):
    return [
        row["id"] for row in service.recall(vector=query, explain=True, **fields)["explain"]["lists"]["far"]
    ]


def overlap(service, queries, **fields):
    pairs = [
        (far_list(service, query, **fields), far_list(service, query, exact=True, **fields))
        for query in queries
    ]
    assert all(len(found) == len(exact) > 0 for found, exact in pairs)
    return np.mean([len(set(found) & set(exact)) / len(exact) for found, exact in pairs])


def build_graph(service):
    def pending():
        return service.call("GET", "/namespaces/default")["pending"]

    assert service.metrics()("nearfar_index_pending_rows") == pending() > 0
    service.settle()
    assert service.metrics()("nearfar_index_pending_rows") == pending() == 0


@pytest.fixture
def graph_searches(monkeypatch):
    """The segments that have been searched."""
    searched, search = set(), Segment.nearest
    monkeypatch.setattr(Segment, "nearest", lambda self, *query: searched.add(self) or search(self, *query))
    return searched


def test_twelve_tagged_rows_among_50000_fill_the_answer(start_embedded):
    service = start_embedded(**OWN_VECTORS)
    points = np.array(vectors(50_000))
    query = points[:12].sum(axis=0) * -1
    memories = rows(points)
    for memory in memories[:12]:
        memory |= {"content": "a long receipt that was marked ok", "metadata": {"tag": "tax"}}
    service.load(memories)
    build_graph(service)
    for fusion in ("absolute", "rrf", "relative"):
        answer = service.recall(
            "ok", vector=query.tolist(), filter={"tag": "tax"}, fusion=fusion, explain=True
        )
        assert [result["metadata"] for result in answer["results"]] == [{"tag": "tax"}] * 10
        lists = answer["explain"]["lists"]
        assert lists["near"] == []
        assert [row["id"] for row in lists["far"][:10]] == nearest(points[:12], query)[:10]
        assert len(lists["lexical"]) >= 10


def test_several_segments_overlap_brute_force_under_any_window_reach_or_filter(
    start_embedded, monkeypatch, graph_searches
):
    monkeypatch.setattr("nearfar.index.graph.SEGMENT_NODES", 1000)
    service = start_embedded(**OWN_VECTORS, **GRAPH)
    points, queries = vectors(4000), vectors(10, seed=1)
    service.load([row | {"metadata": {"n": at % 100}} for at, row in enumerate(rows(points))])
    build_graph(service)
    assert far_list(service, queries[0], exact=True) == nearest(points[:-50], queries[0])[:10]
    assert not graph_searches
    shares = [{"filter": {"n": {"$lt": share}}} for share in (1, 10, 50)]
    for fields in ({}, {"window": 1}, {"window": 2500}, {"reach": 1500}, {"reach": 60}, *shares):
        assert overlap(service, queries, limit=50, **fields) >= 0.98, fields
    assert len(graph_searches) > 2


def test_deleting_the_500_nearest_far_rows_leaves_the_next_ten(start, graph_searches):
    service = start(**OWN_VECTORS, **GRAPH)
    points, [query] = vectors(3050), vectors(1, seed=1)
    service.load(rows(points))
    build_graph(service)
    order = nearest(points[:3000], query)
    assert service.call("POST", "/memories/delete", {"ids": order[:500]}) == {"deleted": 500}
    assert set(far_list(service, query)) == set(order[500:510])
    assert graph_searches
    service.settle()
    assert set(far_list(service, query)) == set(order[500:510])


def test_5000_copies_of_one_row_do_not_hide_the_others(start_embedded, graph_searches):
    service = start_embedded(**OWN_VECTORS, **GRAPH)
    points, copies = vectors(1000), rows([[1] * DIMENSION] * 5000, "ok")
    for at in range(10):
        service.load(copies[at * 500 : at * 500 + 500] + rows(points)[at * 100 : at * 100 + 100])
    build_graph(service)
    assert [far_list(service, points[at])[0] for at in range(0, 950, 10)] == [
        f"m{at}" for at in range(0, 950, 10)
    ]
    assert overlap(service, vectors(20, seed=1)) >= 0.98
    assert far_list(service, [1] * DIMENSION, limit=3) == ["ok4999", "ok4998", "ok4997"]
    assert graph_searches


def test_each_live_row_finds_itself_after_deletes_rewrites_and_a_restart(start):
    service = start(**OWN_VECTORS, **GRAPH)
    points = vectors(3050)
    service.load(rows(points))
    build_graph(service)
    service.call("POST", "/memories/delete", {"ids": [f"m{at}" for at in range(0, 3000, 2)]})
    points[1:1000:2] = vectors(500, seed=1)
    rewritten = rows(points)[1:1000:2]
    # Half keep their content, and so their place in the graph.
    service.load(rewritten[::2] + [row | {"content": "changed"} for row in rewritten[1::2]])
    service.restart()
    for at in range(1, 3000, 2):
        found = service.recall(vector=points[at], limit=1, fusion="absolute")
        assert ids(found) == [f"m{at}"]
        if at == 501:
            service.settle()
    assert service.metrics()("nearfar_index_events_total", event="restore") == 1


def test_rows_of_several_chunks_score_by_their_best_through_every_shortcut(start_embedded, graph_searches):
    """Sized and shaped like real embeddings, so that scans shortlist in int8 and the graph shortens them."""
    random, window = np.random.default_rng(0), 2500
    basis = random.normal(size=(20, 128))
    service = start_embedded(embedding_model="none", embedding_dimension=128, **GRAPH | {"window": window})

    def like_the_rest(count):
        return random.normal(size=(count, 20)) @ basis + random.normal(size=(count, 128))

    def store(points):
        batch = []
        for id_, some in points.items():
            chunks[id_] = some / np.linalg.norm(some, axis=1, keepdims=True)
            embedded = Embedded(some.astype(np.float32), ((0, 2),) * len(some), supplied=True)
            batch.append(Incoming(Draft(id=id_, content="ok"), embedded))
        remember_read(service.service, lambda: ("default", batch), large=False)

    def check(aimed_at):
        found = []
        for id_ in aimed_at:
            query = chunks[id_][-1]
            cosines = {each: float((some @ query).max()) for each, some in chunks.items()}
            lists = service.recall(vector=query.tolist(), limit=30, explain=True)["explain"]["lists"]
            assert id_ in (lists["near"][0]["id"], lists["far"][0]["id"])
            for row in lists["near"] + lists["far"]:
                assert row["score"] == pytest.approx(cosines[row["id"]], abs=5e-4)
            in_order = list(cosines.values())
            near_cut, far_cut = (
                sorted(side)[-30] - 5e-4 for side in (in_order[-window:], in_order[:-window])
            )
            assert sum(cosines[row["id"]] >= near_cut for row in lists["near"]) == 30
            found += [cosines[row["id"]] >= far_cut for row in lists["far"]]
        assert sum(found) >= 0.98 * 30 * len(aimed_at)

    chunks = {}
    store({f"m{at}": like_the_rest(1 + at % 3) for at in range(5000)})
    build_graph(service)
    check(["m2", "m1001", "m2498", "m2501", "m4999"])
    assert any(not segment.projection.is_whole for segment in graph_searches)

    # Each keeps its place, gains or loses chunks, and is unlike all that the graph was fitted to.
    changed = {f"m{at}": random.normal(size=(2, 128)) for at in (3, 1001, 3000, 3002, 4000)}
    store(changed)
    check([*changed, "m3001", "m4999"])
    deleted = [f"m{at}" for at in range(5, 5000, 7) if f"m{at}" not in changed]
    service.call("POST", "/memories/delete", {"ids": deleted})
    chunks = {id_: some for id_, some in chunks.items() if id_ not in deleted}
    for step in (service.settle, service.restart):
        step()
        check([*changed, "m2", "m4999"])


def test_no_row_drops_out_while_nodes_are_being_added(start_embedded, monkeypatch):
    service = start_embedded(**OWN_VECTORS, **GRAPH | {"full_scan_threshold": 0})
    memories, [query] = rows(vectors(500)), vectors(1, seed=1)
    service.load(memories[:250])
    build_graph(service)
    service.load(memories[250:])
    add, meanwhile = Segment.add, []

    def add_then_recall(*arguments, **options):
        members = add(*arguments, **options)
        meanwhile.append(far_list(service, query, limit=500))
        return members

    monkeypatch.setattr(Segment, "add", add_then_recall)
    service.settle()
    assert [len(listed) for listed in meanwhile] == [450]
