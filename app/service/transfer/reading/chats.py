"""Chat programs' own exports, recognised by their structure and rewritten as `role`/`content` messages.

Whatever is not recognised comes back as it was, to be checked like any other record.
"""

import re
from collections.abc import Callable
from typing import Any

from app.service.transfer.reading.layouts import fields_among

Json = dict[str, Any]

_BRANCHES_LEFT_OUT = "answers that were regenerated or edited away were left out"
# ChatGPT's placeholders for citations, widgets and linked names. Only a name is part of the sentence.
_MARK = re.compile(
    r'\ue200(?:entity\ue202\["\w*", ?"((?:[^"\\\ue200]|\\["\\]){0,999})")?[^\ue200\ue201]*\ue201'
)
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


def plain_conversation(record: Any, note: Callable[[str], None]) -> Any:
    """Of an assistant's export it keeps only what stays the same in the next, so that one adds its tail."""
    match record:
        case {"content": _}:
            return record
        case {"mapping": dict(nodes), "current_node": _}:  # ChatGPT
            branch = _branch(nodes, record["current_node"], "parent")
            if len(branch) < len(nodes):
                note(_BRANCHES_LEFT_OUT)
            messages = _tree_messages(branch, record.get("create_time"))
            id_ = record.get("conversation_id") or record.get("id")
            return _conversation(id_, record.get("title"), messages, note)
        case {"chat_messages": list(turns), "uuid": id_}:  # Claude
            branch = _newest_branch(turns)
            if len(branch) < len(turns):
                note(_BRANCHES_LEFT_OUT)
            return _conversation(id_, record.get("name"), list(map(_turn, branch)), note)
        case {"conversations": [{"from": _, "value": _}, *_] as turns}:  # ShareGPT
            return _without(record, "conversations") | {"messages": turns}
    return record


def plain_message(message: Any) -> Any:
    match message:
        case {"content": _}:
            return message
        case str():
            return {"content": message}
        case {"type": "message" | "service", "text": text} if "role" not in message:  # Slack, Telegram
            if who := next(
                (key for key in ("from", "actor", "user") if isinstance(message.get(key), str)), None
            ):
                # Telegram's `date` is in the zone of whoever exported it.
                time = {"timestamp": message["date_unixtime"]} if "date_unixtime" in message else {}
                return (
                    _without(message, who, "text") | time | {"role": message[who], "content": _joined(text)}
                )
        case dict() if _has_text(message):
            return message
        case {"message": {"role": _, "content": _} as inner}:  # An agent's log
            return _without(message, "message") | dict(inner)
        case {"type": role, "data": {"content": _} as inner}:  # LangChain
            return {"role": role} | _without(message, "data") | dict(inner)
        case {"role": _, "parts": list(parts)}:  # Gemini
            return _without(message, "parts") | {"content": parts}
        case {"from": role, "value": content}:  # ShareGPT
            return _without(message, "from", "value") | {"role": role, "content": content}
    return message


def _has_text(message: Json) -> bool:
    fields = fields_among(tuple(message))
    return any(field == "content" and isinstance(message[key], str) for key, field in fields.items())


def _conversation(id_: Any, title: Any, messages: list[Any], note: Callable[[str], None]) -> Json:
    """Such a file is one huge line that nobody can mend by hand, so a stray character must not stop it."""

    def cleaned(part: Any) -> Any:
        text = part.get("text") if isinstance(part, dict) else part
        if not isinstance(text, str):
            return part
        text, count = _UNSTORABLE.subn("\ufffd", text)
        if count:
            note("a NUL or half a surrogate pair was replaced with U+FFFD")
        return _MARK.sub(_linked_name, text)

    for message in messages:
        match message:
            case {"content": list(parts)}:
                message["content"] = list(map(cleaned, parts))
            case {"content": text}:
                message["content"] = cleaned(text)
    return {"conversation": id_, "title": cleaned(title), "messages": messages}


def _linked_name(mark: re.Match[str]) -> str:
    return re.sub(r"\\(.)", r"\1", mark[1] or "")


def _newest_branch(turns: list[Any]) -> list[Any]:
    """The export does not say which branch was on screen. Without links back to the start, all are kept."""
    match turns:
        case [{"parent_message_uuid": str(root)}, *_] if all(isinstance(turn, dict) for turn in turns):
            branch = _branch({str(turn.get("uuid")): turn for turn in turns}, None, "parent_message_uuid")
            if branch[0].get("parent_message_uuid") == root:
                return branch
    return turns


def _branch(nodes: Json, last: Any, parent_key: str) -> list[Json]:
    """From the root to `last`, the node that was on screen; to the final node if there is no such one."""
    at = last if isinstance(last, str) and last in nodes else next(reversed(nodes), None)
    branch: dict[str, Json] = {}
    while isinstance(at, str) and at not in branch and isinstance(node := nodes.get(at), dict):
        branch[at] = node
        at = node.get(parent_key)
    return list(reversed(branch.values()))


def _tree_messages(branch: list[Json], time: Any) -> list[Any]:
    """Those that the user never saw, such as tool calls and reasoning, get no content, and so are skipped."""
    messages = []
    for node in branch:
        match message := node.get("message"):
            case None:
                continue
            case {"metadata": {"is_visually_hidden_from_conversation": True}}:
                messages.append({"role": "hidden", "content": None})
            case {"author": {"role": role}, "content": dict(content)}:
                seen = role in ("user", "assistant") and message.get("recipient") in (None, "all")
                time = message.get("create_time") or time
                messages.append(
                    {"role": role, "content": content.get("parts") if seen else None, "timestamp": time}
                )
            case _:
                messages.append(message)
    return messages


def _turn(turn: Any) -> Any:
    """Its `content` has reasoning and tool calls between the text; older exports have only `text`."""
    match turn:
        case {"sender": role, "content": [_, *_] as parts}:
            text = [part for part in parts if isinstance(part, dict) and part.get("type") == "text"]
        case {"sender": role, "text": text}:
            pass
        case _:
            return turn
    return {"role": role, "content": text, "timestamp": turn.get("created_at")}


def _joined(text: Any) -> Any:
    """A message with links or bold words is a list of pieces of one line."""
    if not isinstance(text, list):
        return text
    return "".join(str(piece.get("text", "") if isinstance(piece, dict) else piece) for piece in text)


def _without(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}
