"""Every row replaced, with a new vector, three times over."""

from contextlib import ExitStack

from benchmarks.quality import cosines, far_overlap
from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import WARM_UP, Nearfar

REVISIONS = 3
# Two builds of one graph differ by about this much in overlap.
NOISE = 0.003


def run(plan: Plan, result: Result) -> None:
    with ExitStack() as stack:
        service = Nearfar(stack, plan)
        service.load(range(plan.rows), REVISIONS)
        fresh = settled(plan, service)
        result.record("State", "fresh", fresh)
    with ExitStack() as stack:
        service = Nearfar(stack, plan)
        service.load(range(plan.rows))
        for revision in range(1, REVISIONS + 1):
            written, _ = service.load(range(plan.rows), revision)
            result.record("Replacing", f"pass {revision}", {"rows/s": plan.rows / written})
        after = settled(plan, service)
        result.record("State", "replaced three times", after)
    for figure in ("p50 ms", "server MiB"):
        result.at_most(f"After replacing: {figure}", after[figure], 1.2 * fresh[figure], "fresh + 20%")
    result.at_least(
        "After replacing: far overlap",
        after["far overlap"],
        fresh["far overlap"] - NOISE,
        f"fresh, less {NOISE}",
    )
    result.notes.append(
        "A new vector is the row's real one plus half of another's, picked anew for each pass. "
        "The fresh service is given the last pass's rows and vectors, once."
    )


def settled(plan: Plan, service: Nearfar) -> dict[str, float]:
    service.recalls(WARM_UP, vector=None)
    service.rest()
    figures = service.latency(500).cells() | service.memory()
    queries = plan.corpus.queries
    scores = cosines(plan.corpus, plan.rows, queries, REVISIONS)
    return figures | {
        "far overlap": far_overlap(plan.corpus, scores, [service.lists(query) for query in queries])
    }
