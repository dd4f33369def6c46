"""One recall's search of a namespace's graphs, widened in each until it can hold no better row."""

import math
from functools import reduce

import numpy as np

from nearfar.domain.embedded import Vector
from nearfar.domain.listed import Listed, Mask, Scores, Slots, distinct, nth_best
from nearfar.index.graph import Segment, Walk
from nearfar.index.namespace import NamespaceIndex

# Several segments share the beam by their sizes, but each gets at least this much of it.
_NARROWEST_SHARE = 0.33
# A segment this small is quicker to score whole.
_FEW_ROWS = 1000
# A segment's answer is trusted when the rows that count lie in this leading share of its beam.
_TRUSTED_SHARE = 0.6
_WIDENING = 3


class GraphSearch:
    """Among the slots from `start` that `eligible` marks. It begins at once, in the background."""

    def __init__(
        self, index: NamespaceIndex, query: Vector, start: int, eligible: Mask, *, beam: float, widest: float
    ) -> None:
        self._index, self._query, self._start, self._eligible = index, query, start, eligible
        self._widest = widest
        few = min(_FEW_ROWS, len(eligible) // 8)
        graphs = [segment for segment in index.segments if len(segment.members.slots) > few]
        self._small = [segment for segment in index.segments if segment not in graphs]
        nodes = sum(map(len, graphs))
        self._walks = self._begin(
            {graph: math.ceil(beam * max(len(graph) / nodes, _NARROWEST_SHARE)) for graph in graphs}
        )

    def propose(self, count: int, *, beside: Listed) -> Slots | None:
        """The rows worth scoring, those `beside` the graphs included. None once a scan would be cheaper."""
        found: dict[Segment, Listed] = {}
        proposed, walks = beside, self._walks
        while walks:
            edges: dict[Walk, float] = {}
            # The background thread takes them from the front, and this one from the back.
            for walk in reversed(walks):
                if (nearest := walk.result()) is None:
                    return None
                listed, cosines = nearest
                found[walk.segment] = listed.take(self._may_list(listed.slots))
                if walk.beam < len(walk.segment):
                    edges[walk] = cosines[int(walk.beam * _TRUSTED_SHARE)]
            proposed = reduce(Listed.joined, (*found.values(), beside))
            cut = nth_best(self._best_of_each_row(proposed), count)
            walks = self._begin({walk.segment: walk.beam * _WIDENING for walk in edges if edges[walk] > cut})
        if walks is None:
            return None
        loose = np.concatenate([self._index.strays, *(segment.members.slots for segment in self._small)])
        return distinct(np.concatenate((proposed.slots, loose[self._may_list(loose)])))

    def _begin(self, beams: dict[Segment, int]) -> list[Walk] | None:
        if sum(beams.values()) > self._widest:
            return None
        return [Walk(segment, self._query, beam) for segment, beam in beams.items()]

    def _best_of_each_row(self, listed: Listed) -> Scores:
        """A long memory may be found by several of its chunks, and still takes one place."""
        if not self._index.vectors.has_chunked_rows:
            return listed.scores
        slots, scores = listed.take(np.lexsort((listed.scores, listed.slots)))
        return scores[np.diff(slots, append=-1) != 0]  # type: ignore[no-any-return]

    def _may_list(self, slots: Slots) -> Mask:
        marked = self._eligible.take(slots, mode="clip") & (slots < len(self._eligible))
        return marked & (slots >= self._start) if self._start else marked
