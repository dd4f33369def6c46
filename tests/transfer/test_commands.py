"""`nearfar export` and `nearfar import` as real processes, and transfers on a real socket."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from nearfar.limits.scheduler import MOST_TRANSFERS
from nearfar.sweep import sweep
from nearfar.transfer.scratch import clear_abandoned, scratch_folder
from tests.support.harness import OWN_VECTORS, axis
from tests.support.servers import Server
from tests.support.transfer import export, lines, oldest_first, said, zipped


def environment(tmp_path, **settings):
    settings = {**OWN_VECTORS, "data_dir": tmp_path / "data", **settings}
    return os.environ | {f"NEARFAR_{name.upper()}": str(value) for name, value in settings.items()}


@pytest.fixture
def nearfar(tmp_path):
    def run(*arguments, stdin=b"", expect=0, **settings):
        env = environment(tmp_path, **settings)
        command = [Path(sys.executable).with_name("nearfar"), *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, env=env, cwd=tmp_path)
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


@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_import_leaves_no_text_past_the_next_sweep(start_embedded, tmp_path, how, status):
    running, folder = start_embedded(**OWN_VECTORS), tmp_path / "data" / "transfers"
    command = [Path(sys.executable).with_name("nearfar"), "import", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment(tmp_path)) as importing:
        importing.stdin.write(b"a secret\n" * 100_000)
        while not any(path.stat().st_size for path in folder.glob("*/input*")):
            assert importing.poll() is None
            time.sleep(0.02)
        sweep(running.service)
        assert list(folder.iterdir())
        importing.send_signal(how)
        assert importing.wait() == status
    if how == signal.SIGKILL:
        sweep(running.service)
    assert not list(folder.iterdir())


def test_files_folders_and_zips_go_in_together(nearfar, start_embedded, tmp_path):
    (tmp_path / "logs" / ".git").mkdir(parents=True)
    (tmp_path / "logs" / ".git" / "x.json").write_text(lines([said("hidden")]))
    (tmp_path / "logs" / "photo.png").write_bytes(b"\x89PNG\0")
    (tmp_path / "logs" / "c.jsonl").write_text(lines([said("c", 3, id=1)]))
    (tmp_path / "a.jsonl").write_text(lines([said("a", 1, id=1, topic="x")]))
    (tmp_path / "b.zip").write_bytes(zipped({"b.jsonl": [said("b", 2, id=1)]}))

    done = nearfar("import", "logs", "a.jsonl", "b.zip")
    assert b"a.jsonl: line 1: 'topic' was put in metadata" in done.stderr
    assert b"left out: 2 ('logs/.git', 'logs/photo.png')" in done.stderr
    assert nearfar("import", "b.zip", "a.jsonl", "logs").stdout.endswith(b"; 3 unchanged.\n")
    assert oldest_first(start_embedded(**OWN_VECTORS)) == ["a", "b", "c"]


def test_records_that_were_not_stored_show_in_the_exit_status(nearfar):
    first, second = (lines([said(text, id="theme")]).encode() for text in ("dark", "light"))
    nearfar("import", "-", stdin=first)
    advice = nearfar("import", "-", stdin=second, expect=3).stderr
    assert b"--ids as apart" in advice
    assert b"replace" not in advice
    assert nearfar("import", "-", "--ids", "apart", stdin=second).stdout.startswith(b"Added 1 ")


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
