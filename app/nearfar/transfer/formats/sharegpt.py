"""ShareGPT's layout, which many data sets for training have."""

from inscriptis import get_text

from nearfar.transfer.formats.source import Json, Source, has_content, holds_memories, without
from nearfar.transfer.reading.json_records import is_list
from nearfar.transfer.reading.layouts import Unfolded

# The site saved answers as the page had shown them.
_PAGE = '<div class="markdown'


def conversations(record: Json, source: Source) -> list[Unfolded] | None:
    if not is_list(turns := record.get("conversations")):
        return None
    match next(iter(turns), None):
        case {"from": _, "value": _}:
            pass
        case None | {"from": _} | {"role": _} if not holds_memories(record):
            pass
        case _:
            return None
    return [source.conversations.chat(turns, without(record, "conversations"), "conversations")]


def message(record: Json, _source: Source) -> Json | None:
    if not ("from" in record and "value" in record) or has_content(record):
        return None
    text = record["value"]
    if isinstance(text, str) and text.startswith(_PAGE):
        text = get_text(text).strip()
    return without(record, "from", "value") | {"role": record["from"], "content": text}
