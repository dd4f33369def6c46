"""Who gets in: with no keys, with keys, and what checking them costs the database."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearfar.api.middleware import keyring
from nearfar.errors import StoreUnavailableError
from tests.support.harness import OWN_VECTORS
from tests.support.keyed import bearer, make_key
from tests.support.servers import Server

PUBLIC = ["/health/live", "/health/ready", "/metrics", "/docs", "/openapi.json"]


@pytest.fixture
def running(start_embedded):
    return start_embedded(**OWN_VECTORS)


@pytest.fixture
def lookups(monkeypatch):
    """The digests that each query for keys asked about."""
    asked, look_up = [], keyring.access_by_digest

    def counted(store, digests):
        asked.append(set(digests))
        return look_up(store, digests)

    monkeypatch.setattr(keyring, "access_by_digest", counted)
    return asked


def test_with_no_keys_loopback_names_are_served(running):
    for host in ("localhost", "LocalHost:8000", "127.0.0.1:9", "127.8.8.8", "[::1]", "[::1]:8000"):
        running.call("GET", "/namespaces", headers={"Host": host})
        running.call("GET", "/namespaces", headers={"Host": host, "Origin": f"http://{host}"})
    running.call("GET", "/namespaces", headers=bearer("a placeholder that some client insists on"))


def test_with_no_keys_other_host_names_are_refused(running):
    hosts = ("site.example", "site.example:8000", "localhost.example", "127.0.0.1.example", "0.0.0.0", "")
    for host in hosts:
        for path in ("/namespaces", *PUBLIC):
            assert running.call("GET", path, headers={"Host": host}, expect=403)["detail"].startswith("Host:")


def test_with_no_keys_other_web_pages_are_refused(running):
    origins = ("http://site.example", "null", "http://127.0.0.1:3000", "http://127.0.0.1.example")
    for headers in (*({"Origin": origin} for origin in origins), {"Sec-Fetch-Site": "cross-site"}):
        for path, body in (("/memories", {"content": "planted"}), ("/keys", {"admin": True})):
            assert running.call("POST", path, body, headers=headers, expect=403)["detail"].startswith(
                "Origin:"
            )
    assert running.listed() == []
    assert running.http.get("/docs", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_with_keys_every_call_but_the_public_ones_needs_one(running):
    _, key = make_key(running, admin=True)
    calls = [
        (method, path.replace("{", "").replace("}", ""))
        for path, methods in running.call("GET", "/openapi.json")["paths"].items()
        for method in methods
        if path not in PUBLIC
    ]
    others = [("POST", "/mcp"), ("GET", "/not-a-call"), ("POST", "/metrics"), ("POST", "/inspector/x")]
    assert len(calls) > 15
    for method, path in calls + others:
        response = running.http.request(method, path)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    for wrong in (key[:-1], key + "0", key.upper(), ""):
        running.call("GET", "/namespaces", headers={"Authorization": f"Bearer {wrong}"}, expect=401)
    running.call("GET", "/namespaces", headers={"Authorization": f"Basic {key}"}, expect=401)

    anywhere = {"Host": "memory.example", "Origin": "https://app.example"}
    running.call("GET", "/namespaces", headers=anywhere | {"Authorization": f"bearer  {key}"})
    for path in PUBLIC:
        assert running.http.get(path, headers=anywhere).status_code == 200


def test_a_server_that_others_can_reach_is_never_open(start_embedded):
    start_embedded(host="0.0.0.0", **OWN_VECTORS).call("GET", "/namespaces", expect=401)


def test_it_refuses_to_listen_beyond_loopback_without_a_key():
    with pytest.raises(RuntimeError, match=r"NEARFAR_HOST: .* `nearfar keys create") as refusal:
        Server(host="0.0.0.0", **OWN_VECTORS).__enter__()
    assert "Traceback" not in str(refusal.value)


def test_a_key_in_use_is_not_looked_up_for_each_request(running, lookups):
    _, key = make_key(running, admin=True)
    began = time.monotonic()
    for _ in range(200):
        running.call("GET", "/not-a-call", headers=bearer(key), expect=404)
    assert 1 <= len(lookups) <= 2 + 4 * (time.monotonic() - began)


def test_wrong_keys_share_paced_queries_and_a_new_key_still_works(running, lookups):
    make_key(running, admin=True)
    began = time.monotonic()
    with ThreadPoolExecutor(40) as pool:
        refused = pool.map(lambda n: running.http.get("/keys", headers=bearer(f"wrong-{n}")), range(400))
        running.call("GET", "/keys", headers=bearer(make_key(running, admin=True)[1]))
        assert {response.status_code for response in refused} == {401}
    assert len(set().union(*lookups)) == 401
    assert len(lookups) <= 2 + (time.monotonic() - began) / keyring.PAUSE_SECONDS


def test_when_keys_cannot_be_checked_nobody_gets_in_and_health_answers(running, monkeypatch):
    def down(*_):
        raise StoreUnavailableError(None, "down", None)

    running.call("GET", "/namespaces")
    _, key = make_key(running, admin=True)
    with monkeypatch.context() as patch:
        patch.setattr(keyring, "has_ever_had_a_key", down)
        for headers in ({}, bearer(key)):
            response = running.http.get("/namespaces", headers=headers)
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        running.call("GET", "/health/live")
    running.call("GET", "/namespaces", headers=bearer(key))
