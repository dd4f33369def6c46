"""A candidate's relevance, from its own match and its features.

    relevance = (match + room * lent) * exp(room * tilt)

`lent` is what a row gains from the turns around it and from its date. `tilt` says how likely a row of its
kind is to be the answer. Both are weighted sums of features. `room` falls from 1 to 0 as the match nears
the query's own words, and a ceiling holds down a row with no match of its own, so both ends of the scale
stay put whatever the weights.
"""

import numpy as np

from nearfar.domain.listed import Scores
from nearfar.ranking.candidates import Candidates
from nearfar.ranking.features import features_of
from nearfar.ranking.model import Weights, total

# A match up to `_NOISE` may be chance; signals cannot take such a row to `UNRELATED`.
_NOISE = 0.12
UNRELATED = 0.29
_CEILING_SLOPE = 3.0
# Past `_STRONG` they take a row only towards `_STRONGEST`, or a little above its own match.
_STRONG = 0.75
_STRONGEST = 0.9
_LEAST_HEADROOM = 0.05
_OWN_WORDS = 0.95
# In terms.
_LONG_QUERY = 40
# The share of the way to 1 that a rare identifier lifts its row, and the tilt of a row that lacks it.
_IDENTIFIER = 0.8
_LACKS_IDENTIFIER = -0.5

ByName = dict[str, Scores]


def weigh(match: Scores, rows: Candidates, weights: Weights, *, explain: bool) -> tuple[Scores, ByName]:
    """Each row's relevance and, for `explain`, what each signal added to `match` to make it."""
    own, room = own_match(match, rows)
    features, lends = features_of(match, rows)
    terms = weights.times(features)
    lent, tilt = room * total(terms[:lends]), room * total(terms[lends:])
    relevance = capped = combined(own, lent, tilt)
    if identifiers := rows.identifiers:
        relevance = capped * np.exp(room * _LACKS_IDENTIFIER * (identifiers.known - identifiers.held))
        # The identifier must be a fair part of the query, not one word of a pasted page.
        pull = _IDENTIFIER * identifiers.held * np.minimum(rows.coverage / 0.4, 1)
        relevance += pull * np.maximum(1 - relevance, 0)
    if not explain:
        return relevance, {}

    # The tilts multiply; their joint effect is shared out in proportion.
    backed = own + lent
    free = backed * np.exp(tilt)
    terms[lends:] *= np.divide(free - backed, tilt, out=backed.copy(), where=np.abs(tilt) > 1e-9)
    parts: ByName = {}
    for name, added in zip(features.names, room * terms, strict=True):
        signal = name.partition(".")[0]
        parts[signal] = parts.get(signal, 0) + added
    if identifiers:
        parts["identifier"] = relevance - capped
    return relevance, parts | {"own_words": own - match, "ceiling": capped - free}


def own_match(match: Scores, rows: Candidates) -> tuple[Scores, Scores]:
    """The match, raised where the query quotes the row, and the room that is left for signals."""
    asked, exactness = rows.asked, rows.cosine * rows.coverage
    if asked.length >= _LONG_QUERY:
        # No one chunk has the whole text's vector, so the terms must tell.
        exactness = np.where(rows.length == asked.length, rows.coverage, exactness)
    room = 1 - 0.9 * exactness
    if exactness.max(initial=0) > 0.9:
        # BM25 marks down a long row, and gives nothing to one that is all stop words.
        quoted = np.clip((exactness - 0.9) / 0.08, 0, 1) * (rows.length <= asked.length)
        return match + quoted * np.maximum(_OWN_WORDS - match, 0), room * (1 - quoted)
    return match, room


def combined(own: Scores, lent: Scores, tilt: Scores) -> Scores:
    """Signals make neither a match of an unrelated row, nor a neighbour the equal of a quoted one."""
    free = (own + lent) * np.exp(tilt)
    capped = _bent(free, own, UNRELATED + _CEILING_SLOPE * np.maximum(own - _NOISE, 0) - own)
    if capped.max(initial=0) <= _STRONG:
        return capped
    knee = np.maximum(own, _STRONG)
    return _bent(capped, knee, np.maximum(_STRONGEST - knee, _LEAST_HEADROOM))


def _bent(values: Scores, knee: Scores, headroom: Scores) -> Scores:
    """Past the knee they rise ever more slowly, so their order survives."""
    return np.minimum(values, knee + headroom * np.tanh(np.maximum(values - knee, 0) / headroom))
