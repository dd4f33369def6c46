"""Log lines are structured, name their request, and hold nothing private."""

import json
import logging
import sys

import pytest

from nearfar.logs import JsonLines, TextLines
from tests.support.harness import OWN_VECTORS, axis
from tests.support.keyed import ADMIN, admin_key_file, bearer
from tests.support.servers import Server
from tests.support.traffic import client_of

PRIVATE = "zanzibar"
MEMORY = {"id": PRIVATE, "content": PRIVATE, "metadata": {PRIVATE: PRIVATE}, "vector": axis(1)}
# A failure of each kind whose message quotes the row, as a database's often does.
FAILING_TRIGGER = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.speaker = 'outage' THEN RAISE disk_full USING DETAIL = NEW.content; END IF;
        PERFORM NEW.content::integer;
    END $$;
    CREATE TRIGGER refuse BEFORE INSERT ON memories FOR EACH ROW
        WHEN (NEW.speaker IS NOT NULL) EXECUTE FUNCTION refuse()
"""


@pytest.fixture(scope="module")
def run(postgres, tmp_path_factory):
    """The responses by request id, and everything that the server and its workers wrote."""
    url, responses = postgres.create_database(), {}
    key_file = admin_key_file(tmp_path_factory.mktemp("keys"))
    with (
        Server(database_url=url, log_level="debug", admin_key_file=key_file, **OWN_VECTORS) as server,
        client_of(server) as client,
    ):

        def call(id_, method, path, body=None, **headers):
            responses[id_] = client.request(method, path, json=body, headers={"X-Request-Id": id_, **headers})

        postgres.execute(FAILING_TRIGGER, url.rpartition("/")[2])
        call("stored", "POST", "/memories", MEMORY | {"namespace": PRIVATE})
        call("recalled", "POST", "/recall", {"namespace": PRIVATE, "query": PRIVATE})
        call("listed", "GET", f'/memories?namespace={PRIVATE}&filter={{"a":"{PRIVATE}"}}')
        call("absent", "GET", f"/memories/{PRIVATE}")
        call("invalid", "POST", "/recall", {PRIVATE: PRIVATE})
        call("unknown-key", "GET", f"/{PRIVATE}", **bearer(PRIVATE))
        call("new-key", "POST", "/keys", {"admin": True})
        call(f"{PRIVATE} is no id", "GET", "/namespaces")
        for speaker in ("fault", "outage"):
            for place, repeats in (("thread", 1), ("worker", 20_000)):
                memory = MEMORY | {"speaker": speaker, "content": f"{PRIVATE} " * repeats}
                call(f"{speaker}-{place}", "POST", "/memories/batch", {"memories": [memory]})
        server.stop()
        return responses, server.log()


def lines_of(log, id_):
    return [line for line in map(json.loads, log.splitlines()) if line.get("request_id") == id_]


def test_nothing_private_is_logged(run, postgres):
    responses, log = run
    assert PRIVATE in postgres.log()
    for private in (PRIVATE, ADMIN, responses["new-key"].json()["key"], postgres.password):
        assert private not in log
    assert PRIVATE not in responses["fault-thread"].text + responses["outage-worker"].text


def test_each_request_has_a_line_under_the_id_in_its_answer(run):
    responses, log = run
    for sent, response in responses.items():
        id_ = response.headers["X-Request-Id"]
        assert (id_ == sent) == (" " not in sent)
        line = lines_of(log, id_)[-1]
        assert (line["message"], line["status"]) == ("request", response.status_code)
        assert line["level"] == ("info" if response.is_error or line["ms"] >= 1000 else "debug")
    assert lines_of(log, "recalled")[-1]["key_id"] == lines_of(log, "stored")[-1]["key_id"] is not None


@pytest.mark.parametrize("place", ["thread", "worker"])
def test_a_failure_can_be_traced_without_its_message(run, place):
    responses, log = run
    assert responses[f"fault-{place}"].status_code == 500
    assert f"fault-{place}" in responses[f"fault-{place}"].json()["detail"]
    errors = lines_of(log, f"fault-{place}")[0]["errors"]
    assert errors[0]["type"] == "sqlalchemy.exc.DataError"
    assert any("writer.py" in frame for error in errors for frame in error["frames"])

    assert responses[f"outage-{place}"].status_code == 503
    assert "is unavailable: disk_full" in lines_of(log, f"outage-{place}")[0]["message"]


@pytest.mark.parametrize("lines", [JsonLines(), TextLines()])
def test_what_another_library_says_is_left_out(lines):
    try:
        raise ExceptionGroup(PRIVATE, [KeyError(PRIVATE)])
    except ExceptionGroup:
        record = logging.LogRecord("library", logging.ERROR, "lib.py", 7, PRIVATE, None, sys.exc_info())
    written = lines.format(record)
    assert PRIVATE not in written
    assert "lib.py:7" in written
    assert "KeyError" in written
