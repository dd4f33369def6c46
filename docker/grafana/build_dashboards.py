"""Writes the dashboards' JSON: `make dashboards`. Edit this file, not the JSON."""

import argparse
import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from panels import SETTING, bars, board, lines, number
from promql import CHOSEN, REPLICAS, SETTINGS, per, quantile, rate, series, total

HELPED = {"any": 'used!="none"', "near": 'used=~"near|both"', "far": 'used=~"far|both"'}


def far_vote() -> models.Dashboard:
    def helped(where: str, by: str = SETTINGS) -> str:
        return per(total("feedback_total", by, HELPED[where]), total("feedback_total", by), by)

    def pushed_out_a_recall(by: str) -> str:
        return per(total("pushed_out_total", by), total("recalls_with_far_rows_total", by), by)

    def over_time(name: str, divisor: str, by: str = "", *matchers: str) -> str:
        labels = f"{SETTINGS}, {by}" if by else SETTINGS
        return per(rate(name, labels, CHOSEN, *matchers), rate(divisor, SETTINGS, CHOSEN))

    outgrown = "recalls_with_far_rows_total"
    pushed_out = "Rows that the window alone would have returned, and that far rows displaced."
    a_recall = "Per recall in a namespace that has outgrown its window. A cost, not an error."
    any_used = "The share of feedback that names a result. The best w is the highest here."
    near_used = "The share of feedback that names a near row. Push-outs lower it."
    far_used = "The share of feedback that names a far row: what the far vote buys."
    feedback = total("feedback_total", SETTINGS)
    unhelped = per(total("feedback_total", SETTINGS, 'used="none"'), feedback)
    margin = f"1.96 * sqrt(({helped('any')}) * ({unhelped}) / {feedback})"
    return board(
        "nearfar-far-vote",
        "nearfar: what the far vote costs and buys",
        ["fusion", "w", "rerank"],
        {
            "In this time range": [
                number("Recalls", "At the chosen settings.", "locale", total("recalls_total", "")),
                number("Rows pushed out", pushed_out, "locale", total("pushed_out_total", "")),
                number("Pushed out per recall", a_recall, "short", pushed_out_a_recall("")),
                number("Helped by a far row", far_used, "percentunit", helped("far", "")),
            ],
            "Settings compared": [
                bars("Recalls that helped", any_used, "percentunit", helped("any")),
                bars("Helped, near", near_used, "percentunit", helped("near")),
                bars("Helped, far", far_used, "percentunit", helped("far")),
                bars(
                    "Margin of error",
                    "Of the share that helped, at 95%. Wait until a lead exceeds both margins together.",
                    "percentunit",
                    margin,
                ),
                bars("Feedback received", "Send it for every recall, helpful or not.", "locale", feedback),
                bars("Push-outs per recall", a_recall, "short", pushed_out_a_recall(SETTINGS)),
            ],
            "The cost over time": [
                lines(
                    "Push-outs per second",
                    pushed_out,
                    "short",
                    {SETTING: rate("pushed_out_total", SETTINGS, CHOSEN)},
                ),
                lines(
                    "Push-outs per recall, over time",
                    a_recall,
                    "short",
                    {SETTING: over_time("pushed_out_total", outgrown)},
                ),
                lines(
                    "Recalls with a push-out",
                    "As a share of those in a namespace that has outgrown its window.",
                    "percentunit",
                    {SETTING: over_time("recalls_with_push_out_total", outgrown)},
                ),
            ],
            "Votes": [
                lines(
                    "Displacers per recall, by votes held",
                    "The rows that took the places, by the arms that listed them.",
                    "short",
                    {"{{votes}}: " + SETTING: over_time("displacers_total", outgrown, "votes")},
                ),
                lines(
                    "Votes cast per recall, by arm",
                    "Rows on each arm's list.",
                    "short",
                    {"{{arm}}: " + SETTING: over_time("votes_total", "recalls_total", "arm")},
                ),
                lines(
                    "Votes won per recall, by arm",
                    "Votes held by the rows that were returned.",
                    "short",
                    {"{{arm}}: " + SETTING: over_time("winning_votes_total", "recalls_total", "arm")},
                ),
            ],
            "The gain over time": [
                lines(
                    title,
                    meaning,
                    "percentunit",
                    {SETTING: over_time("feedback_total", "feedback_total", "", HELPED[where])},
                )
                for title, meaning, where in (
                    ("Recalls that helped, over time", any_used, "any"),
                    ("Helped, near, over time", near_used, "near"),
                    ("Helped, far, over time", far_used, "far"),
                )
            ],
        },
    )


def service() -> models.Dashboard:
    def each_replica(name: str) -> str:
        return series(name, REPLICAS)

    recalls = 'route="recall_memories"'
    work = 'route!~"metrics|live|ready"'
    return board(
        "nearfar-service",
        "nearfar: service",
        ["instance"],
        {
            "Latency": [
                lines(
                    "Recall",
                    "From the request's arrival to its answer.",
                    "s",
                    {f"p{p}": quantile(p / 100, "request_seconds", "route", recalls) for p in (50, 95, 99)},
                ),
                lines(
                    "Recall by stage",
                    "Embedding the query; searching; reranking; loading the rows, and the index if need be.",
                    "s",
                    {
                        f"{{{{stage}}}} p{p}": quantile(p / 100, "recall_stage_seconds", "stage")
                        for p in (50, 95)
                    },
                ),
                lines(
                    "Every call, p95",
                    "By route.",
                    "s",
                    {"{{route}}": quantile(0.95, "request_seconds", "route", work)},
                ),
            ],
            "Traffic": [
                lines(
                    "Requests",
                    "Without scrapes and health checks.",
                    "reqps",
                    {"{{route}}": rate("request_seconds_count", "route", REPLICAS, work)},
                ),
                lines(
                    "Errors",
                    "503 is an outage or overload. A degraded recall had no vector for its query.",
                    "reqps",
                    {
                        "{{status}}": rate("errors_total", "status", REPLICAS),
                        "degraded recalls": rate("degraded_recalls_total", "", REPLICAS),
                        "recalls without their reranker": rate(
                            "recalls_without_reranker_total", "", REPLICAS
                        ),
                    },
                ),
                lines(
                    "Writes",
                    "Deleted rows include expired ones.",
                    "rowsps",
                    {verb: rate(f"rows_{verb}_total", "", REPLICAS) for verb in ("written", "deleted")},
                ),
            ],
            "Indexes": [
                lines(
                    "Index lag",
                    "Rows waiting for the far index. They are scanned meanwhile: slower, but never missed.",
                    "short",
                    {"{{instance}}": each_replica("index_pending_rows")},
                ),
                lines(
                    "Index loads and upkeep",
                    "Steady builds or restores mean that the indexes in use do not fit the budget.",
                    "ops",
                    {"{{event}}": rate("index_events_total", "event", REPLICAS)},
                ),
                lines(
                    "Loaded",
                    "Behind the proxy, each replica should hold only its share.",
                    "short",
                    {
                        "{{instance}} " + what: each_replica(f"index_{what}")
                        for what in ("rows", "namespaces")
                    },
                ),
            ],
            "Resources": [
                lines(
                    "Memory",
                    "Of the main process; the workers that store large batches come on top.",
                    "bytes",
                    {
                        "{{instance}} resident": f"process_resident_memory_bytes{{{REPLICAS}}}",
                        "{{instance}} indexes": each_replica("index_bytes"),
                        "{{instance}} budget": each_replica("index_budget_bytes"),
                    },
                ),
                lines(
                    "CPU",
                    "Of the main process, in cores.",
                    "short",
                    {"{{instance}}": f"rate(process_cpu_seconds_total{{{REPLICAS}}}[$__rate_interval])"},
                ),
                lines(
                    "Requests in flight",
                    "Being read, queued or answered. Past the limit, requests are shed.",
                    "short",
                    {"{{instance}}": each_replica("requests_in_flight")},
                ),
            ],
        },
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, built in (("far-vote", far_vote()), ("service", service())):
        (folder / f"{name}.json").write_text(
            json.dumps(built, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        )
