"""A load from text, against the embedder alone on every core."""

import time
from contextlib import ExitStack, closing

from benchmarks.measure import seconds_for
from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import Nearfar, write_batch
from nearfar.models.factory import create_embedder
from nearfar.settings import load_settings


def run(plan: Plan, result: Result) -> None:
    warm_up = plan.corpus.batch(range(plan.rows, plan.rows + 200))
    bare = served = 0.0
    with ExitStack() as stack:
        service = Nearfar(stack, plan)
        embedder = stack.enter_context(closing(create_embedder(load_settings())))
        service.http.send(write_batch(warm_up.memories))
        embedder.embed_passages([memory["content"] for memory in warm_up.memories])
        for batch in plan.corpus.batches(range(plan.rows)):
            texts = [memory["content"] for memory in batch.memories]
            started = time.perf_counter()
            embedder.embed_passages(texts)
            bare += time.perf_counter() - started
            served += seconds_for(service.port, [write_batch(batch.memories)])
    result.record("From text", "the embedder alone", {"rows/s": plan.rows / bare})
    result.record("From text", "stored over HTTP", {"rows/s": plan.rows / served})
    result.at_least(
        "Load from text, rows/s", plan.rows / served, 0.8 * plan.rows / bare, "80% of the embedder's"
    )
