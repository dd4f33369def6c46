"""The features of a pair: the best match, and another candidate that may be the answer in its place.

An update often shares more with what it replaces than with the query. Looking back, the best match may be
an aside that changes nothing, or the change that a question about the past looks behind.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from nearfar.domain.listed import Mask, Scores, Slots
from nearfar.domain.moments import DAY, HOUR
from nearfar.ranking.candidates import Candidates
from nearfar.ranking.features import ASIDES, ONE_STATEMENT
from nearfar.ranking.model import Columns, Features, TraitColumns
from nearfar.text.detection import languages_of
from nearfar.text.query import terms_of
from nearfar.text.rare_words import rare_words
from nearfar.text.sketch import CODES
from nearfar.text.traits import Trait

# Two rows have to do with each other at this cosine, or with this much of their rare terms or the query's.
_ALIKE = 0.28
_SHARED = 0.5
# Two texts of more terms than this share some by chance.
_SHORT = 8
_CLOSE = 0.5
_NUMBER, _FIRST_PERSON, _CHANGE = int(Trait.NUMBER), int(Trait.FIRST_PERSON), int(Trait.CHANGE)
_UNREAL, _SOMEONE_ELSE = int(Trait.TENTATIVE | Trait.ONE_OFF), int(Trait.SOMEONE_ELSE)
_ANY_ASIDE = sum(ASIDES)
_ASIDES = TraitColumns("other.", *ASIDES)


class Pairs(NamedTuple):
    """Places among the candidates."""

    best: int
    others: Slots
    features: Features


def later_pairs(best: int, relevance: Scores, rows: Candidates, among: Mask) -> Pairs | None:
    asked, wording, when = rows.asked, rows.asked.wording, rows.timestamp
    if asked.cues:
        # What held before some time is the last thing said by then. Any other time is asked for as it was.
        if not all(cue.open_end for cue in asked.cues):
            return None
        among = among & rows.timely
    elif wording.tense == "past":
        return None
    # A date to come is no news.
    eligible = among & (when > when[best]) & (when <= asked.as_of + DAY)
    if (size := int(rows.text_bytes[best])) > ONE_STATEMENT:
        # A text of several statements is like many others, so only a close match with its terms updates it.
        eligible &= (relevance >= _CLOSE * relevance[best]) & (rows.coverage >= _CLOSE * rows.coverage[best])
        if not np.count_nonzero(eligible):
            return None
    if rows.turns and (conversation := rows.turns.conversation[best]):
        # A conversation returns to its subject all the time, so there only words of change count.
        going_on = (rows.turns.conversation == conversation) & (when <= when[best] + HOUR)
        eligible &= ~going_on | (rows.traits & _CHANGE != 0)
    if wording.asks_what_happened and not (wording.wants_latest or wording.tense or asked.cues):
        # A count may grow and a plan may change, but one event does not replace another.
        eligible &= rows.traits & (_CHANGE | rows.traits[best] & _NUMBER) != 0
    if not len(later := eligible.nonzero()[0]):
        return None
    later, columns = _of_any_pair(best, later, relevance, rows, among)
    if not len(later):
        return None
    ones, traits, own_traits = columns["bias"], rows.traits[later], int(rows.traits[best])
    columns["both.number"] = traits & (own_traits & _NUMBER) != 0
    columns["other.change.alike"] = columns["other.change"] * np.maximum(4 * columns["alike"] - 1.2, 0)
    columns["other.change.shared_terms"] = columns["other.change"] * columns["shared_terms"]
    plain = traits & (_ANY_ASIDE & ~(own_traits | asked.traits)) == 0
    # The same kind of statement about the same thing: all the query's terms, and nearly as good a match.
    columns["restates"] = (
        columns["query.terms_all_kept"] * plain * np.maximum(4 * columns["query.share"] - 3, 0)
    )
    if wording.wants_latest or asked.cues:
        columns["query.latest"] = ones
    elif wording.tense == "present":
        columns["query.present"] = plain * columns["alike"]
    elif wording.asks_what_happened:
        columns["query.happened"] = ones
    if size > ONE_STATEMENT:
        several = min(size / ONE_STATEMENT - 1, 1)
        columns |= {f"long.{name}": columns[name] * several for name in _WEIGHED_AGAIN}
    return Pairs(best, later, Features.of(columns, len(later)))


_WEIGHED_AGAIN = (
    "bias",
    "behind_the_likest",
    "query.share",
    "query.terms_kept",
    "both.number",
    "other.change",
)


def doubtful(pairs: Pairs, rows: Candidates) -> Mask:
    """Later rows that may be shown beside the best match but never replace it, whatever their odds.

    They are wishes or exceptions, or about someone or something else, or they lack the very thing that the
    query names.
    """
    best, others, _ = pairs
    asides = rows.traits[others] & ~(rows.traits[best] | np.uint16(rows.asked.traits))
    held, own = rows.holds.take(others, axis=1), rows.holds[:, best]
    doubt: Mask = (asides & _UNREAL != 0) | (asides & _SOMEONE_ELSE != 0) & ~held[own].any(axis=0)
    if rows.text_bytes[best] <= ONE_STATEMENT:
        # "Production is on port 5432" is no news about staging: it speaks of no change, and lacks that word.
        doubt |= (rows.traits[others] & _CHANGE == 0) & ~held[own].all(axis=0)
    terms, languages = set(compress(rows.terms, own)), languages_of(rows.asked.text)
    if named := terms & terms_of(
        rare_words(rows.asked.text, languages, lambda each: bool(each & terms)), languages
    ):
        doubt |= ~held[[term in named for term in rows.terms]].any(axis=0)
    return doubt


def earlier_pairs(best: int, relevance: Scores, rows: Candidates, among: Mask) -> Pairs | None:
    wording, own_traits = rows.asked.wording, int(rows.traits[best])
    aside = own_traits & _ANY_ASIDE & ~rows.asked.traits
    looks_back = wording.tense == "past" and (own_traits & _CHANGE or wording.wants_earliest)
    if not (aside or looks_back) or rows.asked.cues or rows.text_bytes[best] > ONE_STATEMENT:
        return None
    if not len(earlier := (among & (rows.timestamp < rows.timestamp[best])).nonzero()[0]):
        return None
    earlier, columns = _of_any_pair(best, earlier, relevance, rows, among)
    if not len(earlier):
        return None
    ones = columns["bias"]
    columns |= {f"best.{str(trait.name).lower()}": ones for trait in ASIDES if aside & trait}
    if looks_back:
        columns["query.past"] = ones
    elif wording.asks_what_happened:
        columns["query.happened"] = ones
    return Pairs(best, earlier, Features.of(columns, len(earlier)))


def _of_any_pair(
    best: int, others: Slots, relevance: Scores, rows: Candidates, among: Mask
) -> tuple[Slots, Columns]:
    """Those of `others` that have anything to do with the best row, and their features."""
    # By code: the terms of the best row beyond the query's.
    known = np.zeros(CODES, np.bool_)
    known[rows.sketches[best]] = True
    known[rows.asked.codes] = known[0] = False
    shared, alike = _shared_terms(best, others, rows, among, known), rows.likeness(best, others)
    kept = ((rows.shares * rows.holds[:, best]) @ rows.holds)[others]
    tied = (np.maximum(alike, rows.cosine[others]) >= _ALIKE) | (np.maximum(shared, kept) >= _SHARED)
    others, shared, alike, kept = others[tied], shared[tied], alike[tied], kept[tied]
    if not len(others):
        return others, {}

    ones, cosine, subjects = np.ones(len(others)), rows.cosine[others], rows.subjects[others]
    traits, own_traits, both_ways = rows.traits[others], int(rows.traits[best]), alike + cosine
    known[rows.asked.codes] = known[0] = True
    new_subject = ~known[subjects]
    columns: Columns = {
        "bias": ones,
        "alike": alike,
        "behind_the_likest": both_ways - both_ways.max(),
        "shared_terms": shared,
        "subject.new": new_subject,
        "subject.known": ~new_subject & (subjects != 0),
        "query.cosine": cosine,
        "query.cosine_of_best": ones * rows.cosine[best],
        "query.share": np.minimum(relevance[others] / relevance[best], 1),
        "query.terms_kept": kept,
        # "My favourite fruit" keeps a part of "my favourite colour"; an update tends to keep all or none.
        "query.terms_all_kept": (kept == rows.coverage[best]) & (kept > 0),
        "query.terms_some_kept": (kept < rows.coverage[best]) & (kept > 0),
        "query.terms_of_best": ones * rows.coverage[best],
        "one.first_person": (traits ^ own_traits) & _FIRST_PERSON != 0,
        "one_sitting": np.abs(rows.timestamp[others] - rows.timestamp[best]) <= HOUR,
        "other.change": traits & _CHANGE != 0,
    }
    columns |= _ASIDES(traits & ~np.uint16(own_traits | rows.asked.traits))
    if own_traits & _CHANGE:
        columns["best.change"] = ones
    if rows.turns and rows.turns.conversation[best]:
        columns["best.turn"] = ones
    if rows.speaker[best]:
        columns["one.speaker"] = rows.speaker[others] != rows.speaker[best]
    return others, columns


def _shared_terms(best: int, others: Slots, rows: Candidates, among: Mask, known: Mask) -> Scores:
    """From 0 to 1: whether they share terms beyond the query's that few other candidates hold."""
    places = known.take(rows.sketches.reshape(-1)).nonzero()[0]
    places = places[among[places // rows.sketches.shape[1]]]
    holders, codes = places // rows.sketches.shape[1], rows.sketches.take(places)
    ordered = np.sort(codes)
    besides_best = np.maximum(ordered.searchsorted(codes, "right") - ordered.searchsorted(codes) - 1, 1)
    rarity = np.bincount(holders, 1 / besides_best, len(among))[others]
    sizes = np.sqrt(np.maximum(rows.length[others], _SHORT) * max(rows.length[best], _SHORT))
    shared: Scores = np.minimum(rarity * _SHORT / sizes, 1)
    return shared
