"""Keys: their grants, what they hide, and the ways to make and revoke them."""

import pytest

from nearfar.commands.main import main
from nearfar.domain.memory import Draft
from nearfar.errors import ConfigurationError
from nearfar.store.revision import Incoming
from tests.support.harness import OWN_VECTORS, axis
from tests.support.keyed import ADMIN, admin_key_file, bearer, make_key


@pytest.fixture
def key_file(tmp_path):
    return admin_key_file(tmp_path)


@pytest.fixture
def start_as_admin(start, key_file):
    def start_one():
        running = start(admin_key_file=key_file, **OWN_VECTORS)
        running.http.headers.update(bearer(ADMIN))
        return running

    return start_one


def calls_in(namespace, recall_id="x"):
    """Every call that names a namespace: the reads, then the writes."""
    memory, body = {"id": "m", "content": "text", "vector": axis(1)}, {"namespace": namespace}
    query = f"?namespace={namespace}"
    reads = [
        ("POST", "/recall", body | {"query": "text", "vector": axis(1)}),
        ("POST", "/recall", {"namespaces": ["own", namespace], "query": "text", "vector": axis(1)}),
        ("POST", "/feedback", body | {"recall_id": recall_id, "used": ["m"]}),
        ("POST", "/memories/get", body | {"ids": ["m"]}),
        ("GET", "/memories" + query, None),
        ("GET", f"/memories/m{query}&history=true", None),
        ("GET", f"/namespaces/{namespace}", None),
    ]
    # The last batch is large enough to be read in a worker process.
    writes = [
        ("POST", "/memories", body | memory),
        ("POST", "/memories/batch", body | {"memories": []}),
        ("POST", "/memories/batch", body | {"memories": [memory]}),
        ("POST", "/memories/batch", body | {"memories": [memory | {"content": "long " * 30_000}]}),
        ("PATCH", "/memories/m" + query, {"pinned": True}),
        ("POST", "/memories/reorder", body),
        ("PATCH", f"/namespaces/{namespace}", {"settings": {"window": 5}}),
        ("POST", "/memories/delete", body | {"filter": {"a": 1}, "dry_run": True}),
        ("DELETE", "/memories/m" + query, None),
        ("POST", "/memories/delete", body | {"ids": ["m"]}),
        ("DELETE", f"/namespaces/{namespace}", None),
    ]
    return reads, writes


def test_a_tenant_writes_its_own_reads_a_shared_one_and_learns_nothing_of_the_rest(start_as_admin):
    running = start_as_admin()
    grants = [{"prefix": "own", "access": "write"}, {"namespace": "shared", "access": "read"}]
    tenant = bearer(running.call("POST", "/keys", {"grants": grants})["key"])

    def recall_id(namespace):
        return running.recall("text", vector=axis(1), namespace=namespace)["recall_id"]

    def what_the_tenant_sees():
        reads, writes = calls_in("theirs")
        refusals = [running.call(*call, headers=tenant, expect=403) for call in reads + writes]
        listings = [
            running.call("GET", "/namespaces", headers=tenant, **query)
            for query in ({}, {"prefix": "t"}, {"limit": 2}, {"cursor": "c2hhcmVk"})
        ]
        return refusals, listings, running.recall("text", namespace="own", headers=tenant)["results"]

    for namespace in ("own", "shared"):
        running.remember("text", id="m", vector=axis(1), namespace=namespace)
    before_theirs_exists = what_the_tenant_sees()
    kept = running.remember("text", id="m", vector=axis(1), namespace="theirs")
    assert what_the_tenant_sees() == before_theirs_exists
    assert running.listed(namespace="theirs") == [kept]
    assert "theirs" not in running.http.get("/metrics", headers=tenant).text

    reads, writes = calls_in("shared", recall_id("shared"))
    for call in reads:
        running.call(*call, headers=tenant)
    for call in writes:
        assert "may not write 'shared'" in running.call(*call, headers=tenant, expect=403)["detail"]
    running.remember("text", id="m", vector=axis(1), namespace="own-2")
    reads, writes = calls_in("own-2", recall_id("own-2"))
    for call in reads + writes:
        running.call(*call, headers=tenant)
    for call in (("GET", "/keys"), ("POST", "/keys", {"admin": True}), ("DELETE", "/keys/any")):
        assert "admin key" in running.call(*call, headers=tenant, expect=403)["detail"]


def test_no_character_of_a_grant_is_a_wildcard(start_as_admin):
    running = start_as_admin()
    names = ["ANN_LEE", "ann-lee", "ann_lee", "ann_lee2", "annXlee"]
    for name in names:
        running.remember("text", vector=axis(1), namespace=name)
    for grant, expected in (
        ({"namespace": "ann_lee"}, ["ann_lee"]),
        ({"prefix": "ann_lee"}, ["ann_lee", "ann_lee2"]),
        ({"prefix": "ann."}, []),
        ({"prefix": "%"}, []),
        ({"namespace": "%"}, []),
        ({"namespace": "ann*"}, []),
        ({"prefix": ""}, sorted(names)),
    ):
        key = bearer(make_key(running, grant | {"access": "read"})[1])
        listed = running.call("GET", "/namespaces", headers=key)["namespaces"]
        assert [namespace["name"] for namespace in listed] == expected
        for name in names:
            running.call(
                "GET", "/memories", namespace=name, headers=key, expect=200 if name in expected else 403
            )


def test_a_new_key_works_at_once_on_another_replica_and_a_revoked_one_stops(start_as_admin):
    one, other = start_as_admin(), start_as_admin()
    other.call("GET", "/namespaces")
    asked = {"name": "acme", "grants": [{"prefix": "acme/", "access": "write"}]}
    made = one.call("POST", "/keys", asked, expect=201)
    key = bearer(made.pop("key"))
    other.call("GET", "/namespaces", headers=key)
    [from_the_file, listed] = other.call("GET", "/keys")["keys"]
    assert listed == made == made | asked | {"admin": False, "revoked_at": None}
    assert from_the_file["admin"]

    one.call("DELETE", f"/keys/{made['id']}", expect=204)
    other.call("GET", "/namespaces", headers=key, expect=401)
    assert other.call("GET", "/keys")["keys"][1]["revoked_at"]
    one.call("DELETE", "/keys/none", expect=404)


def test_revoking_the_last_key_opens_nothing_and_a_restart_does_not_revive_it(start_embedded, key_file):
    running = start_embedded(admin_key_file=key_file, **OWN_VECTORS)
    [key] = running.call("GET", "/keys", headers=bearer(ADMIN))["keys"]
    running.call("DELETE", f"/keys/{key['id']}", headers=bearer(ADMIN))
    for _ in range(2):
        running.call("GET", "/namespaces", expect=401)
        running.call("GET", "/namespaces", headers=bearer(ADMIN), expect=401)
        running.restart()


def test_bad_requests_for_a_key_are_explained(start_embedded):
    running = start_embedded(**OWN_VECTORS)
    for body, cause in (
        ({}, "would open nothing"),
        ({"admin": True, "grants": [{"prefix": "a", "access": "read"}]}, "leave out either"),
        ({"grants": [{"access": "read"}]}, "grants[0]: send either namespace or prefix"),
        ({"grants": [{"namespace": "", "access": "read"}]}, "grants[0].namespace"),
        ({"grants": [{"prefix": "a", "access": "all"}]}, "grants[0].access"),
        ({"admin": True, "name": "\0"}, "name: holds a NUL"),
    ):
        assert cause in running.call("POST", "/keys", body, expect=422)["detail"]
    assert running.call("GET", "/keys") == {"keys": []}


def test_the_key_file_may_come_from_any_editor(start_embedded, key_file):
    for saved in (b"\xef\xbb\xbf%s\r\n", b"%s", b"\n  %s \n\n"):
        key_file.write_bytes(saved % ADMIN.encode())
        running = start_embedded(admin_key_file=key_file, **OWN_VECTORS)
        assert len(running.call("GET", "/keys", headers=bearer(ADMIN))["keys"]) == 1


def test_a_bad_key_file_stops_the_start_without_showing_the_key(start_embedded, key_file):
    for saved in (b"", b"short", f"{ADMIN}\n{ADMIN}".encode(), ADMIN.encode("utf-16")):
        key_file.write_bytes(saved)
        with pytest.raises(ConfigurationError, match=r"^NEARFAR_ADMIN_KEY_FILE") as refusal:
            start_embedded(admin_key_file=key_file, **OWN_VECTORS)
        assert ADMIN not in str(refusal.value)
    with pytest.raises(ConfigurationError, match="not the key itself") as refusal:
        start_embedded(admin_key_file=ADMIN, **OWN_VECTORS)
    assert ADMIN not in str(refusal.value)


def test_the_command_line_manages_the_keys_of_a_running_server(start_embedded, monkeypatch, capsys, tmp_path):
    running = start_embedded(**OWN_VECTORS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARFAR_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("NEARFAR_EMBEDDING_MODEL", "/a/model/that/is/not/there")

    def keys(*arguments, status=0):
        assert main(["keys", *arguments]) == status
        return capsys.readouterr()

    assert "--admin" in keys("create", status=1).err
    running.call("GET", "/namespaces")
    [secret] = keys(
        "create", "--name", "a\x1b[2Jb", "--write", "acme/*", "--read", "handbook"
    ).out.splitlines()
    running.call("GET", "/namespaces", expect=401)
    for namespace, status in (("acme/1", 201), ("acme", 403), ("handbook", 403)):
        memory = {"namespace": namespace, "content": "text", "vector": axis(1)}
        running.call("POST", "/memories", memory, headers=bearer(secret), expect=status)

    [_, row] = keys("list").out.splitlines()
    assert row.endswith(r"live   a\x1b[2Jb  read 'handbook', write 'acme/'*")
    assert secret not in keys("revoke", secret, status=1).err
    assert "No live key is left" in keys("revoke", row.split()[0]).err
    running.call("GET", "/namespaces", headers=bearer(secret), expect=401)

    running.stop()
    stored = b"".join(file.read_bytes() for file in (tmp_path / "data").rglob("*") if file.is_file())
    assert b"handbook" in stored
    assert secret.removeprefix("nf_").encode() not in stored


def test_a_stale_index_never_reads_the_namespace_that_took_its_place(start):
    one, other = start(**OWN_VECTORS), start(**OWN_VECTORS)
    one.remember("mine", vector=axis(1), namespace="deleted")
    other.call("DELETE", "/namespaces/deleted")
    other.remember("theirs", vector=axis(1), namespace="new")
    # A commit that is yet to be acknowledged puts it one version ahead, which a recall may overlook.
    with one.service.cache.committing() as token:
        one.service.committer.write("new", [Incoming(Draft(content="theirs", vector=axis(1)))], token)
        assert one.recall(vector=axis(1), namespace="deleted")["results"] == []
