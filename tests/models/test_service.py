"""What callers see of the embedder, through the whole service."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearfar.errors import ConfigurationError
from nearfar.limits.workers import WORTH_A_WORKER
from nearfar.models.floor import STATEMENTS
from tests.support.embedding_endpoint import running_endpoint
from tests.support.harness import OWN_VECTORS, axis, ids


@pytest.fixture
def endpoint():
    with running_endpoint() as server:
        yield server


def test_another_model_of_the_same_dimension_is_refused(start, endpoint):
    start().remember("I graduated in marine biology.")
    endpoint.dimension = 384
    with pytest.raises(ConfigurationError, match=r"all-MiniLM-L6-v2.*other-model.*nearfar reembed"):
        start(embedding_url=endpoint.url, embedding_model="other-model")
    with pytest.raises(ConfigurationError, match=r"all-MiniLM-L6-v2.*cls pooling.*nearfar reembed"):
        start(embedding_pooling="cls")


def test_a_fact_that_ends_2000_words_is_found_in_other_words(start):
    running = start()
    diary = " ".join(f"Day {day}: {STATEMENTS[day % len(STATEMENTS)]}" for day in range(170))
    fact = "The vet said that our dog needs knee surgery."
    assert len(diary.split()) > 2000
    others = [{"content": text} for text in (diary, *STATEMENTS)]
    running.load([{"id": "long", "content": f"{diary} {fact}"}, *others])

    answer = running.recall("which operation does my puppy require?", explain=True)
    assert ids(answer)[0] == "long"
    assert answer["explain"]["lists"]["lexical"] == []


def test_the_longest_query_is_answered(start_embedded):
    running = start_embedded()
    running.load([{"id": "boat", "content": "A sailing trip."}, *({"content": text} for text in STATEMENTS)])
    answer = running.recall(("We took the yacht round the cape. " * 1000)[:32_000])
    assert (ids(answer)[0], answer["degraded"]) == ("boat", [])


def test_a_batch_that_fails_on_its_second_row_stores_nothing_and_can_be_retried(start, endpoint):
    running = start(embedding_url=endpoint.url, embedding_model="words", embedding_batch_size=1)
    batch = {"memories": [{"id": word, "content": word} for word in ("first", "second", "third")]}
    endpoint.fault = lambda request: (500, "", {}) if request["input"] == ["second"] else None
    response = running.http.post("/memories/batch", json=batch)
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert running.listed() == []

    endpoint.fail_next()
    running.call("POST", "/memories/batch", batch)
    assert [memory["id"] for memory in running.listed()] == ["third", "second", "first"]


def test_recall_is_lexical_for_as_long_as_the_embedder_is_down(start, endpoint):
    running = start(embedding_url=endpoint.url, embedding_model="words")
    running.load([{"id": "key", "content": "the spare key"}, {"id": "soup", "content": "salty soup"}])
    endpoint.fault = lambda request: (503, "", {})
    running.restart()
    answer = running.recall("spare key")
    assert (ids(answer), answer["degraded"]) == (["key"], ["near", "far"])
    assert answer["results"][0]["votes"] == ["lexical"]

    endpoint.fail_next()
    answer = running.recall("spare key")
    assert (answer["results"][0]["votes"], answer["degraded"]) == (["near", "lexical"], [])


def importing(running, padding=0):
    """A large file is imported by a worker process."""
    rows = (json.dumps({"content": word}) + " " * padding for word in ("first", "second", "third"))
    return running.http.post("/import", content="\n".join(rows))


@pytest.mark.parametrize("padding", [0, WORTH_A_WORKER // 2])
def test_an_import_waits_longer_than_a_write_would(start_embedded, endpoint, padding):
    running = start_embedded(
        embedding_url=endpoint.url, embedding_model="words", embedding_timeout_seconds=0.9
    )
    endpoint.fail_next((429, "", {"Retry-After": 1}))
    assert importing(running, padding).json()["added"] == 3


@pytest.mark.parametrize("padding", [0, WORTH_A_WORKER // 2])
def test_a_waiting_import_ends_when_the_service_stops(start_embedded, endpoint, padding):
    running = start_embedded(embedding_url=endpoint.url, embedding_model="words")
    asked = threading.Event()
    endpoint.fault = lambda request: asked.set() or (429, "", {"Retry-After": 100})
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(importing, running, padding)
        assert asked.wait(60)
        running.http.app.state.scheduler.close()
        assert "service is stopping" in answer.result(60).json()["detail"]


def test_a_model_swapped_behind_its_name_is_an_outage(start_embedded, endpoint):
    running = start_embedded(embedding_url=endpoint.url, embedding_model="words")
    running.remember("the spare key")
    endpoint.dimension = 32
    running.restart()
    assert running.recall("spare key")["degraded"] == ["near", "far"]
    running.call("POST", "/memories", {"content": "salty soup"}, expect=503)


def test_without_a_model_a_write_needs_a_vector_and_a_recall_degrades(start_embedded):
    running = start_embedded(**OWN_VECTORS)
    assert "send `vector`" in running.call("POST", "/memories", {"content": "key"}, expect=422)["detail"]
    running.remember("the spare key", id="key", vector=axis(1))
    answer = running.recall("key")
    assert (ids(answer), answer["degraded"]) == (["key"], ["near", "far"])


def test_scores_are_rescaled_by_the_floor(start_embedded):
    running = start_embedded(**OWN_VECTORS)
    running.remember("soup", vector=axis(0.8, 0.6))
    plain = running.recall("key", vector=axis(1))["results"][0]["score"]
    running.restart(embedding_floor=0.6)
    rescaled = running.recall("key", vector=axis(1))["results"][0]["score"]
    assert rescaled / plain == pytest.approx((0.8 - 0.6) / (1 - 0.6) / 0.8, abs=0.01)
