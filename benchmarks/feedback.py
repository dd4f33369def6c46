"""`make ab-test DATA=DIR`: does an A/B test on feedback find the best `w`?

Histories are written one after another into one namespace. After each, questions are asked about histories
that are near and far by then. Each goes to one `w` at random, by header, and the results that the data set
marks as evidence are sent as feedback. The verdict is read from a real Prometheus, by the dashboard's own
queries. It is compared with what no operator could measure: every question asked under every `w`.
"""

import argparse
import itertools
import random
import signal
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.data import Corpus, Query
from benchmarks.quality import ndcg
from benchmarks.results import Result
from benchmarks.systems.nearfar import NAMESPACE, write_batch
from benchmarks.wire import Connection, request
from tests.deployment.prometheus import Prometheus, Viewer
from tests.support.servers import Server

WEIGHTS = ("0", "0.5", "0.8", "1")
WINDOW = 5000
PANELS = ("Recalls that helped", "Margin of error", "Helped, near", "Helped, far")


def grow(http: Connection, corpus: Corpus, rows: int) -> Iterator[tuple[list[Query], list[Query]]]:
    """Writes one history at a time. Yields the questions whose evidence is all near, and all far."""
    evidence = [(query, [corpus.number(id_) for id_ in query.relevant]) for query in corpus.queries]
    written = 0
    for _, history in itertools.groupby(corpus.records[:rows], lambda record: record["scene"]):
        numbers = range(written, written + len(list(history)))
        for batch in corpus.batches(numbers):
            http.send(write_batch(batch.with_vectors()))
        written = numbers.stop
        near = [query for query, at in evidence if min(at) >= written - WINDOW and max(at) < written]
        far = [query for query, at in evidence if max(at) < written - WINDOW]
        if near and far:
            yield near, far


def replay(corpus: Corpus, given: argparse.Namespace, result: Result) -> None:
    draw = random.Random(0)
    scores: dict[str, list[float]] = defaultdict(list)
    with (
        Server(window=WINDOW) as server,
        Prometheus(server.port) as prometheus,
        Connection(server.port) as http,
    ):
        viewer = Viewer(prometheus.url)
        for near, far in grow(http, corpus, given.rows):
            for _ in range(given.questions):
                query = draw.choice(far if draw.random() < given.far_share else near)
                asked = {
                    "namespace": NAMESPACE,
                    "query": query.text,
                    "vector": query.vector,
                    "as_of": query.as_of,
                }
                assigned = draw.choice(WEIGHTS)
                for w in WEIGHTS:
                    answer = http.send(request("POST", "/recall", asked, x_recall_w=w)).json()
                    found = [each["id"] for each in answer["results"]]
                    scores[w].append(ndcg(found, query.relevant))
                    if w == assigned:
                        used = [id_ for id_ in found if id_ in query.relevant]
                        feedback = {"namespace": NAMESPACE, "recall_id": answer["recall_id"], "used": used}
                        http.call("POST", "/feedback", feedback)
        result.notes.append(f"The other settings: {answer['settings'] | {'w': 'as above'}}.")
        viewer.wait_for_scrapes()
        shown = {
            title: {w: value for (_, w), value in viewer.read(title).items()}
            for title in (*PANELS, "Push-outs per recall", "Feedback received")
        }

    truth = {w: 100 * statistics.mean(score > 0 for score in scores[w]) for w in WEIGHTS}
    for w in WEIGHTS:
        cells = {title: values[w] * (100 if title in PANELS else 1) for title, values in shown.items()}
        result.record("Dashboard, at w", w, cells)
        paired = {
            "helped": truth[w],
            "NDCG@10": statistics.mean(scores[w]),
            "questions": len(scores[w]),
        }
        result.record("Every question, at w", w, paired)
    chosen = max(WEIGHTS, key=shown["Recalls that helped"].__getitem__)
    result.notes.append(f"Feedback chooses w = {chosen}; the best is {max(WEIGHTS, key=truth.__getitem__)}.")
    margin = 100 * shown["Margin of error"][chosen]
    result.at_most("Points lost by that choice", max(truth.values()) - truth[chosen], margin, "its margin")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.feedback", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="DIR", help="the folder that holds longmemeval-user")
    add("--rows", type=int, default=60_000, help="how many of its rows to write")
    add("--questions", type=int, default=20, help="how many to ask after each history")
    add("--far-share", type=float, default=0.3, help="the share of them whose answer is far")
    given = parser.parse_args()
    if not (given.data / "longmemeval-user").is_dir():
        parser.error("--data should name a folder that holds longmemeval-user; see benchmarks/README.md")
    if given.rows < 2 * WINDOW or given.questions < 1 or not 0 <= given.far_share <= 1:
        parser.error(f"give --rows from {2 * WINDOW}, --questions from 1 and --far-share from 0 to 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    options = f"--rows {given.rows} --questions {given.questions} --far-share {given.far_share}"
    result = Result("feedback", "sqlite", given.rows, f"{parser.prog} --data DIR {options}")
    started = time.monotonic()
    replay(Corpus(given.data / "longmemeval-user"), given, result)
    result.seconds = time.monotonic() - started
    print(f"\n{result.markdown()}")
    return int(result.missed)


if __name__ == "__main__":
    raise SystemExit(main())
