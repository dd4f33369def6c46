"""A recall from text with and without the reranker, and what a reranking client costs another."""

import time
from contextlib import ExitStack

from benchmarks.data import Query
from benchmarks.measure import Latency, seconds_for, send_all
from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import NAMESPACE, WARM_UP, Nearfar

QUERIES = 100
IDLE_SECONDS = 3


def run(plan: Plan, result: Result) -> None:
    corpus = plan.corpus
    with ExitStack() as stack:
        service = Nearfar(stack, plan)
        scenes: dict[str, list[int]] = {}
        for number, record in enumerate(corpus.records):
            scenes.setdefault(record["scene"], []).append(number)
        own = [
            (query, corpus.records[corpus.number(min(query.relevant))]["scene"]) for query in corpus.queries
        ]
        own = own[:: len(own) // QUERIES]
        for _, scene in own:
            rows = range(scenes[scene][0], scenes[scene][-1] + 1)
            seconds_for(service.port, service.writes(corpus.batches(rows), scene))
        service.load(range(plan.rows))
        service.rest()
        while service.recalls(WARM_UP, vector=None, rerank=True)[-1].json()["degraded"]:
            time.sleep(1)

        def asking(asked: list[tuple[Query, str]], *, rerank: bool) -> list[bytes]:
            return [
                service.search(query, namespace=name, vector=None, rerank=rerank) for query, name in asked
            ]

        pooled = [(query, NAMESPACE) for query, _ in own]
        for label, asked in {"each in its own scene": own, f"over {plan.rows:,} rows": pooled}.items():
            plain, reranked = (
                Latency.of(send_all(service.port, asking(asked, rerank=each))) for each in (False, True)
            )
            result.record(f"From text, {label}", "without rerank", plain.cells())
            result.record(f"From text, {label}", "with rerank", reranked.cells())
            result.at_most(f"p50 with rerank, {label}, ms", reranked.p50, 10 * plain.p50, "10× without")

        with service.probing() as alone:
            time.sleep(IDLE_SECONDS)
        with service.probing() as beside:
            seconds_for(service.port, asking(pooled, rerank=True), clients=4)
        result.record("A recall without rerank", "alone", Latency.of_times(alone).cells())
        result.record(
            "A recall without rerank", "beside four clients that rerank", Latency.of_times(beside).cells()
        )
