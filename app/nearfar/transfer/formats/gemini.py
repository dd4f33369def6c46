"""The `contents` of Gemini's API."""

from itertools import chain

from nearfar.transfer.formats.source import (
    Json,
    Source,
    has_content,
    holds_memories,
    scalars,
    without,
)
from nearfar.transfer.reading.json_records import is_list
from nearfar.transfer.reading.layouts import Unfolded

_INSTRUCTION = ("systemInstruction", "system_instruction")


def conversations(record: Json, source: Source) -> list[Unfolded] | None:
    if not is_list(contents := record.get("contents")) or holds_memories(record):
        return None
    match next(iter(contents), None):
        case None | {"parts": _} | {"role": _}:
            # The API takes a turn with no role for the user's.
            turns = ({"role": "user", "parts": []} | t if isinstance(t, dict) else t for t in contents)
        case _:
            return None
    instructions = (
        (each if isinstance(each, dict) else {"parts": [each]}) | {"role": "system"}
        for each in filter(None, map(record.get, _INSTRUCTION))
    )
    shared = scalars(without(record, *_INSTRUCTION))
    return [source.conversations.chat(chain(instructions, turns), shared)]


def message(record: Json, _source: Source) -> Json | None:
    if not ("role" in record and "parts" in record) or has_content(record):
        return None
    parts = record["parts"] if isinstance(record["parts"], list) else [record["parts"]]
    said = [part for part in parts if not (isinstance(part, dict) and part.get("thought"))]
    return without(record, "parts") | {"content": said}
