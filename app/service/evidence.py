"""Gathers from the index what `absolute` weighs: the candidates, and each one's signals."""

from typing import Any

import numpy as np

from app.domain.listed import Listed, distinct
from app.domain.ranking import Arm
from app.index import analysis
from app.index.lexical import Matches
from app.index.namespace import NamespaceIndex
from app.index.planner import Scope
from app.ranking.absolute import Candidates
from app.ranking.fused import FAR, LEXICAL, NEAR
from app.service.question import Question


def gather(
    index: NamespaceIndex, question: Question, scope: Scope, near: Listed, far: Listed, count: int
) -> tuple[Candidates, dict[Arm, Listed], dict[str, Any]]:
    """Also runs the lexical arm, among near and among far rows. The last item is for `explain`."""
    rows = index.rows
    matches = index.lexical.match(distinct(analysis.terms(question.request.query)), rows)
    lexical = _lexical_list(index, matches, scope, count)
    slots = distinct(np.concatenate((near.slots, far.slots, lexical.slots)))
    votes = np.zeros(len(slots), np.uint8)
    for bit, listed in ((NEAR, near), (FAR, far), (LEXICAL, lexical)):
        votes[slots.searchsorted(listed.slots)] |= bit
    cosine = np.zeros(len(slots))
    if question.probe is not None:
        cosine = (index.vectors.cosines(question.probe.half, slots) - question.floor) / (1 - question.floor)
    candidates = Candidates(
        slots,
        far=(slots < scope.zones.near) & ~rows.pinned[slots],
        votes=votes,
        cosine=cosine,
        lexical=matches.scores[slots].astype(np.float64) / (sum(matches.idf) or 1),
    )
    return candidates, {"near": near, "far": far, "lexical": lexical}, {}


def _lexical_list(index: NamespaceIndex, matches: Matches, scope: Scope, count: int) -> Listed:
    """The best among near rows and the best among far rows, as one list."""
    slots = matches.slots
    allowed = scope.allowed[slots]
    near = slots >= scope.zones.near
    if len(index.rows.pinned_slots):
        near |= index.rows.pinned[slots]
    listed = matches.best(count, near & allowed)
    if scope.zones.far < scope.zones.near:
        listed = listed.joined(matches.best(count, ~near & allowed & (slots >= scope.zones.far)))
    return listed.best(2 * count)
