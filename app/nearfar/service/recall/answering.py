"""The one way to recall: embed, search each namespace, load the rows, merge, count."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from time import monotonic, perf_counter
from typing import Any

from nearfar.domain import moments
from nearfar.domain.allowance import FEW_ROWS, reserve
from nearfar.domain.memory import Memory, Placed
from nearfar.domain.namespace import Head
from nearfar.domain.ranking import ARMS, Ranking
from nearfar.domain.recall import Answer, Explanation, RecallRequest, Result, Scored
from nearfar.errors import EmbedderUnavailableError
from nearfar.index.namespace import NamespaceIndex
from nearfar.index.planner import Probe
from nearfar.ranking.push_out import push_out
from nearfar.service.parts import Service
from nearfar.service.recall.feedback import make_recall_id
from nearfar.service.recall.packing import answer_size, pack
from nearfar.service.recall.question import Question
from nearfar.service.recall.search import Hit, Search, Spot, search
from nearfar.service.vectors import checked_query_vector
from nearfar.store.history import histories
from nearfar.store.reader import Reader

log = logging.getLogger("nearfar.recall")

# Which of the namespaces asked, and a `seq` in it.
Key = tuple[int, int]


@dataclass(slots=True)
class _Found:
    name: str
    search: Search
    rows: dict[int, Memory] = field(default_factory=dict)
    ids: dict[int, str] = field(default_factory=dict)
    head: Head | None = None


def recall(service: Service, request: RecallRequest, overrides: Mapping[str, Any] | None = None) -> Answer:
    """`overrides` are valid ranking settings that beat the request's own, as headers do."""
    service.keeper.last_search = monotonic()
    question = _question(service, request)
    settings = request.overrides() | dict(overrides or {})
    found: list[_Found] = []
    for name in request.names():
        found.append(_ask(service, name, question, settings))
        if len(found) > 1 and len(found[-1].rows) > FEW_ROWS:
            _drop_the_beaten(found, request)

    hits = _hits(found)
    baseline = {(at, seq): score for at, each in enumerate(found) for seq, score in each.search.window_only}
    answer = _best({key: hit.score for key, hit in hits.items()}, request)
    window_only = _best(baseline, request)
    pushed_out, displacers = push_out(answer, window_only)

    by_namespace = [
        _results(service, each, [hits[key] for key in answer if key[0] == at], history=request.history)
        for at, each in enumerate(found)
    ]
    results = [by_namespace[at][seq] for at, seq in answer]
    tokens = None
    if request.max_tokens is not None:
        results, tokens = pack(results, request.max_tokens)
    if request.neighbors or request.history:
        reserve(answer_size(results))

    service.metrics.count_recall(
        found[0].search.ranking,
        has_far_rows=any(each.search.has_far_rows for each in found),
        votes_cast=[each.search.votes_cast for each in found],
        winners=[result.votes for result in results],
        pushed_out=len(pushed_out),
        displacers=[hits[key].votes for key in displacers],
    )
    return Answer(
        results,
        make_recall_id((each.name, each.search.ranking, each.search.window_start) for each in found),
        len(pushed_out),
        {each.name: each.search.ranking for each in found},
        degraded=["near", "far"] if question.probe is None else [],
        tokens=tokens,
        explanation=_explain(found, {key: baseline[key] for key in window_only}, pushed_out, displacers)
        if request.explain
        else None,
    )


def _question(service: Service, request: RecallRequest) -> Question:
    started = perf_counter()
    try:
        probe = Probe.of(checked_query_vector(service.embedder, service.model, request))
    except EmbedderUnavailableError as outage:
        log.debug("answering from the lexical arm: %s", outage)
        service.metrics.degraded.inc()
        probe = None
    if request.vector is None:
        service.metrics.stage["embed"].observe(perf_counter() - started)
    return Question(request, probe, moments.now(), service.model.floor)


def _ask(service: Service, name: str, question: Question, settings: dict[str, Any]) -> _Found:
    request, started, searching = question.request, perf_counter(), 0.0

    def plan(index: NamespaceIndex, excluded: list[int] | None) -> Search:
        nonlocal searching
        searching -= perf_counter()
        ranking = _resolve(service.ranking, index.head.settings.overrides() | settings)
        asked = question.put_to(index.head)
        searched = search(index, asked, ranking, excluded or [], service.settings.full_scan_threshold)
        searching += perf_counter()
        return searched

    ids = (request.exclude and request.exclude.ids) or ()
    look_up = partial(Reader.seqs_of, ids=ids) if ids else None
    read = service.keeper.read(name, plan, paths=request.paths(), look_up=look_up, named=Search.explained)
    service.metrics.stage["search"].observe(searching)
    service.metrics.stage["load"].observe(perf_counter() - started - searching)
    if read is None:
        nothing = Search(_resolve(service.ranking, settings), [], [], (0, 0, 0), False, 0, {}, {})
        return _Found(name, nothing)
    return _Found(name, read.planned, read.rows, read.ids, read.head)


def _resolve(defaults: Ranking, overrides: dict[str, Any]) -> Ranking:
    return defaults.model_copy(update=overrides) if overrides else defaults


def _hits(found: list[_Found]) -> dict[Key, Hit]:
    return {(at, hit.seq): hit for at, each in enumerate(found) for hit in each.search.hits}


def _best(scores: dict[Key, float], request: RecallRequest) -> list[Key]:
    """Merges the namespaces' answers. The sort is stable, so each keeps the order that fusion gave it."""
    keys = sorted(scores, key=scores.__getitem__, reverse=True)[: request.limit]
    return keys if request.min_score is None else [key for key in keys if scores[key] >= request.min_score]


def _drop_the_beaten(found: list[_Found], request: RecallRequest) -> None:
    """Each namespace loads a whole answer's rows, and together they could take eight times the allowance."""
    leading = set(_best({key: hit.score for key, hit in _hits(found).items()}, request))
    for at, each in enumerate(found):
        each.search.hits = [hit for hit in each.search.hits if (at, hit.seq) in leading]
        each.rows = {seq: each.rows[seq] for seq in each.search.wanted()}


def _results(service: Service, found: _Found, hits: list[Hit], *, history: bool) -> dict[int, Result]:
    """By `seq`, for one namespace."""

    def placed(spots: Iterable[Spot]) -> list[Placed]:
        return [Placed(found.rows[seq], position) for seq, position in spots]

    results = {}
    for hit in hits:
        result = Result(
            found.name, Placed(found.rows[hit.seq], hit.position), hit.score, hit.votes, hit.parts
        )
        if hit.before or hit.after:
            result.before, result.after = placed(hit.before), placed(hit.after)
        results[hit.seq] = result
    if found.head and (chunks := {hit.seq: hit.chunk for hit in hits if hit.chunk is not None}):
        with service.store.read() as reader:
            for seq, spans in reader.spans(found.head, list(chunks)).items():
                # It may have been given other chunks since the search.
                if chunks[seq] < len(spans):
                    results[seq].passage = (spans[chunks[seq]][0], spans[chunks[seq]][1])
    if found.head and hits and history:
        with service.store.read() as reader:
            older = histories(reader, found.head, [found.rows[hit.seq].id for hit in hits])
        for result in results.values():
            result.placed.history = older[result.placed.memory.id]
    return results


def _explain(
    found: list[_Found], window_only: dict[Key, float], pushed_out: list[Key], displacers: list[Key]
) -> Explanation:
    def scored(key: Key, score: float = 0.0) -> Scored:
        return Scored(found[key[0]].name, found[key[0]].ids[key[1]], score)

    lists = {
        arm: [
            scored((at, seq), score)
            for at, each in enumerate(found)
            for seq, score in each.search.lists.get(arm, ())
        ]
        for arm in ARMS
    }
    return Explanation(
        {arm: sorted(listed, key=lambda row: row.score, reverse=True) for arm, listed in lists.items()},
        [scored(key, score) for key, score in window_only.items()],
        [scored(key).id for key in pushed_out],
        [scored(key).id for key in displacers],
        {name: cue for each in reversed(found) for name, cue in each.search.cues.items()},
    )
