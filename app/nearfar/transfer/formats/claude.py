"""Claude's `conversations.json`. Only what stays the same in the next export is kept."""

from typing import Any

from nearfar.transfer.formats.source import FORKS_LEFT_OUT, Json, Source, branch_to, texts_in
from nearfar.transfer.reading.layouts import Unfolded


def conversations(record: Json, source: Source) -> list[Unfolded] | None:
    if not (isinstance(turns := record.get("chat_messages"), list) and "uuid" in record):
        return None
    branch = _newest_branch(turns)
    if len(branch) < len(turns):
        source.note(FORKS_LEFT_OUT)
    shared = {"conversation": record["uuid"], "title": source.storable(record.get("name"))}
    return [source.conversations.chat((_turn(turn, source) for turn in branch), shared)]


def _newest_branch(turns: list[Any]) -> list[Any]:
    """The export does not say which branch was on screen. Without links back to the start, all are kept."""
    match turns:
        case [{"parent_message_uuid": str(root)}, *_] if all(isinstance(turn, dict) for turn in turns):
            branch = branch_to({str(turn.get("uuid")): turn for turn in turns}, None, "parent_message_uuid")
            if branch[0].get("parent_message_uuid") == root:
                return branch
    return turns


def _turn(turn: Any, source: Source) -> Any:
    """Its `content` has reasoning and tool calls between the text; older exports have only `text`."""
    match turn:
        case {"sender": role, "content": [_, *_] as parts}:
            text = "\n".join(filter(None, texts_in(parts, "text")))
        case {"sender": role, "text": text}:
            pass
        case _:
            return turn
    return {"role": role, "content": source.storable(text), "timestamp": turn.get("created_at")}
