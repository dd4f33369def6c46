"""From starting the process to recalls at full speed, with an empty database and with a loaded one."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median

from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import Nearfar

RESTARTS = 3


def run(plan: Plan, result: Result) -> None:
    with ExitStack() as stack:
        service = Nearfar(stack, plan)
        empty = restart_seconds(service, service.server.stop, is_loaded=False)
        result.record("Restart", "empty", {"seconds": empty})
        service.load(range(plan.rows))
        service.rest()
        loaded = restart_seconds(service, service.server.stop)
        result.record("Restart", "loaded", {"seconds": loaded})
        result.record(
            "Restart", "loaded, after a kill", {"seconds": restart_seconds(service, service.server.kill)}
        )
    result.at_most("Restart to a full-speed recall, s", loaded, 2 * empty, "2× an empty database")
    result.notes.append(
        f"Medians of {RESTARTS}. Full speed: no row is pending, and a recall is within twice the earlier p50."
    )


def restart_seconds(service: Nearfar, end: Callable[[], object], *, is_loaded: bool = True) -> float:
    full_speed = 2 * service.latency(100).p50
    times = []
    for _ in range(RESTARTS):
        service.http.close()
        end()
        started = time.perf_counter()
        service.server.start()
        service.recalls(1)
        if is_loaded:
            service.finish_index()
        while service.http.send(service.search(next(service.fresh))).ms > full_speed:
            pass
        times.append(time.perf_counter() - started)
    return median(times)
