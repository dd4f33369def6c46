"""Holds jobs back while the cores are in use.

More computing threads than cores only preempt the one that has the GIL. Threads that wait, for a database or
an embedder, cost nothing, so there is no limit while the process is mostly idle.
"""

from collections.abc import Collection
from time import monotonic, process_time

from nearfar.limits.machine import CORES

# A job that has run this long is an unusual one, and the others do not wait for it.
_USUAL_SECONDS = 0.02
_SAMPLE_SECONDS = 0.01
# Of one core.
_BUSY_SHARE = 0.8


class Pacing:
    def __init__(self, cores: int = CORES) -> None:
        self._cores = cores
        self._sampled_at, self._used, self._busy = monotonic(), process_time(), False

    def delay(self, running_since: Collection[float]) -> float:
        """Seconds until another job may start, unless one ends first. Times are by the monotonic clock."""
        if len(running_since) < self._cores:
            return 0
        now = monotonic()
        if (elapsed := now - self._sampled_at) > _SAMPLE_SECONDS:
            used = process_time()
            self._sampled_at, self._used, self._busy = now, used, used - self._used > _BUSY_SHARE * elapsed
        return max(0, sorted(running_since)[-self._cores] + _USUAL_SECONDS - now) if self._busy else 0
