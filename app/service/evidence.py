"""Gathers from the index what `absolute` weighs: the candidates, and each one's evidence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from app.domain import moments
from app.domain.listed import Listed, Mask, Scores, Slots, distinct
from app.domain.ranking import Arm
from app.domain.traits import Trait
from app.index import analysis
from app.index.lexical import Matches
from app.index.namespace import NamespaceIndex
from app.index.planner import Scope, search_lexical
from app.index.rows import NO_TURN, Rows
from app.index.speakers import Mention
from app.ranking.absolute import Candidates
from app.ranking.fused import FAR, LEXICAL, NEAR
from app.ranking.signals import Asked, Evidence, Identifiers, Turns, Voices
from app.ranking.signals_wording import Wording, read_wording, without_framing
from app.ranking.timecues import TimeCue, find_cues
from app.service.question import Question

# The turns on either side of this many rows at the head of each list become candidates too.
_HEAD = 10
# With a time cue, the lexical arm also lists this many of the best rows dated within it, on each side.
_WITHIN_CUE = 20
# Signals look at this many of the query's terms, the rarest.
_WEIGHED_TERMS = 16
# An identifier that more rows hold counts for less.
_RARE = 3
_TURN, _OPENING_TURN = np.uint8(Trait.TURN), np.uint8(Trait.TURN | Trait.OPENING)


@dataclass(slots=True)
class _Reading:
    wording: Wording
    cues: tuple[TimeCue, ...]
    mentions: list[Mention]
    # Distinct, and without the words that frame the question, name a speaker or count back from now.
    terms: analysis.Terms
    name_terms: set[int]
    # All the query's terms, counted as a row's are.
    length: int


@dataclass(slots=True)
class Words:
    """What the query's text alone finds."""

    reading: _Reading
    matches: Matches
    # The lexical arm's list: among near rows and among far rows, and both as one.
    by_side: list[Listed]
    lexical: Listed


def search_words(index: NamespaceIndex, question: Question, scope: Scope, count: int) -> Words:
    reading = _read(index, question)
    matches = index.lexical.match(reading.terms, index.rows)
    by_side = _lexical_lists(index, matches, scope, reading.cues, count)
    lexical = reduce(Listed.joined, by_side)
    if len(by_side) > 1 or reading.cues:
        lexical = lexical.best(len(lexical.slots))
    return Words(reading, matches, by_side, lexical)


def gather(
    index: NamespaceIndex, question: Question, scope: Scope, near: Listed, far: Listed, words: Words
) -> tuple[Candidates, dict[Arm, Listed], dict[str, Any]]:
    """The candidates, the arms' lists, and what `explain` shows of the query."""
    rows, query = index.rows, question.request.query
    reading, matches, by_side, lexical = words.reading, words.matches, words.by_side, words.lexical
    slots = distinct(
        np.concatenate((near.slots, far.slots, lexical.slots, _beside(rows, scope, near, far, *by_side)))
    )
    votes = np.zeros(len(slots), np.uint8)
    for bit, listed in ((NEAR, near), (FAR, far), (LEXICAL, lexical)):
        votes[slots.searchsorted(listed.slots)] |= bit
    cosine = np.zeros(len(slots))
    if question.probe is not None:
        cosine = (index.vectors.cosines(question.probe.half, slots) - question.floor) / (1 - question.floor)
    is_far = _are_far(rows, scope, slots)
    shares, holds = _weighed_terms(matches, slots)
    evidence = Evidence(
        holds,
        rows.timestamp[slots],
        rows.pinned[slots],
        rows.length[slots],
        identifiers=_identifiers(query, reading.terms, matches, rows, slots),
        voices=_voices(index, reading, slots),
        turns=_turns(rows, slots, is_far),
    )
    candidates = Candidates(
        slots,
        far=is_far,
        votes=votes,
        cosine=cosine,
        lexical=matches.scores[slots].astype(np.float64) / (sum(matches.idf) or 1),
        asked=Asked(reading.wording, reading.cues, question.as_of, reading.length if query else -1, shares),
        evidence=evidence,
    )
    shown = _shown(rows, reading) if question.request.explain else {}
    return candidates, {"near": near, "far": far, "lexical": lexical}, shown


def _read(index: NamespaceIndex, question: Question) -> _Reading:
    query, rows = question.request.query, index.rows
    cues = find_cues(query, now=question.as_of / moments.SECOND, zone=question.timezone(index.head))
    mentions = rows.names.mentions(query, rows.speakers)
    every = analysis.terms(query).tolist()
    name_terms = _terms_of(mention.name for mention in mentions)
    set_aside = name_terms | _terms_of(cue.text for cue in cues if cue.relative)
    terms = _terms_of([without_framing(query)]) - set_aside
    return _Reading(
        read_wording(query), cues, mentions, _in_order(terms or set(every)), name_terms, len(every)
    )


def _terms_of(texts: Iterable[str]) -> set[int]:
    return {term for text in texts for term in analysis.terms(text).tolist()}


def _in_order(terms: set[int]) -> analysis.Terms:
    return np.array(sorted(terms), np.uint64)


def _among(values: np.ndarray[Any, Any], few: Any) -> Mask:
    """`np.isin`, without its cost of setting up."""
    return np.logical_or.reduce(values == np.asarray(few, values.dtype)[:, None])  # type: ignore[no-any-return]


def _holding(holders: Slots, slots: Slots) -> Mask:
    return holders.take(holders.searchsorted(slots), mode="clip") == slots  # type: ignore[no-any-return]


def _are_far(rows: Rows, scope: Scope, slots: Slots) -> Mask:
    far = slots < scope.zones.near
    return far & ~rows.pinned[slots] if len(rows.pinned_slots) else far


def _lexical_lists(
    index: NamespaceIndex, matches: Matches, scope: Scope, cues: tuple[TimeCue, ...], count: int
) -> list[Listed]:
    """The best among near rows, then the best among far rows."""
    lists = search_lexical(index, matches, scope, count)
    if not cues:
        return lists
    times = index.rows.timestamp[: index.rows.count]
    ranges = ((times >= _moment(cue.start)) & (times < _moment(cue.end)) for cue in cues)
    within = replace(scope, allowed=scope.allowed & reduce(np.logical_or, ranges))
    return [
        listed.joined(dated.take(~_among(dated.slots, listed.slots)))
        for listed, dated in zip(lists, search_lexical(index, matches, within, _WITHIN_CUE), strict=True)
    ]


def _moment(seconds: float) -> int:
    return min(max(round(seconds) * moments.SECOND, moments.EARLIEST), moments.LATEST)


def _beside(rows: Rows, scope: Scope, *lists: Listed) -> Slots:
    """The turns next to each list's head, if they may be returned and lie on the same side of the window."""
    heads = np.concatenate([listed.slots[:_HEAD] for listed in lists])
    turns: Slots = np.array((rows.previous[heads], rows.following[heads]))
    eligible: Mask = (turns != NO_TURN) & scope.allowed[turns]
    if scope.zones.near:
        far = _are_far(rows, scope, turns)
        eligible &= (far == _are_far(rows, scope, heads)) & (~far | (turns >= scope.zones.far))
    return turns[eligible]


def _weighed_terms(matches: Matches, slots: Slots) -> tuple[Scores, Mask]:
    """Each term's share of the idf, and the candidates that hold it."""
    rarest = sorted(
        range(len(matches.idf)), key=lambda term: (not len(matches.holders[term]), -matches.idf[term])
    )
    rarest = rarest[:_WEIGHED_TERMS]
    holds = np.zeros((len(rarest), len(slots)), np.bool_)
    for at, term in enumerate(rarest):
        if len(holders := matches.holders[term]):
            holds[at] = _holding(holders, slots)
    total = sum(matches.idf[term] for term in rarest)
    return np.array([round(matches.idf[term] / total * 2**20) / 2**20 for term in rarest]), holds


def _identifiers(
    query: str, terms: analysis.Terms, matches: Matches, rows: Rows, slots: Slots
) -> Identifiers | None:
    identifiers = analysis.identifiers(query)[:_WEIGHED_TERMS]
    if not len(identifiers):
        return None
    known, held = 0.0, np.zeros(len(slots))
    for term in _among(terms, identifiers).nonzero()[0].tolist():
        holders = matches.holders[term]
        if live := int(np.count_nonzero(rows.alive[holders])):
            share = min(1, _RARE / live) / len(identifiers)
            known += share
            held += share * _holding(holders, slots)
    return Identifiers(known, held) if known else None


def _voices(index: NamespaceIndex, reading: _Reading, slots: Slots) -> Voices:
    rows, voices = index.rows, Voices()
    speaker = rows.speaker[slots]
    if reading.mentions:
        named = [code for mention in reading.mentions for code in mention.speakers]
        # A name in a row makes the row about that person, unless it is only said to their face.
        turns = np.stack((rows.previous[slots], rows.following[slots]))
        to_named = (_among(rows.speaker[turns.ravel()], named).reshape(2, -1) & (turns != NO_TURN)).any(
            axis=0
        )
        about = (index.lexical.match(_in_order(reading.name_terms), rows).scores[slots] > 0) & ~to_named
        voices.other_speaker = ~(_among(speaker, named) | about)
        voices.not_the_subject = ~(_among(speaker, reading.mentions[0].speakers) | about)
    elif reading.wording.voice and (assistants := rows.names.assistants(rows.speakers)):
        by_assistant = _among(speaker, assistants)
        voices.other_voice = (
            by_assistant if reading.wording.voice == "asker" else ~by_assistant & (speaker != 0)
        )
    return voices


def _turns(rows: Rows, slots: Slots, far: Mask) -> Turns | None:
    conversation = rows.conversation[slots]
    if not np.count_nonzero(conversation):
        return None
    previous, speaker = rows.previous[slots], rows.speaker[slots]
    # A turn precedes its successor, so the place found is always inside the array.
    before = slots.searchsorted(previous)
    linked = (slots[before] == previous) & (far[before] == far)
    linked &= (speaker[before] != speaker) | (speaker == 0)
    before[~linked] = -1
    after = np.full(len(slots), -1)
    after[before[linked]] = linked.nonzero()[0]
    place = np.where(previous == NO_TURN, _OPENING_TURN, _TURN) * (conversation != 0)
    return Turns(conversation, before, after, rows.traits[slots] | place)


def _shown(rows: Rows, reading: _Reading) -> dict[str, Any]:
    def text(seconds: float) -> str:
        return moments.to_text(_moment(seconds))

    shown: dict[str, Any] = {
        "time": [
            {"text": cue.text, "since": text(cue.start), "until": text(cue.end)} for cue in reading.cues
        ],
        "speakers": [rows.speaker_names[code] for mention in reading.mentions for code in mention.speakers],
    }
    return {name: found for name, found in shown.items() if found}
