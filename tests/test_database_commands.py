"""What the commands that open the database tell their user."""

import json
from pathlib import Path

import pytest

from app.cli import main
from app.progress import progress_callback


@pytest.fixture
def nearfar(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("NEARFAR_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, expect=0):
        status = main(arguments)
        said = capsys.readouterr()
        assert status == expect, said.err
        return said

    return run


def write(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def test_an_import_names_its_database_and_gives_each_fault_a_line(nearfar, tmp_path):
    write("chat.jsonl", [{"content": "a", "timestamp": "soon"}, {"content": "b", "timestamp": "later"}])
    said = nearfar("import", "chat.jsonl", "-n", "me", expect=1).err.splitlines()
    assert str(tmp_path / "data") in said[0]
    assert [line[:15] for line in said[-2:]] == ["nearfar: line 1", "nearfar: line 2"]


def test_a_whole_export_warns_that_keys_stay_behind(nearfar):
    write("chat.jsonl", [{"content": "a"}])
    nearfar("import", "chat.jsonl", "-n", "me")
    assert "keys are" not in nearfar("export", "all.jsonl").err
    assert "NEARFAR_API_KEY" in nearfar("keys", "create", "--admin").err
    assert "keys are not exported" in nearfar("export", "all.jsonl").err
    assert "keys are" not in nearfar("export", "me.jsonl", "-n", "me").err


def test_work_that_turns_up_after_the_end_gets_another_bar(capsys):
    with progress_callback("Embedding", "memories") as show:
        for done, total in [(0, 4), (4, 4), (4, 4), (4, 6), (6, 6)]:
            show(done, total)
    first, second, _ = capsys.readouterr().err.split("\n")
    assert "4/4" in first
    assert "6/6" in second
