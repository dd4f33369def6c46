"""The nginx configuration by itself, in front of stand-ins that say who they are and can stall."""

import socket
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from nearfar.settings import Settings
from tests.deployment.proxies import REPLICAS, Nginx

PATIENCE = 20


class StandIn(BaseHTTPRequestHandler):
    """Answers with its port at once, and ends the answer only when `go_on` is set."""

    go_on = threading.Event()
    reached = threading.Event()

    def do_GET(self):
        self.reached.set()
        self.send_response(200)
        self.send_header("X-Seen-Id", self.headers["X-Request-Id"])
        self.end_headers()
        self.wfile.write(b"%d\n" % self.server.server_port)
        self.go_on.wait(PATIENCE * 2)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_ins():
    StandIn.go_on.set()
    with ExitStack() as stack:
        servers = [stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), StandIn)) for _ in REPLICAS]
        for server in servers:
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
        stack.callback(StandIn.go_on.set)
        yield servers


@pytest.fixture
def nginx(stand_ins):
    with Nginx(dict(zip(REPLICAS, (each.server_port for each in stand_ins), strict=True))) as proxy:
        yield proxy


@pytest.fixture
def http(nginx):
    with httpx.Client(base_url=nginx.url, trust_env=False, verify=False, timeout=PATIENCE) as client:
        yield client


def close(server):
    server.shutdown()
    server.server_close()


def owners(http, header):
    return [int(http.post("/memories", headers={header: f"name-{n}"}).text) for n in range(90)]


def test_when_a_replica_leaves_only_its_namespaces_move(http, stand_ins):
    before = owners(http, "X-Nearfar-Namespace")
    close(stand_ins[0])
    after = owners(http, "X-Nearfar-Namespace")
    moved = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    assert {old for old, _ in moved} == {stand_ins[0].server_port}
    assert len({new for _, new in moved}) == 2


def test_with_no_namespace_in_sight_a_key_keeps_to_one_replica(http):
    first = owners(http, "Authorization")
    assert len(set(first)) == 3
    assert owners(http, "Authorization") == first
    assert len({http.post("/memories", headers={"Authorization": "one"}).text for _ in range(6)}) == 1


@pytest.mark.parametrize("path", ["/export?namespace=a", "/import?namespace=a", "/mcp"])
def test_answers_are_passed_on_as_they_come(http, path):
    StandIn.go_on.clear()
    with http.stream("GET", path) as answer:
        assert int(next(answer.iter_lines()))
        StandIn.go_on.set()


def announce(nginx, path, size):
    """A connection that has sent the head of a request and one line of its body."""
    connection = socket.create_connection(("127.0.0.1", nginx.port), PATIENCE)
    connection.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n{{}}\n".encode())
    return connection


def test_an_import_of_any_size_is_passed_on_before_it_has_all_arrived(nginx):
    StandIn.reached.clear()
    with announce(nginx, "/import", 2**40):
        assert StandIn.reached.wait(PATIENCE)


def test_other_bodies_have_the_services_own_limit(nginx):
    limit = Settings.model_fields["max_body_bytes"].default
    with announce(nginx, "/memories/batch", limit + 1) as connection:
        refusal = connection.recv(4096)
    assert refusal.startswith(b"HTTP/1.1 413")
    assert b"application/problem+json" in refusal
    with announce(nginx, "/memories/batch", limit) as connection:
        StandIn.reached.clear()
        with suppress(ConnectionError):
            connection.sendall(b" " * (limit - 3))
        assert StandIn.reached.wait(PATIENCE)


def test_with_no_replica_left_the_answer_is_a_problem_document(http, stand_ins):
    for server in stand_ins:
        close(server)
    answer = http.post("/recall")
    assert (answer.status_code, answer.json()["status"], answer.headers["Retry-After"]) == (503, 503, "2")
    assert answer.headers["Content-Type"] == "application/problem+json"


def test_the_log_has_the_request_id_and_no_names(nginx, http):
    answer = http.get("/memories/private-id?namespace=private-name", headers={"Authorization": "private-key"})
    assert http.get("/metrics").json()["status"] == 404
    nginx.stop()
    assert answer.headers["X-Seen-Id"] in nginx.log()
    assert "private" not in nginx.log()
