"""The fusion whose scores are on one scale: p * (0.4 * max(cosine, 0) + 0.6 * L + signals).

All are known for every candidate, whichever arm listed it, so a far row wins only when it is 1/p
times as good. Ties go to the newer row.
"""

from dataclasses import dataclass

import numpy as np

from nearfar.domain.listed import Listed, Scores, best_first
from nearfar.domain.ranking import Arm, Ranking
from nearfar.ranking.candidates import Candidates
from nearfar.ranking.fused import Fused, Pricing
from nearfar.ranking.signals import weigh

# How many rows each arm lists, unless `limit` is more.
LIST_LENGTH = 50
COSINE_WEIGHT = 0.4
LEXICAL_WEIGHT = 0.6


@dataclass(slots=True)
class Weighed:
    """All that `finish` needs, so the index's lock may be released. Arrays follow `candidates.slots`."""

    candidates: Candidates
    lists: dict[Arm, Listed]
    # A second stage may replace it, and then adds the difference to `parts`.
    relevance: Scores
    # What adds up to `relevance`, by name. Filled only for `explain`.
    parts: dict[str, Scores]
    prior: Scores
    penalty: Scores | None


def weigh_candidates(
    candidates: Candidates, lists: dict[Arm, Listed], pricing: Pricing, *, explain: bool
) -> Weighed:
    cosine, lexical = COSINE_WEIGHT * candidates.cosine, LEXICAL_WEIGHT * candidates.lexical
    relevance, signals = weigh(cosine + lexical, candidates, explain=explain)
    parts = {"cosine": cosine, "lexical": lexical} | signals if explain else {}
    penalty = pricing.penalty(candidates.slots) if pricing.penalty else None
    return Weighed(candidates, lists, relevance, parts, pricing.prior(candidates.slots), penalty)


def finish(weighed: Weighed, ranking: Ranking, limit: int, *, explain: bool) -> Fused:
    """Prices the candidates and puts them in order."""
    candidates, lists = weighed.candidates, weighed.lists
    slots = candidates.slots
    parts = weighed.parts | {"prior": weighed.prior}
    scores = weighed.relevance * weighed.prior
    if weighed.penalty is not None:
        parts["episode_penalty"] = weighed.penalty
        scores *= weighed.penalty

    order = best_first(slots, scores)
    far = candidates.far[order]
    window_only = order[~far][:limit]
    if ranking.far_limit != "all":
        cut = far & (far.cumsum() > ranking.far_limit)
        lists = {arm: listed.take(~np.isin(listed.slots, slots[order[cut]])) for arm, listed in lists.items()}
        order = order[~cut]
    order = order[:limit]
    shown = {name: values[order] for name, values in parts.items()} if explain else {}
    baseline = Listed(slots[window_only], scores[window_only])
    return Fused(slots[order], scores[order], candidates.votes[order], shown, baseline, lists)
