"""`nearfar export` and `nearfar import` as real processes, and transfers on a real socket."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from app.api.routes.transfer import MOST_TRANSFERS
from app.service.transfer.scratch import clear_abandoned, scratch_folder
from tests.harness import OWN_VECTORS, axis
from tests.servers import Server
from tests.transfer import export, lines, oldest_first, said


@pytest.fixture
def nearfar(tmp_path):
    def run(*arguments, stdin=b"", expect=0, **settings):
        settings = {**OWN_VECTORS, "data_dir": tmp_path / "data", **settings}
        environment = os.environ | {f"NEARFAR_{name.upper()}": str(value) for name, value in settings.items()}
        command = [Path(sys.executable).with_name("nearfar"), *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, env=environment, cwd=tmp_path)
        assert done.returncode == expect, done.stderr.decode()
        assert b"Traceback" not in done.stderr
        return done

    return run


def test_from_sqlite_to_postgres_beside_running_servers(nearfar, start_embedded, postgres, tmp_path):
    there = {"database_url": postgres.create_database(), "data_dir": tmp_path / "there"}
    source, target = start_embedded(**OWN_VECTORS), start_embedded(**OWN_VECTORS, **there)
    source.load([said("b", 2), said("a", 1)], namespace="京都")
    source.load([said("old", 1)])
    source.call("PATCH", "/namespaces/empty", {"settings": {"timezone": "Asia/Tokyo"}})
    target.remember("this week", vector=axis(1))

    assert b"Exported 3 memories" in nearfar("export", "all.jsonl").stderr
    done = nearfar("import", "all.jsonl", **there)
    assert done.stdout == b"Added 3 memories to 3 namespaces.\n"
    assert b"Storing: 100%" in done.stderr
    for name in ("京都", "empty"):
        assert export(target, name) == export(source, name)
    assert oldest_first(target) == ["old", "this week"]

    piped = nearfar("export", "--namespace", "京都").stdout
    assert nearfar("import", "-", stdin=piped, **there).stdout.endswith(b"; 2 unchanged.\n")


def test_failures_are_one_message_and_spare_the_last_export(nearfar, tmp_path):
    (tmp_path / "last.jsonl").write_text("precious")
    assert b"never been used" in nearfar("export", "last.jsonl", expect=1).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.glob("last*")] == [("last.jsonl", "precious")]
    assert b"cannot write to no/file" in nearfar("export", "no/file", expect=1).stderr
    assert b"cannot read absent.csv" in nearfar("import", "absent.csv", expect=1).stderr
    assert b"line 2: vector: is required" in nearfar("import", "-", stdin=b"content\na\n", expect=1).stderr


def test_advice_names_options_as_the_command_takes_them(nearfar):
    assert b"option --time-format," in nearfar("import", "-", stdin=b"text,date\na,1/2/26", expect=1).stderr
    assert b"option --undated " in nearfar("import", "-", stdin=lines([said("a")]).encode()).stderr


def test_only_abandoned_working_files_are_cleared(tmp_path):
    with scratch_folder(tmp_path) as in_use:
        (abandoned := in_use.with_name("abandoned")).mkdir()
        (abandoned / "upload").write_text("a secret")
        for folder in (in_use, abandoned):
            os.utime(folder, (0, 0))
        clear_abandoned(tmp_path)
        assert list(in_use.parent.iterdir()) == [in_use]


def test_slow_readers_hold_up_nothing_else():
    with Server(**OWN_VECTORS) as server, httpx.Client(base_url=server.url, timeout=60) as http:
        # Far more than the sockets' buffers take.
        body = lines([said("." * 400_000, id=str(n)) for n in range(30)])
        http.post("/import", content=body).raise_for_status()
        with ExitStack() as readers:
            for _ in range(MOST_TRANSFERS):
                reader = readers.enter_context(socket.create_connection(("127.0.0.1", server.port)))
                reader.sendall(b"GET /export HTTP/1.1\r\nHost: localhost\r\n\r\n")
                assert reader.recv(12) == b"HTTP/1.1 200"
            assert http.get("/export").status_code == 503
            assert http.post("/memories", json=said("still writing")).status_code == 201
            assert http.post("/recall", json={"query": "writing", "vector": axis(1)}).status_code == 200
        answers = (http.get("/export") for _ in range(1000))
        assert next(each for each in answers if each.is_success).text.endswith('"memories":31}\n')
