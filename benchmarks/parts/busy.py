"""Recall while another client loads rows as fast as it can."""

import time
from contextlib import ExitStack

from benchmarks.measure import Latency, seconds_for
from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import NAMESPACE, WARM_UP, Nearfar, write_batch

IDLE_SECONDS = 5


def run(plan: Plan, result: Result) -> None:
    corpus = plan.corpus
    with ExitStack() as stack:
        service = Nearfar(stack, plan)
        service.load(range(plan.rows))
        service.rest()
        service.recalls(WARM_UP)
        with service.probing() as times:
            time.sleep(IDLE_SECONDS)
        idle = Latency.of_times(times)
        result.record("Recall", "idle", idle.cells())

        added = range(plan.rows, plan.rows + max(plan.rows // 3, 5000))
        texts = [write_batch(batch.memories, "text") for batch in corpus.batches(range(2000))]
        loads = {
            "into another namespace": ("other", len(added), service.writes(corpus.batches(added), "other")),
            "from text, into another namespace": ("text", 2000, texts),
            "into the same namespace": (NAMESPACE, len(added), service.writes(corpus.batches(added))),
        }
        for label, (namespace, rows, writes) in loads.items():
            with service.probing() as times:
                seconds = seconds_for(service.port, writes)
            busy = Latency.of_times(times)
            result.record("Recall", f"during a load {label}", busy.cells() | {"rows/s": rows / seconds})
            result.at_most(f"Recall p95 during a load {label}, ms", busy.p95, 5 * idle.p95, "5× idle")
            service.finish_index(namespace)
    result.notes.append("One client recalls with a pause of 10 ms between calls, also when idle.")
