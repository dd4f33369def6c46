"""`make bench-replicas DATA=DIR`: memory per replica behind nginx, and the unit costs of a large service."""

import argparse
import signal
import time
import timeit
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psycopg
from prometheus_client import generate_latest
from pydantic import SecretStr

from benchmarks.data import Corpus, FreshQueries
from benchmarks.measure import MIB, Latency, family, resident_mib, send_all
from benchmarks.results import Result
from benchmarks.wire import Connection, request
from nearfar.settings import Settings, load_settings
from nearfar.startup import open_service
from nearfar.sweep import sweep
from tests.deployment.proxies import REPLICAS, Nginx
from tests.support.harness import read_metrics
from tests.support.servers import Postgres, Server

ROWS_EACH = 1000
WARM_ROUNDS = 2


def cpu_seconds(pid: int) -> float:
    """Of a process and its descendants, those that have exited included."""
    return sum(sum(process.cpu_times()[:4]) for process in family(pid))


def routed(path: str, namespace: str, **body: object) -> bytes:
    return request("POST", path, {"namespace": namespace, **body}, x_nearfar_namespace=namespace)


def load(corpus: Corpus, names: Sequence[str], postgres: Postgres, url: str, result: Result) -> None:
    sizes = "SELECT pg_database_size(current_database()), pg_wal_lsn_diff(pg_current_wal_lsn(), '0/0')"
    with (
        Server(database_url=url) as server,
        Connection(server.port) as http,
        psycopg.connect(url) as database,
    ):

        def used() -> list[float]:
            disk, log = database.execute(sizes).fetchall()[0]
            database.rollback()
            return [disk, float(log), 1e6 * cpu_seconds(server.pid), 1e6 * cpu_seconds(postgres.pid)]

        before = used()
        for number, name in enumerate(names):
            rows = corpus.batch(range(number * ROWS_EACH, (number + 1) * ROWS_EACH)).with_vectors()
            http.send(routed("/memories/batch", name, memories=rows))
        costs = [(now - then) / (len(names) * ROWS_EACH) for now, then in zip(used(), before, strict=True)]
        server.stop()
        housekeeping(
            names, load_settings(database_url=SecretStr(url), data_dir=server.folder / "data"), result
        )
        snapshots = sum(path.stat().st_size for path in (server.folder / "data").rglob("*") if path.is_file())
    columns = ("database bytes", "WAL bytes", "service CPU µs", "Postgres CPU µs")
    cells = dict(zip(columns, costs, strict=True)) | {"snapshot bytes": snapshots / (len(names) * ROWS_EACH)}
    result.record("Writing", "a row with its vector", cells)


def housekeeping(names: Sequence[str], settings: Settings, result: Result) -> None:
    """What a replica spends on each namespace that it holds, with no traffic at all."""
    with open_service(settings, background=False) as service:

        def microseconds(work: Callable[[], object]) -> float:
            return 1e6 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=9)) / len(names)

        scrape = partial(generate_latest, service.metrics.registry)
        empty = microseconds(scrape)
        for name in names:
            service.cache.refresh(name)
        cells = {"a sweep": microseconds(partial(sweep, service)), "a scrape": microseconds(scrape) - empty}
    result.record("Housekeeping", "CPU µs a namespace", cells)


def serve(
    count: int, names: Sequence[str], fresh: FreshQueries, postgres: Postgres, url: str, result: Result
) -> None:
    """New replicas with empty disks, each of which builds the indexes that nginx sends its way."""
    with ExitStack() as stack:
        replicas = [stack.enter_context(Server(database_url=url)) for _ in range(count)]
        nginx = stack.enter_context(Nginx(dict(zip(REPLICAS, (r.port for r in replicas), strict=False))))
        for replica in replicas:
            send_all(replica.port, [routed("/recall", "empty", query=each.text) for each in fresh.take(20)])
        empty = [resident_mib(replica.pid) for replica in replicas]

        def recall_from_each(kind: str, rounds: int, *, by_text: bool = False) -> None:
            asked = [
                routed("/recall", name, query=query.text, **({} if by_text else {"vector": query.vector}))
                for name, query in zip(list(names) * rounds, fresh.take(len(names) * rounds), strict=True)
            ]
            parts = {"service": [r.pid for r in replicas], "Postgres": [postgres.pid], "nginx": [nginx.pid]}
            before = {part: sum(map(cpu_seconds, pids)) for part, pids in parts.items()}
            cells = {"p50 ms": Latency.of(send_all(nginx.port, asked)).p50}
            for part, pids in parts.items():
                cells[f"{part} CPU ms"] = 1000 * (sum(map(cpu_seconds, pids)) - before[part]) / len(asked)
            result.record("A recall", f"{kind}, {count} replicas", cells)

        recall_from_each("index built from Postgres", 1)
        recall_from_each("with its vector", WARM_ROUNDS)
        recall_from_each("by text", WARM_ROUNDS, by_text=True)
        for number, (replica, baseline) in enumerate(zip(replicas, empty, strict=True), 1):
            (reply,) = send_all(replica.port, [request("GET", "/metrics")])
            total = read_metrics(reply.body.decode())
            resident = resident_mib(replica.pid)
            cells = {
                "namespaces": int(total("nearfar_index_namespaces")),
                "empty MiB": baseline,
                "loaded MiB": resident,
                "estimated index MiB": total("nearfar_index_bytes") / MIB,
                "bytes a row": (resident - baseline) * MIB / total("nearfar_index_rows"),
            }
            result.record("Replica", f"{number} of {count}", cells)
        if count == 1:
            replicas[0].restart()
            recall_from_each("index loaded from its snapshot", 1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.replicas", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="DIR", help="the folder that holds longmemeval-user")
    add("--namespaces", type=int, default=200, help=f"of {ROWS_EACH} rows each")
    given = parser.parse_args()
    if not (given.data / "longmemeval-user").is_dir():
        parser.error("--data should name a folder that holds longmemeval-user; see benchmarks/README.md")
    if not 30 <= given.namespaces <= 1500:
        parser.error("--namespaces should be from 30 to 1500, which fit one replica's default budget")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    command = f"{parser.prog} --data DIR --namespaces {given.namespaces}"
    result = Result("replicas", "postgres", given.namespaces * ROWS_EACH, command)
    corpus, names = Corpus(given.data / "longmemeval-user"), [f"user-{n}" for n in range(given.namespaces)]
    fresh, started = FreshQueries(corpus.queries), time.monotonic()
    with Postgres() as postgres:
        url = postgres.create_database()
        load(corpus, names, postgres, url, result)
        for count in (1, 2, 3):
            serve(count, names, fresh, postgres, url, result)
    result.seconds = time.monotonic() - started
    print(f"\n{result.markdown()}")


if __name__ == "__main__":
    main()
