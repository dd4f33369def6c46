"""What agents and their libraries write: transcripts, message lists and other memory stores."""

import json
import uuid

import pytest

from tests.support.formats import ANSWERED, ASKED, NOON, WHEN, memories, turns
from tests.support.transfer import counts, import_, lines, oldest_first

EXCHANGE = [("user", ASKED), ("assistant", ANSWERED)]


def text(words, type_="text"):
    return {"type": type_, "text": words}


def claude_line(role, content, answer=None, **more):
    message = {"role": role, "content": content} | ({"id": answer} if answer else {})
    keys = {"sessionId": "s1", "uuid": uuid.uuid4().hex, "timestamp": WHEN, "cwd": "/shop"}
    return {"type": role, "message": message} | keys | more


def test_claude_code_keeps_only_what_was_said():
    queued = {"type": "queued_command", "commandMode": "prompt", "prompt": "Be quick."}
    transcript = [
        {"type": "file-history-snapshot", "messageId": "m", "snapshot": {}},
        {"type": "queue-operation", "content": ASKED, "sessionId": "s1"},
        claude_line("user", "Caveat: local commands follow.", isMeta=True),
        claude_line("user", "<command-name>/clear</command-name> <command-args></command-args>"),
        claude_line("user", "<local-command-stdout>Done</local-command-stdout>"),
        claude_line("user", [text("<ide_opened_file>a.py</ide_opened_file>"), text(ASKED)]),
        claude_line("assistant", [{"type": "thinking", "thinking": "Hm."}], "a1"),
        claude_line("assistant", [text("Let me look.")], "a1"),
        claude_line("assistant", [{"type": "tool_use", "name": "Read", "input": {}}], "a1"),
        claude_line("user", [{"type": "tool_result", "content": [text("Ten teas")]}]),
        {"type": "attachment", "attachment": queued, "sessionId": "s1", "timestamp": WHEN},
        claude_line("user", "Search the shelf.", isSidechain=True),
        claude_line("assistant", [text(ANSWERED)], "a1"),
        claude_line("user", [text("[Request interrupted by user]")]),
        {"type": "system", "content": "Compacted", "sessionId": "s1"},
        claude_line("user", "So far: tea.", isCompactSummary=True),
        claude_line("user", "<command-name>/order</command-name>\n<command-args>two tins</command-args>"),
        {"type": "a kind of the future"},
    ]
    found = memories(lines(transcript))
    assert [(each.speaker, each.content) for each in found] == [
        ("user", ASKED),
        ("assistant", "Let me look."),
        ("user", "Be quick."),
        ("assistant", ANSWERED),
        ("user", "/order two tins"),
    ]
    assert len({each.id for each in found}) == 5
    assert {(each.conversation, each.timestamp) for each in found} == {("s1", NOON * 10**6)}


def test_a_continued_session_does_not_repeat_its_turns():
    asked = claude_line("user", ASKED)
    later = [asked | {"sessionId": "s2"}, claude_line("assistant", ANSWERED, sessionId="s2")]
    unused = [{"type": "permission-mode", "sessionId": "s3"}]
    assert (
        turns({"s1.jsonl": lines([asked]), "s2.jsonl": lines(later), "s3.jsonl": lines(unused)}) == EXCHANGE
    )


def test_another_log_with_types_and_sessions_is_not_taken_for_a_transcript():
    assert turns([{"type": "note", "sessionId": "s1", "content": ASKED}]) == [(None, ASKED)]


def codex_line(type_, payload):
    return {"timestamp": WHEN, "type": type_, "payload": payload}


def item(role, words):
    part = text(words, "output_text" if role == "assistant" else "input_text")
    return {"type": "message", "role": role, "content": [part]}


ITEMS = [
    item("developer", "Ask before writing."),
    item("user", "# AGENTS.md instructions for /shop\nBe brief."),
    item("user", "<environment_context>\n<cwd>/shop</cwd>\n</environment_context>"),
    item("user", ASKED),
    {"type": "function_call_output", "call_id": "c", "output": "Ten teas"},
    item("assistant", ANSWERED),
]


@pytest.mark.parametrize(
    "events",
    [
        [],
        [
            {"type": "user_message", "message": f"# Open tabs: a.py\n## My request for Codex:\n{ASKED}\n"},
            {"type": "agent_reasoning", "text": "Hm."},
            {"type": "agent_message", "message": ANSWERED},
            {"type": "task_complete", "last_agent_message": ANSWERED},
        ],
        [
            {"type": "item_completed", "item": {"type": "UserMessage", "content": [text(ASKED)]}},
            {"type": "item_completed", "item": {"type": "AgentMessage", "content": [text(ANSWERED, "Text")]}},
        ],
    ],
    ids=["items alone", "events", "completed items"],
)
def test_codex_gives_each_turn_once(events):
    rollout = [
        codex_line("session_meta", {"id": "s2", "forked_from_id": "s1", "cwd": "/shop"}),
        codex_line("session_meta", {"id": "s1"}),
        *(codex_line("response_item", each) for each in ITEMS),
        *(codex_line("event_msg", each) for each in events),
    ]
    assert turns(lines(rollout)) == EXCHANGE
    assert {each.conversation for each in memories(lines(rollout))} == {"s2"}
    rollout[0]["payload"]["source"] = {"subagent": "review"}
    assert turns(lines(rollout)) == []


def test_codex_of_early_versions():
    opening = [{"id": "s1", "timestamp": WHEN, "instructions": None}, {"record_type": "state"}]
    assert turns(lines(opening + ITEMS)) == EXCHANGE


def dumped(name, **kwargs):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", name], "kwargs": kwargs}


LANGCHAIN = [("human", ASKED), ("ai", ""), ("ai", ANSWERED)]
DUMPED = [dumped(f"{role.title()}Message", content=words) for role, words in LANGCHAIN]


@pytest.mark.parametrize(
    "records",
    [
        DUMPED,
        [dumped("ChatPromptValue", messages=DUMPED)],
        [{"type": role, "data": {"content": words, "id": None}} for role, words in LANGCHAIN],
        [{"type": role, "content": words, "additional_kwargs": {}} for role, words in LANGCHAIN],
    ],
    ids=["dumpd", "a prompt", "messages_to_dict", "model_dump"],
)
def test_langchain(records):
    assert turns(records) == [("human", ASKED), ("ai", ANSWERED)]


def test_sharegpt_with_an_empty_conversation_and_an_answer_as_html():
    page = '<div class="markdown prose"><p>Tea &amp; <b>cake</b></p></div>'
    said = [{"from": "human", "value": None}, {"from": "gpt", "value": page}]
    assert turns([{"id": "a", "conversations": []}, {"conversations": said}]) == [("gpt", "Tea & cake")]


def test_an_empty_list_of_another_format_does_not_hide_a_records_messages():
    record = {"conversations": [], "contents": [], "results": [], "messages": [{"content": ASKED}]}
    assert turns([record]) == [(None, ASKED)]


def test_gemini_contents():
    contents = [
        {"parts": [{"text": ASKED}]},
        {"role": "model", "parts": [{"functionCall": {"name": "search"}}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": ANSWERED}]},
    ]
    request = {"contents": contents, "systemInstruction": {"parts": [{"text": "Be brief."}]}}
    assert turns([request]) == [("system", "Be brief."), ("user", ASKED), ("model", ANSWERED)]


def test_gemini_takeout(running):
    def activity(title, minute, **more):
        return {"header": "Gemini Apps", "title": title, "time": f"2026-01-01T12:0{minute}:00.000Z"} | more

    answer = {
        "safeHtmlItem": [{"html": "<p>Oolong &amp; <b>puerh</b>.</p>"}],
        "details": [{"url": "https://gemini.google.com/app/c1"}],
    }
    newest_first = [
        activity("Used Gemini Apps", 3),
        activity("Prompted Thanks.", 2),
        activity(f"Prompted {ASKED}", 1, **answer),
    ]
    name = uuid.uuid4().hex
    assert counts(import_(running, json.dumps(newest_first), namespace=name)) == {"added": 3, "skipped": 1}
    assert oldest_first(running, namespace=name) == [ASKED, "Oolong & puerh.", "Thanks."]
    assert oldest_first(running, "conversation", namespace=name)[:2] == ["c1", "c1"]


def test_the_steps_between_openais_messages_are_skipped():
    steps = [
        {"type": "reasoning", "id": "r", "summary": [], "content": None},
        {"type": "function_call", "call_id": "c", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "Ten teas"},
    ]
    assert turns([item("user", ASKED), *steps, item("assistant", ANSWERED)]) == EXCHANGE


@pytest.mark.parametrize("wrapped", [True, False])
def test_mem0_gives_each_user_a_namespace_unless_one_is_named(running, wrapped):
    first, second, named = (uuid.uuid4().hex for _ in range(3))
    results = [
        {"id": "a", "memory": "Likes tea", "user_id": first, "created_at": WHEN, "metadata": None},
        {"id": "b", "memory": "Likes cake", "user_id": second, "created_at": WHEN, "metadata": {"n": 1}},
        {"id": "c", "memory": "Is away", "user_id": second, "expiration_date": "2020-01-01"},
    ]
    body = json.dumps({"results": results} if wrapped else results)
    assert counts(import_(running, body)) == {"added": 2, "skipped": 1}
    assert [oldest_first(running, namespace=name) for name in (first, second)] == [
        ["Likes tea"],
        ["Likes cake"],
    ]
    assert import_(running, body, namespace=named)["namespaces"] == [named]
    assert [each["user_id"] for each in oldest_first(running, "metadata", namespace=named)] == [first, second]


@pytest.mark.parametrize(
    "record",
    [
        dumped("HumanMessage", content="Tea\0"),
        {"role": "user", "parts": [{"text": "Tea\0"}]},
        {"from": "human", "value": "Tea\0"},
        {"memory": "Tea\0", "user_id": "a"},
        claude_line("user", "Tea\0"),
    ],
)
def test_a_stray_character_does_not_stop_a_programs_file(record):
    assert [memory.content for memory in memories([record])] == ["Tea\ufffd"]
