"""Telegram Desktop's `result.json`, of one chat or of a whole account."""

from collections.abc import Iterable
from typing import Any

from nearfar.transfer.formats.source import (
    TEXTLESS,
    Json,
    Source,
    chat_fields,
    lacks_other_text,
    without,
)
from nearfar.transfer.reading.json_records import is_list
from nearfar.transfer.reading.layouts import Unfolded

_DEEPEST = 100


def conversations(record: Json, source: Source) -> Iterable[Unfolded] | None:
    sections = [key for key in ("chats", "left_chats") if _is_section(record.get(key))]
    if sections:
        return (
            _chat(chat, f"{key}.list[{at}].messages", source)
            for key in sections
            for at, chat in enumerate(record[key]["list"])
        )
    if is_list(record.get("messages")) and _is_message(next(iter(record["messages"]), None)):
        return [_chat(record, "messages", source)]
    return None


def message(record: Json, source: Source, chat: Any = None) -> Json | None:
    if not _is_message(record):
        return None
    text = _rich(record["rich_message"]) if "rich_message" in record else record.get("text") or ""
    # A message with links or bold words is a list of pieces of one line.
    pieces = text if isinstance(text, list) else [text]
    text = "".join(str(piece.get("text", "") if isinstance(piece, dict) else piece) for piece in pieces)
    if not text.strip():
        return TEXTLESS
    if links := [str(piece["href"]) for piece in pieces if isinstance(piece, dict) and "href" in piece]:
        record = record | {"links": " ".join(links)}
    fields = chat_fields(record, "from", "actor", "date_unixtime")
    # `date` is in the zone of whoever exported it, and older exports have nothing else.
    fields["timestamp"] = record.get("date_unixtime", fields.get("timestamp"))
    # Each chat numbers its messages by itself.
    if record.get("id") is not None and (scope := chat or fields.get("conversation") or fields["timestamp"]):
        fields["id"] = f"{scope}:{record['id']}"
    # A deleted account has no name.
    speaker = record.get("from") or record.get("actor")
    return fields | {"role": source.storable(speaker), "content": source.storable(text)}


def _rich(node: Any, depth: int = 0) -> str:
    """Blocks inside blocks, each with a line of text in pieces."""
    if not isinstance(node, dict | list) or depth == _DEEPEST:
        return ""
    if isinstance(node, dict) and isinstance(text := node.get("text", node.get("source")), str):
        return text
    if isinstance(node, dict) and node.get("type") == "concat" and isinstance(node.get("text"), list):
        return "".join(_rich(piece, depth + 1) for piece in node["text"])
    children = node.values() if isinstance(node, dict) else node
    return "\n".join(filter(None, (_rich(child, depth + 1) for child in children)))


def _is_section(section: Any) -> bool:
    return isinstance(section, dict) and is_list(section.get("list"))


def _is_message(record: Any) -> bool:
    match record:
        case {"content": _} | {"role": _} | {"ts": _}:
            return False
        case {"from_id": _, "date_unixtime": _}:
            return lacks_other_text(record)
        case {"type": "message" | "service" | "unsupported"}:
            marks = ("from", "actor", "from_id", "action", "date_unixtime", "text_entities")
            is_marked = any(key in record for key in marks) or record["type"] == "unsupported"
            return is_marked and lacks_other_text(record)
    return False


def _chat(chat: Any, key: str, source: Source) -> Unfolded:
    if not (isinstance(chat, dict) and is_list(chat.get("messages"))):
        return Unfolded(key, [chat], {})
    messages = (
        (isinstance(each, dict) and message(each, source, chat.get("id"))) or each
        for each in chat["messages"]
    )
    shared = without(chat, "messages") | {"name": source.storable(chat.get("name"))}
    return source.conversations.chat(messages, shared, key)
