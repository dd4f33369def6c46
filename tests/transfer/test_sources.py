"""Zips, folders and Markdown notes."""

import itertools

import pytest

from nearfar.commands.import_ import _located
from nearfar_client.uploads import upload
from tests.support.harness import OWN_VECTORS
from tests.support.transfer import counts, import_, oldest_first, said, zipped

NOTE = """\
---
title: Kitchen
tags: [tea, no]
zip: 02134
date: 2026-01-31
---
Read this first.

Drinks
======

## Tea

Steep for three minutes.

```sh
# not a heading
```

> # nor this

Coffee
------
Grind it fine.
"""
TEA = "# Drinks\n## Tea\n\nSteep for three minutes.\n\n```sh\n# not a heading\n```\n\n> # nor this"
SECTIONS = ["Read this first.", TEA, "# Drinks\n## Coffee\n\nGrind it fine."]
_names = itertools.count()


class Space:
    """A namespace of its own."""

    def __init__(self, running):
        self.running, self.name = running, f"notes {next(_names)}"

    def take(self, body, **options):
        return counts(import_(self.running, body, namespace=self.name, **options))

    def call(self, method, id_, body=None, **query):
        return self.running.call(method, f"/memories/{id_}", body, namespace=self.name, **query)

    def all(self, field="content"):
        return oldest_first(self.running, field, namespace=self.name)


@pytest.fixture
def space(running):
    return Space(running)


def test_a_zips_files_are_merged_by_time_and_the_rest_is_counted(start):
    running = start(**OWN_VECTORS)
    files = {
        "x/late.jsonl": [said("d", 4), said("b", 2)],
        "x/early.jsonl": [said("a", 1), said("b", 2), said("c", 3)],
        "x/settings.json": [{"theme": n} for n in range(20)],
        "x/prices.csv": "item,price\ntea,3\n",
        "x/empty.md": "",
        "x/chat.html": "<p>",
        "__MACOSX/x/._late.jsonl": b"\0\5",
    }
    for expected in ({"added": 4, "unchanged": 1}, {"unchanged": 5}):
        report = import_(running, zipped(files))
        assert counts(report) == expected
        [note] = report["notes"]
        assert note.startswith("files that hold no memories were left out: 5 ('x/empty.md', 'x/prices.csv'")
        assert oldest_first(running) == list("abcd")


def test_a_bad_zip_is_refused_whole_and_the_fault_names_the_file(start_embedded):
    running = start_embedded(**OWN_VECTORS, max_import_bytes=10_000)
    good = {"a.jsonl": [said("a")]}
    mixed = zipped(good | {"b/c.jsonl": [{"said": "b"}, said("c")], "d.json": "{]"})
    first, second = import_(running, mixed, expect=422).splitlines()
    assert first.startswith("b/c.jsonl: line 1: content: is required")
    assert second.startswith("d.json: line 1: is not valid JSON")
    assert "damaged or cut short" in import_(running, zipped(good)[:-9], expect=422)
    assert "damaged or cut short" in import_(
        running, zipped(good)[:40] + b"?" + zipped(good)[41:], expect=422
    )
    assert "no file holds memories ('a.xml')" in import_(running, zipped({"a.xml": "<a/>"}), expect=422)
    assert "unpacks to 20,000 bytes" in import_(running, zipped({"a.csv": " " * 20_000}), expect=413)
    assert running.call("GET", "/namespaces")["namespaces"] == []


@pytest.mark.parametrize("body", [NOTE, NOTE.replace("\n", " \r\n").encode("utf-8-sig"), "\n" + NOTE])
@pytest.mark.parametrize("name", [{}, {"name": "home/kitchen.md"}])
def test_a_note_is_cut_at_its_headings(space, body, name):
    assert space.take(body, **name) == {"added": 3}
    assert space.all() == SECTIONS
    shared = {"title": "Kitchen", "path": name.get("name", ""), "tags": ["tea", "no"], "zip": "02134"}
    assert space.all("metadata")[1] == shared | {"date": "2026-01-31", "heading": "Tea"}
    assert set(space.all("timestamp")) == {"2026-01-31T00:00:00Z"}


@pytest.mark.parametrize(
    "body",
    [
        "# Log\n\n| date | message |\n|---|---|\n| today | hello |",
        "[[Home]]\n\n# Text",
        "---\na: &x [1]\nb: *x\n---\nText",
    ],
)
def test_a_note_that_resembles_something_else_stays_whole(space, body):
    space.take(body)
    assert "\n".join(space.all()).replace("#", "").split()[-1] == body.split()[-1]
    assert all("path" in metadata and "a" not in metadata for metadata in space.all("metadata"))


@pytest.mark.parametrize("name", [{}, {"name": "kitchen.md"}])
def test_an_edited_note_supersedes_what_it_said_before(space, name):
    space.take(NOTE, **name)
    first_ids = space.all("id")
    edited = NOTE.replace("three", "four")
    assert space.take(edited, dry_run=True, **name) == {"added": 1, "unchanged": 2, "superseded": 1}
    assert space.all() == SECTIONS
    assert space.take(edited, **name) == {"added": 1, "unchanged": 2, "superseded": 1}
    assert space.take(edited, **name) == {"unchanged": 3}
    assert space.all() == [SECTIONS[0], TEA.replace("three", "four"), SECTIONS[2]]
    assert [row["id"] for row in space.call("GET", space.all("id")[1], history=True)["history"]] == [
        first_ids[1]
    ]

    shortened = NOTE.partition("Coffee")[0]
    assert space.take(shortened, **name) == {"added": 1, "unchanged": 1, "superseded": 2}
    assert space.all() == SECTIONS[:2]
    assert space.call("GET", first_ids[2])["content"] == SECTIONS[2]
    assert space.take(NOTE, **name) == {"added": 1, "unchanged": 2}
    assert space.all() == SECTIONS


def test_a_note_imported_again_does_not_undo_corrections(space):
    space.take(NOTE, name="kitchen.md")
    _, tea, coffee = space.all("id")
    space.call("PATCH", tea, {"content": "Steep it longer."})
    space.running.remember("Buy it ground.", supersedes=coffee, namespace=space.name)
    assert space.take(NOTE, name="kitchen.md") == {"unchanged": 2, "kept": 1}
    assert space.all() == [SECTIONS[0], "Steep it longer.", "Buy it ground."]


def test_notes_that_only_share_a_name_leave_each_other_alone(space):
    notes = [
        ("# To do\nmilk", {"name": "home/todo.md"}),
        ("# To do\nslides", {"name": "work/todo.md"}),
        ("# To do\nbread", {"name": "todo.md"}),
        ("# Garden\nweeds", {"name": "home/todo.md"}),
        ("# Meeting\nbudget", {}),
        ("# Meeting\nhiring", {}),
    ]
    for expected in ({"added": 1}, {"unchanged": 1}):
        assert [space.take(body, **name) for body, name in notes] == [expected] * len(notes)


def test_a_note_is_the_same_alone_and_in_its_folder(space, tmp_path):
    (note := tmp_path / "notes" / "home" / "2026-03-04.md").parent.mkdir(parents=True)
    note.write_text("No heading.")
    (tmp_path / "notes" / "photo.png").write_bytes(b"\0")
    with upload(tmp_path / "notes") as (packed, _):
        packed.seek(0)
        assert space.take(packed.read()) == {"added": 1}
    with upload(note) as (_, name):
        assert name == _located(str(note), tmp_path / "copy", None)[2]
    assert space.take("Edited.", name=name) == {"added": 1, "superseded": 1}
    assert space.all("metadata") == [{"path": "notes/home/2026-03-04.md", "title": "2026-03-04"}]
    assert space.all("timestamp") == ["2026-03-04T00:00:00Z"]
