"""A real server with more to do than it may take on, and with clients that stall."""

import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearfar.api.connection import MAX_HEAD_BYTES, MAX_URL_BYTES
from nearfar.api.inputs import MAX_VALUES
from nearfar.domain.value_count import ValueCount
from nearfar.errors import TooLargeError
from tests.support.harness import OWN_VECTORS, axis, read_metrics
from tests.support.keyed import ADMIN, admin_key_file, bearer
from tests.support.servers import Server
from tests.support.traffic import client_of, eventually

MIB = 2**20
REQUESTS, BYTES = 12, 16 * MIB
RECALL = {"query": "text", "vector": axis(1)}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    key_file = admin_key_file(tmp_path_factory.mktemp("keys"))
    limits = {"max_requests_in_flight": REQUESTS, "max_bytes_in_flight": BYTES, "max_body_bytes": 8 * MIB}
    with Server(admin_key_file=key_file, **limits, **OWN_VECTORS) as running:
        yield running


@pytest.fixture(scope="module")
def impatient():
    with Server(client_timeout_seconds=0.5, **OWN_VECTORS) as running:
        yield running


@pytest.fixture
def client(server):
    with client_of(server) as opened:
        yield opened


@pytest.fixture
def keys(client):
    return [client.post("/keys", json={"admin": True}).json()["key"] for _ in range(3)]


@pytest.fixture
def sockets():
    with ExitStack() as stack:
        yield stack


def connect(sockets, server, first_bytes=b""):
    connection = sockets.enter_context(socket.socket())
    connection.settimeout(30)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 16 * 1024)
    connection.connect(("127.0.0.1", server.port))
    connection.sendall(first_bytes)
    return connection


def head(call, key="none", length=0):
    lines = (
        f"{call} HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {key}",
        f"Content-Length: {length}",
    )
    return "\r\n".join((*lines, "", "")).encode()


def answer(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def recall(client, key, padding=0):
    return client.post("/recall", content=json.dumps(RECALL) + " " * padding, headers=bearer(key))


def shed(response, status):
    return response.status_code == status and response.headers["Retry-After"] == "1"


def store_long_memories(client):
    """12 MB, which is more than the kernel buffers. Metadata is quicker to store than content."""
    for _ in range(2):
        memories = [{"content": "text", "metadata": {"a": "x" * 60_000}, "vector": axis(1)}] * 100
        client.post("/memories/batch", json={"namespace": "long", "memories": memories}).raise_for_status()


def test_one_key_gets_half_of_the_requests_and_health_answers_when_all_are_taken(
    server, client, keys, sockets
):
    for key, status_for_another in ((keys[0], 200), (keys[1], 503)):
        for _ in range(REQUESTS // 2):
            asking = head("POST /recall", key, 100)[:-2] + b"Expect: 100-continue\r\n\r\n"
            assert b"100 Continue" in connect(sockets, server, asking).recv(100)
        assert shed(recall(client, key), 429)
        assert recall(client, keys[2]).status_code == status_for_another
    assert [client.get(path).status_code for path in ("/health/ready", "/metrics")] == [200, 200]
    sockets.close()
    eventually(lambda: recall(client, keys[0]).status_code == 200)


def test_bodies_being_read_use_up_the_bytes_and_small_requests_go_on(server, client, keys, sockets):
    held = 0
    for key, other, status in ((keys[0], keys[0], 429), (keys[1], keys[2], 503)):
        held += 8 * MIB - 1000
        connect(sockets, server, head("POST /recall", key, 8 * MIB) + b" " * (8 * MIB - 1000))
        eventually(lambda held=held: bytes_in_flight(client) == held)
        assert shed(recall(client, other, padding=MIB), status)
        assert recall(client, other).status_code == 200
    sockets.close()
    eventually(lambda: bytes_in_flight(client) == 0)
    assert recall(client, keys[0], padding=7 * MIB).status_code == 200


def bytes_in_flight(client):
    return read_metrics(client.get("/metrics").text)("nearfar_bytes_in_flight")


def test_answers_that_are_not_read_use_up_the_bytes_too(server, client, keys, sockets):
    store_long_memories(client)
    unread = connect(sockets, server, head("GET /memories?namespace=long&limit=500", keys[0]))
    unread.recv(1, socket.MSG_PEEK)
    assert shed(client.get("/memories?namespace=long&limit=500"), 503)
    assert len(answer(unread)[1]["memories"]) > 1
    eventually(lambda: client.get("/memories?namespace=long&limit=500").status_code == 200)


def test_an_unread_answer_of_any_size_leaves_room_for_other_keys(server, client, keys, sockets):
    for _ in range(2):
        store_long_memories(client)
    unread = connect(sockets, server, head("GET /memories?namespace=long&limit=500", keys[0]))
    unread.recv(1, socket.MSG_PEEK)
    assert recall(client, keys[1], padding=MIB).status_code == 200
    sockets.close()
    eventually(lambda: bytes_in_flight(client) == 0)


def test_one_key_gets_half_of_the_exports_and_imports(server, client, keys, sockets):
    def export(key):
        return client.get("/export?namespace=moved", headers=bearer(key))

    client.post("/memories", json={"namespace": "moved", "content": "text", "vector": axis(1)})
    for key, status_for_another in ((keys[0], 200), (keys[1], 503)):
        for _ in range(4):
            asking = head("POST /import", key, 100)[:-2] + b"Expect: 100-continue\r\n\r\n"
            assert b"100 Continue" in connect(sockets, server, asking).recv(100)
        refused = export(key)
        assert (shed(refused, 429), "imports" in refused.text) == (True, True)
        assert export(keys[2]).status_code == status_for_another
    sockets.close()
    eventually(lambda: export(keys[0]).status_code == 200)


def test_a_key_that_may_only_read_is_refused_before_it_sends_a_batch_or_a_file(server, client, sockets):
    key = client.post("/keys", json={"grants": [{"prefix": "", "access": "read"}]}).json()["key"]
    for call in ("POST /memories/batch", "POST /import"):
        assert answer(connect(sockets, server, head(call, key, MIB)))[0] == 403


def test_a_flood_of_large_bodies_is_shed_in_bounded_memory(server, client, keys):
    process, peak = psutil.Process(server.pid), 0
    before = process.memory_info().rss
    body = json.dumps(RECALL).encode() + b" " * (7 * MIB)

    def send(n):
        nonlocal peak
        response = client.post("/recall", content=body, headers=bearer(keys[n % 3]))
        peak = max(peak, process.memory_info().rss)
        return response.status_code, response.headers.get("Retry-After")

    with ThreadPoolExecutor(24) as pool:
        answers = set(pool.map(send, range(120)))
    assert {(200, None)} < answers <= {(200, None), (429, "1"), (503, "1")}
    assert peak - before < 5 * BYTES


def test_a_body_over_the_limit_is_refused_as_it_streams(server, client, sockets):
    assert answer(connect(sockets, server, head("POST /recall", ADMIN, 2**40)))[0] == 413
    chunked = client.post("/memories/batch", content=(b" " * MIB for _ in range(40)))
    assert (chunked.status_code, chunked.json()["detail"][:23]) == (413, "body: is over the limit")


def test_a_body_of_too_many_values_is_refused_before_it_is_parsed(client):
    dense = json.dumps({"query": "∀", "filter": {"a": [{}] * MAX_VALUES}}, ensure_ascii=False)
    for body in (dense.encode(), dense.encode("utf-16"), iter([dense.encode()])):
        response = client.post("/recall", content=body)
        assert (response.status_code, "JSON values" in response.text) == (413, True)
    marks_in_text = {"content": '\\",:[{' * 80_000, "vector": axis(1)}
    assert client.post("/memories", json=marks_in_text).status_code == 201
    assert client.post("/memories/delete", json={"ids": list(map(str, range(100_000)))}).status_code == 200


@given(st.lists(st.text('\\",:[{a'), min_size=1), st.integers(1, 9))
def test_values_are_counted_wherever_the_parts_are_cut(strings, step):
    values, body = ValueCount(MAX_VALUES), json.dumps(strings).encode()
    for start in range(0, len(body), step):
        values.add(body[start : start + step])
    values.add(b"," * (MAX_VALUES - len(strings)))
    with pytest.raises(TooLargeError):
        values.add(b",")


def test_connections_and_heads_are_bounded(server, client, sockets):
    status, problem = answer(connect(sockets, server, b"GET / HTTP/1.1\r\nCookie: " + b"a" * 82_000))
    assert (status, problem["detail"][:8]) == (431, "headers:")
    assert answer(connect(sockets, server, b"not HTTP\r\n\r\n"))[0] == 400
    last = [connect(sockets, server) for _ in range(4 * REQUESTS + 1)][-1]
    assert answer(last)[0] == 503
    sockets.close()
    eventually(lambda: answer(connect(sockets, server, head("GET /health/live")))[0] == 200)


def test_the_limits_on_a_head_are_exact_even_when_it_arrives_whole(server, sockets):
    def status(call, size=0):
        padded = (head(call)[:-2] + b"Cookie: a").ljust(size - 4, b"a") + b"\r\n\r\n"
        return answer(connect(sockets, server, padded))[0]

    assert [status("GET /health/live", MAX_HEAD_BYTES + more) for more in (0, 1)] == [200, 431]
    urls = ("/health/live?".ljust(MAX_URL_BYTES + more, "a") for more in (0, 1, 100_000))
    assert [status(f"GET {url}") for url in urls] == [200, 414, 414]


def test_an_offer_of_http2_is_ignored_and_the_body_is_read(server, sockets):
    body = json.dumps(RECALL).encode()
    offer = head("POST /recall", ADMIN, len(body))[:-2] + b"Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n"
    connection = connect(sockets, server, offer + body)
    assert answer(connection)[0] == 200
    connection.sendall(offer[:-2] + b"Expect: 100-continue\r\n\r\n")
    assert b"100 Continue" in connection.recv(100)
    connection.sendall(body)
    assert answer(connection)[0] == 200
    assert answer(connect(sockets, server, head("CONNECT /")))[0] == 400


def test_a_stalled_sender_is_cut_off(impatient, sockets):
    silent, half_a_head = connect(sockets, impatient), connect(sockets, impatient, b"GET /health/li")
    stalled = connect(sockets, impatient, head("POST /memories", length=MIB) + b" " * (MIB - 1))
    trickle = connect(sockets, impatient, head("POST /memories", length=MIB))
    with pytest.raises(ConnectionError):  # noqa: PT012
        for _ in range(600):
            trickle.sendall(b" ")
            time.sleep(0.05)
    assert answer(stalled)[0] == 408
    assert silent.recv(1) == half_a_head.recv(1) == b""


def test_a_steady_sender_and_an_idle_connection_are_left_alone(impatient, sockets):
    idle = connect(sockets, impatient, head("GET /health/live"))
    answer(idle)
    body = json.dumps(RECALL).encode().ljust(75 * 8192)
    steady = connect(sockets, impatient, head("POST /recall", length=len(body)))
    for start in range(0, len(body), 8192):
        steady.sendall(body[start : start + 8192])
        time.sleep(0.02)
    idle.sendall(head("GET /health/live"))
    assert answer(steady)[0] == answer(idle)[0] == 200


def test_a_stalled_reader_is_cut_off(impatient, sockets):
    with client_of(impatient) as client:
        store_long_memories(client)
    unread = connect(sockets, impatient, head("GET /memories?namespace=long&limit=500"))
    unread.recv(1, socket.MSG_PEEK)
    process = psutil.Process(impatient.pid)
    eventually(lambda: all(each.raddr != unread.getsockname() for each in process.net_connections()))
    with suppress(ConnectionResetError), pytest.raises(http.client.IncompleteRead):
        answer(unread)
