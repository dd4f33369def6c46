"""Requests that are small to send but would be very large to answer or to parse."""

import json
import tracemalloc

import pytest

from nearfar.api.requests import MAX_BATCH_VALUES, read_batch
from nearfar.domain import allowance
from nearfar.domain.access import FULL_ACCESS
from nearfar.domain.fields import MAX_CONTENT, MAX_JSON_BYTES, MAX_LIMIT
from nearfar.domain.memory import Memory
from nearfar.domain.recall import RecallRequest
from nearfar.errors import InvalidInputError, TooLargeError, UnavailableError
from nearfar.service.recall.answering import recall
from nearfar.store.reader import Reader
from tests.support.harness import OWN_VECTORS, axis, ids, note

TEXT = "é" * 998


@pytest.fixture
def service(start):
    """100 turns of 1,000 characters each, their metadata included."""
    running = start(**OWN_VECTORS)
    running.load([note(f"m{at}", TEXT, conversation="c") for at in range(100)])
    return running


def test_the_largest_limit_over_the_longest_memories_is_allowed():
    longest = Memory(1, "id", "x" * MAX_CONTENT, 0, "x" * MAX_JSON_BYTES, *[None] * 7, False)
    assert allowance.size_of([longest] * MAX_LIMIT) <= allowance.MAX_ANSWER_CHARACTERS


def test_too_many_long_rows_are_refused_before_they_are_loaded(service, monkeypatch):
    monkeypatch.setattr(allowance, "MAX_ANSWER_CHARACTERS", 80_000)
    assert len(service.call("GET", "/memories", limit=80)["memories"]) == 80
    monkeypatch.delattr(Reader, "rows_and_token")
    assert "80,000 characters" in service.call("GET", "/memories", limit=81, expect=422)["detail"]
    service.call("POST", "/recall", {"vector": axis(1), "limit": 81}, expect=422)


def test_a_turn_counts_each_time_that_it_is_a_neighbour(service, monkeypatch):
    monkeypatch.setattr(allowance, "MAX_ANSWER_CHARACTERS", 80_000)
    asked = {"vector": axis(1), "limit": 10, "neighbors": 10}
    service.call("POST", "/recall", asked, expect=422)
    assert service.call("POST", "/recall", asked | {"max_tokens": 20_000})["results"]


def test_rows_are_counted_as_bytes_in_flight_before_they_are_loaded(service, monkeypatch):
    def full(size):
        raise UnavailableError(f"no room for {size}")

    monkeypatch.delattr(Reader, "rows_and_token")
    before = allowance.hold_bytes.set(full)
    try:
        with pytest.raises(UnavailableError, match="100000"):
            recall(service.service, RecallRequest(vector=axis(1), limit=100))
    finally:
        allowance.hold_bytes.reset(before)


def test_a_long_history_is_refused_as_it_is_loaded(service, monkeypatch):
    service.load([note(f"m{at + 1}", TEXT, supersedes=f"m{at}") for at in range(99)])
    monkeypatch.setattr(allowance, "MAX_ANSWER_CHARACTERS", 80_000)
    assert len(service.call("GET", "/memories/m50", history=True)["history"]) == 50
    service.call("GET", "/memories/m99", history=True, expect=422)


def test_feedback_does_not_hold_all_of_its_memories_at_once(start_embedded):
    service = start_embedded(**OWN_VECTORS)
    used = service.load([note(f"m{at}", metadata={"a": "x" * 60_000}) for at in range(MAX_LIMIT)])
    feedback = {"recall_id": service.recall(vector=axis(1))["recall_id"], "used": used}
    tracemalloc.start()
    try:
        assert service.call("POST", "/feedback", feedback) == {"used": "near"}
        assert tracemalloc.get_traced_memory()[1] < 60_000 * MAX_LIMIT
    finally:
        tracemalloc.stop()


def test_a_recall_over_many_namespaces_keeps_only_the_rows_that_may_win(start_embedded):
    service, names, size = start_embedded(**OWN_VECTORS), list("abcdefgh"), 50_000
    for at, name in enumerate(names):
        notes = [note(f"m{8 * n + at}", degrees=(8 * n + at) / 10) for n in range(80)]
        service.load([each | {"metadata": {"a": "x" * size}} for each in notes], namespace=name)
    asked = {"vector": axis(1), "limit": 80}
    apart = [row for name in names for row in service.recall(namespace=name, **asked)["results"]]
    tracemalloc.start()
    try:
        answer = recall(service.service, RecallRequest(namespaces=names, **asked))
        assert tracemalloc.get_traced_memory()[1] < 4 * 80 * size
    finally:
        tracemalloc.stop()
    best = sorted(apart, key=lambda row: -row["score"])[:80]
    assert [result.placed.memory.id for result in answer.results] == [row["id"] for row in best]


def test_an_idle_connection_to_postgres_keeps_none_of_the_rows_that_it_read(postgres, start_embedded):
    service = start_embedded(database_url=postgres.create_database(), **OWN_VECTORS)
    service.load([note("a")])
    with service.service.store.read() as reader:
        assert reader.whole_by_id(reader.head("default"), ["a"])
        assert reader.connection.connection.info["cursor"].pgresult.ntuples == 0


def test_exclude_takes_as_many_ids_as_a_delete(service):
    excluded = [f"m{at}" for at in range(1, 100_001)]
    assert ids(service.recall(vector=axis(1), exclude={"ids": excluded})) == ["m0"]


def test_a_batch_of_too_many_values_is_refused_before_it_is_parsed():
    with pytest.raises(TooLargeError, match="4,194,304 JSON values"):
        read_batch(b'{"memories":[' + b"{}," * (MAX_BATCH_VALUES // 2), FULL_ACCESS)
    commas_in_text = json.dumps({"memories": [note("a", "," * MAX_CONTENT)] * 9}).encode()
    assert len(read_batch(commas_in_text, FULL_ACCESS)[1]) == 9


def test_a_batch_of_countless_unknown_fields_gets_one_fault():
    fields = dict.fromkeys(map(str, range(5000)), 0)
    for body in (fields, {"memories": [note("a"), fields]}):
        with pytest.raises(InvalidInputError, match="has 5,000 fields"):
            read_batch(json.dumps(body).encode(), FULL_ACCESS)
