"""One namespace's part of a recall: the arms' lists and their fusion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from nearfar.cache.views import View
from nearfar.domain.listed import Scores, Slots
from nearfar.domain.ranking import Arm, Ranking
from nearfar.domain.recall import RecallRequest
from nearfar.index.filters import selected
from nearfar.index.namespace import NamespaceIndex
from nearfar.index.planner import Scope, begin_far, search_near
from nearfar.index.rows import NO_TURN, Rows, label_hash
from nearfar.ranking.absolute import LIST_LENGTH, finish, weigh_candidates
from nearfar.ranking.by_votes import fuse_by_votes
from nearfar.ranking.fused import VOTERS, Fused, Pricing
from nearfar.ranking.priors import episode_penalty, far_rows_vote, prior
from nearfar.service.parts import Service
from nearfar.service.recall.evidence import gather, search_words
from nearfar.service.recall.query import Question, match_as_written

# A namespace and a `seq` in it: slots mean nothing once the index's lock is released.
Key = tuple[str, int]


class Ranked(NamedTuple):
    key: Key
    score: float


class Spot(NamedTuple):
    """What the index knows of a row that the answer may show."""

    seq: int
    position: int
    size: int
    text_bytes: int


@dataclass(slots=True)
class Hit:
    key: Key
    score: float
    spot: Spot
    votes: tuple[Arm, ...]
    parts: dict[str, float] | None = None
    # With `passages`, if it has several.
    chunk: int | None = None
    before: tuple[Spot, ...] = ()
    after: tuple[Spot, ...] = ()

    def spots(self) -> tuple[Spot, ...]:
        return (self.spot, *self.before, *self.after)


@dataclass(slots=True)
class Search:
    ranking: Ranking
    hits: Sequence[Hit] = ()
    window_only: Sequence[Ranked] = ()
    votes_cast: tuple[int, ...] = (0, 0, 0)
    has_far_rows: bool = False
    # Rows from this `seq` on were in the window.
    window_start: int = 0
    # With `explain`.
    lists: dict[Arm, list[Ranked]] = field(default_factory=dict)
    cues: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0


def search(service: Service, view: View | None, question: Question, settings: dict[str, Any]) -> Search:
    """`settings` beat the namespace's own. With no view there is no such namespace, and so no hit."""
    if view is None:
        return Search(service.ranking.model_copy(update=settings))
    exclude = question.request.exclude
    excluded = view.seqs_of((exclude and exclude.ids) or ())
    with view.index() as index:
        overrides = index.head.settings.overrides() | settings
        ranking = service.ranking.model_copy(update=overrides) if overrides else service.ranking
        return _search(
            index, question.put_to(index.head), ranking, excluded, service.settings.full_scan_threshold
        )


def _search(
    index: NamespaceIndex, question: Question, ranking: Ranking, excluded: list[int], full_scan_threshold: int
) -> Search:
    started = perf_counter()
    request, probe, rows = question.request, question.probe, index.rows
    scope = _scope(index, request, ranking, excluded)
    count = max(LIST_LENGTH, request.limit) if ranking.fusion == "absolute" else request.limit

    threshold = math.inf if request.exact else full_scan_threshold
    far = begin_far(index, probe, scope, count, full_scan_threshold=threshold)
    near = search_near(index, probe, scope, count)

    pricing = _pricing(rows, ranking, question.as_of)
    cues: dict[str, Any] = {}
    if ranking.fusion == "absolute":
        words = search_words(index, question, scope, count)
        candidates, lists, cues = gather(index, question, scope, near, far(), words)
        weighed = weigh_candidates(candidates, lists, pricing, explain=request.explain)
        fused = finish(weighed, ranking, request.limit, explain=request.explain)
    else:
        matches = match_as_written(index, request.query)
        lexical = matches.best_from(0, scope.allowed, count)
        fused = fuse_by_votes(ranking, near, far(), lexical, pricing, request.limit, explain=request.explain)

    def by_seq(slots: Slots, scores: Scores) -> list[Ranked]:
        pairs = zip(rows.seq[slots].tolist(), scores.tolist(), strict=True)
        return [Ranked((index.head.name, seq), score) for seq, score in pairs]

    return Search(
        ranking,
        _hits(index, question, scope, fused),
        by_seq(*fused.window_only),
        tuple(len(listed.slots) for listed in fused.lists.values()),
        rows.live > ranking.window,
        int(rows.seq[scope.zones.near]) if scope.zones.near else 0,
        {arm: by_seq(*listed) for arm, listed in fused.lists.items()} if request.explain else {},
        cues,
        perf_counter() - started,
    )


def _scope(index: NamespaceIndex, request: RecallRequest, ranking: Ranking, excluded: list[int]) -> Scope:
    rows = index.rows
    reach = ranking.reach if far_rows_vote(ranking) else ranking.window
    zones = rows.zones(ranking.window, None if reach == "all" else reach)
    if request.exclude is None and not request.narrows():
        return Scope(zones, rows.alive[: rows.count], filtered=False)
    allowed = selected(request.within(index.head), rows, index.columns)
    allowed[rows.slots_of(np.array(excluded, np.int64))] = False
    if request.exclude and request.exclude.conversation:
        allowed &= rows.conversation[: rows.count] != label_hash(request.exclude.conversation)
    return Scope(zones, allowed, filtered=True)


def _pricing(rows: Rows, ranking: Ranking, as_of: int) -> Pricing:
    def prior_of(slots: Slots) -> Scores:
        return prior(ranking, rows.positions(slots), rows.pinned[slots], as_of - rows.timestamp[slots])

    if not ranking.episode_penalty or (latest := rows.latest_episode()) is None:
        return Pricing(prior_of)
    return Pricing(
        prior_of,
        lambda slots: episode_penalty(
            latest, rows.timestamp[slots], rows.episode[slots] | rows.pinned[slots]
        ),
    )


def _hits(index: NamespaceIndex, question: Question, scope: Scope, fused: Fused) -> list[Hit]:
    request, rows = question.request, index.rows
    columns = zip(_spots(rows, fused.slots), fused.scores.tolist(), fused.votes.tolist(), strict=True)
    hits = [Hit((index.head.name, spot.seq), score, spot, VOTERS[votes]) for spot, score, votes in columns]
    if request.explain or request.passages or request.neighbors:
        for place, (hit, slot) in enumerate(zip(hits, fused.slots.tolist(), strict=True)):
            if request.explain:
                hit.parts = {name: float(values[place]) for name, values in fused.parts.items()}
            if request.passages and question.probe is not None:
                hit.chunk = index.vectors.best_chunk(question.probe.half, slot)
            hit.before = _turns(rows, rows.previous, slot, request.neighbors, scope)[::-1]
            hit.after = _turns(rows, rows.following, slot, request.neighbors, scope)
    return hits


def _turns(rows: Rows, links: Slots, slot: int, count: int, scope: Scope) -> tuple[Spot, ...]:
    """Of the next `count` turns along `links`, those that pass the filter."""
    turns: list[int] = []
    while len(turns) < count and (slot := int(links[slot])) != NO_TURN:
        turns.append(slot)
    slots = np.array(turns, np.intp)
    return _spots(rows, slots[scope.allowed[slots]])


def _spots(rows: Rows, slots: Slots) -> tuple[Spot, ...]:
    columns = (rows.seq[slots], rows.positions(slots), rows.size[slots], rows.text_bytes[slots])
    return tuple(map(Spot, *(column.tolist() for column in columns)))
