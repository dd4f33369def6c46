"""Chat logs: conversations that hold messages, and messages whose content is a list of parts."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import xxhash

from app.service.transfer.names import fields_among
from app.service.transfer.notes import Notes

_INSTRUCTIONS = ("system", "developer")


class Conversations:
    def __init__(self) -> None:
        self._openings: Counter[str] = Counter()

    def unfold(self, record: Any) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        """The memories in a record: each with its place there, and the keys that it shares with the rest."""
        key = _list_key(record)
        if key is None:
            yield "", record, {}
            return
        shared = {name: value for name, value in record.items() if name != key and value is not None}
        if key == "messages" and "conversation" not in fields_among(tuple(shared)).values():
            shared["conversation"] = shared.pop("id") if "id" in shared else self._name(record[key])
        elif "id" in shared:
            shared["record_id"] = shared.pop("id")
        for at, item in enumerate(record[key]):
            yield f"{key}[{at}].", item, shared

    def _name(self, messages: list[Any]) -> str:
        """After its first exchange, so that it keeps its name when it has grown by the next import."""
        turns = [
            each for each in messages if isinstance(each, dict) and each.get("role") not in _INSTRUCTIONS
        ]
        opening = xxhash.xxh3_64_hexdigest(ascii([sorted(turn.items()) for turn in turns[:2]]).encode())
        self._openings[opening] += 1
        return f"chat-{opening}-{self._openings[opening]}"


def _list_key(record: Any) -> str | None:
    if isinstance(record, dict) and "content" not in record:
        for key in ("messages", "memories"):
            if isinstance(record.get(key), list):
                return key
    return None


def text_of(parts: list[Any], line: int, notes: Notes) -> str:
    texts = []
    for part in parts:
        # A tool's result holds its text, or more parts, under `content`.
        text = part.get("text", part.get("content")) if isinstance(part, dict) else part
        if isinstance(text, list):
            text = text_of(text, line, notes)
        if isinstance(text, str):
            texts.append(text)
        else:
            notes.add(line, "a part of the content that is not text, such as an image, was left out")
    return "\n".join(filter(None, texts))
