"""What the commands that open the database tell their user."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest

from nearfar.commands.main import main
from nearfar.domain.namespace import NamespaceSettings
from nearfar.progress import progress_callback
from nearfar.service.namespaces import change_settings
from nearfar.settings import load_settings
from nearfar.startup import open_service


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
    assert [line[:27] for line in said[-2:]] == [f"nearfar: chat.jsonl: line {n}" for n in (1, 2)]


def test_an_import_that_embeds_reports_from_the_start_and_in_steps(nearfar, monkeypatch):
    told = []
    monkeypatch.setattr(
        "nearfar.progress.progress_callback",
        lambda doing, _: nullcontext(lambda *at: told.append((doing, *at))),
    )
    write("chat.jsonl", [{"content": f"Note {n}.", "padding": "x" * 20_000} for n in range(10)])
    nearfar("import", "chat.jsonl")
    first, *between, last = [done for doing, done, _ in told if doing == "Storing"]
    assert (first, last) == (0, 10)
    assert between


def test_a_whole_export_warns_that_keys_stay_behind(nearfar):
    write("chat.jsonl", [{"content": "a"}])
    nearfar("import", "chat.jsonl", "-n", "me")
    assert "keys are" not in nearfar("export", "all.jsonl").err
    assert "NEARFAR_API_KEY" in nearfar("keys", "create", "--admin").err
    assert "keys are not exported" in nearfar("export", "all.jsonl").err
    assert "keys are" not in nearfar("export", "me.jsonl", "-n", "me").err


def test_eval_sweeps_w_on_a_namespace_under_its_own_settings(nearfar, monkeypatch):
    places = [f"{thing} in locker {n}" for thing in ("scarf", "kettle", "passport") for n in range(10, 34)]
    write(
        "notes.jsonl", [{"content": f"I left my {place}.", "pinned": place == places[1]} for place in places]
    )
    nearfar("import", "notes.jsonl", "-n", "my notes")
    with open_service(load_settings(), background=False) as service:
        change_settings(service, "my notes", NamespaceSettings(prior="step"))
    nearfar("export", "before.jsonl")
    write("questions.jsonl", [{"query": f"the {place}", "contains": place} for place in places[::20]])

    shown = nearfar("eval", "-n", "my notes", "questions.jsonl").out
    for part in ("Memories: 72. Scenes: 1. Queries: 4.", "absolute step w=0.5", "w changes nothing yet"):
        assert part in shown
    assert shown.endswith("nearfar tune -n 'my notes' -w VALUE\n")
    nearfar("export", "after.jsonl")
    assert Path("after.jsonl").read_bytes() == Path("before.jsonl").read_bytes()

    assert "there is no 'mine'" in nearfar("eval", "-n", "mine", "questions.jsonl", expect=1).err
    monkeypatch.setenv("NEARFAR_EMBEDDING_POOLING", "cls")
    assert (
        "the database holds vectors of" in nearfar("eval", "-n", "my notes", "questions.jsonl", expect=1).err
    )


def test_work_that_turns_up_after_the_end_gets_another_bar(capsys):
    with progress_callback("Embedding", "memories") as show:
        for done, total in [(0, 4), (4, 4), (4, 4), (4, 6), (6, 6)]:
            show(done, total)
    first, second, _ = capsys.readouterr().err.split("\n")
    assert "4/4" in first
    assert "6/6" in second
