"""The one way to recall."""

from collections.abc import Iterable, Mapping
from time import perf_counter
from typing import Any, TypeVar

from nearfar.cache.views import View
from nearfar.domain.ranking import ARMS
from nearfar.domain.recall import Answer, Explanation, RecallRequest, Scored
from nearfar.ranking.fused import push_out
from nearfar.service.parts import Service
from nearfar.service.recall.feedback import make_recall_id
from nearfar.service.recall.query import embed_query
from nearfar.service.recall.results import load_results
from nearfar.service.recall.search import Hit, Key, Ranked, Search, search

R = TypeVar("R", Hit, Ranked)


def recall(service: Service, request: RecallRequest, overrides: Mapping[str, Any] | None = None) -> Answer:
    """`overrides` are valid ranking settings that beat the request's own, as headers do."""
    service.upkeep.note_recall()
    question = embed_query(service, request)
    settings, names = request.overrides() | dict(overrides or {}), request.names()

    started = perf_counter()
    for attempt in service.cache.attempts(names, request.paths()):
        with attempt as views:
            searches = {name: search(service, views.get(name), question, settings) for name in names}
            hits = _best((hit for each in searches.values() for hit in each.hits), request)
            ids = _ids(views, searches) if request.explain else {}
            results, tokens = load_results(views, hits, request)

    window_only = _best((row for each in searches.values() for row in each.window_only), request)
    pushed_out, displacers = push_out([hit.key for hit in hits], [row.key for row in window_only])

    searching = sum(each.seconds for each in searches.values())
    service.metrics.stage["search"].observe(searching)
    service.metrics.stage["load"].observe(perf_counter() - started - searching)
    service.metrics.count_recall(
        searches[names[0]].ranking,
        has_far_rows=any(each.has_far_rows for each in searches.values()),
        votes_cast=[each.votes_cast for each in searches.values()],
        winners=[result.votes for result in results],
        pushed_out=len(pushed_out),
        displacers=[hit.votes for hit in hits if hit.key in displacers],
    )
    return Answer(
        results,
        make_recall_id((name, each.ranking, each.window_start) for name, each in searches.items()),
        len(pushed_out),
        {name: each.ranking for name, each in searches.items()},
        degraded=["near", "far"] if question.probe is None else [],
        tokens=tokens,
        explanation=_explain(list(searches.values()), ids, window_only, pushed_out, displacers)
        if request.explain
        else None,
    )


def _best(rows: Iterable[R], request: RecallRequest) -> list[R]:
    """Merges the namespaces' answers. The sort is stable, so each keeps the order that fusion gave it."""
    best = sorted(rows, key=lambda row: row.score, reverse=True)[: request.limit]
    return best if request.min_score is None else [row for row in best if row.score >= request.min_score]


def _ids(views: dict[str, View], searches: dict[str, Search]) -> dict[Key, str]:
    """Of all the rows that `explain` names."""
    ids: dict[Key, str] = {}
    for name, view in views.items():
        found = searches[name]
        seqs = {hit.spot.seq for hit in found.hits}
        seqs.update(row.key[1] for rows in (found.window_only, *found.lists.values()) for row in rows)
        with view.reader() as reader:
            ids |= {(name, link.seq): link.id for link in reader.links(view.head, "seq", list(seqs))}
    return ids


def _explain(
    searches: list[Search],
    ids: dict[Key, str],
    window_only: list[Ranked],
    pushed_out: list[Key],
    displacers: list[Key],
) -> Explanation:
    def scored(rows: Iterable[Ranked]) -> list[Scored]:
        ordered = sorted(rows, key=lambda row: row.score, reverse=True)
        return [Scored(key[0], ids[key], score) for key, score in ordered]

    return Explanation(
        {arm: scored(row for each in searches for row in each.lists.get(arm, ())) for arm in ARMS},
        scored(window_only),
        [ids[key] for key in pushed_out],
        [ids[key] for key in displacers],
        {name: cue for each in reversed(searches) for name, cue in each.cues.items()},
    )
