"""The fusion whose scores are on one scale: p * (0.4 * max(cosine, 0) + 0.6 * L + signals).

All are known for every candidate, whichever arm listed it, so a far row wins only when it is 1/p
times as good. Ties go to the newer row.
"""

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


def fuse_absolute(
    ranking: Ranking,
    candidates: Candidates,
    lists: dict[Arm, Listed],
    pricing: Pricing,
    limit: int,
    *,
    explain: bool,
) -> Fused:
    slots = candidates.slots
    parts: dict[str, Scores] = {
        "cosine": COSINE_WEIGHT * candidates.cosine,
        "lexical": LEXICAL_WEIGHT * candidates.lexical,
    }
    relevance, signals = weigh(parts["cosine"] + parts["lexical"], candidates, explain=explain)
    parts |= signals | {"prior": pricing.prior(slots)}
    scores = relevance * parts["prior"]
    if pricing.penalty:
        parts["episode_penalty"] = pricing.penalty(slots)
        scores *= parts["episode_penalty"]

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
