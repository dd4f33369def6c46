import json
import threading
import time
import uuid
from contextlib import ExitStack, closing
from email.utils import formatdate

import numpy as np
import pytest

from nearfar.domain.embedded import same_model
from nearfar.errors import ConfigurationError, EmbedderUnavailableError
from nearfar.limits.jobs import patiently
from nearfar.models.factory import create_embedder
from nearfar.settings import Settings
from tests.support.embedding_endpoint import bag_of_words, running_endpoint

TEXTS = [f"text number{number}" for number in range(10)]


@pytest.fixture
def endpoint():
    with running_endpoint() as server:
        yield server


@pytest.fixture
def make(endpoint):
    with ExitStack() as stack:

        def make(**given):
            given = {"url": endpoint.url, "model": "words"} | given
            settings = Settings(**{f"embedding_{name}": value for name, value in given.items()})
            return stack.enter_context(closing(create_embedder(settings)))

        yield make


def sizes(endpoint):
    return [len(request["input"]) for request in endpoint.requests]


def assert_embeds(embedder, texts=TEXTS):
    vectors = np.concatenate([embedded.vectors for embedded in embedder.embed_passages(texts)])
    assert np.allclose(vectors, [bag_of_words(text) for text in texts], atol=1e-6)


def test_batches_are_bounded_and_put_in_order(make, endpoint):
    assert_embeds(make(batch_size=4))
    assert sizes(endpoint) == [4, 4, 2]


@pytest.mark.parametrize("ending", ["", "/", "/embeddings", "/embeddings/"])
def test_the_request_carries_the_key_model_and_prefixes(make, endpoint, ending):
    url = f"{endpoint.url}{ending}?api-version=1"
    embedder = make(url=url, api_key="sk-1", query_prefix="query:", passage_prefix="passage: ")
    embedder.embed_query("a")
    embedder.embed_passages(["b"])
    assert [request["input"] for request in endpoint.requests] == [["query: a"], ["passage: b"]]
    request = endpoint.requests[0]
    assert (request["path"], request["key"]) == ("/v1/embeddings?api-version=1", "Bearer sk-1")
    assert "dimensions" not in request


def test_only_identifying_asks_the_endpoint(make, endpoint):
    embedder = make()
    embedder.warm()
    assert same_model(embedder.name, make(url=f"{endpoint.url}/moved").name)
    assert not any(same_model(embedder.name, other.name) for other in (make(model="x"), make(dimension=8)))
    assert endpoint.requests == []
    assert embedder.identify().dimension == 64
    assert make(dimension=8).identify().dimension == 8


def test_long_text_is_sent_in_chunks_and_requests_of_bounded_size(make, endpoint):
    text = "".join(f"京都{number}" for number in range(40_000))
    (embedded,) = make(batch_size=2048).embed_passages([text])
    sent = [chunk for request in endpoint.requests for chunk in request["input"]]
    assert sent == [text[start:end] for start, end in embedded.spans]
    assert text.endswith(sent[-1])
    assert max(len("".join(request["input"]).encode()) for request in endpoint.requests) <= 300_000


def test_a_lower_batch_limit_is_found_and_remembered(make, endpoint):
    endpoint.fault = lambda request: (413, "", {}) if len(request["input"]) > 3 else None
    embedder = make()
    assert_embeds(embedder)
    endpoint.requests.clear()
    assert_embeds(embedder)
    assert sizes(endpoint) == [3, 3, 3, 1]


@pytest.mark.parametrize("failure", [(500, "", {}), (200, "cut", {"Content-Length": 99})])
def test_a_passing_failure_is_tried_again(make, endpoint, failure):
    endpoint.fail_next(failure)
    assert_embeds(make())
    assert sizes(endpoint) == [10, 10]


def test_retries_end(make, endpoint):
    endpoint.fault = lambda request: (503, "", {"Retry-After": "soon"})
    with pytest.raises(EmbedderUnavailableError, match="answered 503"):
        make().embed_passages(["text"])
    assert len(endpoint.requests) == 3


def test_a_short_retry_after_is_waited_out(make, endpoint):
    open_at = time.monotonic() + 1
    endpoint.fault = lambda request: (429, "", {"Retry-After": 1}) if time.monotonic() < open_at else None
    assert_embeds(make())
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_handed_on_and_kept_to(make, endpoint, as_date):
    header = formatdate(time.time() + 120, usegmt=True) if as_date else 120
    endpoint.fail_next((429, "", {"Retry-After": header}))
    embedder = make()
    for call in (lambda: embedder.embed_passages(TEXTS), lambda: embedder.embed_query("text")):
        with pytest.raises(EmbedderUnavailableError) as caught:
            call()
        assert 100 < caught.value.retry_after <= 120
    assert len(endpoint.requests) == 1


def test_a_silent_endpoint_times_out_and_the_next_query_does_not_wait(make, endpoint):
    endpoint.fault = endpoint.hang
    embedder = make(timeout_seconds=0.2, query_timeout_seconds=0.1)
    with pytest.raises(EmbedderUnavailableError, match=r"0\.2 s.*EMBEDDING_TIMEOUT_SECONDS"):
        embedder.embed_passages(TEXTS)
    with pytest.raises(EmbedderUnavailableError, match=r"0\.1 s.*QUERY_TIMEOUT_SECONDS"):
        embedder.embed_query("text")
    with pytest.raises(EmbedderUnavailableError, match="a moment ago"):
        embedder.embed_query("text")


def test_a_stopped_endpoint_is_an_outage(make):
    with running_endpoint() as stopped:
        embedder = make(url=stopped.url)
    with pytest.raises(EmbedderUnavailableError, match="cannot be reached"):
        embedder.embed_query("text")


@pytest.mark.parametrize(
    ("status", "advice"),
    [(400, "EMBEDDING_MODEL"), (401, "API_KEY"), (404, "EMBEDDING_URL"), (301, "EMBEDDING_URL")],
)
def test_a_refusal_names_the_setting_and_quotes_nothing(make, endpoint, status, advice):
    endpoint.fault = lambda request: (status, "bad key sk-secret for 'my diagnosis'", {})
    with pytest.raises(EmbedderUnavailableError, match=advice) as caught:
        make(api_key="sk-secret").embed_passages(["my diagnosis"])
    assert "secret" not in str(caught.value)
    assert "diagnosis" not in str(caught.value)
    assert len(endpoint.requests) == 1


def reply(*vectors, indexes=(0, 1, 2)):
    return json.dumps(
        {"data": [{"index": i, "embedding": v} for i, v in zip(indexes, vectors, strict=False)]}
    )


@pytest.mark.parametrize(
    "body",
    [
        "<html>",
        "[]",
        '{"error": "no"}',
        '{"data": [1, 2]}',
        reply([1, 2]),
        reply([1, 2], [1, 2], [1, 2]),
        reply([1, 2], [1, 2], indexes=(0, 0)),
        reply([1, 2], [1]),
        reply([1, 2], [0, 0]),
        reply([1, 2], [1, None]),
        reply([1, 2], [1, 1e300]),
        reply([1, 2], [1, float("nan")]),
        reply([], []),
        reply("AAAA", "AAAA"),
    ],
)
def test_a_bad_reply_is_an_outage(make, endpoint, body):
    endpoint.fail_next((200, body, {}))
    with pytest.raises(EmbedderUnavailableError, match="one usable vector"):
        make().embed_passages(["a", "b"])


def test_a_change_of_dimension_is_an_outage(make, endpoint):
    embedder = make()
    embedder.identify()
    endpoint.dimension = 32
    with pytest.raises(EmbedderUnavailableError, match="32 numbers, not 64"):
        embedder.embed_query("text")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"url": "localhost/v1"}, "not an http or https address"),
        ({"api_key": "sk-1\n2"}, "copy it again"),
        ({"pooling": "cls"}, "POOLING does not go with"),
        ({"model": "none", "dimension": 8}, "URL does not go with"),
    ],
)
def test_a_wrong_setting_is_refused_at_once(make, given, message):
    with pytest.raises(ConfigurationError, match=message):
        make(**given)


def test_an_endpoint_needs_its_model_named(endpoint):
    with pytest.raises(ConfigurationError, match="needs NEARFAR_EMBEDDING_MODEL"):
        create_embedder(Settings(embedding_url=endpoint.url))


def refusing_over(characters, status, message):
    body = json.dumps({"error": {"message": message}})
    return lambda request: (status, body, {}) if max(map(len, request["input"])) > characters else None


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (413, "`inputs` must have less than 512 tokens"),
        (422, "`inputs` must have less than 512 tokens"),
        (400, "This model's maximum context length is 512 tokens."),
        (400, ""),
        (500, "the input length exceeds the context length"),
        (500, "input (962 tokens) is too large to process"),
        (429, "Request too large for this model on tokens per min"),
    ],
)
def test_a_text_refused_as_too_long_is_embedded_in_parts(make, endpoint, status, message):
    endpoint.fault = refusing_over(300, status, message)
    words = [str(uuid.UUID(bytes=np.random.default_rng(seed).bytes(16))) for seed in range(22)]
    embedder = make(query_prefix="query:", passage_prefix="passage:")
    first, long, last = embedder.embed_passages(["first", " ".join(words), "last"])
    taken = [request["input"] for request in endpoint.requests if not endpoint.fault(request)]
    assert {word for texts in taken for text in texts for word in text.split()} >= set(words)
    assert all(text.count("passage: ") == 1 for texts in taken for text in texts)
    assert long.vectors[0] @ bag_of_words(" ".join(words)) > 0.75
    assert np.allclose(first.vectors, bag_of_words("passage: first"), atol=1e-6)
    assert np.allclose(last.vectors, bag_of_words("passage: last"), atol=1e-6)
    assert embedder.embed_query(" ".join(words)) @ bag_of_words(" ".join(words)) > 0.7

    embedder.embed_passages(TEXTS)
    assert sizes(endpoint)[-1] == len(TEXTS)


@pytest.mark.parametrize("text", ["9" * 1500, "🦊" * 380, "x" + " " * 1400 + "y"])
def test_a_text_with_nowhere_to_break_is_split_too(make, endpoint, text):
    endpoint.fault = refusing_over(64, 400, "")
    assert np.linalg.norm(make().embed_passages([text])[0].vectors) == pytest.approx(1)


def test_an_endpoint_that_refuses_everything_is_soon_given_up(make, endpoint):
    endpoint.fault = lambda request: (400, "no such model", {})
    with patiently(), pytest.raises(EmbedderUnavailableError, match="even to a short text"):
        make().embed_passages([f"{number} " + "word " * 250 for number in range(64)])
    assert len(endpoint.requests) < 30


@pytest.fixture
def pauses(monkeypatch):
    seconds = []
    monkeypatch.setattr("nearfar.models.endpoint_client.pause", seconds.append)
    return seconds


@pytest.mark.parametrize(
    ("refusal", "times", "least"),
    [((429, "", {"Retry-After": 60}), 1, 59), ((429, "", {}), 10, 60), ((503, "Loading model", {}), 10, 60)],
)
def test_a_job_waits_for_a_busy_endpoint_and_repeats_nothing(make, endpoint, pauses, refusal, times, least):
    endpoint.fail_next(None, *[refusal] * times)
    with patiently():
        assert_embeds(make(batch_size=5))
    assert sum(pauses) > least
    assert [request["input"] for request in endpoint.requests] == [TEXTS[:5]] + [TEXTS[5:]] * (times + 1)


@pytest.mark.parametrize(
    ("refusal", "message", "most_seconds"),
    [
        ((429, "", {"Retry-After": 60}), "answered 429", 900),
        ((500, "", {}), "answered 500", 15),
        ((401, "", {}), "API_KEY", 0),
        ((429, '{"error": {"code": "insufficient_quota"}}', {}), "credit", 0),
    ],
)
def test_a_job_does_not_wait_for_ever(make, endpoint, pauses, refusal, message, most_seconds):
    endpoint.fault = lambda request: refusal
    with patiently(), pytest.raises(EmbedderUnavailableError, match=message):
        make().embed_passages(TEXTS)
    assert sum(pauses) <= most_seconds


@pytest.mark.parametrize("first", ["embed_query", "embed_passages"])
def test_a_request_that_loads_the_model_is_not_hung_up_on(make, endpoint, first):
    endpoint.loading = threading.Event()
    embedder = make(timeout_seconds=0.5, query_timeout_seconds=0.5)
    with pytest.raises(EmbedderUnavailableError, match="did not answer"):
        getattr(embedder, first)("a")
    endpoint.loading.set()
    assert endpoint.loaded.wait(5)
