"""Chat programs' own exports."""

import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.formats import entries
from tests.support.transfer import counts, import_

NOON = 1_767_268_800
WHEN = "2026-01-01T12:00:00Z"
ASKED, ANSWERED = "Which tea keeps?", "Oolong does."


@pytest.fixture
def read(running):
    """Imports an array on one line; gives the report and the test's memories, oldest first."""
    name = uuid.uuid4().hex
    return lambda records: (
        import_(running, json.dumps(records), namespace=name),
        running.listed(namespace=name)[::-1],
    )


def node(parent, role, *parts, **more):
    content = {"content_type": "text", "parts": list(parts)}
    message = {"author": {"role": role}, "create_time": None, "content": content, "recipient": "all"}
    return {"parent": parent, "message": message | more}


def tree(current, **more):
    nodes = {
        "root": {"parent": None, "message": None},
        "hidden": node("root", "user", "My profile", metadata={"is_visually_hidden_from_conversation": True}),
        "asked": node("hidden", "user", {"content_type": "image_asset_pointer"}, ASKED),
        "thought": node("asked", "assistant", content={"content_type": "thoughts", "thoughts": []}),
        "call": node("thought", "assistant", "search(tea)", recipient="web"),
        "result": node("call", "tool", "Ten teas"),
        "answered": node("result", "assistant", ANSWERED, create_time=NOON + 60.0),
        "thanked": node("answered", "user", "Thanks."),
        "regenerated": node("asked", "assistant", "None does."),
    }
    return {"id": "c1", "title": "Tea", "create_time": NOON, "mapping": nodes, "current_node": current} | more


def test_a_tree_gives_what_the_user_saw_and_a_later_export_adds_its_tail(read):
    report, stored = read([tree("answered", update_time=1)])
    assert counts(report) == {"added": 2, "skipped": 4}
    assert any("regenerated" in note for note in report["notes"])
    assert [(row["speaker"], row["content"], row["timestamp"][11:16]) for row in stored] == [
        ("user", ASKED, "12:00"),
        ("assistant", ANSWERED, "12:01"),
    ]
    assert all((row["conversation"], row["metadata"]) == ("c1", {"title": "Tea"}) for row in stored)
    assert counts(read([tree("thanked", update_time=2)])[0]) == {"added": 1, "unchanged": 2, "skipped": 4}


def test_turns_give_their_text_without_reasoning_or_tools(read):
    parts = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "tool_result", "content": [{"type": "text", "text": "Ten teas"}]},
        {"type": "text", "text": ANSWERED},
    ]
    turns = [
        {"sender": "human", "text": ASKED, "content": [], "created_at": WHEN, "files": []},
        {"sender": "assistant", "text": "Hm. Oolong does.", "content": parts, "created_at": WHEN},
        {"sender": "human", "text": "", "created_at": WHEN},
    ]
    report, stored = read([{"uuid": "c1", "name": "Tea", "account": {"uuid": "a"}, "chat_messages": turns}])
    assert counts(report) == {"added": 2, "skipped": 1}
    assert [(row["speaker"], row["content"]) for row in stored] == [("human", ASKED), ("assistant", ANSWERED)]
    assert all(row["timestamp"].startswith("2026-01-01T12:00") for row in stored)
    assert all((row["conversation"], row["metadata"]) == ("c1", {"title": "Tea"}) for row in stored)


def linked(*turns):
    keys = ("uuid", "parent_message_uuid", "text")
    return {
        "uuid": "c1",
        "chat_messages": [dict(zip(keys, turn, strict=True), sender="human") for turn in turns],
    }


def test_edited_turns_give_the_branch_of_the_newest(read):
    turns = [("a", "root", "Monday"), ("b", "root", "Tuesday"), ("c", "b", "No"), ("d", "b", "Yes")]
    report, stored = read([linked(*turns)])
    assert [row["content"] for row in stored] == ["Tuesday", "Yes"]
    assert any("edited away" in note for note in report["notes"])


@pytest.mark.parametrize("parents", [(None, None), ("root", "lost"), ("root", [])])
def test_turns_whose_links_are_missing_are_all_kept(read, parents):
    stored = read([linked(("a", parents[0], ASKED), ("b", parents[1], ANSWERED))])[1]
    assert [row["content"] for row in stored] == [ASKED, ANSWERED]


def test_citation_marks_go_and_linked_names_stay(read):
    marked = (
        'Try \ue200entity\ue202["shop","The \\"Leaf\\"","Kyoto"]\ue201.\ue200cite\ue202turn0search0\ue201'
    )
    [row] = read([tree("a", mapping={"a": node(None, "assistant", marked)})])[1]
    assert row["content"] == 'Try The "Leaf".'


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        (["url", "the docs", "https://example.com"], "the docs (https://example.com)"),
        (["video", "A talk", "turn0search2"], "A talk"),
        (["product_entity", '["turn0product1","Kettle 5"]'], "Kettle 5"),
        (["products", '{"selections":[["turn0product1","Pot"],["turn0product2","Cup"]]}'], "Pot, Cup"),
        (["filecite", "turn0file0", "L1-L4"], ""),
        (["image_group", '{"query":["tea"]}'], ""),
    ],
)
def test_the_words_of_links_and_products_stay_and_the_id_does_not_change(read, fields, shown):
    marked = "Try \ue200" + "\ue202".join(fields) + "\ue201."
    [row] = read([tree("a", mapping={"a": node(None, "assistant", marked)})])[1]
    assert row["content"] == f"Try {shown}."
    assert read([tree("a", mapping={"a": node(None, "assistant", "Try .")})])[0]["added"] == 0


@pytest.mark.parametrize(
    "marked",
    [
        "\ue203Oolong does.\ue204\ue206",
        "Oolong does【7†source】【4:0†teas.pdf†L1-L4】.",
        "Oolong does.:contentReference[oaicite:0]{index=0}",
        "Oolong does.\ue200cite\ue202turn0sea",
    ],
)
def test_footnotes_and_the_marks_around_a_passage_go(read, marked):
    [row] = read([tree("a", mapping={"a": node(None, "assistant", f"【注】{marked}")})])[1]
    assert row["content"] == f"【注】{ANSWERED}"


def test_a_turn_stored_with_its_marks_is_mended_and_not_added_again(running):
    name, marked = uuid.uuid4().hex, "Oolong does【7†source】."
    stored = {"conversation": "c1", "speaker": "assistant", "content": marked, "timestamp": NOON}
    import_(running, [stored], namespace=name)
    export = [tree("a", mapping={"a": node(None, "assistant", marked)})]
    assert counts(import_(running, export, namespace=name, replace=True)) == {"replaced": 1}


@pytest.mark.parametrize("text", ["a\0", "a\ud83d"])
def test_a_character_that_cannot_be_stored_does_not_stop_an_assistants_export(read, text):
    chatgpt = tree("a", mapping={"a": node(None, "user", text)}, title=text)
    report, stored = read([chatgpt, linked(("a", "root", text)) | {"name": text}])
    assert [(row["content"], row["metadata"]["title"]) for row in stored] == [("a\ufffd", "a\ufffd")] * 2
    assert any("U+FFFD" in note for note in report["notes"])


def test_telegrams_time_is_not_the_exporters_local_one(read):
    times = {"date": "2026-01-01T21:00:00", "date_unixtime": str(NOON)}
    [row] = read([{"type": "message", "from": "human", "text": ASKED} | times])[1]
    assert row["timestamp"] == WHEN


@pytest.mark.parametrize(
    ("record", "conversation"),
    [
        ({"id": "c1", "conversations": [{"from": "human", "value": ASKED}]}, "c1"),
        ({"type": "user", "sessionId": "c1", "message": {"role": "human", "content": ASKED}}, "c1"),
        ({"type": "human", "data": {"content": ASKED, "type": "human", "id": None}}, None),
        ({"role": "human", "parts": [{"text": ASKED}]}, None),
        ({"type": "message", "user": "human", "text": ASKED, "ts": f"{NOON}.000100"}, None),
        (
            {
                "id": 42,
                "messages": [
                    {"id": 1, "type": "service", "actor": "human", "text": ""},
                    {
                        "id": 2,
                        "type": "message",
                        "from": "human",
                        "text": ["Which ", {"text": "tea"}, " keeps?"],
                    },
                ],
            },
            "42",
        ),
    ],
    ids=["ShareGPT", "agent log", "LangChain", "Gemini", "Slack", "Telegram"],
)
def test_other_shapes_keep_their_text_and_speaker(read, record, conversation):
    [row] = read([record])[1]
    assert (row["conversation"], row["speaker"], row["content"]) == (conversation, "human", ASKED)


@pytest.mark.parametrize("key", ["content", "Text"])
def test_a_memory_that_only_has_such_keys_is_left_alone(read, key):
    [row] = read([{key: "A flight.", "from": "Oslo", "value": 120}])[1]
    assert (row["speaker"], row["metadata"]) == (None, {"from": "Oslo", "value": 120})


def spoil(value, path, junk):
    if not path or not value or not isinstance(value, dict | list):
        return junk
    key = (list(value) if isinstance(value, dict) else range(len(value)))[path[0] % len(value)]
    value[key] = spoil(value[key], path[1:], junk)
    return value


@given(
    st.lists(st.integers(0, 9), max_size=4), st.sampled_from([None, 1, "answered", [], [[]], {}, {"a": 1}])
)
def test_a_damaged_or_circular_tree_is_read_to_its_end(path, junk):
    record = tree("answered")
    spoil(record["mapping"], path, junk)
    assert len(entries(json.dumps(record))) <= len(record["mapping"])
