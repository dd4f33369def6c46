"""The signals that `absolute` weighs besides a row's own match.

    relevance = (match + room * lent) * exp(room * tilt)

`lent` is what a row gains from the turns around it and from its date. `tilt` says how likely a row of its
kind is to be the answer. `room` falls from 1 to 0.1 as the match nears the query's own words, and a ceiling
holds down a row with no match of its own, so both ends of the scale stay put. A near row's signals read only
near rows, and a far row's only far ones.
"""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from nearfar.domain.listed import Mask, Scores, Slots
from nearfar.domain.moments import DAY
from nearfar.ranking.candidates import Candidates, Turns, Voices
from nearfar.ranking.updates import updates_first
from nearfar.text.traits import Trait


@dataclass(frozen=True, slots=True)
class Weights:
    # Lent: shares of another row's match.
    question_before: float = 0.35
    reply_after: float = 0.13
    best_of_conversation: float = 0.28
    within_cue: float = 0.09
    # Tilts.
    terms_before: float = 0.6
    other_speaker: float = -0.38
    not_the_subject: float = -0.31
    other_voice: float = -0.62
    outside_cue: float = -0.3
    event_within_cue: float = 0.32
    turn: float = -0.35
    opens_conversation: float = 0.27
    first_person: float = 0.13
    number: float = 0.19
    # Times the logarithm of how far short of `_FULL_TURN` it is.
    brief: float = 0.15
    undated: float = -0.32
    lacks_identifier: float = -0.3
    # The widest lead, as a logarithm, that a row loses to a later one.
    outdated: float = 0.3
    # The share of the way to 1 that a rare identifier lifts its row.
    identifier: float = 0.8


WEIGHTS = Weights()

# A match up to `_NOISE` may be chance; signals cannot take such a row to `_UNRELATED`.
_NOISE = 0.12
_UNRELATED = 0.29
_CEILING_SLOPE = 3.0
# Past `_STRONG` they take a row only towards `_STRONGEST`, or a little above its own match.
_STRONG = 0.75
_STRONGEST = 0.9
_LEAST_HEADROOM = 0.05
_OWN_WORDS = 0.95
# These three are in terms.
_FULL_TURN = 15
_LONG_QUERY = 40
_FOCUSED_TURN = 40
_QUESTION, _TIME_WORD = int(Trait.QUESTION), int(Trait.TIME_WORD)

ByName = dict[str, Scores]


def weigh(match: Scores, rows: Candidates, *, explain: bool) -> tuple[Scores, ByName]:
    """Each row's relevance and, for `explain`, what each signal added to `match` to make it."""
    asked = rows.asked
    coverage = rows.shares @ rows.holds if len(rows.shares) else (rows.length <= asked.length) * 1.0
    exactness = rows.cosine * coverage
    if asked.length >= _LONG_QUERY:
        # No one chunk has the whole text's vector, so the terms must tell.
        exactness = np.where(rows.length == asked.length, coverage, exactness)
    own, settled = match, rows.pinned
    if exactness.max(initial=0) > 0.9:
        # BM25 marks down a long row, and gives nothing to one that is all stop words.
        quoted = np.clip((exactness - 0.9) / 0.08, 0, 1) * (rows.length <= asked.length)
        own, settled = match + quoted * np.maximum(_OWN_WORDS - match, 0), settled | (quoted > 0)

    lent, tilts = _lent_and_tilts(match, rows)
    room = 1 - 0.9 * exactness
    backed = own + room * _total(lent) if lent else own
    tilt = room * _total(tilts)
    free = backed * np.exp(tilt)
    capped = _under_ceiling(own, free) if lent else free
    relevance = current = updates_first(capped, rows, settled, WEIGHTS.outdated)
    if rows.identifiers:
        # The identifier must be a fair part of the query, not one word of a pasted page.
        pull = WEIGHTS.identifier * rows.identifiers.held * np.minimum(coverage / 0.4, 1)
        relevance = current + pull * np.maximum(1 - current, 0)
    if not explain:
        return relevance, {}

    # The tilts multiply; their joint effect is shared out in proportion.
    each = np.divide(free - backed, tilt, out=backed.copy(), where=np.abs(tilt) > 1e-9) * room
    parts = {name: room * lent.get(name, 0) + each * tilts.get(name, 0) for name in lent | tilts}
    if rows.identifiers:
        parts["identifier"] += relevance - current
    return relevance, parts | {
        "outdated": current - capped,
        "own_words": own - match,
        "ceiling": capped - free,
    }


def _lent_and_tilts(match: Scores, rows: Candidates) -> tuple[ByName, ByName]:
    lent: ByName = {}
    tilts: ByName = {}
    if turns := rows.turns:
        if turns.before is not None:
            lent["neighbors"], tilts["neighbors"] = _neighbors(match, rows, turns.before)
        is_turn = turns.conversation != 0
        lent["conversation"] = WEIGHTS.best_of_conversation * _gap_to_best(match, rows.far, turns) * is_turn
        tilts["substance"] = _substance(rows, turns) * is_turn
    if marks := _other_voices(rows.voices):
        tilts["speaker"] = reduce(np.add, marks)
    if rows.asked.cues:
        lent["time_cue"], tilts["time_cue"] = _time_cue(rows)
    if rows.identifiers:
        tilts["identifier"] = WEIGHTS.lacks_identifier * (rows.identifiers.known - rows.identifiers.held)
    return lent, tilts


def _total(signals: ByName) -> Scores | float:
    return reduce(np.add, signals.values()) if signals else 0.0


def _neighbors(match: Scores, rows: Candidates, before: Slots) -> tuple[Scores, Scores]:
    """An answer seldom repeats the words of its question, and the reply to it often names its subject."""
    # A long turn is about many things and has words enough of its own, so it lends and gains little.
    focus = (_FOCUSED_TURN / np.maximum(rows.length, _FOCUSED_TURN)) ** 2
    follows = before >= 0
    bond = focus * focus[before] * follows
    lent = WEIGHTS.question_before * (match * (rows.traits & _QUESTION))[before] * bond
    lent[before[follows]] += WEIGHTS.reply_after * (match * bond)[follows]
    # Two turns back, since the subject was often set by the speaker's own last turn.
    held_before = rows.holds.take(before, axis=1) & follows
    borrowed = rows.shares @ ((held_before | held_before.take(before, axis=1)) > rows.holds)
    return lent, WEIGHTS.terms_before * borrowed * bond


def _gap_to_best(match: Scores, far: Mask, turns: Turns) -> Scores:
    """How far each turn is below the best match of its conversation."""
    # The hash's lowest bit gives way to the side, which keeps near and far turns apart.
    key = turns.conversation << 1 | far
    group = np.sort(key).searchsorted(key)
    best = np.zeros(len(match))
    np.maximum.at(best, group, match)
    return best[group] - match


def _substance(rows: Candidates, turns: Turns) -> Scores:
    """Most turns are small talk. One that tells something tends to be longer, with a teller or a figure."""
    by_traits, by_length = _substance_tables(WEIGHTS, rows.asked.wording.asks_when)
    tilt = by_traits.take(rows.traits) + by_length.take(rows.length.astype(np.intp), mode="clip")
    return tilt + WEIGHTS.opens_conversation * turns.opens


@cache
def _substance_tables(weights: Weights, asks_when: bool) -> tuple[Scores, Scores]:
    by_traits = [
        weights.turn
        + weights.first_person * (Trait.FIRST_PERSON in traits)
        + weights.number * (Trait.NUMBER in traits)
        + weights.undated * (asks_when and Trait.TIME_WORD not in traits)
        for traits in map(Trait, range(2 ** len(Trait)))
    ]
    return np.array(by_traits), weights.brief * np.log(np.arange(1, _FULL_TURN + 2) / (_FULL_TURN + 1))


def _other_voices(voices: Voices) -> list[Scores]:
    """Marks down the others. A bonus would make all that the named speaker ever said look like a match."""
    marks = (
        (voices.other_speaker, WEIGHTS.other_speaker),
        (voices.not_the_subject, WEIGHTS.not_the_subject),
        (voices.other_voice, WEIGHTS.other_voice),
    )
    return [weight * mask for mask, weight in marks if mask is not None]


def _time_cue(rows: Candidates) -> tuple[Scores, Scores]:
    """Closeness fades more slowly after the range than before: people tell of a thing once it is over."""
    distances = (
        np.maximum((rows.timestamp - cue.end) / 3, cue.start - rows.timestamp)
        / (2 * DAY + (cue.end - cue.start) / 10)
        for cue in rows.asked.cues
    )
    closeness = np.exp(-np.maximum(reduce(np.minimum, distances), 0))
    tilt = WEIGHTS.outside_cue * (1 - closeness)
    if turns := rows.turns:
        tells_when = (rows.traits & _TIME_WORD != 0) & (turns.conversation != 0)
        tilt += WEIGHTS.event_within_cue * closeness**2 * tells_when
    return WEIGHTS.within_cue * closeness, tilt


def _under_ceiling(own: Scores, free: Scores) -> Scores:
    """Signals make neither a match of an unrelated row, nor a neighbour the equal of a quoted one."""
    capped = _bent(free, own, _UNRELATED + _CEILING_SLOPE * np.maximum(own - _NOISE, 0) - own)
    if capped.max(initial=0) <= _STRONG:
        return capped
    knee = np.maximum(own, _STRONG)
    return _bent(capped, knee, np.maximum(_STRONGEST - knee, _LEAST_HEADROOM))


def _bent(values: Scores, knee: Scores, headroom: Scores) -> Scores:
    """Past the knee they rise ever more slowly, so their order survives."""
    return np.minimum(values, knee + headroom * np.tanh(np.maximum(values - knee, 0) / headroom))
