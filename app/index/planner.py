"""The three arms' lists: when to scan exactly, and when and how widely to search the graph."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from app.domain.embedded import Vector
from app.domain.listed import NOTHING, Listed, Mask, Scores, Slots, distinct, nth_best
from app.index.graph import Segment
from app.index.lexical import Matches
from app.index.namespace import NamespaceIndex
from app.index.rows import Zones
from app.index.vectors import Halves, to_unit

# Finds about 0.99 of the best 50 in one segment.
_BEAM = 160
# Several segments share the beam by their sizes, but each gets at least this much of it.
_NARROWEST_SHARE = 0.33
# A segment this small is quicker to score whole.
_FEW_ROWS = 1000
# A segment's answer is trusted when the rows that count lie in this leading share of its beam.
_TRUSTED_SHARE = 0.6
# A beam this wide costs about as much as scanning `full_scan_threshold` rows.
_BEAM_OF_A_SCAN = 500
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
    if len(pinned := _pinned_past_the_window(index, scope)):
        listed = listed.joined(_scored(index, probe, pinned)).best(count)
    return listed


def search_far(
    index: NamespaceIndex, probe: Probe, scope: Scope, count: int, *, full_scan_threshold: float
) -> Listed:
    start, end = scope.zones
    if start == end:
        return NOTHING
    eligible = _unpinned(index, scope)
    covered = min(index.absorbed, end)
    if start < covered:
        if scope.filtered:
            in_graph = int(np.count_nonzero(eligible[start:covered]))
        else:
            in_graph = index.rows.live_between(start, covered)
        if in_graph > full_scan_threshold:
            newest = _scan(index, probe, covered, eligible[covered:], count)
            widest = _BEAM_OF_A_SCAN * in_graph / max(full_scan_threshold, 1)
            beam = max(_BEAM, 3 * count) * max(1, index.absorbed / in_graph)
            proposed = _search_graph(index, probe, start, eligible[:covered], newest, count, beam, widest)
            if proposed is not None:
                return _scored(index, probe, proposed).best(count)
    return _scan(index, probe, start, eligible[start:], count)


def search_lexical(index: NamespaceIndex, matches: Matches, scope: Scope, count: int) -> list[Listed]:
    """The best among near rows and, if any are in reach, the best among far rows."""
    start, end = scope.zones
    near = matches.best_from(end, scope.allowed[end:], count)
    if len(pinned := _pinned_past_the_window(index, scope)):
        listed = Listed(pinned, matches.scores[pinned])
        near = near.joined(listed.take(listed.scores > 0)).best(count)
    return (
        [near] if start == end else [near, matches.best_from(start, _unpinned(index, scope)[start:], count)]
    )


def _pinned_past_the_window(index: NamespaceIndex, scope: Scope) -> Slots:
    pinned = index.rows.pinned_slots
    return pinned[(pinned < scope.zones.near) & scope.allowed[pinned]] if len(pinned) else pinned


def _unpinned(index: NamespaceIndex, scope: Scope) -> Mask:
    """By slot, up to the window: whether it may be listed as a far row."""
    end = scope.zones.near
    return (
        scope.allowed[:end] & ~index.rows.pinned[:end]
        if len(index.rows.pinned_slots)
        else scope.allowed[:end]
    )


def _search_graph(
    index: NamespaceIndex,
    probe: Probe,
    start: int,
    eligible: Mask,
    newest: Listed,
    count: int,
    beam: float,
    widest: float,
) -> Slots | None:
    """The rows worth scoring. It widens the beam in each segment that may hold more, or gives None once a
    scan would be cheaper."""
    graphs = [
        segment
        for segment in index.segments
        if len(segment.members.slots) > min(_FEW_ROWS, len(eligible) // 8)
    ]
    loose = np.concatenate(
        [index.strays, *(each.members.slots for each in index.segments if each not in graphs)]
    )
    loose = loose[_marked(loose, start, eligible)]
    nodes = sum(map(len, graphs))
    beams = {graph: math.ceil(beam * max(len(graph) / nodes, _NARROWEST_SHARE)) for graph in graphs}
    found: dict[Segment, Listed] = {}
    edges: dict[Segment, float] = {}
    proposed = newest
    while beams:
        if sum(beams.values()) > widest:
            return None
        for graph, width in beams.items():
            if (nearest := graph.search(probe.full, width)) is None:
                return None
            listed, cosines = nearest
            found[graph] = listed.take(_marked(listed.slots, start, eligible))
            edges[graph] = cosines[int(width * _TRUSTED_SHARE)] if width < len(graph) else -math.inf
        proposed = reduce(Listed.joined, (*found.values(), newest))
        cut = nth_best(_best_of_each_row(index, proposed), count)
        beams = {graph: width * 3 for graph, width in beams.items() if edges[graph] > cut}
    return distinct(np.concatenate((proposed.slots, loose)))


def _best_of_each_row(index: NamespaceIndex, listed: Listed) -> Scores:
    """A long memory may be found by several of its chunks, and still takes one place."""
    if not index.vectors.has_chunked_rows:
        return listed.scores
    slots, scores = listed.take(np.lexsort((listed.scores, listed.slots)))
    return scores[np.diff(slots, append=-1) != 0]  # type: ignore[no-any-return]


def _marked(slots: Slots, start: int, eligible: Mask) -> Mask:
    marked = eligible.take(slots, mode="clip") & (slots < len(eligible))
    return marked & (slots >= start) if start else marked


def _scored(index: NamespaceIndex, probe: Probe, slots: Slots) -> Listed:
    return Listed(slots, index.vectors.cosines(probe.half, slots))


def _scan(index: NamespaceIndex, probe: Probe, start: int, eligible: Mask, count: int) -> Listed:
    """The exact best among the slots from `start` that `eligible` marks."""
    marked = int(np.count_nonzero(eligible))
    if not marked:
        return NOTHING
    if marked * _GATHER_COST < len(eligible):
        return _scored(index, probe, eligible.nonzero()[0] + start).best(count)
    scores, error = index.vectors.scan(probe.half, start, start + len(eligible))
    if marked < len(eligible):
        scores = np.where(eligible, scores, -np.inf)
    leading = (scores >= nth_best(scores, min(count, marked)) - 2 * error).nonzero()[0]
    listed = _scored(index, probe, leading + start) if error else Listed(leading + start, scores[leading])
    return listed.best(count)
