"""Changing model, between two models of one dimension whose vectors have nothing in common."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from nearfar.errors import ConfigurationError, ConflictError, EmbedderUnavailableError
from nearfar.models.factory import create_embedder
from nearfar.service.reembed import reembed
from nearfar.settings import Settings
from nearfar.startup import open_store
from nearfar.store import staging
from nearfar.store.tables import memories, staged_vectors
from tests.support.embedding_endpoint import bag_of_words, running_endpoint
from tests.support.harness import OWN_VECTORS, ids, snapshots_of


class StoppedError(Exception):
    pass


def notes(count):
    return [{"id": f"m{number}", "content": f"note{number}"} for number in range(count)]


def stop_after(rows):
    def progress(done, total):
        if done >= rows:
            raise StoppedError

    return progress


@pytest.fixture
def endpoint():
    with running_endpoint() as server:
        yield server


@pytest.fixture
def model(endpoint):
    return lambda name: {"embedding_url": endpoint.url, "embedding_model": name}


@pytest.fixture
def old(start, model):
    return start(**model("old"))


@pytest.fixture
def change(store_settings):
    def change(settings, progress=lambda done, total: None, **options):
        settings = Settings(**store_settings, **settings)
        with closing(create_embedder(settings)) as embedder, open_store(settings) as store:
            return reembed(store, embedder, progress, **options)

    return change


def staged(running):
    with running.service.store.read() as reader:
        return reader.connection.scalar(sa.select(sa.func.count()).select_from(staged_vectors))


def assert_every_row_is_of(name, running, count):
    with running.service.store.read() as reader:
        rows = [row for head in staging.all_heads(reader) for page in reader.pages(head) for row in page]
        sizes = reader.connection.scalar(sa.select(sa.func.sum(memories.c.size)))
    assert len(rows) == count
    for row in rows:
        spans = row.embedded.spans or [(0, len(row.content))]
        expected = [bag_of_words(row.content[start:end], name) for start, end in spans]
        assert np.allclose(row.embedded.vectors, expected, atol=1e-6), row.id
    assert sizes == sum(len(row.content) + len(row.metadata) + row.embedded.vectors.nbytes for row in rows)


def test_every_row_gets_new_vectors_and_keeps_all_else(old, start, change, model):
    old.load(notes(600))
    old.remember("a correction", id="fix", supersedes="m7", pinned=True, metadata={"a": 1})
    old.remember(" ".join(f"word{number}" for number in range(150)), namespace="other")
    old.call("PATCH", "/namespaces/empty", {"settings": {"w": 0.5}})
    before, reported = old.listed(), []

    # The shorter length also turns one vector into several chunks.
    settings = model("new") | {"embedding_max_tokens": 64}
    assert change(settings, lambda *report: reported.append(report)).rows == 602
    assert (reported[0], reported[-1]) == ((0, 602), (602, 602))

    new = start(**settings)
    assert_every_row_is_of("new", new, 602)
    assert (new.listed(), staged(new)) == (before, 0)
    assert new.recall("", vector=bag_of_words("note5", "new").tolist())["results"][0]["id"] == "m5"
    new.remember("first", namespace="empty")
    with pytest.raises(ConfigurationError, match=r"new.*old"):
        start(**model("old"))


def test_a_snapshot_of_the_old_vectors_is_not_used_even_for_another_dimension(old, change, model):
    old.load(notes(1100))
    old.settle()
    old.restart()
    assert snapshots_of(old).exists("default")
    change(model("new") | {"embedding_dimension": 24})
    old.restart(**model("new"), embedding_dimension=24)
    assert ids(old.recall("", vector=bag_of_words("note5", "new", 24).tolist()))[0] == "m5"


def test_a_server_of_the_old_model_serves_until_the_switch_and_then_refuses(old, change, model):
    old.load(notes(300))
    before = old.recall("note5")["results"]
    with pytest.raises(StoppedError):
        change(model("new"), stop_after(300))
    assert old.recall("note5")["results"] == before

    change(model("new"))
    for path, body in (
        ("/recall", {"query": "note5"}),
        ("/memories", {"content": "late"}),
        ("/memories", {"content": "late", "namespace": "fresh"}),
    ):
        assert "restart it" in old.call("POST", path, body, expect=503)["detail"]
    old.call("GET", "/health/ready", expect=503)
    assert_every_row_is_of("new", old, 300)


def test_what_is_written_meanwhile_is_embedded_too(old, change, model, endpoint):
    old.load([note | {"timestamp": 10_000 - at} for at, note in enumerate(notes(300))])
    old.remember("doomed", namespace="reused")

    def edit():
        old.call("PATCH", "/memories/m0", {"content": "rewritten after it was staged"})
        old.call("PATCH", "/memories/m130", {"content": "rewritten while it was embedded"})
        old.call("PATCH", "/memories/m1", {"metadata": {"edited": True}})
        old.call("POST", "/memories/delete", {"ids": ["m2", "m131"]})
        old.call("POST", "/memories/reorder", {})
        old.remember("in a new namespace", namespace="fresh")

    def reuse_the_namespace():
        old.call("DELETE", "/namespaces/fresh")
        old.call("DELETE", "/namespaces/reused")
        old.remember("same place, other text", namespace="reused")

    during = {"note130": edit, "doomed": reuse_the_namespace}
    during["same place, other text"] = lambda: old.remember("just before the switch")

    def interfere(request):
        for text in request["input"] if request["model"] == "new" else ():
            during.pop(text, lambda: None)()

    endpoint.fault = interfere
    change(model("new"))
    assert not during
    assert_every_row_is_of("new", old, 300)


def test_writers_that_never_pause_leave_no_row_of_the_old_model(old, change, model):
    old.load(notes(200))

    def write(worker):
        for number in range(100_000):
            body = {"content": f"w{worker}n{number}", "namespace": f"{worker}-{number // 3}"}
            if done.is_set() or old.http.post("/memories", json=body).status_code != 201:
                return number
        return None

    done = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        written = pool.map(write, range(2))
        try:
            change(model("new"))
        finally:
            done.set()
        assert_every_row_is_of("new", old, 200 + sum(written))


def test_a_killed_run_goes_on_where_it_stopped(old, store_settings, model, endpoint, tmp_path):
    old.load(notes(400))
    variables = {
        f"NEARFAR_{name.upper()}": str(value) for name, value in (store_settings | model("new")).items()
    }
    command = [
        sys.executable,
        "-c",
        "import sys, nearfar.commands.main; sys.exit(nearfar.commands.main.main())",
        "reembed",
    ]
    options = {"env": os.environ | variables, "cwd": tmp_path, "text": True}

    endpoint.fault = lambda request: process.kill() if "note300" in request["input"] else None
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        assert process.wait(60) == -9
    assert_every_row_is_of("old", old, 400)

    endpoint.fail_next()
    endpoint.requests.clear()
    result = subprocess.run(command, capture_output=True, check=True, **options)
    sent = [text for request in endpoint.requests for text in request["input"] if text.startswith("note")]
    assert sent == [f"note{number}" for number in range(256, 400)]
    assert "256/400" in result.stderr
    assert "Re-embedded 400 memories" in result.stdout
    assert_every_row_is_of("new", old, 400)


def test_an_unfinished_run_for_another_model_is_not_used(old, change, model):
    old.load(notes(200))
    with pytest.raises(StoppedError):
        change(model("abandoned"), stop_after(128))
    change(model("new"))
    assert_every_row_is_of("new", old, 200)


def test_staged_vectors_go_with_their_memory_or_when_the_change_is_called_off(old, change, model):
    old.load(notes(10))
    old.load(notes(5), namespace="other")
    with pytest.raises(StoppedError):
        change(model("new"), stop_after(15))
    assert staged(old) == 15
    old.call("DELETE", "/memories/m0")
    old.call("PATCH", "/memories/m1", {"content": "rewritten"})
    old.call("DELETE", "/namespaces/other")
    assert staged(old) == 8

    assert change(model("old")).discarded == 8
    assert (staged(old), ids(old.recall("note5"))[0]) == (0, "m5")


def test_callers_vectors_are_replaced_only_on_request(old, change, model):
    old.load(notes(3))
    old.remember("a photograph", vector=bag_of_words("pixels").tolist())
    with pytest.raises(ConflictError, match=r"1 of the 4 memories.*--replace-supplied"):
        change(model("new"))
    assert (staged(old), ids(old.recall("note1"))[0]) == (0, "m1")

    assert change(model("new"), replace_supplied=True).replaced_supplied == 1
    assert_every_row_is_of("new", old, 4)
    assert change(model("newer")).replaced_supplied == 0


def test_a_callers_vector_that_arrives_meanwhile_stops_the_switch(old, change, model, endpoint):
    old.load(notes(3))

    def interfere(request):
        if "note1" in request["input"]:
            old.call("PATCH", "/memories/m1", {"vector": bag_of_words("pixels").tolist()})

    endpoint.fault = interfere
    with pytest.raises(ConflictError, match="1 of the 3 memories"):
        change(model("new"))


def test_a_short_outage_is_waited_out_and_a_long_one_changes_nothing(
    old, change, model, endpoint, monkeypatch
):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    old.load(notes(3))
    endpoint.fault = lambda request: (500, "", {}) if "note1" in request["input"] else None
    with pytest.raises(EmbedderUnavailableError):
        change(model("new"))
    assert_every_row_is_of("old", old, 3)

    endpoint.fail_next(None, *[(500, "", {})] * 4)
    change(model("new"))
    assert_every_row_is_of("new", old, 3)


def test_every_wait_that_the_endpoint_asks_for_is_kept(old, change, model, endpoint, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    old.load(notes(10))
    endpoint.requests.clear()
    endpoint.fault = lambda request: (429, "", {"Retry-After": 60}) if len(endpoint.requests) % 2 else None
    change(model("new") | {"embedding_batch_size": 4})
    assert max(pauses) == pytest.approx(60, abs=5)
    assert_every_row_is_of("new", old, 10)


def test_no_model_can_be_chosen_only_while_there_are_no_memories(old, change):
    old.remember("text", id="only")
    with pytest.raises(ConfigurationError, match="cannot embed the stored memories"):
        change(OWN_VECTORS)
    old.call("DELETE", "/memories/only")
    assert change(OWN_VECTORS).new.dimension == OWN_VECTORS["embedding_dimension"]
