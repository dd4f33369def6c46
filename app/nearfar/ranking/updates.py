"""The `outdated` signal. Most namespaces never fill their window, so no prior puts an update first."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from nearfar.domain.listed import Mask, Scores, Slots
from nearfar.domain.moments import DAY, HOUR
from nearfar.ranking.candidates import Candidates
from nearfar.text.traits import Trait

# Only this many of the best rows on each side are compared.
_RIVALS = 6
# Unless both rows hold a figure, or the later one speaks of change, it is less often an update, and may trail
# by only this share.
_WITHOUT_FIGURES = 0.6
# Within an hour, a later row is less often an update still, and a turn of the same conversation is none.
_IN_ONE_SITTING = 0.25
# Each row of a pair moves by this share of the lead: just enough to cross.
_MOVE = 0.55
_NUMBER, _CHANGE = int(Trait.NUMBER), int(Trait.CHANGE)


def updates_first(relevance: Scores, rows: Candidates, settled: Mask, widest: float) -> Scores:
    """A row changes places with a later one that is close behind it and holds the same terms of the query.

    One rises as the other falls, so the pair keeps its standing among other rows. `widest` is the greatest
    lead that can be lost, as a logarithm. A `settled` row loses none.
    """
    if rows.asked.cues or rows.asked.wording.tense == "past":
        return relevance
    order = relevance.argsort(kind="stable")[::-1]
    is_far = rows.far[order]
    falls: dict[int, float] = {}
    rises: dict[int, float] = {}
    for rivals in (order[~is_far][:_RIVALS], order[is_far][:_RIVALS]):
        for earlier, later, lead in _overtaken(rivals, relevance, rows, widest):
            if not settled[earlier]:
                falls[earlier] = max(falls.get(earlier, 0), lead)
                rises[later] = max(rises.get(later, 0), lead)
    if falls:
        relevance = relevance.copy()
        for row in falls | rises:
            relevance[row] *= math.exp(_MOVE * (rises.get(row, 0) - falls.get(row, 0)))
    return relevance


def _overtaken(
    rivals: Slots, relevance: Scores, rows: Candidates, widest: float
) -> Iterator[tuple[int, int, float]]:
    """Among `rivals`, best first: each row that a later one overtakes, that one, and the lead."""
    if len(rivals) < 2:
        return
    wording = rows.asked.wording
    # A count may grow, but one event does not replace another.
    without_figures = 0 if wording.asks_what_happened else _WITHOUT_FIGURES
    holds = rows.holds.take(rivals, axis=1)
    shared = np.dot(holds.T * rows.shares, holds).tolist()
    row, score = rivals.tolist(), relevance[rivals].tolist()
    when, traits = rows.timestamp[rivals].tolist(), rows.traits[rivals].tolist()
    conversation = rows.turns.conversation[rivals].tolist() if rows.turns else [0] * len(row)
    for ahead, behind in combinations(range(len(row)), 2):
        # A date to come is no news.
        if when[ahead] < when[behind] <= rows.asked.as_of + DAY and score[behind] > 0:
            figures = traits[ahead] & traits[behind] & _NUMBER
            changed = traits[behind] & _CHANGE and not wording.asks_what_happened
            likely = 2 if wording.tense == "present" else 1 if figures or changed else without_figures
            if when[behind] <= when[ahead] + HOUR:
                likely *= 0 if conversation[ahead] == conversation[behind] != 0 else _IN_ONE_SITTING
            lead = math.log(score[ahead] / score[behind])
            if lead < widest * likely * shared[ahead][behind] ** 2:
                yield row[ahead], row[behind], lead
