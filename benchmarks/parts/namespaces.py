"""Many small namespaces under a memory budget that holds only some of them."""

from contextlib import ExitStack

from benchmarks.measure import Latency, memory_samples, resident_mib, seconds_for, send_all
from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import WARM_UP, Nearfar, write_batch

ROWS_EACH = 100
# A third of what the rows' vectors alone take as float16.
BUDGET_MIB_A_MILLION = 256
GROUP = 500


def run(plan: Plan, result: Result) -> None:
    names = [f"user-{number}" for number in range(plan.rows // ROWS_EACH)]
    budget = max(1, BUDGET_MIB_A_MILLION * plan.rows // 1_000_000)
    with ExitStack() as stack:
        service = Nearfar(stack, plan, memory_budget_mb=budget)
        service.http.send(write_batch(plan.corpus.batch(range(ROWS_EACH)).with_vectors()))
        service.recalls(WARM_UP, vector=None)
        service.rest()
        baseline = resident_mib(service.server.pid)

        seconds = 0.0
        with memory_samples(service.server.pid) as loading:
            for first in range(0, len(names), GROUP):
                writes = [
                    write_batch(
                        plan.corpus.batch(range(n * ROWS_EACH, (n + 1) * ROWS_EACH)).with_vectors(), name
                    )
                    for n, name in enumerate(names[first : first + GROUP], first)
                ]
                seconds += seconds_for(service.port, writes, clients=2)
        service.rest()
        with memory_samples(service.server.pid) as recalling:
            seconds_for(service.port, [service.search(next(service.fresh), namespace=name) for name in names])
        recalling.append(resident_mib(service.server.pid))

        # The earliest tenth was used longest ago, so it has been evicted.
        evicted = names[: min(300, len(names) // 10)]
        twice = [service.search(query, namespace=name) for name in evicted for query in service.fresh.take(2)]
        before = service.index_events()
        replies = send_all(service.port, twice)
        builds = (service.index_events() - before)["build"]
    cold, warm = Latency.of(replies[::2]), Latency.of(replies[1::2])
    result.record("Load", f"{len(names):,} namespaces", {"rows/s": len(names) * ROWS_EACH / seconds})
    memory = {"budget": budget, "with one namespace": baseline, "peak, loading": max(loading)}
    result.record("Memory", "MiB", memory | {"peak, recalling from each": max(recalling)})
    result.record("Recall", "cold", cold.cells() | {"indexes built": builds})
    result.record("Recall", "warm", warm.cells())
    result.at_most(
        "Memory gained by using every namespace, MiB", max(recalling) - baseline, budget, "the budget"
    )
    result.at_most("Cold namespace p50, ms", cold.p50, 10 * warm.p50, "10× warm")
