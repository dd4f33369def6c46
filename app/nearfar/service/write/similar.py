"""The memories that a new one may repeat or replace, so that its writer can supersede them."""

import numpy as np

from nearfar.domain.memory import Memory, Placed
from nearfar.errors import UnavailableError
from nearfar.index.planner import Probe, Scope, begin_far, search_near
from nearfar.limits.jobs import reserve
from nearfar.service.parts import Service

MOST_SIMILAR = 3
# Above the model's floor. On benchmarks/ordinary/a, it shows the outdated memory for 83% of updates.
_LEAST_COSINE = 0.3


def similar_to(service: Service, namespace: str, memory: Memory) -> list[Placed] | None:
    """Most alike first. None if it cannot be told now: the write has happened, and must not seem to fail."""
    if memory.embedding().is_awaited:
        return None
    try:
        return _search(service, namespace, memory)
    except UnavailableError:
        return None


def _search(service: Service, namespace: str, memory: Memory) -> list[Placed]:
    probe, floor = Probe.of(memory.embedding().vectors.mean(axis=0)), service.model.floor
    for attempt in service.cache.attempts([namespace]):
        with attempt as views:
            if (view := views.get(namespace)) is None:
                return []
            with view.index() as index:
                rows = index.rows
                others = rows.alive[: rows.count].copy()
                others[rows.slots_of(np.array([memory.seq]))] = False
                zones = rows.zones(
                    index.head.settings.overrides().get("window", service.settings.window), None
                )
                scope, threshold = Scope(zones, others, filtered=True), service.settings.full_scan_threshold
                far = begin_far(index, probe, scope, MOST_SIMILAR, full_scan_threshold=threshold)
                best = search_near(index, probe, scope, MOST_SIMILAR).joined(far()).best(MOST_SIMILAR)
                slots = best.slots[best.scores >= floor + _LEAST_COSINE * (1 - floor)]
                seqs, positions = rows.seq[slots].tolist(), rows.positions(slots).tolist()
                reserve(int(rows.size[slots].sum()))
            loaded = view.rows(seqs)
    return [Placed(loaded[seq], position) for seq, position in zip(seqs, positions, strict=True)]
