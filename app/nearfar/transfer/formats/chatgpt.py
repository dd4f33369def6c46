"""ChatGPT's `conversations.json`. Only what stays the same in the next export is kept."""

import re
from collections.abc import Iterator
from typing import Any

from nearfar.transfer.formats.branches import LEFT_OUT, branch_to
from nearfar.transfer.formats.source import TEXTLESS, Json, Source, id_as_written
from nearfar.transfer.reading.layouts import Unfolded, text_of

# Placeholders for citations, widgets and linked names. Only a name is part of the sentence.
_PLACEHOLDER = re.compile(
    r'\ue200(?:entity\ue202\["\w*", ?"((?:[^"\\\ue200]|\\["\\]){0,999})")?[^\ue200\ue201]*\ue201'
)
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
        source.note(LEFT_OUT)
    id_ = record.get("conversation_id") or record.get("id")
    shared = {"conversation": id_, "title": _without_placeholders(source.storable(record.get("title")))}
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
                written = _without_placeholders(source.storable(text_of(parts, source.line, source.notes)))
                turn = {"role": role, "content": _MARK.sub("", written), "timestamp": time}
                if turn["content"] != written:
                    turn["id"] = id_as_written(conversation, role, written, time)
                yield turn
            case _:
                yield message


def _without_placeholders(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    return _PLACEHOLDER.sub(lambda found: re.sub(r"\\(.)", r"\1", found[1] or ""), text)
