"""Three replicas behind real nginx, sharing Postgres through PgBouncer in transaction mode."""

import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from urllib.parse import quote

import httpx
import pytest

from tests.deployment.proxies import REPLICAS, Nginx, PgBouncer
from tests.support.harness import OWN_VECTORS, axis, ids, read_metrics, vectors
from tests.support.servers import Postgres, Server
from tests.support.traffic import eventually


@dataclass
class Cluster:
    postgres: Postgres
    replicas: list[Server]
    nginx: Nginx
    http: httpx.Client

    def send(self, through, path, namespace, **body):
        headers = {"X-Nearfar-Namespace": quote(namespace, safe="")}
        return self.http.post(through.url + path, json={"namespace": namespace, **body}, headers=headers)

    def recall(self, through, namespace, query, vector):
        answer = self.send(through, "/recall", namespace, query=query, vector=vector, limit=500)
        return answer.raise_for_status().json()

    def listed(self, through, namespace, **query):
        query = {"namespace": namespace, "limit": 500} | query
        page = self.http.get(f"{through.url}/memories", params=query).raise_for_status().json()
        rest = self.listed(through, namespace, cursor=page["next_cursor"]) if page["next_cursor"] else []
        return page["memories"] + rest

    def totals(self, metric):
        return [read_metrics(self.http.get(f"{each.url}/metrics").text)(metric) for each in self.replicas]


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(fsync=False, log_statement="ddl"))
        url = stack.enter_context(PgBouncer(postgres)).url(postgres.create_database())
        replicas = [Server(database_url=url, database_timeout_seconds=3, **OWN_VECTORS) for _ in REPLICAS]
        for replica in replicas:
            stack.push(replica)
        with ThreadPoolExecutor(len(replicas)) as pool:
            list(pool.map(Server.start, replicas))
        nginx = stack.enter_context(Nginx(dict(zip(REPLICAS, (r.port for r in replicas), strict=True))))
        yield Cluster(
            postgres, replicas, nginx, stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        )


class Writers:
    """Each writes batches of three rows through nginx, to a namespace of its own."""

    def __init__(self, cluster, prefix):
        self.cluster = cluster
        self.acknowledged = {f"{prefix}-{number}": [] for number in range(12)}
        self.refusals = []

    @contextmanager
    def running(self):
        done = threading.Event()
        with ThreadPoolExecutor(len(self.acknowledged)) as pool:
            writers = [pool.submit(self._write, name, done) for name in self.acknowledged]
            try:
                self.wait_for_progress()
                yield
                self.wait_for_progress()
            finally:
                done.set()
                for writer in writers:
                    writer.result()

    def _write(self, namespace, done):
        for batch in itertools.takewhile(lambda _: not done.wait(0.1), itertools.count()):
            rows = [
                {"id": f"{batch}/{n}", "content": f"batch {batch}", "vector": axis(1, n)} for n in range(3)
            ]
            answer = self.cluster.send(self.cluster.nginx, "/memories/batch", namespace, memories=rows)
            if answer.is_success:
                self.acknowledged[namespace].append(str(batch))
            else:
                self.refusals.append(answer)

    def wait_for_progress(self):
        before = {name: len(batches) for name, batches in self.acknowledged.items()}
        eventually(lambda: all(len(self.acknowledged[name]) > count + 1 for name, count in before.items()))

    def assert_nothing_is_lost(self):
        assert all(each.status_code == 503 and each.headers["Retry-After"] for each in self.refusals)
        for (namespace, batches), replica in itertools.product(
            self.acknowledged.items(), self.cluster.replicas
        ):
            stored = [memory["id"] for memory in self.cluster.listed(replica, namespace)]
            sizes = Counter(id_.partition("/")[0] for id_ in stored)
            assert set(batches) <= set(sizes)
            assert set(sizes.values()) == {3}
            assert stored[0] in ids(self.cluster.recall(replica, namespace, "batch", axis(1)))


def test_replicas_that_start_together_on_an_empty_database_migrate_it_once(cluster):
    assert cluster.postgres.log().count("CREATE TABLE memories ") == 1
    for replica in cluster.replicas:
        assert cluster.send(replica, "/memories", "start", content="up", vector=axis(1)).status_code == 201


def test_a_write_an_edit_and_a_delete_are_read_through_every_other_replica_at_once(cluster):
    def found(word, vector):
        answers = (cluster.recall(replica, "fresh", word, vector) for replica in cluster.replicas)
        return [[(each["content"], "lexical" in each["votes"]) for each in a["results"]] for a in answers]

    for writer, editor, deleter in itertools.permutations(cluster.replicas):
        cluster.send(writer, "/memories", "fresh", id="x", content="apples", vector=axis(1))
        assert found("apples", axis(1)) == [[("apples", True)]] * 3
        cluster.send(editor, "/memories", "fresh", id="x", content="pears", vector=axis(0, 1))
        assert found("apples", axis(0, 1)) == [[("pears", False)]] * 3
        cluster.send(deleter, "/memories/delete", "fresh", ids=["x"])
        assert found("pears", axis(0, 1)) == [[]] * 3


def test_parallel_writes_of_one_id_leave_one_row(cluster):
    def write(number):
        replica = cluster.replicas[number % 3]
        return cluster.send(replica, "/memories", "race", id="one", content=f"take {number}", vector=axis(1))

    with ThreadPoolExecutor(20) as pool:
        assert Counter(answer.status_code for answer in pool.map(write, range(20))) == {201: 1, 200: 19}
    (row,) = cluster.listed(cluster.nginx, "race")
    for replica in cluster.replicas:
        results = cluster.recall(replica, "race", "take", axis(1))["results"]
        assert [result["content"] for result in results] == [row["content"]]


def test_each_namespace_is_loaded_on_one_replica_only(cluster):
    names = [f"利用者 {number}/notes" for number in range(60)]
    before = cluster.totals("nearfar_index_namespaces")
    for name in names:
        cluster.send(cluster.nginx, "/memories", name, id="m", content="note", vector=axis(1))
        assert ids(cluster.recall(cluster.nginx, name, "note", axis(1))) == ["m"]
        # With no header, a namespace in the URL leads to the same replica.
        for path in ("/namespaces/", "/memories/m?namespace="):
            cluster.http.get(cluster.nginx.url + path + quote(name, safe="")).raise_for_status()
    shares = [
        now - then for now, then in zip(cluster.totals("nearfar_index_namespaces"), before, strict=True)
    ]
    assert sum(shares) == len(names)
    assert min(shares) > 0


def test_the_longest_names_and_a_large_batch_pass_through(cluster):
    name = "😀" * 512
    rows = [{"id": f"{n}{name}"[:512], "content": "note", "vector": v} for n, v in enumerate(vectors(1000))]
    assert cluster.send(cluster.nginx, "/memories/batch", name, memories=rows).status_code == 200
    url = f"{cluster.nginx.url}/memories/{quote(rows[0]['id'])}?namespace={quote(name)}"
    assert cluster.http.get(url, headers={"X-Nearfar-Namespace": quote(name)}).json()["position"] == 999


def test_an_export_and_an_import_pass_through(cluster):
    rows = [{"id": str(n), "content": f"note {n}", "vector": v} for n, v in enumerate(vectors(50))]
    cluster.send(cluster.nginx, "/memories/batch", "source", memories=rows).raise_for_status()
    exported = cluster.http.get(f"{cluster.nginx.url}/export?namespace=source").raise_for_status()
    chunks = iter(exported.content.splitlines(keepends=True))
    cluster.http.post(f"{cluster.nginx.url}/import?namespace=copy", content=chunks).raise_for_status()
    assert [row["id"] for row in cluster.listed(cluster.nginx, "copy")] == [row["id"] for row in rows[::-1]]


def test_an_mcp_host_is_answered_by_whichever_replica_it_reaches(cluster):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for number in range(6):
        headers = {"Accept": "application/json, text/event-stream", "X-Nearfar-Namespace": f"host-{number}"}
        assert '"recall"' in cluster.http.post(f"{cluster.nginx.url}/mcp", json=call, headers=headers).text


def test_killing_a_replica_loses_nothing(cluster):
    writers = Writers(cluster, "kill")
    before = cluster.totals("nearfar_rows_written_total")
    with writers.running():
        written = [
            now - then for now, then in zip(cluster.totals("nearfar_rows_written_total"), before, strict=True)
        ]
        busiest = cluster.replicas[written.index(max(written))]
        busiest.kill()
        for namespace in writers.acknowledged:
            assert ids(cluster.recall(cluster.nginx, namespace, "batch", axis(1)))
    busiest.start()
    writers.assert_nothing_is_lost()


@pytest.mark.parametrize("stop", [Postgres.stop, Postgres.kill])
def test_postgres_restarts_under_traffic(cluster, stop):
    writers = Writers(cluster, stop.__name__ + "-postgres")
    with writers.running():
        stop(cluster.postgres)
        eventually(lambda: writers.refusals)
        cluster.postgres.start()
    writers.assert_nothing_is_lost()
