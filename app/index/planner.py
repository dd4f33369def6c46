"""The two vector arms: when to scan exactly, and when and how widely to search the graph."""

import math
from dataclasses import dataclass

import numpy as np

from app.domain.embedded import Vector
from app.domain.listed import NOTHING, Listed, Mask, Slots, distinct, nth_best
from app.index.namespace import NamespaceIndex
from app.index.rows import Zones
from app.index.vectors import Halves, to_unit

# Finds about 0.99 of the best 50 in one segment.
_BEAM = 128
_NARROWEST_BEAM = 48
# A segment's answer is trusted when the rows that count lie in this leading share of its beam.
_TRUSTED_SHARE = 0.6
# A beam this wide costs about as much as scanning `full_scan_threshold` rows.
_BEAM_OF_A_SCAN = 400
# Picking rows out of a range costs about this many times as much, for each, as scanning straight through.
_GATHER_COST = 2.5


@dataclass(frozen=True, slots=True)
class Probe:
    """A query's vector at unit length, for the graph and for the scan."""

    full: Vector
    half: Halves

    @classmethod
    def of(cls, vector: Vector) -> "Probe":
        unit = to_unit(vector)
        return cls(unit, unit.astype(np.float16))


@dataclass(frozen=True, slots=True)
class Scope:
    """The rows that one recall may list."""

    zones: Zones
    # By slot: live, and passes every filter.
    allowed: Mask
    # Whether `allowed` holds back any live row.
    filtered: bool


def search_near(index: NamespaceIndex, probe: Probe, scope: Scope, count: int) -> Listed:
    start = scope.zones.near
    listed = _scan(index, probe, start, scope.allowed[start:], count)
    pinned = index.rows.pinned_slots
    if len(pinned) and pinned[0] < start:
        pinned = pinned[(pinned < start) & scope.allowed[pinned]]
        listed = listed.joined(_scored(index, probe, pinned)).best(count)
    return listed


def search_far(
    index: NamespaceIndex, probe: Probe, scope: Scope, count: int, *, full_scan_threshold: float
) -> Listed:
    start, end = scope.zones
    if start == end:
        return NOTHING
    eligible = scope.allowed[:end]
    if len(index.rows.pinned_slots):
        eligible = eligible & ~index.rows.pinned[:end]
    covered = min(index.absorbed, end)
    if start < covered:
        if scope.filtered:
            in_graph = int(np.count_nonzero(eligible[start:covered]))
        else:
            in_graph = index.rows.live_between(start, covered)
        if in_graph > full_scan_threshold:
            outside = _scan(index, probe, covered, eligible[covered:], count)
            if len(strays := index.strays):
                outside = outside.joined(_scored(index, probe, _among(strays, start, eligible[:covered])))
            widest = _BEAM_OF_A_SCAN * in_graph / max(full_scan_threshold, 1)
            beam = max(_BEAM, count * 2.5) * max(1, index.absorbed / in_graph)
            found = _search_graph(index, probe, start, eligible[:covered], outside, count, beam, widest)
            if found is not None:
                return found
    return _scan(index, probe, start, eligible[start:], count)


def _search_graph(
    index: NamespaceIndex,
    probe: Probe,
    start: int,
    eligible: Mask,
    outside: Listed,
    count: int,
    beam: float,
    widest: float,
) -> Listed | None:
    """Widens the beam in each segment that may hold more; None once a scan would be cheaper."""
    nodes = sum(map(len, index.segments))
    narrowest = beam * _NARROWEST_BEAM / _BEAM
    beams = {segment: math.ceil(max(beam * len(segment) / nodes, narrowest)) for segment in index.segments}
    node_scores, found = {}, {}
    while beams:
        if sum(beams.values()) > widest:
            return None
        for segment, width in beams.items():
            if (nearest := segment.search(probe.full, width)) is None:
                return None
            node_scores[segment], slots = nearest
            found[segment] = _among(slots, start, eligible)
        slots = distinct(np.concatenate([*found.values(), outside.slots]))
        listed = _scored(index, probe, slots)
        cut = nth_best(listed.scores, count)
        beams = {
            segment: width * 3
            for segment, width in beams.items()
            if width < len(segment) and node_scores[segment][int(width * _TRUSTED_SHARE)] >= cut
        }
    return listed.best(count)


def _among(slots: Slots, start: int, eligible: Mask) -> Slots:
    slots = slots[(slots >= start) & (slots < len(eligible))]
    return slots[eligible[slots]]


def _scored(index: NamespaceIndex, probe: Probe, slots: Slots) -> Listed:
    return Listed(slots, index.vectors.cosines(probe.half, slots))


def _scan(index: NamespaceIndex, probe: Probe, start: int, eligible: Mask, count: int) -> Listed:
    """The exact best among the slots from `start` that `eligible` marks."""
    marked = int(np.count_nonzero(eligible))
    if not marked:
        return NOTHING
    if marked * _GATHER_COST < len(eligible):
        return _scored(index, probe, eligible.nonzero()[0] + start).best(count)
    scores = index.vectors.scan(probe.half, start, start + len(eligible))
    if marked < len(eligible):
        scores = np.where(eligible, scores, -np.inf)
    leading = (scores >= nth_best(scores, min(count, marked))).nonzero()[0]
    return Listed(leading + start, scores[leading]).best(count)
