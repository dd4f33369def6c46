"""Windows and macOS, as far as they can be tested from here: the lock, and their documented differences."""

import errno
import io
import os
import resource
import socket
import subprocess
import sys
from datetime import datetime

import pytest

from nearfar.api import server
from nearfar.commands.main import main
from nearfar.settings import Settings
from tests.deployment.test_install import ROOT, UV
from tests.support.harness import OWN_VECTORS, axis, note, snapshots_of

PYTHONS = ("3.11", "3.12", "3.13", "3.14")


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """All but hnswlib, which is compiled everywhere."""
    path = tmp_path_factory.mktemp("lock") / "pylock.toml"
    export = ["export", "--frozen", "--no-dev", "--no-emit-project", "--no-emit-package", "hnswlib"]
    subprocess.run([UV, *export, "--output-file", path], cwd=ROOT, check=True, capture_output=True)
    return path


@pytest.mark.parametrize(
    ("platform", "macos", "pythons"),
    [
        ("x86_64-pc-windows-msvc", "", PYTHONS),
        ("aarch64-manylinux_2_28", "", PYTHONS),
        ("aarch64-apple-darwin", "14.0", PYTHONS),
        # onnxruntime left these two before it supported Python 3.14.
        ("aarch64-apple-darwin", "13.0", PYTHONS[:-1]),
        ("x86_64-apple-darwin", "13.0", PYTHONS[:-1]),
    ],
)
def test_every_locked_library_has_a_build(locked, tmp_path, platform, macos, pythons):
    command = [UV, "pip", "install", "--dry-run", "--offline", "--only-binary", ":all:", "-r", locked]
    for python in pythons:
        target = ["--python", sys.executable, "--python-platform", platform, "--python-version", python]
        done = subprocess.run(
            [*command, *target, "--target", tmp_path],
            env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, "+ onnxruntime" in done.stderr) == (0, True), (python, done.stderr)


def test_a_snapshot_loads_where_text_files_get_crlf(start_embedded, monkeypatch):
    def open_as_on_windows(file, mode="r", buffering=-1, encoding=None, errors=None, newline=None, **rest):
        newline = "\r\n" if newline is None and mode in ("w", "a", "x") else newline
        return open(file, mode, buffering, encoding, errors, newline, **rest)  # noqa: PTH123

    monkeypatch.setattr("io.open", open_as_on_windows)
    monkeypatch.setattr("nearfar.cache.upkeep.SNAPSHOT_FROM_ROWS", 1)
    running = start_embedded(**OWN_VECTORS)
    running.load([note("a"), note("b")])
    running.restart()
    assert snapshots_of(running).load(head_of(running), len(axis())).rows.live == 2


def head_of(running):
    with running.service.store.read() as reader:
        return reader.head("default")


@pytest.mark.parametrize(("platform", "reused"), [("linux", True), ("darwin", True), ("win32", False)])
def test_a_port_is_not_shared_on_windows(monkeypatch, platform, reused):
    monkeypatch.setattr("sys.platform", platform)
    with server._bind("127.0.0.1", 0) as listener:
        assert bool(listener.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR)) == reused


def test_no_more_open_files_are_asked_for_than_macos_gives(monkeypatch):
    asked = []
    monkeypatch.setattr("resource.getrlimit", lambda _: (256, resource.RLIM_INFINITY))
    monkeypatch.setattr("resource.setrlimit", lambda _, limits: asked.append(limits[0]))
    most = server._most_connections(Settings(max_requests_in_flight=100_000))
    assert 10_000 < most < asked[0] <= 10_240


def test_piped_output_is_utf8_on_windows(monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr("sys.platform", "win32")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    monkeypatch.setattr("nearfar.commands.serve.serve_http", lambda _: print("café 京都"))
    assert main(["serve"]) == 0
    assert sys.stdout.buffer.getvalue() == "café 京都\n".encode()


def test_a_closed_pipe_is_known_by_its_windows_error(monkeypatch, tmp_path):
    def write_to_closed_pipe(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("nearfar.commands.serve.serve_http", write_to_closed_pipe)
    with pytest.raises(OSError, match="Invalid argument"):
        main(["serve"])
    with (tmp_path / "out").open("w") as out, monkeypatch.context() as windows:
        windows.setattr("sys.platform", "win32")
        windows.setattr("sys.stdout", out)
        assert main(["serve"]) == 141


def test_a_time_before_1970_is_not_given_to_the_c_library(start_embedded, monkeypatch):
    class OnWindows(datetime):
        @classmethod
        def fromtimestamp(cls, seconds, tz=None):
            if seconds < 0:
                raise OSError(errno.EINVAL, "Invalid argument")
            return super().fromtimestamp(seconds, tz)

    monkeypatch.setattr("nearfar.text.timecues.datetime", OnWindows)
    running = start_embedded(**OWN_VECTORS)
    running.load([note("moon", timestamp="1969-07-20T20:17:00Z")])
    answer = running.recall("what happened yesterday?", vector=axis(1), as_of="1969-07-21T12:00:00Z")
    assert answer["results"][0]["id"] == "moon"
