"""The `outdated` signal. Most namespaces never fill their window, so no prior puts an update first.

Fitted weights give, for each of the best match's pairs, the log-odds that the other row is the answer.
"""

import numpy as np

from nearfar.domain.listed import Mask, Scores
from nearfar.ranking.candidates import Candidates
from nearfar.ranking.features import ONE_STATEMENT
from nearfar.ranking.model import Model, Weights, total
from nearfar.ranking.pairs import Pairs, doubtful, earlier_pairs, later_pairs
from nearfar.text.traits import Trait

# Of the updates whose log-odds are positive and within `_DOUBT` of the highest, the latest few go first.
_DOUBT = 2.0
_MOST_UPDATES = 3
# A row with negative log-odds down to this is lifted part of the way, so that both are in the answer.
_UNLIKELY = -3.0
_UNCLEAR = -0.5
# The share of a row's score that the one just behind it has.
_BEHIND = 0.98
_QUOTED = 0.98
_LEAST_MATCH = 0.2
_ONLY_ASKS = int(Trait.ONLY_ASKS)


def statements(rows: Candidates) -> Mask:
    """The rows that can replace or be replaced: none, if the query is after a time or a question."""
    if rows.asked.only_a_time or rows.asked.wording.asks_what_was_asked:
        return np.zeros(len(rows.slots), np.bool_)
    told: Mask = rows.traits & _ONLY_ASKS == 0
    return told


def best_of(relevance: Scores, among: Mask) -> int | None:
    """None if all are unrelated to the query."""
    standing = relevance * among
    best = len(among) - 1 - int(standing[::-1].argmax())
    return best if standing[best] > _LEAST_MATCH else None


def current_first(relevance: Scores, first: Scores, rows: Candidates, prior: Scores, model: Model) -> Scores:
    """`first`, the relevance before any second stage, says which rows are compared."""
    relevance, told = relevance.copy(), statements(rows)
    near, far = told & ~rows.far, told & rows.far
    if (leader := best_of(first, near)) is not None:
        _settle(relevance, first, rows, leader, near, model)

    # A far statement matters only if it would come first. It may give way to a near row, but never lifts one.
    if not np.count_nonzero(far) or (old := best_of(first, far)) is None:
        return relevance
    leads = leader is None or first[old] * prior[old] > first[leader] * prior[leader]
    if leads and rows.text_bytes[old] <= ONE_STATEMENT and (pairs := later_pairs(old, first, rows, told)):
        odds, is_far = _later_odds(pairs, rows, model), far[pairs.others]
        _overtake(relevance, rows, pairs, np.where(is_far, odds, -np.inf), _MOST_UPDATES)
        if not is_far[likeliest := odds.argmax()] and odds[likeliest] > 0 and not _keeps_its_place(old, rows):
            update = pairs.others[likeliest]
            relevance[old] = min(relevance[old], _BEHIND * relevance[update] * prior[update] / prior[old])
    return relevance


def _settle(relevance: Scores, first: Scores, rows: Candidates, best: int, among: Mask, model: Model) -> None:
    if pairs := earlier_pairs(best, first, rows, among):
        best = _overtake(relevance, rows, pairs, _odds(pairs, model.earlier), 1)
        if best != pairs.best:
            return
    if pairs := later_pairs(best, first, rows, among):
        _overtake(relevance, rows, pairs, _later_odds(pairs, rows, model), _MOST_UPDATES)


def _odds(pairs: Pairs, weights: Weights) -> Scores:
    return total(weights.times(pairs.features))


def _later_odds(pairs: Pairs, rows: Candidates, model: Model) -> Scores:
    odds = _odds(pairs, model.later)
    return np.where(doubtful(pairs, rows), np.minimum(odds, _UNCLEAR), odds) if odds.max() > 0 else odds


def _keeps_its_place(best: int, rows: Candidates) -> bool:
    return bool(rows.pinned[best] or rows.cosine[best] * rows.coverage[best] > _QUOTED)


def _overtake(relevance: Scores, rows: Candidates, pairs: Pairs, odds: Scores, most: int) -> int:
    """Up to `most` rows take the best one's score, and it stays just behind. Gives the new leader."""
    best, others, _ = pairs
    if (highest := odds.max()) <= _UNLIKELY:
        return best
    chain = [best]
    if highest > 0 and not _keeps_its_place(best, rows):
        likely = others[odds >= (max(highest - _DOUBT, 0) if most > 1 else highest)]
        chain[:0] = likely[rows.timestamp[likely].argsort(kind="stable")[::-1][:most]].tolist()
    steps = relevance[chain].max() * _BEHIND ** np.arange(len(chain) + 1)
    own = relevance[others]
    relevance[others] = own + np.maximum(steps[-1] - own, 0) * np.clip(1 - odds / _UNLIKELY, 0, 1) ** 2
    relevance[chain] = steps[:-1]
    return chain[0]
