"""Writes that meet recalls, other writes and upkeep; and batches that go to a worker process."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from nearfar.service.recall import search
from tests.support.harness import OWN_VECTORS, axis, ids, note, vectors

ROUNDS = 30
RANKING = {"window": 3, "full_scan_threshold": 0, "fusion": "rrf", "prior": "step", "w": 1}


def vector_votes(answer):
    lists = answer["explain"]["lists"]
    return [[row["id"] for row in lists[arm]] for arm in ("near", "far")]


@pytest.mark.parametrize("writer", ["same replica", "other replica"])
def test_a_write_between_the_near_scan_and_the_far_search_is_seen_whole_or_not_at_all(
    start, monkeypatch, writer
):
    service = start(**OWN_VECTORS, **RANKING)
    writing = service if writer == "same replica" else start(**OWN_VECTORS)
    service.load([note(id_) for id_ in "abcdef"])
    service.settle()
    begin_far, writes = search.begin_far, []

    def write_first(*arguments, **options):
        if not writes:
            writes.append(pool.submit(writing.load, [note("g"), note("a", "rewritten")]))
            while not committed():
                time.sleep(0.005)
        return begin_far(*arguments, **options)

    def committed():
        with service.service.store.read() as reader:
            return reader.head("default").version == 2

    monkeypatch.setattr(search, "begin_far", write_first)
    with ThreadPoolExecutor(1) as pool:
        votes = vector_votes(service.recall(vector=axis(1), explain=True))
        writes[0].result()
    assert votes == [list("agf"), list("edcb")]


def test_of_rival_corrections_one_wins(start):
    replicas = [start(**OWN_VECTORS) for _ in range(2)]
    replicas[0].load([note("old")])

    def correct(at):
        return replicas[at % 2].http.post("/memories", json=note(f"m{at}", supersedes="old")).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(correct, range(8))) == [201] + [409] * 7
    assert len(replicas[1].listed()) == 1


def test_parallel_patches_of_different_fields_all_land(start):
    replicas = [start(**OWN_VECTORS) for _ in range(2)]
    replicas[0].load([note("a")])
    changes = {"speaker": "Ann", "conversation": "c", "pinned": True, "kind": "episode", "metadata": {"n": 1}}
    with ThreadPoolExecutor(5) as pool:
        list(
            pool.map(
                lambda at, change: replicas[at % 2].call("PATCH", "/memories/a", dict([change])),
                range(5),
                changes.items(),
            )
        )
    assert replicas[0].call("GET", "/memories/a").items() >= changes.items()


def test_writers_readers_and_upkeep_at_once(start, monkeypatch, caplog):
    monkeypatch.setattr("nearfar.cache.upkeep._TICK_SECONDS", 0.005)
    monkeypatch.setattr("nearfar.cache.upkeep.SNAPSHOT_FROM_ROWS", 1)
    monkeypatch.setattr("nearfar.index.graph.SEGMENT_NODES", 30)
    monkeypatch.setattr("nearfar.index.upkeep._FEW_DEAD_ROWS", 3)
    upkeep = {"background": True, "sweep_seconds": 0.1, "erase_within_seconds": 0.2}
    replicas = [start(**OWN_VECTORS, **RANKING, **upkeep) for _ in range(2)]
    replicas[0].load([note(f"fixed{at}", vector=point) for at, point in enumerate(vectors(40, seed=9))])

    def agent(number):
        dice, own, name = Random(number), {}, f"agent{number}"
        for step, point in enumerate(vectors(ROUNDS, seed=number)):
            id_, writer = f"{name}-{dice.randrange(8)}", dice.choice(replicas)
            if id_ in own and dice.random() < 0.3:
                writer.call("DELETE", f"/memories/{id_}")
                del own[id_]
            else:
                # With its content kept, a row stays where it is and only its vector changes.
                own[id_] = own[id_] if id_ in own and dice.random() < 0.5 else f"{name} w{step}"
                writer.load([note(id_, own[id_], vector=point, metadata={"by": name})])
            mine = dice.choice(replicas).recall(vector=point, filter={"by": name}, fusion="absolute")
            assert {result["id"]: result["content"] for result in mine["results"]} == own
            assert id_ not in own or ids(mine)[0] == id_

            whole = dice.choice(replicas).recall(vector=point, limit=500, explain=True)
            near, far = vector_votes(whole)
            assert (len(near), sorted(near + far)) == (3, sorted(ids(whole)))
            assert sorted(result["position"] for result in whole["results"]) == list(range(len(near + far)))
            assert sum(id_.startswith("fixed") for id_ in far + near) == 40
        return len(own)

    with ThreadPoolExecutor(4) as pool:
        stored = sum(pool.map(agent, range(4)))
    assert replicas[0].listed() == replicas[1].listed()
    assert len(replicas[0].listed()) == 40 + stored
    assert sum(each.metrics()("nearfar_index_events_total", event="compaction") for each in replicas) > 0
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_large_batch_goes_through_a_worker_with_the_same_results_and_errors(start):
    service = start(**OWN_VECTORS)
    others = set(multiprocessing.active_children())
    service.load([note("old")])
    batch = [
        note(f"m{at}", f"w{at} " + "padding " * 200, vector=point) for at, point in enumerate(vectors(200))
    ]
    batch[0]["supersedes"] = "old"
    for last, status, named in [
        (note("bad", timestamp="soon"), 422, "memories[200].timestamp"),
        (note("bad", vector=[1]), 422, "memories[200].vector"),
        (note("bad", supersedes="old"), 409, "memories[200].supersedes"),
    ]:
        refusal = service.call("POST", "/memories/batch", {"memories": [*batch, last]}, expect=status)
        assert refusal["detail"].startswith(named)
    assert service.http.post("/memories/batch", content=b"{" * 300_000).status_code == 400
    assert len(service.listed()) == 1

    workers = set(multiprocessing.active_children()) - others
    assert workers
    for worker in workers:
        worker.kill()
    response = service.http.post("/memories/batch", json={"memories": batch})
    assert (response.status_code, "retry-after" in response.headers) == (503, True)
    for _ in range(2):
        assert service.load(batch) == [memory["id"] for memory in batch]
        best = service.recall("w7", vector=batch[7]["vector"])["results"][0]
        assert (best["id"], best["position"], best["votes"]) == ("m7", 192, ["near", "lexical"])
    assert service.call("GET", "/namespaces/default")["memories"] == 200
