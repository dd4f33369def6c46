"""The cross-encoder in this process, and behind each kind of endpoint."""

import json
import math
import threading

import pytest

from nearfar.errors import ConfigurationError
from nearfar.limits import cores
from nearfar.limits.jobs import Job
from nearfar.models.reranker import create_reranker
from nearfar.settings import Settings
from tests.support.embedding_endpoint import running_endpoint

QUERY = "How many people live in Berlin?"
PASSAGES = [
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "Berlin is well known for its museums.",
]
LOGITS = [2.0, -3.0]
CHANCES = [1 / (1 + math.exp(-logit)) for logit in LOGITS]


def test_the_converted_model_gives_the_logits_on_its_model_card():
    reranker = create_reranker(Settings())
    reranker.warm()
    both = reranker.logits(QUERY, PASSAGES)
    assert both == pytest.approx([8.607, -4.320], abs=0.2)
    assert reranker.logits(QUERY, PASSAGES[1:]) == both[1:]


def test_an_embedding_model_is_refused():
    reranker = create_reranker(Settings(rerank_model="Xenova/all-MiniLM-L6-v2"))
    with pytest.raises(ConfigurationError, match=r"NEARFAR_RERANK_MODEL.*one score"):
        reranker.warm()


def cohere(scores):
    def reply(request):
        if request.keys() != {"model", "query", "documents"}:
            return 422, "{}", {}
        results = [{"index": index, "relevance_score": score} for index, score in enumerate(scores)]
        return 200, json.dumps({"results": results[::-1]}), {}

    return reply


def tei(request):
    if "texts" not in request:
        return 422, "missing field `texts`", {}
    return (
        200,
        json.dumps([{"index": index, "score": score} for index, score in enumerate(CHANCES)][::-1]),
        {},
    )


@pytest.mark.parametrize(("reply", "requests"), [(cohere(CHANCES), 2), (cohere(LOGITS), 2), (tei, 3)])
def test_each_kind_of_endpoint_gives_logits(reply, requests):
    with running_endpoint() as endpoint:
        endpoint.fault = reply
        reranker = create_reranker(Settings(rerank_url=endpoint.url, rerank_model="m", rerank_api_key="k"))
        for _ in range(2):
            assert reranker.logits(QUERY, PASSAGES) == pytest.approx(LOGITS, abs=1e-3)
        reranker.close()
    assert [(each["path"], each["key"]) for each in endpoint.requests] == [
        ("/v1/rerank", "Bearer k")
    ] * requests


@pytest.mark.parametrize("reply", [(500, QUERY, {}), (200, "<html>", {}), (200, '{"results": []}', {}), None])
def test_a_failing_endpoint_gives_none_and_is_left_to_rest(reply, caplog):
    with running_endpoint() as endpoint:
        endpoint.fault = (lambda request: reply) if reply else endpoint.hang
        reranker = create_reranker(
            Settings(rerank_url=endpoint.url, rerank_timeout_seconds=2 if reply else 0.5)
        )
        assert [reranker.logits(QUERY, PASSAGES) for _ in range(2)] == [None, None]
        reranker.close()
    assert len(endpoint.requests) == 1
    assert "NEARFAR_RERANK_URL" in caplog.text
    assert QUERY not in caplog.text


def test_it_keeps_to_its_own_cores_while_other_work_runs():
    def threads():
        return cores.on_shared_cores(
            lambda _: sum(range(200_000)) and threading.current_thread().name, range(40)
        )

    reranking = Job()
    reranking.reranks = True
    assert not any("spare" in name for name in Job().run(lambda: reranking.run(threads)))
