"""ChatGPT's `conversations.json`. Only what stays the same in the next export is kept."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nearfar.transfer.formats.source import FORKS_LEFT_OUT, TEXTLESS, Json, Source, branch_to, id_as_written
from nearfar.transfer.reading.layouts import Unfolded, text_of

# Placeholders for citations, widgets and linked names. A turn's id counts just the name that is caught.
_PLACEHOLDER = re.compile(
    r'\ue200(?:entity\ue202\["\w*", ?"((?:[^"\\\ue200]|\\["\\]){0,999})")?[^\ue200\ue201]*\ue201'
)
_REFERENCE = re.compile(r"turn\d+[a-z]\w*")
# Footnotes such as 【7†source】, the marks around a cited passage, and a placeholder that was cut off.
_MARK = re.compile(
    r":contentReference\[oaicite:\d+\]\{index=\d+\}|【[\w:]{1,40}†[^【】\n]{0,300}】|【(?:oaicite:|turn)\w{1,40}】"
    r"|\ue200\w*(?:\ue202\w*)*\Z|[\ue200-\ue206]"
)


def conversations(record: Json, source: Source) -> list[Unfolded] | None:
    if not (isinstance(nodes := record.get("mapping"), dict) and "current_node" in record):
        return None
    branch = branch_to(nodes, record["current_node"], "parent")
    if len(branch) < len(nodes):
        source.note(FORKS_LEFT_OUT)
    id_ = record.get("conversation_id") or record.get("id")
    shared = {"conversation": id_, "title": source.storable(_plain(record.get("title")))}
    return [source.conversations.chat(_messages(branch, id_, record.get("create_time"), source), shared)]


def _messages(branch: list[Json], conversation: Any, time: Any, source: Source) -> Iterator[Any]:
    """Those that the user never saw, such as tool calls and reasoning, are skipped."""
    for node in branch:
        match message := node.get("message"):
            case None:
                continue
            case {"metadata": {"is_visually_hidden_from_conversation": True}}:
                yield TEXTLESS
            case {"author": {"role": role}, "content": dict(content)}:
                time = message.get("create_time") or time
                seen = role in ("user", "assistant") and message.get("recipient") in (None, "all")
                if not (seen and isinstance(parts := content.get("parts"), list)):
                    yield TEXTLESS
                    continue
                text = source.storable(text_of(parts, source.line, source.notes))
                written = _PLACEHOLDER.sub(lambda found: re.sub(r"\\(.)", r"\1", found[1] or ""), text)
                turn = {"role": role, "content": source.storable(_plain(text)), "timestamp": time}
                if turn["content"] != written:
                    turn["id"] = id_as_written(conversation, role, written, time)
                yield turn
            case _:
                yield message


def _plain(text: Any) -> Any:
    return _MARK.sub("", _PLACEHOLDER.sub(_shown, text)) if isinstance(text, str) else text


def _shown(placeholder: re.Match[str]) -> str:
    """The words that the user saw in its place, such as a link's text and then its address."""
    kind, *fields = placeholder[0][1:-1].split("\ue202")
    words = [word for field in fields if not _REFERENCE.fullmatch(field) and (word := _words(field))]
    if kind.endswith("cite") or not words:
        return ""
    return words[0] + "".join(f" ({word})" for word in words[1:] if word != words[0])


def _words(field: str) -> str:
    try:
        value = json.loads(field)
    except (ValueError, RecursionError):
        return field
    match value:
        case [_, str(name), *_] | {"product_name": str(name)} | {"name": str(name)}:
            return name
        case {"selections": list(chosen)}:
            return ", ".join(str(each[-1]) for each in chosen if each and isinstance(each, list))
    return "" if isinstance(value, dict | list) else field
