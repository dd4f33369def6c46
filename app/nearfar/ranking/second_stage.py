"""What a reranker's logits do to `absolute`, before the prior.

    relevance = first ** 0.6 * verdict ** 0.4,  where  verdict = exp(slope * (logit - highest))

The verdict is on the first stage's scale, and so their geometric mean is too. Each side's rows are read on
their own: no far row decides which near ones are.
"""

from dataclasses import dataclass

import numpy as np

from nearfar.domain.listed import Scores, Slots, best_first
from nearfar.ranking.absolute import Weighed


@dataclass(frozen=True, slots=True)
class Blend:
    # The most rows that are read on each side, and the share of that side's best that one must reach.
    most_near: int = 12
    most_far: int = 12
    least_share: float = 0.55
    first_stage: float = 0.6
    slope: float = 0.14
    # Beyond these, a difference in logits says little.
    lowest: float = -7.0
    highest: float = 8.0


BLEND = Blend()
# What the default model gives unrelated text.
_UNREAD = -11.0


def shortlist(weighed: Weighed) -> Slots:
    """The places of the candidates that are worth reading."""
    slots, far, relevance = weighed.candidates.slots, weighed.candidates.far, weighed.relevance
    order = best_first(slots, relevance)
    chosen = []
    for side, most in ((order[~far[order]], BLEND.most_near), (order[far[order]], BLEND.most_far)):
        chosen.append(side[:most][relevance[side[:most]] >= BLEND.least_share * relevance[side[:1]]])
    return np.concatenate(chosen)


def rerank(weighed: Weighed, places: Slots, read: Scores) -> Scores:
    """`read` has a logit for each of `places`, or NaN where the model could not read the row.

    Gives every candidate's, likewise.
    """
    first, far = np.maximum(weighed.relevance, 0), weighed.candidates.far
    logits = np.full(len(first), _UNREAD)
    logits[places] = read.clip(_UNREAD, -_UNREAD)
    second = _blended(first, logits)
    for place in places[np.isnan(read)].tolist():
        # It keeps its score, and rises only as far as it must to stay ahead of the rows that it led.
        led = (far == far[place]) & (first < first[place]) & ~np.isnan(logits)
        best = logits[led].max(initial=_UNREAD)
        second[place] = max(first[place], _blended(first[place], best) * (best > _UNREAD))
    if weighed.parts:
        weighed.parts["rerank"] = second - weighed.relevance
    weighed.relevance = second
    return logits


def _blended(first: Scores, logits: Scores) -> Scores:
    verdict = np.exp(BLEND.slope * (np.clip(logits, BLEND.lowest, BLEND.highest) - BLEND.highest))
    return first**BLEND.first_stage * verdict ** (1 - BLEND.first_stage)
