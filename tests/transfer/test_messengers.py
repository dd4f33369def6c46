"""Slack's and Telegram's exports."""

import json
import uuid

import pytest

from tests.support.formats import ANSWERED, ASKED, NOON, memories, turns
from tests.support.transfer import counts, import_, oldest_first


def slack(text, user="U1", **more):
    return {"type": "message", "user": user, "text": text, "ts": f"{NOON}.000100"} | more


def telegram(number, text, sender="Host", **more):
    times = {"date": "2026-01-01T21:00:00", "date_unixtime": str(NOON + number)}
    return {"id": number, "type": "message", "from": sender, "from_id": "user1", "text": text} | times | more


def chat(number, *messages):
    return {"name": f"Chat {number}", "type": "personal_chat", "id": number, "messages": list(messages)}


def test_slack_names_come_from_profiles_even_later_ones():
    day = [
        slack("<@U2> which tea?", user_profile={"real_name": "Host", "name": "host"}),
        slack(ANSWERED, "U2", user_profile={"real_name": "", "display_name": "guest"}),
        {
            "type": "message",
            "subtype": "bot_message",
            "username": "Kettle",
            "text": "Boiled",
            "ts": f"{NOON}",
        },
    ]
    expected = [("Host", "@guest which tea?"), ("guest", ANSWERED), ("Kettle", "Boiled")]
    assert turns(day) == turns([{"ok": True, "messages": day}]) == expected


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("a &amp; b &lt;@U1&gt; &amp;lt;", "a & b <@U1> &lt;"),
        ("<@U9|old> <@U8> <#C1|tea> <!here> <!subteam^S1|@tasters>", "@old @U8 #tea @here @tasters"),
        ("<https://example.com/?a=1&amp;b=2|Shop>", "Shop (https://example.com/?a=1&b=2)"),
        (
            "<http://example.com|example.com> <mailto:a@example.com|a@example.com>",
            "http://example.com a@example.com",
        ),
    ],
)
def test_slack_markup_becomes_plain_text(marked, plain):
    assert turns([slack(marked)]) == [("U1", plain)]


def test_slack_messages_without_text_are_skipped_and_large_previews_left_out():
    upload = {"type": "message", "files": [{"name": "tea.png"}], "ts": f"{NOON}"}
    edit = {"type": "message", "subtype": "message_changed", "ts": f"{NOON}.000000", "message": slack("a")}
    day = [edit, upload, slack(""), slack(None), slack(ASKED, None, blocks=["x" * 70_000], thread_ts="1.2")]
    [memory] = memories(day)
    assert (memory.speaker, memory.content) == (None, ASKED)
    assert json.loads(memory.metadata) == {"type": "message", "thread_ts": "1.2"}


def test_a_slack_folder_gives_channels_and_names_but_the_same_ids():
    day = [slack("Ask <@U1>")]
    folder = {
        "team/users.json": [{"id": "U1", "name": "host", "profile": {"real_name": "Host"}}],
        "team/channels.json": [{"id": "C1", "name": "tea", "created": NOON, "topic": {"value": ""}}],
        "team/tea/2026-01-01.json": day,
    }
    [memory] = memories(folder)
    assert (memory.conversation, memory.speaker, memory.content) == ("tea", "Host", "Ask @Host")
    [as_written] = memories([{"speaker": "U1", "content": "Ask <@U1>", "timestamp": day[0]["ts"]}])
    assert memory.id == memories(day)[0].id == as_written.id


def test_companion_files_are_passed_over_unless_they_hold_memories():
    folder = {
        "user.json": {"id": "user-1", "email": "a@example.com"},
        "message_feedback.json": [{"conversation_id": "c1", "rating": "thumbsUp", "content": "{}"}],
        "model_comparisons.json": [],
        "projects.json": [{"text": ASKED}],
    }
    assert turns(folder) == [(None, ASKED)]


def test_two_telegram_chats_that_each_have_a_message_2_are_both_stored(running):
    name = uuid.uuid4().hex
    for expected in ({"added": 1}, {"unchanged": 1}):
        for export in (chat(7, telegram(2, ASKED)), chat(8, telegram(2, ANSWERED))):
            assert counts(import_(running, [export], namespace=name)) == expected
    assert sorted(oldest_first(running, "id", namespace=name)) == ["7:2", "8:2"]


def test_a_telegram_account_gives_every_chat():
    textless = [
        telegram(3, "", None, photo="photo.jpg"),
        {"id": 4, "type": "service", "actor": None, "action": "phone_call"},
        {"id": 5, "type": "unsupported"},
    ]
    linked = ["Try ", {"type": "text_link", "text": "this", "href": "https://example.com"}]
    account = {
        "about": "Your data",
        "contacts": {"list": [{"first_name": "Host"}]},
        "chats": {"list": [chat(7, *textless, telegram(2, ASKED)), chat(8)]},
        "left_chats": {"list": [chat(9, telegram(2, linked, None))]},
    }
    found = memories([account])
    assert [(each.conversation, each.speaker, each.content) for each in found] == [
        ("7", "Host", ASKED),
        ("9", None, "Try this"),
    ]
    assert json.loads(found[1].metadata)["links"] == "https://example.com"


def test_a_telegram_message_in_blocks_keeps_its_text():
    def plain(text):
        return {"type": "plain", "text": text}

    line = {"type": "concat", "text": [{"type": "bold", "text": plain("Oolong")}, plain(" does.")]}
    blocks = [{"type": "heading", "text": plain("Tea")}, {"type": "paragraph", "text": line}]
    message = telegram(1, None, rich_message={"blocks": blocks})
    del message["text"]
    assert turns([chat(7, message)]) == [("Host", f"Tea\n{ANSWERED}")]


@pytest.mark.parametrize("mark", [{"from": "Host"}, {"ts": NOON}])
def test_text_under_another_key_is_not_taken_for_none(mark):
    assert turns([{"type": "message", "body": ASKED} | mark]) == [(None, ASKED)]


def test_a_message_is_known_by_its_other_keys_too():
    [memory] = memories([chat(7, telegram(2, ASKED, type="Message") | {"id": "2"})])
    assert (memory.id, memory.speaker) == ("7:2", "Host")
    assert turns([slack("a &amp; b", type="Message")]) == [("U1", "a & b")]
