"""The fusions that add up one vote for each list that a row is on.

rrf:       a vote is 1 / (60 + rank + 1), with rank from 0.
relative:  a vote is half the row's score, min-max scaled within its list (to 1 if all are equal).

The prior multiplies near and far votes, never lexical ones. Ties keep the order of first appearance: near,
far, lexical.
"""

import numpy as np

from nearfar.domain.listed import NOTHING, Listed, Scores, Slots
from nearfar.domain.ranking import ARMS, Ranking
from nearfar.ranking.fused import FAR, LEXICAL, NEAR, Fused, Pricing

RRF_K = 60


def fuse_by_votes(
    ranking: Ranking,
    near: Listed,
    far: Listed,
    lexical: Listed,
    pricing: Pricing,
    limit: int,
    *,
    explain: bool,
) -> Fused:
    if ranking.far_limit != "all":
        far = far.take(slice(ranking.far_limit))
    lists = (near, far, lexical)
    worth = _by_rank if ranking.fusion == "rrf" else _by_scaled_score
    cast = [Listed(listed.slots, worth(listed.scores)) for listed in lists]
    for vector_arm in cast[:2]:
        np.multiply(vector_arm.scores, pricing.prior(vector_arm.slots), out=vector_arm.scores)

    answer = _add_up(cast, pricing, limit)
    window_only = _add_up([cast[0], NOTHING, cast[2]], pricing, limit) if len(far.slots) else answer
    held = [answer.slots[:, None] == listed.slots for listed in lists]
    votes = np.dot((NEAR, FAR, LEXICAL), [on_list.any(axis=1) for on_list in held]).astype(np.uint8)
    parts: dict[str, Scores] = {}
    if explain:
        parts = {
            f"{arm}_vote": on_list @ of.scores for arm, on_list, of in zip(ARMS, held, cast, strict=True)
        }
        parts["prior"] = pricing.prior(answer.slots)
        if pricing.penalty:
            parts["episode_penalty"] = pricing.penalty(answer.slots)
    return Fused(*answer, votes, parts, window_only, dict(zip(ARMS, lists, strict=True)))


def _by_rank(scores: Scores) -> Scores:
    return 1 / (RRF_K + np.arange(len(scores)) + 1)


def _by_scaled_score(scores: Scores) -> Scores:
    scores = scores.astype(np.float64)
    if not len(scores) or scores[0] == scores[-1]:
        return np.full(len(scores), 0.5)
    return (scores - scores[-1]) / (scores[0] - scores[-1]) / 2  # type: ignore[no-any-return]


def _add_up(cast: list[Listed], pricing: Pricing, limit: int) -> Listed:
    voted: Slots = np.concatenate([listed.slots for listed in cast])
    slots, first_appearance, row = np.unique(voted, return_index=True, return_inverse=True)
    scores = np.bincount(row, np.concatenate([listed.scores for listed in cast]), len(slots)).astype(
        np.float64
    )
    if pricing.penalty:
        scores *= pricing.penalty(slots)
    return Listed(slots, scores).take(np.lexsort((first_appearance, -scores))[:limit])
