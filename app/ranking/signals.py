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
from numpy.typing import NDArray

from app.domain.listed import Mask, Scores, Slots
from app.domain.moments import DAY, EARLIEST, HOUR, SECOND
from app.domain.traits import Trait
from app.ranking.signals_wording import Wording
from app.ranking.timecues import TimeCue


@dataclass(frozen=True, slots=True)
class Weights:
    # Lent: shares of another row's match.
    question_before: float = 0.3
    reply_after: float = 0.13
    best_of_conversation: float = 0.29
    within_cue: float = 0.05
    # Tilts.
    terms_before: float = 0.53
    other_speaker: float = -0.37
    not_the_subject: float = -0.3
    other_voice: float = -0.65
    outside_cue: float = -0.45
    event_within_cue: float = 0.28
    turn: float = -0.35
    opens_conversation: float = 0.27
    first_person: float = 0.15
    number: float = 0.2
    undated: float = -0.26
    outdated: float = -0.25
    lacks_identifier: float = -0.3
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
# Both in terms.
_LONG_QUERY = 40
_FOCUSED_TURN = 40
# Only this many of the best rows on each side are compared for age.
_RIVALS = 16
_DATED_TURN = (Trait.TURN | Trait.TIME_WORD).value


@dataclass(slots=True)
class Asked:
    """What was read from the query."""

    wording: Wording
    cues: tuple[TimeCue, ...]
    as_of: int
    # In terms, counted as a row's are; -1 when it has no text.
    length: int
    # Each weighed term's share of the query's idf. Any sum of them is exact, in whatever order.
    shares: Scores


@dataclass(slots=True)
class Turns:
    """The candidates' places in their dialogues. `before` and `after` index the candidates; -1 is none."""

    conversation: NDArray[np.uint64]
    # Not where the same speaker is known to have spoken that turn.
    before: Slots
    after: Slots
    traits: NDArray[np.uint8]


@dataclass(slots=True)
class Voices:
    """Which candidates come from someone other than the query wants; None where it does not say."""

    other_speaker: Mask | None = None
    not_the_subject: Mask | None = None
    other_voice: Mask | None = None


@dataclass(slots=True)
class Identifiers:
    """The share of the query's identifiers that any row holds, and that each candidate does, by rarity."""

    known: float
    held: Scores


@dataclass(slots=True)
class Evidence:
    """One entry for each candidate."""

    # By weighed term, then candidate.
    holds: Mask
    timestamp: NDArray[np.int64]
    pinned: Mask
    # In terms.
    length: Scores
    # None when no row holds an identifier of the query's.
    identifiers: Identifiers | None
    voices: Voices
    # None when no candidate is in a conversation.
    turns: Turns | None


def weigh(
    match: Scores, cosine: Scores, far: Mask, asked: Asked, evidence: Evidence, *, explain: bool
) -> tuple[Scores, dict[str, Scores]]:
    """Each row's relevance and, for `explain`, what each signal added to `match` to make it."""
    weights = WEIGHTS
    coverage = asked.shares @ evidence.holds if len(asked.shares) else (evidence.length <= asked.length) * 1.0
    exactness = cosine * coverage
    if asked.length >= _LONG_QUERY:
        # No one chunk has the whole text's vector, so the terms must tell.
        exactness = np.where(evidence.length == asked.length, coverage, exactness)
    room = 1 - 0.9 * exactness
    own = match
    unquoted: Scores | float = 1.0
    if exactness.max(initial=0) > 0.9:
        # BM25 marks down a long row, and gives nothing to one that is all stop words.
        quoted = np.clip((exactness - 0.9) / 0.08, 0, 1) * (evidence.length <= asked.length)
        own, unquoted = match + quoted * np.maximum(_OWN_WORDS - match, 0), 1 - 0.9 * quoted

    lent: dict[str, Scores] = {}
    tilts: dict[str, Scores] = {}
    if turns := evidence.turns:
        lent["neighbors"], tilts["neighbors"] = _neighbors(match, asked.shares, evidence, turns, weights)
        if (other_voice := evidence.voices.other_voice) is not None:
            # Else an assistant's reply would ride on the user's turn that the query is after.
            lent["neighbors"][other_voice] = tilts["neighbors"][other_voice] = 0
        lent["conversation"] = weights.best_of_conversation * (
            _best_of_conversation(match, far, turns) - match
        )
        tilts["substance"] = _substance_table(weights, asked.wording.asks_when).take(turns.traits)
    if (speaker := _speaker(evidence.voices, weights)) is not None:
        tilts["speaker"] = speaker
    if asked.cues:
        lent["time_cue"], tilts["time_cue"] = _time_cue(asked.cues, evidence, weights)
    elif asked.wording.wants_latest:
        # Takes no `room`: a statement and its update both match closely.
        outdated = _outdated(match, far, asked, evidence)
        tilts["outdated"] = weights.outdated * asked.wording.wants_latest * unquoted * outdated / room
    if identifiers := evidence.identifiers:
        tilts["identifier"] = weights.lacks_identifier * (identifiers.known - identifiers.held)

    backed = own + room * _total(lent) if lent else own
    tilt = room * _total(tilts)
    free = backed * np.exp(tilt)
    relevance = capped = _under_ceiling(own, free) if lent else free
    if identifiers:
        # The identifier must be a fair part of the query, not one word of a pasted page.
        pull = weights.identifier * identifiers.held * np.minimum(coverage / 0.4, 1)
        relevance = capped + pull * np.maximum(1 - capped, 0)
    if not explain:
        return relevance, {}

    # The tilts multiply; their joint effect is shared out in proportion.
    each = np.divide(free - backed, tilt, out=backed.copy(), where=np.abs(tilt) > 1e-9) * room
    parts = {name: room * lent.get(name, 0) + each * tilts.get(name, 0) for name in lent | tilts}
    if identifiers:
        parts["identifier"] += relevance - capped
    return relevance, parts | {"own_words": own - match, "ceiling": capped - free}


def _total(signals: dict[str, Scores]) -> Scores | float:
    return reduce(np.add, signals.values()) if signals else 0.0


def _neighbors(
    match: Scores, shares: Scores, evidence: Evidence, turns: Turns, weights: Weights
) -> tuple[Scores, Scores]:
    """An answer seldom repeats the words of its question, and the reply to it often names its subject."""
    # A long turn is about many things, and the one beside it takes up few of them.
    focus = (_FOCUSED_TURN / np.maximum(evidence.length, _FOCUSED_TURN)) ** 2
    follows, holds = focus[turns.before] * (turns.before >= 0), evidence.holds
    asking = match * (turns.traits & Trait.QUESTION.value)
    lent = weights.question_before * asking[turns.before] * follows
    lent += weights.reply_after * (match * focus)[turns.after] * (turns.after >= 0)
    borrowed = shares @ (holds.take(turns.before, axis=1) > holds)
    return lent, weights.terms_before * borrowed * follows


def _best_of_conversation(match: Scores, far: Mask, turns: Turns) -> Scores:
    # The hash's lowest bit gives way to the side, which keeps near and far turns apart.
    key = turns.conversation << 1 | far
    group = np.sort(key).searchsorted(key)
    best = np.zeros(len(match))
    np.maximum.at(best, group, match)
    return np.where(turns.conversation, best[group], match)


@cache
def _substance_table(weights: Weights, asks_when: bool) -> Scores:
    """By traits. Most turns are small talk; one that tells something tends to have a teller or a figure."""

    def tilt(traits: Trait) -> float:
        return (Trait.TURN in traits) * (
            weights.turn
            + weights.opens_conversation * (Trait.OPENING in traits)
            + weights.first_person * (Trait.FIRST_PERSON in traits)
            + weights.number * (Trait.NUMBER in traits)
            + weights.undated * (asks_when and Trait.TIME_WORD not in traits)
        )

    return np.array([tilt(Trait(bits)) for bits in range(2 ** len(Trait))])


def _speaker(voices: Voices, weights: Weights) -> Scores | None:
    """Marks down the others. A bonus would make all that the named speaker ever said look like a match."""
    marks = (
        (voices.other_speaker, weights.other_speaker),
        (voices.not_the_subject, weights.not_the_subject),
        (voices.other_voice, weights.other_voice),
    )
    tilts = [weight * mask for mask, weight in marks if mask is not None]
    return sum(tilts[1:], tilts[0]) if tilts else None


def _time_cue(cues: tuple[TimeCue, ...], evidence: Evidence, weights: Weights) -> tuple[Scores, Scores]:
    """Closeness fades more slowly after the range than before: people tell of a thing once it is over."""
    seconds = evidence.timestamp / SECOND
    distance = np.full(len(seconds), np.inf)
    for cue in cues:
        scale = 2 * DAY / SECOND + (cue.end - cue.start) / 10
        distance = np.minimum(distance, np.maximum((seconds - cue.end) / 3, cue.start - seconds) / scale)
    closeness = np.exp(-np.clip(distance, 0, 50))
    tilt = weights.outside_cue * (1 - closeness)
    if turns := evidence.turns:
        tells_when = turns.traits & _DATED_TURN == _DATED_TURN
        tilt += weights.event_within_cue * closeness**2 * tells_when
    return weights.within_cue * closeness, tilt


def _outdated(match: Scores, far: Mask, asked: Asked, evidence: Evidence) -> Scores:
    """From 0 to 1: how much of the query a later row shares with this one, if it matches about as well."""
    order = match.argsort(kind="stable")[::-1]
    is_far = far[order]
    rivals = np.concatenate((order[~is_far][:_RIVALS], order[is_far][:_RIVALS]))
    strength, side, when = match[rivals] + 1e-9, far[rivals], evidence.timestamp[rivals]
    as_good = strength / strength[:, None]
    # Rows written in one sitting do not replace each other, and neither a copy nor a date to come is news.
    news = np.where(when <= asked.as_of + DAY, when - HOUR, EARLIEST)
    later = (news > when[:, None]) & (side == side[:, None]) & (as_good != 1)
    holds = evidence.holds.take(rivals, axis=1)
    shared = (holds.T * asked.shares) @ holds
    outdated = np.zeros(len(match))
    outdated[rivals] = (shared * np.minimum(as_good, 1)).max(axis=1, where=later, initial=0) ** 2
    outdated[evidence.pinned] = 0
    return outdated


def _under_ceiling(own: Scores, free: Scores) -> Scores:
    """Signals make neither a match of an unrelated row, nor a neighbour the equal of a quoted one."""
    capped = _bent(free, own, _UNRELATED + _CEILING_SLOPE * np.maximum(own - _NOISE, 0) - own)
    if capped.max(initial=0) <= _STRONG:
        return capped
    knee = np.maximum(own, _STRONG)
    return _bent(capped, knee, np.maximum(_STRONGEST - knee, _LEAST_HEADROOM))


def _bent(values: Scores, knee: Scores, headroom: Scores) -> Scores:
    """Past the knee they rise ever more slowly, so their order survives."""
    return np.where(values > knee, knee + headroom * np.tanh((values - knee) / headroom), values)
