"""Correctness at full size: lists against brute force, the identities, the metrics, and long plain text."""

import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.data import BATCH, Query, as_memory, read_memories, read_queries
from benchmarks.measure import Latency, seconds_for, send_all
from benchmarks.quality import TIE, WINDOW, cosines, list_overlap, ndcg
from benchmarks.results import Plan, Result
from benchmarks.systems.nearfar import WARM_UP, Nearfar, write_batch

FUSIONS = ("absolute", "rrf", "relative")
RRF_K = 60
# What each metric of a recall should have gained, by name and the value of its `arm` or `votes` label.
Tally = Counter[tuple[str, str]]


def run(plan: Plan, result: Result) -> None:
    with ExitStack() as stack:
        service = Nearfar(stack, plan)
        written, indexed = service.load(range(plan.rows))
        result.record(
            "Load",
            "with vectors",
            {"rows/s": plan.rows / written, "written s": written, "indexed s": indexed},
        )
        check_speed(plan, result, service)
        check_lists(plan, result, service)
        check_identities(plan, result, service)
        check_metrics(plan, result, service)
    check_long_text(plan, result)


def check_speed(plan: Plan, result: Result, service: Nearfar) -> None:
    service.recalls(WARM_UP, vector=None)
    service.rest()
    result.record("Memory at rest", service.name, service.memory())
    service.recalls(WARM_UP)
    recall = Latency.of(send_all(service.port, [service.search(query) for query in plan.corpus.queries]))
    vectors, times = plan.corpus.vectors(range(plan.rows)), []
    for query in plan.corpus.queries:
        started = time.perf_counter()
        np.matmul(vectors, query.vector)
        times.append((time.perf_counter() - started) * 1000)
    scan = Latency.of_times(times)
    result.record("Latency", "recall over HTTP", recall.cells())
    result.record("Latency", "numpy scan, one thread", scan.cells())
    result.at_most("Recall p50, ms", recall.p50, scan.p50, "one numpy scan")


def check_lists(plan: Plan, result: Result, service: Nearfar) -> None:
    corpus = plan.corpus
    scores = cosines(corpus, plan.rows, corpus.queries)
    for label, settings in {
        "defaults": {},
        "window 5,000, reach 25,000": {"window": 5000, "reach": 25_000},
    }.items():
        near = range(max(0, plan.rows - settings.get("window", WINDOW)), plan.rows)
        far = range(max(0, plan.rows - settings.get("reach", plan.rows)), near.start)
        wrong, shares = 0, []
        for query, line in zip(corpus.queries, scores, strict=True):
            lists = service.lists(query, **settings)
            listed = line[[corpus.number(entry["id"]) for entry in lists["near"]]]
            wrong += not (
                list_overlap(corpus, line, lists["near"], near) == 1
                and np.allclose(listed, [entry["score"] for entry in lists["near"]], rtol=0, atol=TIE)
                and np.all(np.diff(listed) <= TIE)
            )
            shares.append(list_overlap(corpus, line, lists["far"], far))
        result.at_most(f"Near lists that differ from brute force, {label}", wrong, 0)
        result.at_least(f"Far overlap with brute force, {label}", fmean(shares), 0.98)


def check_identities(plan: Plan, result: Result, service: Nearfar) -> None:
    for fusion in FUSIONS:
        broken = sum(not identities_hold(service, query, fusion) for query in plan.corpus.queries)
        result.at_most(f"Queries that break an identity, {fusion}", broken, 0)


def identities_hold(service: Nearfar, query: Query, fusion: str) -> bool:
    def ask(**settings: Any) -> tuple[list[tuple[str, float]], Any]:
        answer = service.http.send(service.search(query, fusion=fusion, explain=True, **settings)).json()
        return [(row["id"], row["score"]) for row in answer["results"]], answer["explain"]["lists"]

    window_only, own_lists = ask(prior="step", reach=WINDOW)
    closed = [ask(prior="step", far_limit=0), ask(prior="step", w=0), ask(prior="step", reach=WINDOW // 2)]
    whole, lists = ask(prior="step", w=1)
    # At w = 1 the age curve is flat, which weights no row at all.
    unweighted, _ = ask(prior="age", w=1)
    return (
        bool(window_only)
        and all(answer == window_only for answer, _ in closed)
        and all(others["near"] == own_lists["near"] for _, others in [*closed, (whole, lists)])
        and whole == unweighted
        and (fusion != "rrf" or is_plain_rrf(whole, lists))
    )


def is_plain_rrf(answer: list[tuple[str, float]], lists: Any) -> bool:
    fused: dict[str, float] = defaultdict(float)
    for arm in ("near", "far", "lexical"):
        for rank, entry in enumerate(lists[arm]):
            fused[entry["id"]] += 1 / (RRF_K + rank + 1)
    best = sorted(fused.values(), reverse=True)[: len(answer)]
    scores = [score for _, score in answer]
    return np.allclose(scores, best) and np.allclose(scores, [fused[id] for id, _ in answer])


def check_metrics(plan: Plan, result: Result, service: Nearfar) -> None:
    def read() -> Tally:
        totals: Tally = Counter()
        for sample in service.metrics():
            if "fusion" in sample.labels and sample.name.endswith("_total"):
                name = sample.name.removeprefix("nearfar_").removesuffix("_total")
                totals[name, sample.labels.get("arm") or sample.labels.get("votes", "")] += int(sample.value)
        return totals

    before = read()
    expected: Tally = Counter()
    for fusion in FUSIONS:
        for query in plan.corpus.queries:
            expected += tally(service.http.send(service.search(query, fusion=fusion, explain=True)).json())
            expected["recalls_with_far_rows", ""] += plan.rows > WINDOW
    gained = read() - before
    names = sorted(expected | gained)
    for name in names:
        result.record(
            "Counted", " ".join(name).strip(), {"responses": expected[name], "/metrics": gained[name]}
        )
    result.at_most(
        "Metrics that disagree with the responses", sum(expected[n] != gained[n] for n in names), 0
    )


def tally(answer: Any) -> Tally:
    counts: Tally = Counter({("recalls", ""): 1})
    counts["pushed_out", ""] = answer["pushed_out"]
    counts["recalls_with_push_out", ""] = int(bool(answer["explain"]["pushed_out"]))
    for arm, entries in answer["explain"]["lists"].items():
        counts["votes", arm] = len(entries)
    for row in answer["results"]:
        counts.update(("winning_votes", arm) for arm in row["votes"])
        if row["id"] in answer["explain"]["displacers"]:
            counts["displacers", "+".join(row["votes"]) or "none"] += 1
    return counts


def check_long_text(plan: Plan, result: Result) -> None:
    """One history a namespace. A reduced run takes the same share of the histories as of the other rows."""
    folder = plan.data / "longmemeval-long"
    questions = read_queries(folder)
    questions = questions[: max(1, len(questions) * plan.rows // plan.corpus.size)]
    scenes: dict[str, list[dict[str, Any]]] = {question["scene"]: [] for question in questions}
    for record in read_memories(folder):
        if record["scene"] in scenes:
            scenes[record["scene"]].append(as_memory(record))
    rows = sum(map(len, scenes.values()))
    with ExitStack() as stack:
        service = Nearfar(stack, replace(plan, store="sqlite"))
        writes = [
            write_batch(memories[start : start + BATCH], scene)
            for scene, memories in scenes.items()
            for start in range(0, len(memories), BATCH)
        ]
        seconds = seconds_for(service.port, writes)
        stored = sum(service.describe(scene)["memories"] for scene in scenes)
        points, altered = [], 0
        for question in questions:
            body = {"namespace": question["scene"], "query": question["query"], "as_of": question["as_of"]}
            reply = service.http.call("POST", "/recall", body)
            points.append(ndcg(service.ids(reply), frozenset(question["relevant"])))
            sent = {memory["id"]: memory["content"] for memory in scenes[question["scene"]]}
            altered += sum(row["content"] != sent[row["id"]] for row in reply.json()["results"])
    figures = {"rows": rows, "rows/s": rows / seconds, "questions": len(points), "NDCG@10": fmean(points)}
    result.record("Long turns as plain text", "SQLite", figures)
    result.at_least("Long turns stored", stored, rows, "all")
    result.at_most("Long turns that came back altered", altered, 0)
    # Chance would find a few in a hundred. How well they rank is for the evaluation to judge.
    result.at_least(
        "Share of their questions with evidence in the best 10", fmean(p > 0 for p in points), 0.8
    )
