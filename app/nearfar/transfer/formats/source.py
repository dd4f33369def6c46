"""What every format works with: the file being read, and a few ways to make a plain message."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from nearfar.domain import moments
from nearfar.transfer.options import Notes
from nearfar.transfer.reading.json_records import is_list
from nearfar.transfer.reading.layouts import Conversations, fields_among, fingerprint

Json = dict[str, Any]
# Rewrites each record of a file whose records cannot be read one by one.
Rewrite = Callable[[Any], Any]

# Stands for whatever nobody said, so that it is counted as skipped.
TEXTLESS: Json = {"role": "nobody", "content": None}
FORKS_LEFT_OUT = "answers that were regenerated or edited away were left out"
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


@dataclass(slots=True)
class Source:
    path: PurePosixPath
    notes: Notes
    # All of the file's records from its start, each with its line, for a look ahead.
    records: Callable[[], Iterator[tuple[int, Any]]]
    # The names in another file of the import that lists users; empty when there is none.
    users_in: Callable[[PurePosixPath], dict[str, str]]
    # The caller has said where all memories go.
    namespace_given: bool
    # Hashes of the turns that the import has met so far, in any of its files.
    met: set[int]
    conversations: Conversations
    line: int = 1

    def note(self, remark: str) -> None:
        self.notes.add(self.line, remark)

    def storable(self, text: Any) -> Any:
        """Nobody can mend a program's export by hand, so a stray character must not stop it."""
        if isinstance(text, list):
            parts = (part.get("text", part) if isinstance(part, dict) else part for part in text)
            return [self.storable(part) if isinstance(part, str) else part for part in parts]
        if not isinstance(text, str):
            return text
        text, count = _UNSTORABLE.subn("\ufffd", text)
        if count:
            self.note("a NUL or half a surrogate pair was replaced with U+FFFD")
        return text


def has_text(record: Json) -> bool:
    """True for one that is a memory as it stands, whatever other keys it has."""
    fields = fields_among(tuple(record))
    return any(name == "content" and isinstance(record[key], str) for key, name in fields.items())


def has_content(record: Json) -> bool:
    return "content" in record or has_text(record)


def holds_memories(record: Json) -> bool:
    return has_text(record) or any(is_list(record.get(key)) for key in ("messages", "memories"))


def lacks_other_text(record: Json) -> bool:
    """A chat program's message has its text under `text` or nowhere. Any other would be lost as textless."""
    return "text" in record or "content" not in fields_among(tuple(record)).values()


def chat_fields(record: Json, *used: str) -> Json:
    """Its fields but for the text and the speaker, with its other simple values as metadata."""
    names = fields_among(tuple(record))
    fields = {name: record[key] for key, name in names.items() if name not in ("content", "speaker")}
    return {"metadata": scalars(without(record, *names, *used))} | fields


def texts_in(content: Any, type_: str | None = None) -> list[str]:
    """Of content that is a text or a list of parts, the texts; with `type_`, only of such parts."""
    if not isinstance(content, list):
        return [content] if isinstance(content, str) else []
    parts = (part for part in content if isinstance(part, dict) and type_ in (None, part.get("type")))
    return [part["text"] for part in parts if isinstance(part.get("text"), str)]


def branch_to(nodes: Json, last: Any, parent_key: str) -> list[Json]:
    """A chat forks wherever a question was edited or an answer regenerated.

    This leads from the root to `last`, the node that was on screen, or else to the final node.
    """
    at = last if isinstance(last, str) and last in nodes else next(reversed(nodes), None)
    branch: dict[str, Json] = {}
    while isinstance(at, str) and at not in branch and isinstance(node := nodes.get(at), dict):
        branch[at] = node
        at = node.get(parent_key)
    return list(reversed(branch.values()))


def id_as_written(conversation: Any, speaker: Any, text: str, time: Any) -> str | None:
    """From the message before its markup and names were resolved, so that it never depends on how."""
    try:
        return fingerprint(conversation, speaker, text, moments.from_datetime(moments.parse(time)))
    except ValueError:
        return None


def scalars(record: Json) -> Json:
    """Without its lists and objects, which hold files, previews and layout, and can be of any size."""
    return {key: value for key, value in record.items() if isinstance(value, str | int | float)}


def without(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}
